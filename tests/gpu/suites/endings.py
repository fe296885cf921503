"""However a run ends, its trace loads, says how, and holds the work that had finished."""

import os
import signal
import time
from collections.abc import Iterator
from functools import partial

from harness import STORM, Json, Recording, Report, Session, Test, expect, expect_equal

PROGRAM = "programs/endings.cu"
TICKS = 100
# What is older than 250 ms must be in the file.
MARGIN_S = 0.3


def start(session: Session, ending: str, verb: str = "record", stdin: str = "") -> Recording:
    return session.launch(verb, session.program(PROGRAM, ending), stdin=stdin)


def wait_until_ready(recording: Recording) -> int:
    pid = int(recording.process.wait_for(r"ready (\d+)\n")[1])
    time.sleep(MARGIN_S)
    return pid


def ending_of(status: int) -> Json:
    if status < 0:
        return {"kind": "signal", "code": None, "signal": -status}
    return {"kind": "exit", "code": status, "signal": None}


def expect_trace(recording: Recording, status: int | None, ticks: int = TICKS, untimed: int = 0) -> Report:
    report = recording.report()
    if status is not None:
        expect_equal(report.run["ending"], ending_of(status), "ending")
    expect_equal(report.coverage["dropped_records"], 0, "dropped records")
    if report.run["origin"] == "record":
        expect_equal(recording.kernel_count("tick"), ticks, "timed kernels")
        expect(report.coverage["untimed_operations"] <= untimed, f"spans are missing: {report.coverage['losses']}")
    else:
        expect(report.coverage["kernels_exact"] >= ticks, f"footprints are missing: {report.coverage}")
    return report


def expect_blocked_in(report: Report, call: str) -> None:
    expect_equal([row["call"] for row in report.run["unfinished_calls"]], [call], "calls in progress")


def ends_by_itself(ending: str, status: int, ticks: int, verb: str, session: Session) -> None:
    recording = start(session, ending, verb)
    # An exec gives no notice, so the last moments before it may be missing, and `check` passes no such run.
    recording.process.expect_status(2 if (ending, verb) == ("exec", "check") else status)
    expect_trace(recording, status, ticks, untimed=int(ending == "kernel_fault"))


def killed(number: signal.Signals, session: Session, via_launcher: bool = False) -> None:
    recording = start(session, "blocked")
    program = wait_until_ready(recording)
    os.kill(recording.process.pid if via_launcher else program, number)
    recording.process.expect_status(-number)
    expect_blocked_in(expect_trace(recording, -number), "cudaStreamSynchronize")


def killed_with_launcher(session: Session) -> None:
    recording = start(session, "blocked")
    wait_until_ready(recording)
    expect_blocked_in(expect_trace(recording, None), "cudaStreamSynchronize")  # While it is being written.
    recording.process.kill()
    report = expect_trace(recording, None)
    expect_blocked_in(report, "cudaStreamSynchronize")
    expect(report.coverage["truncated"], "the report does not say that the trace was cut")


def launcher_killed(session: Session) -> None:
    recording = start(session, "orphan")
    wait_until_ready(recording)
    os.kill(recording.process.pid, signal.SIGKILL)
    recording.process.wait_for("result: ok")
    time.sleep(1)
    expect_trace(recording, 0, 2 * TICKS)


def hang(ending: str, session: Session) -> str:
    recording = start(session, ending)
    os.kill(wait_until_ready(recording), signal.SIGKILL)
    recording.process.expect_status(-signal.SIGKILL)
    report = recording.report()
    expect_blocked_in(report, "cudaDeviceSynchronize")
    timed = recording.kernel_count("tick")
    # CUPTI may hold back spans that finished behind a running kernel, but then the report says so.
    expect(timed == TICKS or ending == "behind_endless", f"{timed} of {TICKS} finished kernels have spans")
    expect(any("spans are missing" in loss for loss in report.coverage["losses"]), f"silent: {report.coverage}")
    return f"{timed} of {TICKS} finished kernels have spans"


def own_handlers(session: Session) -> None:
    recording = start(session, "own_handler")
    for number in (signal.SIGTERM, signal.SIGINT):
        recording.process.wait_for(f"send {number.name}")
        os.kill(recording.process.pid, number)
    recording.process.expect_status(5)
    expect_trace(recording, 5, 2 * TICKS)


def reads_stdin(session: Session) -> None:
    recording = start(session, "stdin", stdin="23\n")
    recording.process.expect_status(23)
    expect_trace(recording, 23)


def max_size(session: Session) -> None:
    limit = 256 << 10
    storm = session.program(STORM, "launches", 1, 10, 20_000)
    recording = session.launch("record", storm, "--max-size", str(limit)).expect_result()
    recording.process.expect_status(0)
    size, losses = recording.trace.stat().st_size, recording.report().coverage["losses"]
    # Symbols and the ending are added after the limit.
    expect(size <= limit + (64 << 10), f"the file has {size} bytes")
    expect(any("--max-size" in loss for loss in losses), f"losses: {losses}")


def write_fails(session: Session) -> None:
    """A limit on the size of files stands in for a full disk."""
    storm = session.program(STORM, "launches", 1, 10, 20_000)
    recording = session.launch("record", ["prlimit", f"--fsize={256 << 10}", *storm]).expect_result()
    recording.process.expect_status(0)
    coverage = recording.report().coverage
    expect(coverage["losses"], f"silent: {coverage}")


def tests() -> Iterator[Test]:
    for ending, status, ticks in [
        ("return", 0, TICKS),
        ("segfault", -signal.SIGSEGV.value, TICKS),
        ("_exit", 7, TICKS),
        ("exec", 0, 2 * TICKS),
        ("kernel_fault", 1, TICKS),
        ("reset", 0, 2 * TICKS),
        ("fork", 0, 3 * TICKS),
        ("survivor", 0, 2 * TICKS),
    ]:
        for verb in ("record", "check"):
            yield Test(f"{ending.strip('_')}.{verb}", partial(ends_by_itself, ending, status, ticks, verb))
    yield Test("sigkill", partial(killed, signal.SIGKILL))
    yield Test("sigterm", partial(killed, signal.SIGTERM))
    yield Test("sigterm_to_launcher", partial(killed, signal.SIGTERM, via_launcher=True))
    for body in (killed_with_launcher, launcher_killed, own_handlers, reads_stdin, max_size, write_fails):
        yield Test(body.__name__, body)
    for ending in ("hang", "behind_endless"):
        yield Test(ending, partial(hang, ending), alone=True)
