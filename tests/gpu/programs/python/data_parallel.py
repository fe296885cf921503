"""DistributedDataParallel on one GPU.

usage: data_parallel.py nccl|gloo; alone, or under torchrun.
"""

import os
import sys

import torch
import torch.distributed as dist
from models import batches, network, train
from outcome import finish

torch.cuda.set_device(0)
alone = {} if "RANK" in os.environ else {"store": dist.HashStore(), "rank": 0, "world_size": 1}
dist.init_process_group(sys.argv[1], **alone)
rank = dist.get_rank()
losses = train(torch.nn.parallel.DistributedDataParallel(network(), device_ids=[0]), batches(5, seed=rank))
total = torch.tensor(losses, device="cuda")
dist.all_reduce(total)
values = total.tolist()
dist.destroy_process_group()
if rank == 0:
    finish(values)
