"""Two ranks under torchrun that mark their operators for Nsight Systems. The second is late in each step."""

import os
import time

import torch
import torch.distributed as dist

# With these, NCCL lets two ranks share one GPU.
os.environ["NCCL_HOSTID"] = f"rank{os.environ['RANK']}"
os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")


def prepare(ms):
    end, total = time.perf_counter() + ms / 1e3, 0
    while time.perf_counter() < end:
        total += sum(i * i for i in range(200))


dist.init_process_group("nccl")
layers = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Linear(512, 8))
model = torch.nn.parallel.DistributedDataParallel(layers.cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
batch = torch.randn(256, 512, device="cuda")
with torch.autograd.profiler.emit_nvtx(record_shapes=True):
    for _ in range(12):
        if dist.get_rank() == 1:
            prepare(30)
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()
dist.destroy_process_group()
