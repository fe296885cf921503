"""Long runs lose nothing, and the recorder's memory does not grow with them."""

from collections.abc import Iterator

from harness import STORM, Session, Test, expect, expect_equal

MOST_ADDED_MIB = 128
MOST_GROWTH_MIB = 32


def ten_million_launches(session: Session) -> str:
    session.limit_s = 180
    threads, rounds, kernels = 8, 10, 125_000
    plain = session.start(session.program(STORM, "launches", threads, 1, 10_000)).expect_status(0)
    recording = session.launch("record", session.program(STORM, "launches", threads, rounds, kernels), "--no-report")
    added_mib = (recording.process.expect_status(0).figure("peak_kib") - plain.figure("peak_kib")) / 1024
    launches = threads * rounds * kernels
    figures = f"{added_mib:.0f} MiB added, {recording.trace.stat().st_size / launches:.1f} bytes a launch"
    expect_equal(recording.kernel_count(), launches, f"{figures}; kernels")
    recording.report().expect_whole()
    expect(added_mib <= MOST_ADDED_MIB, figures)
    return figures


def a_thousand_threads(session: Session) -> None:
    threads, rounds, kernels = 1000, 2, 50
    recording = session.launch("record", session.program(STORM, "launches", threads, rounds, kernels)).expect_result()
    expect_equal(recording.kernel_count(), threads * rounds * kernels, "kernels")
    recording.report().expect_whole()


def million_checked_launches(session: Session) -> str:
    session.limit_s = 180
    peaks_mib = []
    for rounds in (1, 10):
        recording = session.launch("check", session.program(STORM, "writes", 1, rounds, 100_000), "--no-report")
        peaks_mib.append(recording.process.expect_status(0).figure("peak_kib") / 1024)
    figures = f"peak of {peaks_mib[0]:.0f} MiB at 100,000 launches and {peaks_mib[1]:.0f} MiB at a million"
    expect(peaks_mib[1] - peaks_mib[0] <= MOST_GROWTH_MIB, figures)
    expect_equal(recording.report().coverage["kernels_exact"], 1_000_000, f"{figures}; kernels measured")
    return figures


def tests() -> Iterator[Test]:
    for body in (ten_million_launches, a_thousand_threads, million_checked_launches):
        yield Test(body.__name__, body, alone=True)
