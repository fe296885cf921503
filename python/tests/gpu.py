"""A few of CUDA's calls, on the mock driver."""

import ctypes

mock = ctypes.CDLL("libcuda.so.1")


def call(names, *words):
    mock.mock_call(names.encode(), (ctypes.c_uint64 * 16)(*words))


def make(names, *words):
    made = ctypes.c_uint64()
    call(names, ctypes.addressof(made), *words)
    return made.value


def memory():
    return make("cudaMalloc/cuMemAlloc_v2", 64)


def stream():
    return make("cudaStreamCreateWithFlags/cuStreamCreate", 1)


def fill(address, stream):
    call("cudaMemsetAsync/cuMemsetD8Async", address, 0, 64, stream)


def sync():
    call("cudaDeviceSynchronize/cuCtxSynchronize")


def race():
    address = memory()
    fill(address, stream())
    fill(address, stream())
