"""Loads the stand-ins and the recorder, and prints the records that each use of them should give."""

import ctypes
import itertools
import os
import sys

libraries = os.environ["STAND_INS"]
allocator = ctypes.CDLL(f"{libraries}/libc10_cuda.so")
recorder = ctypes.CDLL(os.environ["RECORDER"])
addresses = itertools.count(1)


def stack(line_offset=0):
    """The caller's frames, with its own line moved."""
    frames, frame = [], sys._getframe(1)
    while frame:
        code = frame.f_code
        file = code.co_filename if code.co_filename.startswith("<") else os.path.abspath(code.co_filename)
        frames.append(f"{file}:{frame.f_lineno + line_offset}:{getattr(code, 'co_qualname', code.co_name)}")
        frame, line_offset = frame.f_back, 0
    return frames


def expect(address, what, frames):
    os.write(1, f"{address:06} {what} at {' < '.join(frames)}\n".encode(errors="surrogateescape"))


def allocate(root=()):
    address = next(addresses)
    expect(address, "PyTorch 512", [*stack(1), *root])
    allocator.report(ctypes.c_long(address), ctypes.c_long(512))
    return address


def free(address):
    expect(address, "freed", stack(1))
    allocator.report(ctypes.c_long(address), ctypes.c_long(-512))
