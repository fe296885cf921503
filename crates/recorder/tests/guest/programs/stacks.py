"""Every kind of frame, each often enough for the interpreter to specialise it."""

import asyncio
import ctypes
import os
import threading

from probe import addresses, allocate, allocator, expect, free, libraries, recorder

recorder.InitializeInjection()


class Tensor:
    def __init__(self):
        self.address = allocate()

    def __del__(self):
        free(self.address)

    def __getitem__(self, index):
        return allocate()

    @property
    def data(self):
        return allocate()


def drops_on_return():
    tensor = Tensor()
    return (
        tensor[0],
        tensor.data,
    )


def generator():
    try:
        yield allocate()
        yield from (allocate() for _ in range(2))
    finally:
        allocate()


async def coroutine():
    await asyncio.sleep(0)
    allocate()


def recurse(depth):
    return recurse(depth - 1) if depth else allocate()


def everything():
    for _ in range(70):
        drops_on_return()
        list(generator())
        next(generator())
        sorted([1], key=lambda _: allocate())
    asyncio.run(coroutine())
    for depth in (3, 200, 2):
        recurse(depth)


class Path(str):
    pass


def run(source, file):
    exec(compile(source, file, "exec"), {"allocate": allocate})  # noqa: S102


everything()
thread = threading.Thread(target=everything)
thread.start()
thread.join()

for name in ("größe", "计算", "𠮷"):
    run(f"def {name}():\n    allocate()\n{name}()", f"{name}/relative.py")
run("allocate()", os.fsdecode(b"/latin-\xe9.py"))
run("allocate()", Path("/subclass.py"))

# Each code object is freed before the next is made, and so mostly has the same address.
for number in range(40):
    run("pass\n" + "\n" * number + "allocate()", "<generated>")
for number in range(10, 50):
    run("allocate()", f"/file{number}.py")

pair = next(addresses), next(addresses)
for address in pair:
    expect(address, "PyTorch 512", [])
allocator.report_from_new_thread(*map(ctypes.c_long, (*pair, 512)), b"native")

before = ctypes.c_long.in_dll(ctypes.CDLL(f"{libraries}/libc10.so"), "reported_bytes")
total = before.value
allocate()
assert before.value == total + 512, "PyTorch's own profiler no longer hears of blocks"
