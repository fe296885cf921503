#!/usr/bin/env python3
"""Time programs plain and under each tool, in interleaved rounds; see docs/testing.md."""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from harness import Failure, Session, Skip, Tools, nsys, temporary_workspace

TRAIN_STEP = "programs/train_step.py"
COMMAND_LIMIT_S = 150


@dataclass(frozen=True)
class Workload:
    source: str
    arguments: tuple[object, ...]
    tools: tuple[str, ...]
    kernels: int | None = None

    def command(self, session: Session, tool: str) -> list[str]:
        if self.source == TRAIN_STEP:
            mode = {"torch.profiler": "profiler", "torch.sanitizer": "sanitizer"}.get(tool, "plain")
            return session.program(self.source, mode, *self.arguments)
        return session.program(self.source, *self.arguments)


def storm(kind: str, threads: int, kernels: int) -> Workload:
    rounds = 7
    arguments = (kind, threads, rounds, kernels)
    return Workload("programs/storm.cu", arguments, ("plain", "record", "nsys"), threads * rounds * kernels)


WORKLOADS = {
    "storm": storm("launches", 1, 30_000),
    "threads": storm("launches", 8, 4_000),
    "graphs": storm("graphs", 1, 30_000),
    "train": Workload(TRAIN_STEP, (30,), ("plain", "record", "nsys", "torch.profiler")),
    "check": Workload(TRAIN_STEP, (5,), ("plain", "check", "torch.sanitizer")),
}
# Our tool, and the one that it is meant to beat.
RIVALS = [("record", "nsys"), ("record", "torch.profiler"), ("check", "torch.sanitizer")]


@dataclass(frozen=True)
class Measurement:
    time_ns: float
    # From the program's last line to the end of the whole command, its report included.
    after_exit_s: float
    file_bytes: int | None
    peak_kib: float | None


def measure(session: Session, workload: Workload, tool: str) -> Measurement:
    program = workload.command(session, tool)
    file: Path | None = None
    if tool in ("record", "check"):
        recording = session.launch(tool, program)
        process, file = recording.process, recording.trace
    elif tool == "nsys":
        file = session.file("nsys-rep")
        process = session.start([*nsys.profile_command(session, file), *program])
    else:
        process = session.start(program)
    process.expect_status(*([0, 1] if tool == "check" else [0]))
    return Measurement(
        after_exit_s=time.monotonic() - process.figure("ended_s"),
        time_ns=process.figure("time_ns"),
        file_bytes=file.stat().st_size if file and file.exists() else None,
        peak_kib=process.figure("peak_kib") if workload.kernels else None,
    )


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def ratios(tool: dict[int, Measurement], base: dict[int, Measurement]) -> list[float]:
    """Within each round, since the host's speed drifts between them."""
    return [tool[index].time_ns / base[index].time_ns for index in tool if index in base]


def summarise(name: str, workload: Workload, results: dict[str, dict[int, Measurement]]) -> None:
    plain = results["plain"]
    for tool, rounds in results.items():
        if not rounds:
            continue
        median_ns = statistics.median(run.time_ns for run in rounds.values())
        facts = [f"{median_ns:.0f} ns a kernel" if workload.kernels else f"{median_ns / 1e6:.1f} ms a step"]
        if tool != "plain" and (over_plain := ratios(rounds, plain)):
            facts.append(f"{spread(over_plain)} times plain")
        sizes = [run.file_bytes for run in rounds.values() if run.file_bytes]
        if sizes and workload.kernels:
            facts.append(f"{max(sizes) / workload.kernels:.1f} bytes a kernel")
        if peaks := [run.peak_kib for run in rounds.values() if run.peak_kib]:
            facts.append(f"peak {max(peaks) / 1024:.0f} MiB")
        facts.append(f"done {statistics.median(run.after_exit_s for run in rounds.values()):.2f} s after the program")
        print(f"{name:8} {tool:16} {', '.join(facts)}")
    for ours, rival in RIVALS:
        if against := ratios(results.get(rival, {}), results.get(ours, {})):
            print(f"{name:8} {rival} takes {spread(against)} times as long as {ours}")


def run_workload(session: Session, name: str, rounds: int, without: list[str]) -> bool:
    workload, is_whole = WORKLOADS[name], True
    tools = [tool for tool in workload.tools if tool not in without]
    results: dict[str, dict[int, Measurement]] = defaultdict(dict)
    for index in range(rounds):
        # Each round starts with another tool, so that none always follows the same one.
        turn = index % len(tools)
        for tool in tools[turn:] + tools[:turn]:
            try:
                results[tool][index] = measure(session, workload, tool)
            except Skip:
                pass
            except Failure as reason:
                is_whole = False
                print(f"{name} {tool} failed: {reason}", file=sys.stderr)
    summarise(name, workload, results)
    sys.stdout.flush()
    return is_whole


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    Tools.add_arguments(parser)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without", nargs="+", default=[], choices=[rival for _, rival in RIVALS])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave logs and small traces here")
    args = parser.parse_args()

    is_whole = True
    with temporary_workspace() as workspace:
        for name in args.workloads:
            session = Session(f"benchmark.{name}", Tools.from_arguments(args), workspace, float("inf"))
            session.limit_s = COMMAND_LIMIT_S
            try:
                is_whole &= run_workload(session, name, args.rounds, args.without)
            finally:
                session.close(name, args.keep)
    return 0 if is_whole else 1


if __name__ == "__main__":
    sys.exit(main())
