"""torch.profiler is started before the first use of the GPU, and 10 marker kernels follow, half of them after it."""

import torch
from outcome import finish


def launch():
    for _ in range(5):
        torch.cuda._sleep(1000)
    return torch.ones(8, device="cuda").sum().item()


with torch.profiler.profile() as profiler:
    values = [launch()]
print(profiler.key_averages().table(row_limit=3))
finish([*values, launch()])
