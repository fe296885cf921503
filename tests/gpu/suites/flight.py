"""`--keep-last`, requests from outside, and `--graphs whole`."""

import time
from collections.abc import Iterator
from functools import partial

from harness import HAZARDS, SOURCES, Recording, Session, Test, Trace, expect, expect_equal

PROGRAM = "programs/serving.cu"
KEEP = ("--keep-last", "1s")


def kernels(trace: Trace) -> dict[str, int]:
    return {row["name"].partition("(")[0]: row["count"] for row in trace.stats()["kernels"]}


def saved(recording: Recording, cause: str) -> Trace:
    """The last file that has been saved for this cause, once there is one."""
    pattern = f"{recording.trace.stem}.*-{cause}.sscope"
    deadline = time.monotonic() + 15
    while not (files := sorted(recording.trace.parent.glob(pattern))):
        expect(time.monotonic() < deadline, f"nothing was saved on a {cause}: {recording.process.describe()}")
        time.sleep(0.05)
    return Trace(recording.session, files[-1].rename(recording.session.file(f"{cause}.sscope")))


def keeps_the_end(end: str, session: Session) -> None:
    recording = session.launch("record", session.program(PROGRAM, end), *KEEP)
    recording.process.wait()
    if end == "fault":
        recording.report().expect_finding("api-misuse", ("error",), SOURCES / PROGRAM)
    else:
        recording.report().expect_no(*HAZARDS)
    found = kernels(recording)
    expect("opening" not in found and found["stepping"] >= 50, f"kernels: {found}")
    expect(end == "fault" or found["closing"] == 1, f"kernels: {found}")


def saves_a_slow_step(session: Session) -> None:
    recording = session.launch("record", session.program(PROGRAM, "slow"), *KEEP, "--slow-step", "20").expect_result()
    longest = max(row["max_ns"] for row in saved(recording, "slow-step").stats()["kernels"])
    expect(longest >= 900e6, f"the longest kernel took {longest} ns")


def saves_a_hang(session: Session) -> None:
    recording = session.launch("record", session.program(PROGRAM, "hang"), *KEEP)
    recording.process.wait_for("ready")
    report = saved(recording, "hang").report()
    expect_equal([call["call"] for call in report.run["unfinished_calls"]], ["cudaStreamSynchronize"], "open calls")
    expect(report.coverage["kernels"] > 1, "the steps before the hang are missing")


def follows_requests(flags: list[str], session: Session) -> None:
    done = session.file("done")
    recording = session.launch("record", session.program(PROGRAM, "until", done), "--on-request", *flags)
    recording.process.wait_for("ready")
    for request in ("start", "stop", "start", "stop", "save"):
        session.start([session.tools.streamscope, "request", request, recording.trace]).expect_status(0)
        time.sleep(0.4)
    done.touch()
    for trace in (saved(recording, "request"), recording.expect_result()):
        trace.report().expect_no(*HAZARDS)
        expect_equal(set(kernels(trace)), {"stepping", "graph 1" if "whole" in flags else "replayed"}, "kernels")


def times_graphs_whole(session: Session) -> None:
    recording = session.launch("record", session.program(PROGRAM, "end"), "--graphs", "whole").expect_result()
    report, found = recording.report(), kernels(recording)
    report.expect_no(*HAZARDS)
    report.expect_whole()
    expect_equal(
        found, {"opening": 1, "stepping": found["stepping"], "graph 1": found["stepping"], "closing": 1}, "kernels"
    )


def tests() -> Iterator[Test]:
    for end in ("end", "abort", "fault"):
        yield Test(f"keep_last.{end}", partial(keeps_the_end, end))
    yield Test("keep_last.slow_step", saves_a_slow_step, alone=True)
    yield Test("keep_last.hang", saves_a_hang)
    yield Test("requests", partial(follows_requests, []))
    yield Test("requests.keep_last", partial(follows_requests, ["--keep-last", "1h"]))
    yield Test("requests.whole", partial(follows_requests, ["--graphs", "whole"]))
    yield Test("graphs_whole", times_graphs_whole)
