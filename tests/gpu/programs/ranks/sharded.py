"""A correct transformer whose communication overlaps its compute, in many buckets or shards.

usage: sharded.py ddp|fsdp
"""

import sys

import job
import torch
from torch import nn
from torch.distributed.fsdp import fully_shard

WIDTH = 128


def train(rank):
    torch.manual_seed(0)
    layers = [nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True) for _ in range(3)]
    model = nn.Sequential(*layers, nn.BatchNorm1d(16)).cuda()
    if sys.argv[1] == "fsdp":
        for module in (*layers, model):
            fully_shard(module)
    else:
        model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.5, gradient_as_bucket_view=True)
    optimiser = torch.optim.AdamW(model.parameters())
    for _ in range(4):
        optimiser.zero_grad()
        model(torch.randn(8, 16, WIDTH, device="cuda") + rank).square().mean().backward()
        optimiser.step()


# With a device, the communicator is made at once and not at the first collective.
job.run(train, device_id=torch.device("cuda", 0))
