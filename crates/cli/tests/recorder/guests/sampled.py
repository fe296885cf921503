"""Threads that fight for the GIL, sleep and call C, then workers: `sampled.py MILLISECONDS`."""

import ctypes
import multiprocessing
import os
import sys
import threading
import time

LENGTH = int(sys.argv[1]) / 1000


def squares():
    for number in range(200):
        yield number * number  # yields


def décode():
    end = time.monotonic() + LENGTH
    while time.monotonic() < end:
        sum(squares())  # sums


def rival():
    décode()  # competes


def listen(pipe):
    os.read(pipe, 1)  # listens


def work(method):
    if method == "fork":
        décode()  # forked
    else:
        décode()  # spawned


def main():
    for method in ("fork", "spawn"):
        worker = multiprocessing.get_context(method).Process(target=work, args=[method])
        worker.start()
        worker.join()
    threading.Thread(target=listen, args=[os.pipe()[0]], daemon=True).start()
    thread = threading.Thread(target=rival)
    thread.start()
    while thread.is_alive():
        time.sleep(0.0001)  # lets go
    libc, block = ctypes.CDLL(None), bytes(32 << 20)
    end = time.monotonic() + LENGTH
    while time.monotonic() < end:
        libc.memfrob(block, ctypes.c_size_t(len(block)))  # calls C


if __name__ == "__main__":
    main()  # begins
