# cause: compilation
# why: a Triton kernel takes a length that changes as a `tl.constexpr`
import os
import tempfile

os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp()

import torch
import triton
import triton.language as tl
from common import SLOW, STEPS, make_trainer, timed


@triton.jit
def clear_tail(values, length: tl.constexpr):
    offsets = tl.arange(0, 1024)
    tl.store(values + offsets, 0.0, mask=offsets >= length)


train, values = make_trainer(), torch.ones(1024, device="cuda")
clear_tail[(1,)](values, 1000)
for step in timed(range(STEPS // 2), torch.cuda.synchronize):
    clear_tail[(1,)](values, step if SLOW else 1000)  # slow here
    train()
