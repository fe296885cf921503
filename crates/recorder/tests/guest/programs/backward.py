import ctypes
import os
import threading

from probe import addresses, allocate, allocator, expect, libraries, recorder, stack

bindings = ctypes.CDLL(f"{libraries}/libtorch_python.so{os.environ.get('RELEASE', '')}")
recorder.InitializeInjection()


def backward(node):
    site = stack(1)
    assert bindings.run_backward(ctypes.CFUNCTYPE(None)(lambda: node(site))) == 7


def allocate_natively(thread_name, frames):
    """The thread allocates before it names itself, and after."""
    early, address = next(addresses), next(addresses)
    expect(early, "PyTorch 512", [])
    expect(address, "PyTorch 512", frames)
    allocator.report_from_new_thread(*map(ctypes.c_long, (early, address, 512)), thread_name)


backward(lambda site: allocate_natively(b"pt_autograd_1", site))
backward(lambda site: allocate_natively(b"pt_autograd_1", site))
backward(lambda site: allocate_natively(b"watchdog", []))
backward(allocate)
# A pass inside another, as checkpointing makes.
backward(lambda outer: backward(lambda inner: allocate_natively(b"pt_autograd_1", outer)))

assert bindings.run_backward(None) == -1
allocate_natively(b"pt_autograd_1", [])

# With two passes at once, either site might be the wrong one.
has_begun, may_end = threading.Event(), threading.Event()
other = threading.Thread(target=backward, args=[lambda site: (has_begun.set(), may_end.wait())])
other.start()
has_begun.wait()
backward(lambda site: allocate_natively(b"pt_autograd_1", []))
may_end.set()
other.join()
