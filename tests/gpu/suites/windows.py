"""Recording or measuring only a part of a run."""

from collections.abc import Iterator
from functools import partial

from harness import HAZARDS, Session, Test, expect_equal

PROGRAM = "programs/windows.cu"


def window(flags: list[str], pause_ms: int, session: Session) -> None:
    recording = session.launch("record", session.program(PROGRAM, pause_ms), *flags).expect_result()
    recording.report().expect_no(*HAZARDS)
    kernels = {row["name"].partition("(")[0]: row["count"] for row in recording.stats()["kernels"]}
    expect_equal(kernels, {"inside": 20}, "kernels")


def measured(flags: list[str], expected: int, session: Session) -> None:
    report = session.launch("check", session.program(PROGRAM, 0), *flags).expect_result().report()
    report.expect_no("error")
    expect_equal((report.coverage["kernels_exact"], report.coverage["kernels"]), (expected, 22), "measured, of")


def tests() -> Iterator[Test]:
    yield Test("profiler_api", partial(window, ["--capture-range", "cudaProfilerApi"], 0))
    yield Test("nvtx_range", partial(window, ["--capture-range", "middle"], 0))
    # The phases are 8 s apart, so this holds for any start-up time under 7 s.
    yield Test("delay_and_duration", partial(window, ["--delay", "7.5s", "--duration", "8s"], 8000))
    yield Test("kernel_filter", partial(measured, ["--kernel", "inside"], 20))
    yield Test("launch_count", partial(measured, ["--launch-skip", "2", "--launch-count", "5"], 5))
    yield Test("launch_skip", partial(measured, ["--kernel", "inside", "--launch-skip", "17"], 3))
