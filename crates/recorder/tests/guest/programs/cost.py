"""Prints the CPU time that the recorder adds to a record with a stack of 30 frames."""

import ctypes
import time

from probe import allocator, recorder

RECORDS, ROUNDS = 20_000, 25


def descend(depth, body):
    return descend(depth - 1, body) if depth > 1 else body()


def same_stack():
    descend(26, lambda: allocator.report_often(ctypes.c_long(RECORDS)))


def alternate():
    block, size = ctypes.c_long(1), ctypes.c_long(512)
    for _ in range(RECORDS // 2):
        descend(8, lambda: allocator.report(block, size))
        descend(8, lambda: allocator.report(block, size))


def changing_stack():
    descend(17, alternate)


def least_ns(body):
    times = []
    for _ in range(ROUNDS):
        started = time.thread_time_ns()
        body()
        times.append(time.thread_time_ns() - started)
    return min(times) / RECORDS


plain = {body: least_ns(body) for body in (same_stack, changing_stack)}
recorder.InitializeInjection()
for body, plain_ns in plain.items():
    print(f"{body.__name__} {least_ns(body) - plain_ns:.0f} ns", end="  ")
