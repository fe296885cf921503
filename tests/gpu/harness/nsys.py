"""Nsight Systems, as an oracle and as a peer."""

import sqlite3
from contextlib import closing
from pathlib import Path

from .session import Session


def profile_command(session: Session, output: Path) -> list[str]:
    """At its cheapest: CUDA only, and no backtraces. The program follows."""
    flags = ["-t", "cuda", "-s", "none", "--cpuctxsw=none", "--force-overwrite=true"]
    return [session.tools.need("nsys"), "profile", *flags, "-o", str(output)]


def profile(session: Session, program: list[str]) -> Path:
    """The SQLite export of a run."""
    report, database = session.file("nsys-rep"), session.file("sqlite")
    session.start([*profile_command(session, report), *program]).expect_status(0)
    session.start([session.tools.need("nsys"), "export", "-t", "sqlite", "-o", database, report]).expect_status(0)
    return database


def report(session: Session, program: list[str], *flags: str) -> Path:
    """The report of a run, with what Nsight Systems records by default and by these flags."""
    path = session.file("nsys-rep")
    command = [session.tools.need("nsys"), "profile", *flags, "--force-overwrite=true", "-o", path]
    session.start([*command, *program]).expect_status(0)
    return path


def query(database: Path, sql: str) -> dict[str, float]:
    """For a statement that selects a name and a number."""
    with closing(sqlite3.connect(database)) as connection:
        return dict(connection.execute(sql).fetchall())
