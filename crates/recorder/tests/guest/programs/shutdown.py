"""Daemon threads are deep in the recorder while the interpreter ends."""

import atexit
import ctypes
import threading

from probe import allocate, allocator, recorder

# It runs after the recorder's own exit function.
atexit.register(allocate)
recorder.InitializeInjection()
are_deep = threading.Barrier(4)


def descend(depth):
    if depth:
        return descend(depth - 1)
    are_deep.wait()
    return allocator.report_often(ctypes.c_long(1 << 60))


for _ in range(are_deep.parties - 1):
    threading.Thread(target=descend, args=[300], daemon=True).start()
are_deep.wait()
