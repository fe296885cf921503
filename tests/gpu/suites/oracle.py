"""Counts and kernel durations agree with those of Nsight Systems, and its reports read like our recordings."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from harness import Session, Test, expect, expect_equal, nsys
from harness.report import Json

KERNELS = "SELECT value, {} FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = shortName GROUP BY value"
COPIES = """
    SELECT 'copies', count(*) FROM CUPTI_ACTIVITY_KIND_MEMCPY
    UNION SELECT 'memsets', count(*) FROM CUPTI_ACTIVITY_KIND_MEMSET"""
RUNTIME_CALLS = """
    SELECT value, count(*) FROM CUPTI_ACTIVITY_KIND_RUNTIME JOIN StringIds ON id = nameId
    WHERE value LIKE 'cuda%' GROUP BY value"""
NOISE = 0.05
NOISE_NS = 300


def agrees_with_nsys(session: Session) -> str:
    program = session.program("programs/mixed.cu")
    database = nsys.profile(session, program)
    stats = session.launch("record", program).expect_result().stats()

    kernels = {row["name"].partition("(")[0]: row for row in stats["kernels"]}
    counts = {name: row["count"] for name, row in kernels.items()}
    expect_equal(counts, nsys.query(database, KERNELS.format("count(*)")), "kernels")
    transfers = Counter[str]()
    for row in stats["copies"]:
        transfers["memsets" if "memset" in row["name"].lower() else "copies"] += row["count"]
    expect_equal(dict(transfers), nsys.query(database, COPIES), "copies")

    theirs = {re.sub(r"_v\d+$", "", name): count for name, count in nsys.query(database, RUNTIME_CALLS).items()}
    ours = {row["name"]: row["count"] for row in stats["calls"] if row["name"].startswith("cuda")}
    # Nsight Systems leaves out some calls that we keep.
    expect_equal({name: ours.get(name) for name in theirs}, theirs, "runtime calls")

    means = {
        name: (kernels[name]["total_ns"] / counts[name], mean)
        for name, mean in nsys.query(database, KERNELS.format("avg(end - start)")).items()
    }
    figures = ", ".join(f"{name} {our:.0f} ns against {their:.0f}" for name, (our, their) in means.items())
    expect(all(abs(our - their) <= NOISE * their + NOISE_NS for our, their in means.values()), figures)
    return f"{sum(counts.values())} kernels, {dict(transfers)}, {sum(theirs.values())} runtime calls; {figures}"


def reads_like_a_recording(session: Session) -> None:
    program = session.program("programs/profiled.cu", "slow")
    theirs = nsys.report(session, program, "--cuda-graph-trace=node", "--cudabacktrace=all:0")
    path = f"{Path(session.tools.need('nsys')).parent}{os.pathsep}{os.environ['PATH']}"

    def imported(verb: str) -> Json:
        command = [session.tools.streamscope, verb, theirs, "--format", "json"]
        return dict(json.loads(session.start(command, {"PATH": path}).expect_status(0).stdout))

    ours = session.launch("record", program).expect_result()
    both = imported("stats"), ours.stats()
    for table in ("kernels", "copies", "ranges"):
        keys = ("count", "full_name", "bytes", "occupancy")
        found, wanted = ({row["name"]: [row.get(key) for key in keys] for row in stats[table]} for stats in both)
        expect_equal(found, wanted, table)
    for report in (imported("report"), ours.report().json):
        expect_equal(report["steps"]["source"], "range", "steps")
        best = report["opportunities"][0]
        expect_equal(best["cause"], "host-code", "the first opportunity")


def tests() -> Iterator[Test]:
    yield Test("nsys", agrees_with_nsys, alone=True)
    yield Test("import", reads_like_a_recording, alone=True)
