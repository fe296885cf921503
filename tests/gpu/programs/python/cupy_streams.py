"""CuPy on two streams joined by events, with pool reuse, cuBLAS and a second thread."""

from concurrent.futures import ThreadPoolExecutor

import cupy as cp
import numpy as np
from outcome import finish


def iterate(seed):
    producer, consumer = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
    start = np.random.default_rng(seed).standard_normal((128, 128), dtype=np.float32)
    sums = []
    for step in range(4):
        with producer:
            matrix = cp.asarray(start) * np.float32(step + 1)
        consumer.wait_event(producer.record())
        with consumer:
            sums.append(cp.abs(matrix @ matrix).sum())
        producer.wait_event(consumer.record())
    consumer.synchronize()
    return [float(total) for total in sums]


values = iterate(0)
with ThreadPoolExecutor(1) as pool:
    finish(values + pool.submit(iterate, 1).result())
