# cause: launch-bound
# why: a CuPy solver relaxes a small grid with hundreds of tiny kernels
import cupy as cp
from common import SLOW, STEPS, timed


def relax(grid):
    for _ in range(100):
        grid[1:-1] = 0.5 * (grid[2:] + grid[:-2])  # slow here


with cp.cuda.Stream(non_blocking=True) as stream:
    grid = cp.random.rand(256, 256, dtype=cp.float32)
    relax(grid)
    if not SLOW:
        stream.begin_capture()
        relax(grid)
        graph = stream.end_capture()
    for _ in timed(range(STEPS), stream.synchronize):
        relax(grid) if SLOW else graph.launch()
        total = grid.sum()
