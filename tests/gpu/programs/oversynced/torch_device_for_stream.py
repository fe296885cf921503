# suggests: stream-sync
# why: The CPU needs a download of the default stream, and waits for a side stream's work too.
import sys

import torch

over = {"over": True, "mended": False}[sys.argv[1]]
side = torch.cuda.Stream()
table, values = torch.empty(1 << 20, device="cuda"), torch.empty(4096, device="cuda")
host = torch.empty(4096, pin_memory=True)
is_right = True
for step in range(4):
    with torch.cuda.stream(side):
        table.fill_(step)
    values.fill_(step)
    host.copy_(values, non_blocking=True)  # awaited
    if over:
        torch.cuda.synchronize()  # needless
    else:
        torch.cuda.current_stream().synchronize()
    is_right &= bool((host == step).all())
torch.cuda.current_stream().wait_stream(side)
print("result: ok" if is_right and table.min().item() == 3 else "result: wrong")
