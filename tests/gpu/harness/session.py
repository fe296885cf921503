"""One test's use of streamscope, with a log of all that it ran."""

import json
import shlex
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .process import Process, tail
from .report import Json, Report
from .tools import Tools
from .verdict import expect
from .workspace import Workspace

COMMAND_LIMIT_S = 60
LARGEST_KEPT_BYTES = 2 << 20
LOGGED_CHARACTERS = 20_000


class Test(NamedTuple):
    name: str
    # It may return a measurement, to be printed beside its verdict.
    body: Callable[["Session"], str | None]
    # It measures, or keeps the GPU busy, so no other test runs beside it.
    alone: bool = False
    # What it demands of its trace, which a committed recording must meet too.
    judge: Callable[["Trace"], None] | None = None


def judged(name: str, run: Callable[["Session"], "Recording"], judge: Callable[["Trace"], None]) -> Test:
    """A test whose verdict needs a GPU only to make the trace."""
    return Test(name, lambda session: judge(run(session)), judge=judge)


@dataclass(frozen=True)
class Trace:
    session: "Session"
    trace: Path

    def report(self) -> Report:
        return Report(self.session.query("report", self.trace))

    def stats(self) -> Json:
        return self.session.query("stats", self.trace)

    def kernel_count(self, name: str = "") -> int:
        return sum(row["count"] for row in self.stats()["kernels"] if name in row["name"])


@dataclass(frozen=True)
class Recording(Trace):
    """A run of `record` or `check`, which may still be going on."""

    process: Process

    def expect_result(self, is_correct: bool = True) -> "Recording":
        """The program ran to its end, with the right output if it is a correct one."""
        wanted = "result: ok" if is_correct else "result: "
        expect(wanted in self.process.wait().stdout, f"the program did not print {wanted!r}: {self.process.describe()}")
        return self


class Session:
    def __init__(self, name: str, tools: Tools, workspace: Workspace, deadline: float) -> None:
        self.name = name
        self.tools = tools
        self.workspace = workspace
        self.limit_s: float = COMMAND_LIMIT_S
        self._deadline = deadline
        self._processes: list[Process] = []
        self._results: list[Path] = []

    def file(self, suffix: str) -> Path:
        """A path of this test's own, which --keep keeps. A verb that ends its name is not repeated."""
        stem = self.name.removesuffix("." + suffix.partition(".")[0])
        path = self.workspace.folder / f"{stem}.{suffix}"
        self._results.append(path)
        return path

    def program(self, source: str, *arguments: object) -> list[str]:
        return [*self.workspace.program(source), *map(str, arguments)]

    def start(self, command: Sequence[object], env: dict[str, str] | None = None, stdin: str = "") -> Process:
        folder = self.workspace.folder
        files = folder / f"{self.name}.{len(self._processes)}"
        deadline = min(self._deadline, time.monotonic() + self.limit_s)
        self._processes.append(Process([*map(str, command)], folder, files, deadline, env or {}, stdin))
        return self._processes[-1]

    def launch(
        self, verb: str, program: list[str], *flags: str, env: dict[str, str] | None = None, stdin: str = ""
    ) -> Recording:
        """Starts `streamscope record` or `check`. A second run of a verb replaces the first's trace."""
        trace = self.file(f"{verb}.sscope")
        return Recording(self, trace, self.start([*self.launcher(verb, trace, *flags), *program], env, stdin))

    def launcher(self, verb: str, trace: Path, *flags: str) -> list[str]:
        """What stands before a program on the command line."""
        return [str(self.tools.streamscope), verb, "--force", "-o", trace.name, *flags, "--"]

    def query(self, verb: str, trace: Path) -> Json:
        output = self.start([self.tools.streamscope, verb, trace, "--format", "json"]).expect_status(0).stdout
        self.file(f"{trace.suffixes[-2][1:]}.{verb}.json").write_text(output)
        return dict(json.loads(output))

    def close(self, verdict: str, keep: Path | None) -> None:
        for process in self._processes:
            process.kill()
        log = [verdict]
        for process in self._processes:
            stdout = "" if "json" in process.command else tail(process.stdout, LOGGED_CHARACTERS)
            log += [f"\n$ {shlex.join(process.command)}", stdout, tail(process.stderr, LOGGED_CHARACTERS)]
            log.append(f"status {process.status}")
        self.file("log").write_text("\n".join(log) + "\n")
        for path in filter(Path.is_file, self._results):
            if keep and path.stat().st_size <= LARGEST_KEPT_BYTES:
                keep.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, keep)
            path.unlink()
