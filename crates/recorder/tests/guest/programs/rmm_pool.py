import ctypes

from probe import expect, libraries, recorder, stack

pool = ctypes.CDLL(f"{libraries}/rmm_user.so")
recorder.InitializeInjection()

expect(1, "Rmm 256", stack(1))
pool.carve(ctypes.c_long(1), ctypes.c_long(256))
expect(1, "freed", stack(1))
pool.take_back(ctypes.c_long(1), ctypes.c_long(256))
