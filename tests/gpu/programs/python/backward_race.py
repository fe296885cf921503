"""A side stream reads a gradient that the backward pass, on autograd's thread, has yet to write."""

import torch
from outcome import finish

side = torch.cuda.Stream()
weight = torch.ones(1 << 14, device="cuda", requires_grad=True)
weight.grad, slope, seen = torch.zeros_like(weight), torch.ones_like(weight), torch.zeros_like(weight)
torch.cuda.synchronize()

(weight * 2).sum().backward()
torch.mul(weight.grad, 1, out=seen)
result = weight * 3
torch.cuda.synchronize()
result.backward(slope)  # launches nothing on this thread
with torch.cuda.stream(side):
    torch.mul(weight.grad, 1, out=seen)  # reads too early
torch.cuda.synchronize()
finish([weight.grad[0].item()])
