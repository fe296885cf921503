"""A command that cannot hang the run, and that leaves no process behind."""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from .verdict import Failure

POLL_S = 0.01


def tail(text: str, characters: int = 250) -> str:
    return text.strip()[-characters:]


class Process:
    """It leads a session of its own. Its output goes to files, which can be read while it runs."""

    def __init__(
        self, command: list[str], folder: Path, files: Path, deadline: float, env: dict[str, str], stdin: str
    ) -> None:
        self.command = command
        self._deadline = deadline
        self._in, self._out, self._err = (Path(f"{files}.{suffix}") for suffix in ("in", "out", "err"))
        self._in.write_text(stdin)
        with self._in.open() as source, self._out.open("w") as out, self._err.open("w") as err:
            self._child = subprocess.Popen(
                # A shell's background job inherits an ignored SIGINT, and a test may send one.
                ["env", "--default-signal", *(f"{name}={value}" for name, value in env.items()), *command],
                cwd=folder,
                stdin=source,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def status(self) -> int | None:
        """The exit code, or the negated number of the fatal signal."""
        return self._child.poll()

    @property
    def stdout(self) -> str:
        return self._out.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self._err.read_text(errors="replace")

    def wait(self) -> "Process":
        try:
            self._child.wait(max(0, self._deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            self.kill()
            raise Failure(f"no end in time: {self.describe()}") from None
        return self

    def wait_for(self, pattern: str) -> re.Match[str]:
        """Waits until stdout matches."""
        while True:
            is_over = self.status is not None or time.monotonic() > self._deadline
            if found := re.search(pattern, self.stdout):
                return found
            if is_over:
                raise Failure(f"never printed {pattern!r}: {self.describe()}")
            time.sleep(POLL_S)

    def figure(self, name: str) -> float:
        """The number on a line of stdout such as `time_ns 2140`."""
        return float(self.wait_for(rf"(?m)^{name} (\S+)\n")[1])

    def expect_status(self, *expected: int) -> "Process":
        if self.wait().status not in expected:
            raise Failure(f"expected status {expected}: {self.describe()}")
        return self

    def describe(self) -> str:
        return f"status {self.status}, stdout {tail(self.stdout, 60)!r}, stderr {tail(self.stderr)!r}"

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(10)
