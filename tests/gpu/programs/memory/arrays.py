"""A CuPy loop with a leak and a peak, on CuPy's own pool or on RMM's. It ends by asking for too much."""

import sys

import cupy

if sys.argv[1] == "rmm":
    import rmm
    from rmm.allocators.cupy import rmm_cupy_allocator

    rmm.reinitialize(pool_allocator=True, initial_pool_size=1 << 29)
    cupy.cuda.set_allocator(rmm_cupy_allocator)

cupy.cuda.Device().synchronize()
field = cupy.ones(1 << 20, cupy.float32)
history = []
for _ in range(16):
    field *= 0.5
    wide = cupy.empty((64, 1 << 20), cupy.float32)  # the peak
    wide.fill(1)
    del wide
    history.append(field + 1)  # the leak
    cupy.cuda.Device().synchronize()
try:
    cupy.empty(1 << 40, cupy.uint8)  # too much
except MemoryError:
    print("result: ok")
