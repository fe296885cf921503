"""torch.profiler is started before the first use of the GPU, and again later. Each sees 5 of 15 marker kernels."""

import torch
from outcome import finish


def launch():
    for _ in range(5):
        torch.cuda._sleep(1_000_000)
    return torch.ones(8, device="cuda").sum().item()


def launch_profiled():
    with torch.profiler.profile() as profiler:
        value = launch()
    rows = profiler.key_averages()
    markers = [row for row in rows if "spin_kernel" in row.key]
    print("profiled", sum(row.count for row in markers), sum(row.device_time_total for row in markers))
    print("attributed", sum(row.device_time_total > 0 for row in rows if row.key == "aten::sum"))
    return value


finish([launch_profiled(), launch(), launch_profiled()])
