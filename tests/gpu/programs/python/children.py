"""A child forked before CUDA starts, the parent and a spawned child launch 3, 5 and 7 marker kernels."""

import multiprocessing

import torch
from outcome import finish


def launch(count):
    for _ in range(count):
        torch.cuda._sleep(1000)
    torch.cuda.synchronize()


def in_child(method, count):
    child = multiprocessing.get_context(method).Process(target=launch, args=[count])
    child.start()
    child.join()
    assert child.exitcode == 0, f"the {method} child ended with {child.exitcode}"


if __name__ == "__main__":
    in_child("fork", 3)
    launch(5)
    in_child("spawn", 7)
    finish([0])
