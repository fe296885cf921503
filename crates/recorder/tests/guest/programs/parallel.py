"""Threads that run one function at once. Without a GIL, each has a copy of its instructions."""

import threading

from probe import allocate, recorder

recorder.InitializeInjection()
together = threading.Barrier(4)


def work():
    together.wait()
    for _ in range(50):
        allocate()
    together.wait()


threads = [threading.Thread(target=work) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
