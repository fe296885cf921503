import ctypes
import sys
import threading
import types

from probe import addresses, expect, libraries, recorder, stack

local = threading.local()


class MemoryHook:
    def __enter__(self):
        local.hook = self


def use_pool():
    address = next(addresses)
    local.hook.malloc_postprocess(device_id=0, size=9, mem_size=512, mem_ptr=0, pmem_id=0)
    expect(address, "CuPy 512", stack(1))
    local.hook.malloc_postprocess(device_id=0, size=9, mem_size=512, mem_ptr=address, pmem_id=1)
    expect(address, "freed", stack(1))
    local.hook.free_preprocess(device_id=0, mem_size=512, mem_ptr=address, pmem_id=1)


sys.modules["cupy.cuda.memory_hook"] = types.SimpleNamespace(MemoryHook=MemoryHook)
ctypes.CDLL(f"{libraries}/cupy/cuda/memory_hook.stand-in.so")
profiled = []
threading.setprofile(lambda frame, event, argument: profiled.append((event, frame.f_code.co_name)))
recorder.InitializeInjection()

use_pool()
thread = threading.Thread(target=use_pool)
thread.start()
thread.join()
assert ("call", "run") in profiled and ("call", "use_pool") in profiled, "the program's own profiler was cut off"
