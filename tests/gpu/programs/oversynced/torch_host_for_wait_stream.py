# suggests: stream-wait
# why: The host waits for a side stream only so that it may use the result on the default stream.
import sys

import torch

over = {"over": True, "mended": False}[sys.argv[1]]
side = torch.cuda.Stream()
parts = torch.empty(4, 4096, device="cuda")
total = torch.zeros(4096, device="cuda")
for part in parts:
    with torch.cuda.stream(side):
        part.fill_(2)  # awaited
    if over:
        torch.cuda.synchronize()  # needless
    else:
        torch.cuda.current_stream().wait_event(side.record_event())
    total += part
print("result: ok" if total.sum().item() == 8 * 4096 else "result: wrong")
