# case: torch_queue_before_sync
# expect: race
# check: warning
# why: A prefetching thread queues a batch before its side stream has filled it. The consumer happens to be slow.
import queue
import sys
import threading
import time

import torch

bug = {"bug": True, "fixed": False}[sys.argv[1]]
batches: queue.Queue[torch.Tensor] = queue.Queue()
side = torch.cuda.Stream()
slot = torch.zeros(1 << 14, device="cuda")
out = slot * 2
torch.cuda.synchronize()


def prefetch():
    with torch.cuda.stream(side):
        slot.fill_(21)
    if not bug:
        side.synchronize()
    batches.put(slot)
    side.synchronize()


worker = threading.Thread(target=prefetch)
worker.start()
batch = batches.get()
time.sleep(0.5)
torch.mul(batch, 2, out=out)
worker.join()
print("result: ok" if bool((out.cpu() == 42).all()) else "result: wrong")
