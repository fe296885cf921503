"""The manual's query over the Parquet files of many ranks must name the straggler that the report names.

check_job.py GENERATE [duckdb|spark]
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import duckdb
from tool import expect, read_json, run

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "big-traces.md"
RANKS, RANKS_PER_HOST, OPERATIONS = 16, 8, 96_000
STRAGGLER = RANKS // 3
# With so little, the job is reported and exported in parts.
LITTLE_MEMORY = "16M"


def blocks(language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", MANUAL.read_text(), re.DOTALL)


def ask(engine: str) -> list[Any]:
    """Runs the manual's own code for that engine, in the working folder."""
    [query], [code] = blocks("sql"), [code for code in blocks("python") if engine in code]
    names: dict[str, Any] = {"query": query}
    exec(code, names)
    return [tuple(row) for row in names["answer"]]


def digest(folder: str) -> list[Any]:
    """What must not depend on how an export was divided."""
    calls, operations = (f"'{folder}/{table}/*/*.parquet'" for table in ("calls", "operations"))
    joined = f"{operations} AS op JOIN {calls} AS call USING (rank, correlation)"
    queries = [
        f"SELECT count(*), sum(duration_ns), count(DISTINCT correlation) FROM {calls}",
        f"SELECT count(*), sum(op.duration_ns), sum(op.start_ns - call.start_ns) FROM {joined}",
        f"SELECT count(*), sum(duration_ns) FROM '{folder}/ranges/*/*.parquet'",
        f"SELECT count(*) FROM '{folder}/processes/*/*.parquet'",
        f"SELECT count(*) FROM '{folder}/findings/*/*.parquet'",
    ]
    return [duckdb.execute(query).fetchall() for query in queries]


def check(generate: Path, engine: str) -> None:
    subprocess.run([generate, "traces", str(OPERATIONS), str(RANKS)], check=True)
    traces = [Path(f"traces/rank{rank}.sscope") for rank in range(RANKS)]
    run("export", *traces[:RANKS_PER_HOST], "--format", "parquet", "-o", "whole")
    os.environ["STREAMSCOPE_MEMORY"] = LITTLE_MEMORY
    [collective] = read_json("report", *traces)["collectives"]
    Path("job").mkdir()
    for host, first in enumerate(range(0, RANKS, RANKS_PER_HOST)):
        run("export", *traces[first : first + RANKS_PER_HOST], "--format", "parquet", "-o", f"job/node{host}")
    expect("the export is in parts", len(list(Path("job/node0/calls/rank=0").iterdir())) > 1, True)
    expect("an export in parts", digest("job/node0"), digest("whole"))

    answer = ask(engine)
    ranks, counts, came_last, waited_ms = zip(*answer, strict=True)
    expect("the ranks", sorted(ranks), list(range(RANKS)))
    expect("the straggler", (ranks[0], collective["last_rank"]), (STRAGGLER, STRAGGLER))
    expect("the collectives", set(counts), {collective["count"]})
    expect("it mostly came last", came_last[0], max(came_last))
    expect("the waits", round(float(sum(waited_ms)) * 1e6), collective["waited_ns"])
    print(f"{engine}: of {RANKS} ranks, rank {ranks[0]} came last to {came_last[0]} of {counts[0]} collectives")


if __name__ == "__main__":
    os.environ["STREAMSCOPE"] = os.path.abspath(os.environ["STREAMSCOPE"])
    generator = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        check(generator, sys.argv[2] if sys.argv[2:] else "duckdb")
