"""Runs the streamscope binary that STREAMSCOPE names."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any, NamedTuple


class Total(NamedTuple):
    spans: int
    ns: int


def run(*args: str | Path) -> str:
    return subprocess.run([os.environ["STREAMSCOPE"], *args], check=True, stdout=subprocess.PIPE, text=True).stdout


def read_json(command: str, *files: Path) -> Any:
    return json.loads(run(command, *files, "--format", "json"))


def total(rows: list[dict[str, Any]]) -> Total:
    """Of one table of `stats`."""
    return Total(sum(row["count"] for row in rows), sum(row["total_ns"] for row in rows))


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise SystemExit(f"{what}: found {found}, expected {wanted}")
