"""A Triton kernel on the two halves of a matrix, each on a stream of its own."""

import torch
import triton
import triton.language as tl
from outcome import finish

ROWS, COLUMNS = 64, 256


@triton.jit
def softmax(out, source, COLUMNS: tl.constexpr):
    offsets = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    row = tl.load(source + offsets)
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + offsets, powers / tl.sum(powers, axis=0))


torch.manual_seed(0)
main, sides = torch.cuda.current_stream(), [torch.cuda.Stream(), torch.cuda.Stream()]
matrix = torch.randn(ROWS, COLUMNS).cuda()
for _ in range(3):
    result = torch.empty_like(matrix)
    for side, out, source in zip(sides, result.chunk(2), matrix.chunk(2), strict=True):
        side.wait_stream(main)
        with torch.cuda.stream(side):
            softmax[(ROWS // 2,)](out, source, COLUMNS=COLUMNS)
    for side in sides:
        main.wait_stream(side)
    matrix = result * 10
finish(matrix.amax(dim=1)[::8].tolist())
