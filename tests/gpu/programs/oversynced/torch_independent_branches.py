# suggests: none
# why: Two branches only read the same tensor, and the second waits for the first. The waits at the fork and the join must stay.
import sys

import torch

over = {"over": True, "mended": False}[sys.argv[1]]
main, left, right = torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()
x = torch.full((4096,), 3.0, device="cuda")
a, b = torch.empty_like(x), torch.empty_like(x)
left.wait_stream(main)
right.wait_stream(main)
with torch.cuda.stream(left):
    torch.mul(x, 2, out=a)
if over:
    right.wait_stream(left)  # needless
with torch.cuda.stream(right):
    torch.add(x, 1, out=b)
main.wait_stream(left)
main.wait_stream(right)
print("result: ok" if (a + b).sum().item() == 10 * 4096 else "result: wrong")
