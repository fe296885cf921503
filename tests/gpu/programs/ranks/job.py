"""Runs a function as each rank of an NCCL job on one GPU."""

import os
import sys
import tempfile
from multiprocessing import get_context

import torch
import torch.distributed as dist


def as_rank(function, rank, ranks, store, options):
    # NCCL refuses two ranks on one GPU of one host, so each claims a host of its own.
    os.environ.update(RANK=str(rank), NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", init_method=f"file://{store}", rank=rank, world_size=ranks, **options)
    function(rank)
    torch.cuda.synchronize()
    dist.destroy_process_group()


def run(function, ranks=2, **options):
    with tempfile.TemporaryDirectory() as folder:
        arguments = [(function, rank, ranks, f"{folder}/store", options) for rank in range(ranks)]
        children = [get_context("fork").Process(target=as_rank, args=each) for each in arguments]
        for child in children:
            child.start()
        for child in children:
            child.join()
    is_ok = all(child.exitcode == 0 for child in children)
    print("result: ok" if is_ok else "result: wrong", flush=True)
    sys.exit(0 if is_ok else 1)
