"""A program under one of the benchmark's tools, which runs a round whenever it is given its turn."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from . import floors, nsys
from .session import Session, Trace
from .verdict import expect

OURS = {
    "record": ["record"],
    "record.light": ["record", "--light"],
    "record.whole": ["record", "--graphs", "whole"],
    "record.keep": ["record", "--keep-last", "2s", "--hang-after", "1h", "--slow-step", "inf"],
    "record.waiting": ["record", "--on-request"],
    "check": ["check"],
    "check.fast": ["check", "--fast"],
}


@dataclass(frozen=True)
class Ending:
    # From the program's last line to the end of the whole command, its report included.
    after_exit_s: float
    file_bytes: int | None
    peak_kib: float


class Contestant:
    def __init__(self, session: Session, tool: str, copy: int, program: list[str]) -> None:
        self._session = session
        self._tool = tool
        self._file: Path | None = None
        launcher = []
        if tool in OURS:
            verb, *flags = OURS[tool]
            self._file = session.file(f"{copy}.{tool}.sscope")
            launcher = session.launcher(verb, self._file, *flags)
        elif tool.startswith("nsys"):
            self._file = session.file(f"{copy}.{tool}.nsys-rep")
            launcher = nsys.profile_command(session, self._file)
            launcher += ["--cuda-graph-trace=node"] if tool == "nsys.nodes" else []
        turns = session.workspace.folder / f"{session.name}.{copy}.{tool}.turns"
        os.mkfifo(turns)
        # Opened for reading too, so that neither side waits for the other to open it.
        self._turns = turns.open("r+b", buffering=0)
        environment = floors.environment(session, tool) if tool in floors.TOOLS else {}
        self._process = session.start([*launcher, *program, turns], environment)

    def await_start(self) -> None:
        self._process.wait_for("(?m)^ready$")
        is_injected = "floor: injected" in self._process.stdout
        expect(is_injected == (self._tool in floors.TOOLS), f"{self._tool} was not loaded: {self._process.describe()}")

    def run_round(self, index: int) -> float:
        self._turns.write(b".")
        return self._process.figure(f"round_{index}_ns")

    def finish(self) -> Ending:
        self._turns.write(b".")
        self._process.expect_status(0)
        ending = Ending(
            after_exit_s=time.monotonic() - self._process.figure("ended_s"),
            file_bytes=self._file.stat().st_size if self._file else None,
            peak_kib=self._process.figure("peak_kib"),
        )
        # A recorder that is quick because it lost something does not count.
        if self._file and self._tool in OURS and self._tool != "record.waiting":
            report = Trace(self._session, self._file).report()
            report.expect_whole()
            report.expect_no("error")
            expect(report.coverage["kernels"], "the trace has no kernels")
        return ending
