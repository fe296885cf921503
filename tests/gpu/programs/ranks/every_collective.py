"""A correct job that makes each of NCCL's calls: alone, in groups, on two communicators and in a graph.

usage: every_collective.py [PROFILE_PREFIX]
"""

import sys

import job
import torch
import torch.distributed as dist

COUNT = 4096


def filled(value, count=COUNT):
    return torch.full((count,), float(value), device="cuda")


def one_round(rank, second):
    peer, wide = 1 - rank, filled(0, 2 * COUNT)
    dist.all_reduce(filled(rank))
    dist.all_reduce(filled(rank, 64), group=second)
    dist.broadcast(filled(rank), src=1)
    dist.reduce(filled(rank), dst=0)
    dist.all_gather_into_tensor(wide, filled(rank))
    dist.reduce_scatter_tensor(filled(0), wide)
    dist.all_to_all_single(torch.empty_like(wide), wide)
    for sender in (0, 1):
        (dist.send if rank == sender else dist.recv)(filled(rank, 100 + sender), peer)
    received = filled(-1)
    exchange = [dist.P2POp(dist.isend, filled(rank), peer), dist.P2POp(dist.irecv, received, peer)]
    for work in dist.batch_isend_irecv(exchange):
        work.wait()
    dist.all_reduce_coalesced([filled(1, 10), filled(1, 20)])
    dist.barrier(device_ids=[0])
    assert received[0].item() == peer


def rounds(rank):
    second = dist.new_group([0, 1])
    one_round(rank, second)
    if sys.argv[1:]:
        with torch.profiler.profile(record_shapes=True) as profiler:
            for _ in range(2):
                one_round(rank, second)
        profiler.export_chrome_trace(f"{sys.argv[1]}{rank}.json")
        return
    one_round(rank, second)
    graph, values = torch.cuda.CUDAGraph(), filled(1)
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        dist.all_reduce(values)
    for _ in range(3):
        graph.replay()
    assert values[0].item() == 8
    del graph


job.run(rounds)
