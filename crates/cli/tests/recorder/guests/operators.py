"""Real PyTorch on the CPU, with an operator that launches a kernel on the mock in each direction."""

import ctypes

import torch

mock = ctypes.CDLL("libcuda.so.1")
mock.mock_kernel.restype = ctypes.c_uint64
body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
kernel = ctypes.c_uint64(mock.mock_kernel(b"scale", ctypes.c_size_t(0), (ctypes.c_size_t * 1)(), body))
words = (ctypes.c_uint64 * 16)()


def launch(x):
    mock.mock_launch(kernel, ctypes.c_uint64(0), words)
    return x.clone()


library = torch.library.Library("guest", "DEF")
library.define("launch(Tensor x) -> Tensor")
library.impl("launch", launch, "CPU")


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return torch.ops.guest.launch(x)

    @staticmethod
    def backward(_, gradient):
        return torch.ops.guest.launch(gradient)


class Layer(torch.nn.Module):
    def forward(self, x):
        return Scale.apply(x)


model = torch.nn.Sequential(torch.nn.ReLU(), Layer())
mock.mock_call(b"cudaDeviceSynchronize/cuCtxSynchronize", words)
for number in range(3):
    with torch.profiler.record_function(f"round{number}"):
        model(torch.ones(2, 5, requires_grad=True)).sum().backward()
mock.mock_call(b"cudaDeviceSynchronize/cuCtxSynchronize", words)
