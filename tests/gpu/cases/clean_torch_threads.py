# case: clean_torch_threads
# expect: clean
# why: Threads pass tensors on after a sync or a record, by a pool, an event and a plain flag. They log meanwhile, and share the allocator and autograd.
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import torch

logging.basicConfig(level=logging.INFO)
x = torch.zeros(1 << 14, device="cuda")
weight = torch.ones_like(x, requires_grad=True)
torch.cuda.synchronize()


def add(wait=lambda: None):
    wait()
    logging.info("adding")
    with torch.cuda.stream(torch.cuda.Stream()):
        x.add_(torch.ones_like(x))
        torch.autograd.grad((weight * x).exp().mean(), weight)
        torch.cuda.current_stream().synchronize()


with ThreadPoolExecutor(3) as pool:
    for _ in range(4):
        pool.submit(add).result()

flags: list[bool] = []


def poll():
    while not flags:
        time.sleep(0.001)


event = threading.Event()
for wait, signal in [(poll, lambda: flags.append(True)), (event.wait, event.set)]:
    x.add_(1)
    worker = threading.Thread(target=add, args=(wait,))
    worker.start()
    logging.info("started")
    torch.cuda.synchronize()
    signal()
    worker.join()

lock, start = threading.Lock(), time.perf_counter()
for _ in range(1_000_000):
    with lock:
        pass
print(f"{time.perf_counter() - start:.2f} s")
print("result: ok" if bool((x.cpu() == 8).all()) else "result: wrong")
