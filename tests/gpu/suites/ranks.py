"""Two NCCL ranks on one GPU: each planted fault is named at its line, and correct jobs are left alone."""

import os
import signal
import time
from collections.abc import Iterator
from functools import partial

from harness import HAZARDS, SOURCES, Recording, Report, Session, Test, Trace, expect, expect_equal, judged, line_of
from harness.report import is_at

FOLDER = "programs/ranks"
DDP = SOURCES / FOLDER / "ddp.py"
LIMIT_S = 180
# A wait of under a second is no hang.
HANG_S = 3
STRAGGLER_MS = 60


def run(script: str, arguments: list[str], verb: str, session: Session) -> Recording:
    session.limit_s = LIMIT_S
    return session.launch(verb, session.program(f"{FOLDER}/{script}", *arguments)).expect_result()


def run_until_hung(fault: str, verb: str, session: Session) -> Recording:
    session.limit_s = LIMIT_S
    recording = session.launch(verb, session.program(f"{FOLDER}/ddp.py", fault))
    recording.process.wait_for(r"(?s)(reached the fault.*){2}")
    time.sleep(HANG_S)
    expect(recording.report().json["hang"], "the report on the running job has no hang")
    os.killpg(recording.process.pid, signal.SIGTERM)
    recording.process.wait()
    return recording


def expect_no_finding(report: Report) -> None:
    """`ddp.py` does wait twice for one collective, which is worth a note."""
    twice = line_of(DDP, "work.wait()")
    for finding in report.findings():
        is_true = finding["rule"] == "redundant-sync" and is_at(finding["operations"][-1], DDP, twice)
        expect(is_true, f"false alarm: {finding['message']}")


def leaves_alone(trace: Trace) -> None:
    report = trace.report()
    expect_no_finding(report)
    expect_equal([row["rank"] for row in report.json["ranks"]], [0, 1], "ranks")
    unmatched = [row["name"] for row in report.json["collectives"] if row["matched"] != row["count"]]
    expect_equal(unmatched, [], "collectives without a partner")


def leaves_ddp_alone(trace: Trace) -> None:
    leaves_alone(trace)
    causes = [row["cause"] for row in trace.report().json["opportunities"]]
    expect("straggler" not in causes, "a straggler where there is none")


def matches_every_collective(trace: Trace) -> None:
    leaves_alone(trace)
    found = {(row["name"], row["bytes"]) for row in trace.report().json["collectives"]}
    names = ["AllReduce", "Broadcast", "Reduce", "AllGather", "ReduceScatter", "SendRecv"]
    wanted = {(name, 16384) for name in names} | {("AllToAll", 32768), ("SendRecv", 404), ("AllReduce", None)}
    expect_equal(wanted - found, set(), "collectives that are missing")


def names_the_straggler(trace: Trace) -> None:
    report = trace.report()
    expect_no_finding(report)
    first = report.json["opportunities"][0]
    expect_equal((first["cause"], [row["rank"] for row in first["ranks"]]), ("straggler", [1]), "first opportunity")
    expect(is_at(first, DDP, line_of(DDP, "slow here")), f"at line {first['line']}")
    gain_ms = (report.json["steps"]["unrecorded_ns"] - first["predicted_step_ns"]) / 1e6
    expect(abs(gain_ms - STRAGGLER_MS) < STRAGGLER_MS / 5, f"a gain of {gain_ms} ms")
    expect_equal(report.json["collectives"][0]["last_rank"], 1, "last rank")


def names_the_skipped_call(trace: Trace) -> None:
    report, skipped = trace.report(), line_of(DDP, "reduces the loss")
    finding = report.expect_finding(None, ("error",), DDP, skipped, line_of(DDP, "reduces the gradients"))
    expect_equal((finding["rule"], finding["operations"][-1]["line"]), ("collective-mismatch", skipped), "finding")
    expect_equal(report.json["hang"], finding["message"], "hang")


def names_the_absent_rank(trace: Trace) -> None:
    waits, stands = line_of(DDP, "reduces the loss"), line_of(DDP, "never returns")
    root = f"rank 1 never called it, and is in `validate` at ddp.py:{stands}"
    wanted = f"rank 0 waits in AllReduce 17 at ddp.py:{waits}; {root}"
    report = trace.report()
    expect_equal(report.json["hang"], wanted, "hang")
    report.expect_finding(None, HAZARDS, DDP, waits, stands)


def names_the_missing_wait(severity: str, trace: Trace) -> None:
    lines = line_of(DDP, "reduces the counts"), line_of(DDP, "reads the counts")
    finding = trace.report().expect_finding("race", (severity,), DDP, *lines)
    expect("`wait()`" in finding["fix"], f"the fix is: {finding['fix']}")


def tests() -> Iterator[Test]:
    for verb, severity in [("check", "error"), ("record", "warning")]:
        yield judged(f"ddp.clean.{verb}", partial(run, "ddp.py", ["correct"], verb), leaves_ddp_alone)
        yield judged(f"every.clean.{verb}", partial(run, "every_collective.py", [], verb), matches_every_collective)
        no_wait = partial(run, "ddp.py", ["no_wait", "4"], verb)
        yield judged(f"ddp.no_wait.{verb}", no_wait, partial(names_the_missing_wait, severity))
        for wrapper in ("ddp", "fsdp"):
            yield judged(
                f"{wrapper}_transformer.clean.{verb}", partial(run, "sharded.py", [wrapper], verb), leaves_alone
            )
    yield judged("ddp.straggler.record", partial(run, "ddp.py", ["straggler"], "record"), names_the_straggler)
    yield judged("ddp.skipped.record", partial(run_until_hung, "skipped", "record"), names_the_skipped_call)
    yield judged("ddp.absent.record", partial(run_until_hung, "absent", "record"), names_the_absent_rank)
