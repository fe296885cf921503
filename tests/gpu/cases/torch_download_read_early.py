# case: torch_download_read_early
# expect: host-race
# why: Five values come down with non_blocking=True into a block of the pinned allocator that has room for eight, and are read at once.
import sys

import torch

bug = {"bug": True, "fixed": False}[sys.argv[1]]
values = torch.full((5,), 42, dtype=torch.int64, device="cuda")
torch.cuda._sleep(1000)
torch.cuda.synchronize()

torch.cuda._sleep(60_000_000)  # earlier work still occupying the stream
host = values.to("cpu", non_blocking=True)
if not bug:
    torch.cuda.synchronize()
seen = host.tolist()
torch.cuda.synchronize()
print("result: ok" if seen == [42] * 5 else "result: wrong")
