"""Blocks before, in and after a window, which is opened through NVTX's table."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_long, c_size_t, c_uint, c_void_p

from probe import allocate, allocator, free, recorder

CORE, PUSH, POP = 1, 9, 11
functions = (c_void_p * 16)()
table = (c_void_p * 16)(*(ctypes.addressof(functions) + 8 * index for index in range(16)))


@CFUNCTYPE(c_int, c_int, POINTER(c_void_p), POINTER(c_uint))
def get_module(module, out_table, out_length):
    out_table[0], out_length[0] = ctypes.addressof(table), len(table)
    return module == CORE


def come_and_go_unseen():
    for change in (512, -512):
        allocator.report(c_long(999), c_long(change))


callbacks = (c_size_t * 2)(16, ctypes.cast(get_module, c_void_p).value)
recorder.InitializeInjectionNvtx2(CFUNCTYPE(c_void_p, c_uint)(lambda _: ctypes.addressof(callbacks)))
recorder.InitializeInjection()

come_and_go_unseen()
weights, batch = allocate(), allocate()
CFUNCTYPE(c_int, c_char_p)(functions[PUSH])(b"window")
free(batch)
result = allocate()
CFUNCTYPE(c_int)(functions[POP])()
come_and_go_unseen()
free(result)
