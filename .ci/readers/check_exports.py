"""DuckDB, Perfetto's classes and HolisticTraceAnalysis must find in our exports what `stats` finds in the trace."""

import contextlib
import logging
import multiprocessing
import os
import re
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import duckdb
import perfetto_slices
from hta.trace_analysis import TraceAnalysis
from tool import Total, expect, read_json, run, total

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "export.md"
ON_DEVICE = "kind IN ('kernel', 'copy', 'memset') AND timing <> 'untimed'"

Interval = tuple[int, int]


def query(sql: str) -> list[Any]:
    """With a bare table name for the files of that table."""
    return duckdb.execute(re.sub(r"FROM (\w+)", r"FROM 'tables/\1/*/*.parquet'", sql)).fetchall()


def check_parquet(trace: Path, stats: Any, report: Any) -> None:
    run("export", trace, "--format", "parquet", "-o", "tables")
    for table, rows in [
        ("kernels", "operations WHERE kind = 'kernel' AND timing = 'timed'"),
        ("copies", "operations WHERE kind IN ('copy', 'memset') AND timing = 'timed'"),
        ("calls", "calls WHERE depth = 0"),
        ("ranges", "ranges WHERE duration_ns > 0 AND kind NOT IN ('operator', 'module', 'garbage-collection')"),
    ]:
        [found] = query(f"SELECT count(*), coalesce(sum(duration_ns), 0) FROM {rows}")
        expect(f"DuckDB's {table}", Total(*found), total(stats[table]))
    findings = query("SELECT DISTINCT finding, rule FROM findings ORDER BY finding")
    expect("DuckDB's findings", findings, list(enumerate((finding["rule"] for finding in report["findings"]), 1)))
    [(lost_ns,)] = query("SELECT coalesce(sum(duration_ns), 0) FROM stalls")
    expect("DuckDB's stalls", lost_ns, sum(stall["lost_ns"] for stall in report["stalls"]))

    slowest, delays, stalls = re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    answers = [duckdb.execute(sql).fetchall() for sql in (slowest, delays, stalls)]
    waited_ns = sum(row["waited_ns"] for row in report["collectives"])
    expect("the manual's waits for ranks", round(sum(row[2] for row in answers[0]) * 1e6), waited_ns)
    expect("the manual's launches", sum(row[1] for row in answers[1]), total(stats["kernels"]).spans)
    expect("the manual's stalls", round(sum(row[-1] for row in answers[2]) * 1e6), lost_ns)


def check_perfetto(trace: Path) -> None:
    """Against the tables, span by span."""
    run("export", trace, "-o", "trace.pftrace")
    slices = perfetto_slices.read(Path("trace.pftrace"))

    def spans(*categories: str) -> list[tuple[int, int, str]]:
        return sorted((one.start_ns, one.end_ns, one.name) for one in slices if one.category in categories)

    kernels = query(f"SELECT start_ns, end_ns, full_name FROM operations WHERE kind = 'kernel' AND {ON_DEVICE}")
    expect("Perfetto's kernels", spans("kernel"), sorted(kernels))
    calls = query("SELECT start_ns, end_ns, name FROM calls")
    expect("Perfetto's calls", spans("cuda_runtime", "cuda_driver"), sorted(calls))
    copies = [(one.start_ns, one.end_ns, one.args["bytes"]) for one in slices if one.category == "gpu_memcpy"]
    wanted = query(f"SELECT start_ns, end_ns, bytes FROM operations WHERE kind = 'copy' AND {ON_DEVICE}")
    expect("Perfetto's copies", sorted(copies), sorted(wanted))
    [(at_fault,)] = query("SELECT count(*) FROM findings")
    expect("Perfetto's findings", len(spans("streamscope_finding")), at_fault)


def covered_length(intervals: list[Interval]) -> int:
    covered = reached = 0
    for start, end in sorted(intervals):
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return covered


def whole_microseconds(intervals: list[Interval]) -> list[Interval]:
    """HolisticTraceAnalysis shrinks each span to the whole microseconds inside it."""
    return [(-(-start // 1000), end // 1000) for start, end in intervals]


def check_hta(trace: Path, rank: int) -> None:
    """Against the tables, on a file of one rank."""
    run("export", trace, "--rank", str(rank), "-o", "trace.json.gz")
    analysis = TraceAnalysis(trace_files={rank: "trace.json.gz"}, trace_dir=".", include_last_profiler_step=True)
    spans = f"SELECT start_ns, end_ns FROM operations WHERE rank = {rank} AND {ON_DEVICE}"
    busy = whole_microseconds(query(spans))

    _, by_name = analysis.get_gpu_kernel_breakdown(visualize=False, num_kernels=10_000, include_memory_kernels=True)
    expect(
        "HTA's time in kernels and copies, in us", by_name["sum (us)"].sum(), sum(end - start for start, end in busy)
    )
    events = analysis.t.get_trace(rank)
    expect("HTA's kernels and copies", len(events[events["stream"] != -1]), len(busy))

    window = max(end for _, end in busy) - min(start for start, _ in busy)
    computing = whole_microseconds(query(f"{spans} AND kind = 'kernel' AND full_name NOT LIKE 'nccl%'"))
    # A span that holds no whole microsecond gets a length of -1 there.
    slack = sum(end < start for start, end in busy)
    if covered_length(busy) - covered_length(computing) < slack:
        # Those lengths can take its time in copies below zero, which it asserts against.
        return
    [times] = analysis.get_temporal_breakdown(visualize=False).to_dict("records")
    for name, wanted in [
        ("kernel_time(us)", window),
        ("idle_time(us)", window - covered_length(busy)),
        ("compute_time(us)", covered_length(computing)),
    ]:
        expect(f"HTA's {name} of {times[name]} is near {wanted}", abs(times[name] - wanted) <= slack, True)


def check_round_trip(trace: Path, stats: Any) -> None:
    run("export", trace, "-o", "again.json")
    again = read_json("stats", Path("again.json"))
    for table in ("kernels", "copies", "calls", "ranges"):
        # An export lacks stacks, from which steps are found too, untimed launches and green contexts.
        lost = dict.fromkeys(("in_steps_ns", "ncu", "multiprocessors", "grid_too_small"))
        found, wanted = (sorted(({**row, **lost} for row in source[table]), key=str) for source in (again, stats))
        expect(f"{table} after export and import", found, wanted)


def check(trace: Path) -> int:
    """Returns the count of kernels."""
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", module="hta")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        try:
            stats = read_json("stats", trace)
            check_parquet(trace, stats, read_json("report", trace))
            check_perfetto(trace)
            for (rank,) in query(f"SELECT DISTINCT rank FROM operations WHERE {ON_DEVICE}"):
                check_hta(trace, rank)
            check_round_trip(trace, stats)
        except BaseException:
            print(f"{trace.name}: failed", flush=True)
            raise
    found = total(stats["kernels"])
    print(f"{trace.name}: {found.spans} kernels, {found.ns} ns, {total(stats['calls']).spans} calls", flush=True)
    return found.spans


def main(traces: list[Path]) -> None:
    # DuckDB has threads, which a fork would lose.
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")) as pool:
        checks = [pool.submit(check, trace) for trace in traces]
    expect("some trace has kernels", sum(one.result() for one in checks) > 0, True)


if __name__ == "__main__":
    os.environ["STREAMSCOPE"] = os.path.abspath(os.environ["STREAMSCOPE"])
    main([Path(name).resolve() for name in sys.argv[1:]])
