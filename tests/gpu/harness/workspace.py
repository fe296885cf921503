"""A copy of the sources, where programs are built and run.

Paths stay relative to it, in debug information too, so that a recording can become a fixture.
"""

import re
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .verdict import Failure

SOURCES = Path(__file__).resolve().parent.parent
STORM = "programs/storm.cu"
BUILD_LIMIT_S = 180


def header(source: Path, key: str) -> str:
    """The value of a comment such as `// flags: -lcublas`, or nothing."""
    found = re.search(rf"^(?://|#) {key}: (.*)$", source.read_text(), re.MULTILINE)
    return found[1] if found else ""


def line_of(source: Path, text: str) -> int:
    """The number of the last line that holds `text`."""
    lines = source.read_text().splitlines()
    return max(number for number, line in enumerate(lines, 1) if text in line)


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._locks: dict[str, threading.Lock] = {}
        for name in ("cases", "programs"):
            shutil.copytree(SOURCES / name, folder / name)

    def program(self, source: str) -> list[str]:
        """The command that runs a source file, which is named relative to tests/gpu."""
        if source.endswith(".py"):
            return ["python3", source]
        program = source.removesuffix(".cu")
        with self._locks.setdefault(source, threading.Lock()):
            if not (self.folder / program).exists():
                self._compile(source, program)
        return [program]

    def _compile(self, source: str, program: str) -> None:
        flags = shlex.split(header(self.folder / source, "flags"))
        neutral = f"-Xcompiler=-fdebug-prefix-map={self.folder}=."
        command = ["nvcc", "-g", "-lineinfo", "-arch=native", neutral, source, *flags, "-o", program]
        try:
            subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=BUILD_LIMIT_S, check=True)
        except subprocess.CalledProcessError as error:
            raise Failure(f"{source} does not build: {error.stderr}") from None
        except FileNotFoundError:
            raise Failure("nvcc is not on PATH") from None


@contextmanager
def temporary_workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="streamscope-", ignore_cleanup_errors=True) as folder:
        yield Workspace(Path(folder).resolve())
