"""The five situations, as C++ programs and as the Rust samples, under `record`."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import HAZARDS, SOURCES, Recording, Session, Test, expect, expect_equal, line_of

SAMPLES = SOURCES.parent.parent / "crates/samples/src"


@dataclass(frozen=True)
class Situation:
    session: Session
    name: str
    variant: str
    is_cpp: bool

    @property
    def source(self) -> Path:
        return SOURCES / f"programs/situations/{self.name}.cu" if self.is_cpp else SAMPLES / f"{self.name}.rs"

    def line(self, cpp: str, rust: str) -> int:
        return line_of(self.source, cpp if self.is_cpp else rust)

    def record(self, *flags: str) -> Recording:
        if self.is_cpp:
            program = self.session.program(f"programs/situations/{self.name}.cu")
        else:
            program = [self.session.tools.need("samples"), self.name.replace("_", "-")]
        return self.session.launch("record", [*program, self.variant], *flags)


def callback_upload(it: Situation) -> None:
    recording = it.record()
    aborts = it.is_cpp and it.variant == "broken"
    recording.process.expect_status(-signal.SIGABRT if aborts else 0)
    report = recording.report()
    report.expect_whole()
    copy = it.line("cudaMemcpyAsync", "memcpy_htod")
    if it.variant == "broken":
        stall = report.expect_stall(it.source, copy, 800)
        expect_equal(stall["cause"], "pageable-copy", "cause")
        report.expect_finding("host-race", HAZARDS, it.source, copy)
    else:
        recording.expect_result()
        report.expect_no(*HAZARDS)
        expect(not report.stalls_at(it.source, copy, 20), "the copy from pinned memory stalls")
        stall = report.expect_stall(it.source, copy + 1, 800)
    expect("fill" in stall["waited_for"], f"waited for {stall['waited_for']}")


def missing_wait(it: Situation) -> None:
    report = it.record().expect_result(it.variant == "fixed").report()
    report.expect_whole()
    if it.variant == "broken":
        lines = it.line("produce<<<", "produce.arg"), it.line("cudaMemcpyAsync", "memcpy_dtod")
        report.expect_finding("race", HAZARDS, it.source, *lines)
        expect_equal([finding["kind"] for finding in report.findings()], ["race"], "findings")
    else:
        report.expect_no()


def upload_then_kernel(it: Situation) -> None:
    racing_copies = {
        "broken": it.line("cudaMemcpyAsync(", "memcpy_htod("),
        "pageable": it.line("cudaMemcpy(input", "memcpy_htod_sync"),
    }
    report = it.record().expect_result(it.variant not in racing_copies).report()
    report.expect_whole()
    if it.variant in racing_copies:
        report.expect_finding("race", HAZARDS, it.source, racing_copies[it.variant], it.line("twice<<<", "twice.arg"))
    else:
        report.expect_no(*HAZARDS)


def host_copies(it: Situation) -> None:
    report = it.record().expect_result().report()
    report.expect_whole()
    report.expect_no(*HAZARDS)
    if it.variant == "broken":
        last_copy = it.line("cudaMemcpyHostToHost", "cuMemcpyAsync(")
        report.expect_stall(it.source, last_copy, 50)
        report.expect_finding(None, ("note",), it.source, last_copy)
    else:
        report.expect_no()


def starved_host_node(it: Situation, by_ctrl_c: bool = False) -> None:
    if it.variant == "fixed":
        it.record().expect_result().report().expect_no(*HAZARDS)
        return
    if by_ctrl_c:
        recording = it.record()
        recording.process.wait_for("waiting")
        time.sleep(1)
        os.killpg(recording.process.pid, signal.SIGINT)
    else:
        # CUDA takes seconds to start while a dozen tests start it at once.
        recording = it.record("--timeout", "12s")
    recording.process.expect_status(-signal.SIGINT if by_ctrl_c else 124)
    run = recording.report().run
    expect_equal(run["ending"]["kind"], "interrupted" if by_ctrl_c else "timeout", "ending")
    expect(any("wait_for_flag" in op["name"] for op in run["running"]), f"running: {run['running']}")
    expect(any("set_flag" in op["name"] for op in run["stuck"]), f"stuck: {run['stuck']}")
    blocked = [(call["call"], call["line"]) for call in run["unfinished_calls"]]
    name = "cudaStreamSynchronize" if it.is_cpp else "cuStreamSynchronize"
    expect_equal(blocked, [(name, it.line(name, "first.synchronize"))], "blocked calls")


def demo(session: Session) -> None:
    text = session.start([session.tools.streamscope, "demo", "--no-view"]).expect_status(0)
    for wanted in ("recorded live", "callback_upload.rs:", "pageable"):
        expect(wanted in text.stdout + text.stderr, f"no {wanted!r}: {text.describe()}")


def doctor(session: Session) -> None:
    lines = session.start([session.tools.streamscope, "doctor"]).expect_status(0).stdout.splitlines()
    missing = [line for line in lines if " missing " in line and not line.startswith("display")]
    expect(not missing, str(missing))


def run_situation(judge: Callable[[Situation], None], name: str, variant: str, is_cpp: bool, session: Session) -> None:
    judge(Situation(session, name, variant, is_cpp))


def tests() -> Iterator[Test]:
    for language, is_cpp in (("cpp", True), ("rust", False)):
        for judge in (starved_host_node, callback_upload, missing_wait, upload_then_kernel, host_copies):
            more = ["pageable", "pinned", "blocking"] if judge is upload_then_kernel else []
            for variant in ["broken", "fixed", *more]:
                body = partial(run_situation, judge, judge.__name__, variant, is_cpp)
                yield Test(f"{language}.{judge.__name__}.{variant}", body)
        body = partial(run_situation, partial(starved_host_node, by_ctrl_c=True), "starved_host_node", "broken", is_cpp)
        yield Test(f"{language}.starved_host_node.ctrl_c", body)
    yield Test("demo", demo)
    yield Test("doctor", doctor)
