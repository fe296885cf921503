"""The five situations, as C++ programs and as the Rust samples, under `record`."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import HAZARDS, SOURCES, Recording, Report, Session, Test, Trace, expect, expect_equal, judged, line_of

SAMPLES = SOURCES.parent.parent / "crates/samples/src"
# The variants whose output may be wrong.
RACING = ("broken", "pageable")


@dataclass(frozen=True)
class Situation:
    name: str
    variant: str
    is_cpp: bool

    @property
    def source(self) -> Path:
        return SOURCES / f"programs/situations/{self.name}.cu" if self.is_cpp else SAMPLES / f"{self.name}.rs"

    @property
    def aborts(self) -> bool:
        return (self.name, self.variant, self.is_cpp) == ("callback_upload", "broken", True)

    @property
    def hangs(self) -> bool:
        return self.name == "starved_host_node" and self.variant != "fixed"

    def line(self, cpp: str, rust: str) -> int:
        return line_of(self.source, cpp if self.is_cpp else rust)

    def expect_stall(self, report: Report, line: int, cause: str, waited_for: str, at_least_ms: float) -> None:
        stall = report.expect_stall(self.source, line, at_least_ms)
        expect_equal(stall["cause"], cause, "cause")
        expect(waited_for in stall["waited_for"], f"waited for {stall['waited_for']}")

    def record(self, session: Session) -> Recording:
        if self.is_cpp:
            program = session.program(f"programs/situations/{self.name}.cu")
        else:
            program = [session.tools.need("samples"), self.name.replace("_", "-")]
        if self.variant == "ctrl_c":
            recording, status = session.launch("record", [*program, "broken"]), -signal.SIGINT
            recording.process.wait_for("waiting")
            time.sleep(1)
            os.killpg(recording.process.pid, signal.SIGINT)
        elif self.hangs:
            # CUDA takes seconds to start while a dozen tests start it at once.
            recording, status = session.launch("record", [*program, self.variant], "--timeout", "12s"), 124
        elif self.aborts:
            recording, status = session.launch("record", [*program, self.variant]), -signal.SIGABRT
        else:
            recording, status = session.launch("record", [*program, self.variant]), 0
            recording.expect_result(self.variant not in RACING or self.name == "host_copies")
        recording.process.expect_status(status)
        return recording


def callback_upload(it: Situation, report: Report, _: Trace) -> None:
    copy = it.line("cudaMemcpyAsync", "memcpy_htod")
    if it.variant == "broken":
        it.expect_stall(report, copy, "pageable-copy", "fill", 800)
        callback = it.line("cudaStreamAddCallback", "cuStreamAddCallback(")
        report.expect_exactly(HAZARDS, it.source, ("host-race", [callback, copy]))
    else:
        expect(not report.stalls_at(it.source, copy, 20), "the copy from pinned memory stalls")
        it.expect_stall(report, copy + 1, "explicit-sync", "fill", 800)
        report.expect_no(*HAZARDS)
    expect_equal(report.run["ending"]["signal"], signal.SIGABRT if it.aborts else None, "signal")
    expect_equal(report.coverage["untimed_operations"], 0, "untimed operations")


def missing_wait(it: Situation, report: Report, _: Trace) -> None:
    if it.variant == "fixed":
        return report.expect_no()
    lines = [it.line("produce<<<", "produce.arg"), it.line("cudaMemcpyAsync", "memcpy_dtod")]
    report.expect_exactly(HAZARDS, it.source, ("race", lines))
    report.expect_no("note")


def upload_then_kernel(it: Situation, report: Report, _: Trace) -> None:
    copies = {"broken": ("cudaMemcpyAsync(", "memcpy_htod("), "pageable": ("cudaMemcpy(input", "memcpy_htod_sync")}
    if it.variant in RACING:
        lines = [it.line(*copies[it.variant]), it.line("twice<<<", "twice.arg")]
        report.expect_exactly(HAZARDS, it.source, ("race", lines))
    else:
        report.expect_no(*HAZARDS)


def host_copies(it: Situation, report: Report, trace: Trace) -> None:
    if it.variant == "fixed":
        return report.expect_no()
    last_copy = it.line("cudaMemcpyHostToHost", "cuMemcpyAsync(")
    it.expect_stall(report, last_copy, "host-to-host-copy", "slow_twice", 50)
    report.expect_no(*HAZARDS)
    report.expect_finding(None, ("note",), it.source, last_copy)
    copies = {row["name"]: row["count"] for row in trace.stats()["copies"]}
    expect_equal(copies.get("host-to-host copy"), 2, "host-to-host copies")


def starved_host_node(it: Situation, report: Report, _: Trace) -> None:
    if not it.hangs:
        return report.expect_no(*HAZARDS)
    run = report.run
    expect_equal(run["ending"]["kind"], "interrupted" if it.variant == "ctrl_c" else "timeout", "ending")
    for state, function in ("running", "wait_for_flag"), ("stuck", "set_flag"):
        expect(run[state] and run[state][0]["name"].endswith(function), f"{state}: {run[state]}")
    blocked = [(call["call"], call["line"]) for call in run["unfinished_calls"]]
    name = "cudaStreamSynchronize" if it.is_cpp else "cuStreamSynchronize"
    expect_equal(blocked, [(name, it.line(name, "first.synchronize"))], "blocked calls")


def judge(demands: Callable[[Situation, Report, Trace], None], it: Situation, trace: Trace) -> None:
    report = trace.report()
    if not it.hangs:
        report.expect_whole()
    demands(it, report, trace)


def demo(session: Session) -> None:
    text = session.start([session.tools.streamscope, "demo", "--no-view"]).expect_status(0)
    for wanted in ("recorded live", "callback_upload.rs:", "pageable"):
        expect(wanted in text.stdout + text.stderr, f"no {wanted!r}: {text.describe()}")


def doctor(session: Session) -> None:
    lines = session.start([session.tools.streamscope, "doctor"]).expect_status(0).stdout.splitlines()
    missing = [line for line in lines if " missing " in line and not line.startswith("display")]
    expect(not missing, str(missing))


def tests() -> Iterator[Test]:
    more = {starved_host_node: ["ctrl_c"], upload_then_kernel: ["pageable", "pinned", "blocking"]}
    for language in ("cpp", "rust"):
        for demands in (starved_host_node, callback_upload, missing_wait, upload_then_kernel, host_copies):
            for variant in ["broken", "fixed", *more.get(demands, [])]:
                it = Situation(demands.__name__, variant, language == "cpp")
                yield judged(f"{language}.{it.name}.{variant}", it.record, partial(judge, demands, it))
    yield Test("demo", demo)
    yield Test("doctor", doctor)
