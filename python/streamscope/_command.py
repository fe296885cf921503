"""Finds and runs the `streamscope` command."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path


class Error(RuntimeError):
    """The command could not do what was asked. The text is its own."""


def executable() -> str:
    """The one that came with this module, since its environment need not be on PATH."""
    # Slow to import, and wanted by few of the programs that import us.
    from importlib import metadata

    if chosen := os.environ.get("STREAMSCOPE_BINARY"):
        return chosen
    try:
        files = metadata.files("streamscope") or []
    except metadata.PackageNotFoundError:
        files = []
    candidates = [Path(str(file.locate())) for file in files if file.name in ("streamscope", "streamscope.exe")]
    # `pip install --target` moves it here after listing it.
    candidates.append(Path(__file__).parent.parent / "bin" / "streamscope")
    found = next((str(path.resolve()) for path in candidates if path.is_file()), None) or shutil.which("streamscope")
    if not found:
        raise Error("the `streamscope` command was not found: install the wheel, or name it in STREAMSCOPE_BINARY")
    return found


def run(*arguments: str) -> str:
    """What it prints."""
    environment = os.environ | {"NO_COLOR": "1"}
    try:
        done = subprocess.run(
            [executable(), *arguments], stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", env=environment
        )
    except OSError as error:
        raise Error(f"cannot run streamscope: {error}") from None
    if done.returncode != 0:
        raise Error(done.stderr.strip().removeprefix("error: ") or f"streamscope ended with {done.returncode}")
    return done.stdout
