"""Each batch is uploaded on a side stream during the step before, so any window's edge cuts through work.

usage: prefetch.py SECONDS. Steps 3 to 6 are marked, and steps go on until the program is that old.
Each launches one marker kernel.
"""

import itertools
import sys
import time

started = time.monotonic()


def main():
    import torch
    from models import batches, network
    from outcome import finish

    nvtx = torch.cuda.nvtx
    nvtx.range_push("run")
    model, pinned = network(), batches(1)[0].pin_memory()
    compute, copies = torch.cuda.current_stream(), torch.cuda.Stream()

    def upload():
        with torch.cuda.stream(copies), nvtx.range("upload"):
            return pinned.to("cuda", non_blocking=True)

    upcoming = upload()
    for step in itertools.count():
        if step == 3:
            torch.cuda.profiler.start()
            nvtx.range_push("marked")
        compute.wait_stream(copies)
        batch, upcoming = upcoming, upload()
        batch.record_stream(compute)
        with nvtx.range("step"):
            torch.cuda._sleep(1000)
            loss = model(batch).square().mean()
            loss.backward()
        if step == 6:
            nvtx.range_pop()
            torch.cuda.profiler.stop()
        if step >= 9 and time.monotonic() - started > float(sys.argv[1]):
            break
        time.sleep(0.02)
    torch.cuda.synchronize()
    nvtx.range_pop()
    print("steps", step + 1)
    finish([loss.item()])


main()
