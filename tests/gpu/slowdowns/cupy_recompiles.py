# cause: compilation
# why: a CuPy kernel has the time step written into its source, and that changes in every step
import os

os.environ["CUPY_CACHE_IN_MEMORY"] = "1"

import cupy as cp
from common import SLOW, STEPS, timed

field, mixing = cp.ones((4096, 4096), cp.float32), cp.eye(4096, dtype=cp.float32)
decay = cp.ElementwiseKernel("float32 x, float32 dt", "float32 y", "y = x * (1 - dt)", "decay")
for step in timed(range(STEPS // 2), cp.cuda.Device().synchronize):
    dt = 1e-3 / (step + 1)
    if SLOW:
        field = cp.ElementwiseKernel("float32 x", "float32 y", f"y = x * (1 - {dt})", "decay")(field)  # slow here
    else:
        field = decay(field, dt)
    field = mixing @ field @ mixing
