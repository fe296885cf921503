"""Hands a buffer from one thread to another by each of Python's means, before or after the sync."""

import ctypes
import logging
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

mock = ctypes.CDLL("libcuda.so.1")
is_bug = sys.argv[1] == "bug"
logging.basicConfig(level=logging.INFO)


def cu(name, *words):
    mock.mock_call(name.encode(), (ctypes.c_uint64 * 16)(*words))


def make(name, *words):
    made = ctypes.c_uint64()
    cu(name, ctypes.addressof(made), *words)
    return made.value


def hand(give, take):
    buffer, synced = make("cuMemAlloc_v2", 64), []

    def consume():
        while not synced:
            time.sleep(0.02)
        take()
        cu("cuMemsetD8Async", buffer, 2, 64, second)

    cu("cuMemsetD8Async", buffer, 1, 64, first)
    consumer = threading.Thread(target=consume)
    consumer.start()
    if is_bug:
        give()
    cu("cuStreamSynchronize", first)
    if not is_bug:
        give()
    synced.append(True)
    consumer.join()
    cu("cuStreamSynchronize", second)


def through(lock):
    with lock:
        pass


first, second = make("cuStreamCreate", 1), make("cuStreamCreate", 1)
lock, reentrant, event, semaphore = threading.Lock(), threading.RLock(), threading.Event(), threading.Semaphore(0)
plain, simple = queue.Queue(), queue.SimpleQueue()
hand(lambda: through(lock), lambda: through(lock))
hand(lambda: through(reentrant), lambda: through(reentrant))
hand(event.set, event.wait)
hand(semaphore.release, semaphore.acquire)
hand(lambda: plain.put(1), plain.get)
hand(lambda: simple.put(1), simple.get)
# These two order nothing that the program means.
hand(lambda: logging.info("given"), lambda: logging.info("taken"))
hand(lambda: print("given"), lambda: print("taken"))


def work(buffer, stream):
    cu("cuMemsetD8Async", buffer, 3, 64, stream)
    cu("cuStreamSynchronize", stream)


buffer = make("cuMemAlloc_v2", 64)
with ThreadPoolExecutor(2) as pool:
    for _ in range(3):
        pool.submit(work, buffer, second).result()
        worker = threading.Thread(target=work, args=(buffer, first))
        worker.start()
        worker.join()
