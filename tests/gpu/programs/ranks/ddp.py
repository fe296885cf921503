"""Two ranks of DistributedDataParallel, correct or with one planted fault.

usage: ddp.py correct|straggler|skipped|absent|no_wait [STEPS]
"""

import sys
import time

import job
import torch
import torch.distributed as dist
from torch import nn

FAULT = sys.argv[1]
STEPS = int(sys.argv[2]) if sys.argv[2:] else 12
WIDTH = 256


def augment(milliseconds):
    end = time.perf_counter() + milliseconds / 1000
    while time.perf_counter() < end:
        pass


def validate():
    time.sleep(600)  # never returns


def train(rank):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1)).cuda()
    model = nn.parallel.DistributedDataParallel(network, device_ids=[0])
    batch, seen = torch.ones(32, WIDTH, device="cuda"), torch.zeros(1024, device="cuda")
    for step in range(STEPS):
        torch.cuda.nvtx.range_push("step")
        if step == 2:
            began = time.perf_counter()
        if FAULT == "straggler" and rank == 1:
            augment(60)  # slow here
        model.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()  # reduces the gradients
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.sub_(parameter.grad, alpha=1e-4)

        counts = torch.ones(1024, device="cuda")
        work = dist.all_reduce(counts, async_op=True)  # reduces the counts
        if FAULT != "no_wait":
            work.wait()
        seen += counts  # reads the counts
        work.wait()

        if step == 3:
            print("reached the fault", flush=True)
        if FAULT == "absent" and (rank, step) == (1, 3):
            validate()
        total = loss.detach().clone()
        if FAULT != "skipped" or (rank, step) != (1, 3):
            dist.all_reduce(total)  # reduces the loss
        total.item()
        torch.cuda.nvtx.range_pop()
    if rank == 0:
        print(f"step: {(time.perf_counter() - began) / (STEPS - 2) * 1000:.2f} ms", flush=True)


job.run(train)
