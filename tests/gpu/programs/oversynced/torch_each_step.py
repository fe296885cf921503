# suggests: none
# why: A training loop waits for the device after each step, though one stream runs them all.
import sys

import torch

over = {"over": True, "mended": False}[sys.argv[1]]
weights = torch.zeros(64, 64, device="cuda", requires_grad=True)
inputs = torch.eye(64, device="cuda")
for _ in range(30):
    loss = (inputs @ weights - 1).square().sum()
    loss.backward()
    with torch.no_grad():
        weights -= 0.25 * weights.grad
    weights.grad = None
    if over:
        torch.cuda.synchronize()  # needless
print("result: ok" if loss.item() < 1e-3 else "result: wrong")
