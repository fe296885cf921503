"""Steps that compute and sleep on the host, of which the last twelve are for a profiler to capture."""

import time

import torch


def prepare(ms):
    end, total = time.perf_counter() + ms / 1e3, 0
    while time.perf_counter() < end:
        total += sum(i * i for i in range(200))


model = torch.nn.Linear(1024, 8).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
batch = torch.randn(256, 1024, device="cuda")
for step in range(15):
    if step == 3:
        torch.cuda.profiler.start()
    prepare(20)
    time.sleep(0.008)
    optimizer.zero_grad()
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    loss.item()
torch.cuda.profiler.stop()
print("result: ok")
