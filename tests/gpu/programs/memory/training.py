"""A training loop. `planted` keeps a tensor from each step and makes a large temporary; `short` also runs out."""

import sys

import torch

mode = sys.argv[1]
if mode == "short":
    torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.get_device_properties(0).total_memory)
model = torch.nn.Sequential(torch.nn.Linear(1024, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 256)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
history = []


def spread(outputs):
    differences = outputs[:, None, :] - outputs[None, :, :]  # the peak
    return differences.amax()


for _ in range(200 if mode == "short" else 16):
    batch = torch.randn(512, 1024, device="cuda")
    outputs = model(batch)
    loss = outputs.square().mean()
    if mode != "clean":
        spread(outputs.detach())
        history.append(batch.repeat(3, 1))  # the leak
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
torch.cuda.synchronize()
print("peak", torch.cuda.max_memory_allocated())
print("reserved", torch.cuda.max_memory_reserved())
print("result: ok")
