#!/usr/bin/env python3
"""Time programs plain and under each tool, in interleaved rounds; see docs/testing.md."""

import argparse
import itertools
import random
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from harness import STORM, Failure, Session, Skip, Tools, temporary_workspace
from harness.contestants import OURS, Contestant, Ending

TRAIN_STEP = "programs/train_step.py"
COMMAND_LIMIT_S = 400

Entrants = dict[str, list[Contestant]]


@dataclass(frozen=True)
class Workload:
    source: str
    # The program's arguments under a tool, for a number of rounds.
    arguments: Callable[[str, int], tuple[object, ...]]
    tools: tuple[str, ...]
    rounds: int
    # Two processes of one program differ by a few percent, so each tool runs several.
    copies: int
    kernels_a_round: int | None = None


def storm(kind: str, threads: int, kernels: int, *more_tools: str) -> Workload:
    tools = ("plain", "cupti.spans", "cupti.callbacks", "record", "nsys", *more_tools)
    return Workload(STORM, lambda _, rounds: (kind, threads, rounds, kernels), tools, 21, 3, threads * kernels)


def training(network: str, rounds: int, copies: int, *tools: str) -> Workload:
    modes = {"torch.profiler": "profiler", "torch.sanitizer": "sanitizer"}
    return Workload(
        TRAIN_STEP,
        lambda tool, rounds: (network, modes.get(tool, "plain"), rounds, 3),
        ("plain", *tools),
        rounds,
        copies,
    )


FLOORS = ("cupti.spans", "cupti.callbacks")
CHECKERS = ("empty.patch", "check", "check.fast")
WORKLOADS = {
    "storm": storm("launches", 1, 10_000, "record.light", "record.keep", "record.waiting"),
    "threads": storm("launches", 8, 1_250),
    "graphs": storm("graphs", 1, 10_000, "nsys.nodes", "record.whole", "record.waiting"),
    "train": training(
        "transformer", 21, 3, *FLOORS, "record.light", "record", "record.waiting", "nsys", "torch.profiler"
    ),
    "check": training("transformer", 9, 1, *CHECKERS, "torch.sanitizer"),
    "resnet": training("resnet", 9, 1, *CHECKERS),
    "scatter": Workload(
        "programs/scatter.cu", lambda _, rounds: (4_096, rounds, 2_000), ("plain", "empty.patch", "check"), 3, 1
    ),
}
# Our tools, and the floors and peers that each is set beside.
YARDSTICKS = {
    "record": ("cupti.callbacks", "nsys", "nsys.nodes", "torch.profiler"),
    "record.light": ("cupti.callbacks", "nsys"),
    "record.whole": ("nsys",),
    "check": ("empty.patch", "torch.sanitizer"),
    "check.fast": ("torch.sanitizer",),
}


def compare(times_ns: list[float], base_ns: list[float]) -> str:
    """Within each round, since the host's speed drifts between them."""
    ratios = [time / base for time, base in zip(times_ns, base_ns, strict=True)]
    low, median, high = statistics.quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3
    return f"{median:.2f} ({low:.2f} to {high:.2f})"


def summarise(name: str, workload: Workload, times: dict[str, list[float]], endings: dict[str, Ending]) -> None:
    for tool, times_ns in times.items():
        median_ns = statistics.median(times_ns)
        facts = [f"{median_ns:.0f} ns a kernel" if workload.kernels_a_round else f"{median_ns / 1e6:.1f} ms"]
        if tool != "plain":
            facts.append(f"{compare(times_ns, times['plain'])} times plain")
        if workload.kernels_a_round:
            ending = endings[tool]
            if ending.file_bytes:
                facts.append(f"{ending.file_bytes / workload.kernels_a_round / len(times_ns):.1f} bytes a kernel")
            facts += [f"peak {ending.peak_kib / 1024:.0f} MiB", f"done {ending.after_exit_s:.2f} s after the program"]
        print(f"{name:8} {tool:16} {', '.join(facts)}")
    for ours, others in YARDSTICKS.items():
        for other in others:
            if ours in times and other in times:
                print(f"{name:8} {ours} takes {compare(times[ours], times[other])} times as long as {other}")
    sys.stdout.flush()


def start(session: Session, name: str, workload: Workload, without: list[str]) -> Entrants:
    """All processes start together."""
    entrants: Entrants = {}
    for tool in (tool for tool in workload.tools if tool not in without):
        program = session.program(workload.source, *workload.arguments(tool, workload.rounds))
        try:
            entrants[tool] = [Contestant(session, tool, copy, program) for copy in range(workload.copies)]
        except Skip as reason:
            print(f"{name:8} {tool:16} {reason}")
    for contestant in itertools.chain(*entrants.values()):
        contestant.await_start()
    return entrants


def take_turns(entrants: Entrants, rounds: int) -> dict[str, list[float]]:
    """A round is over in a second or two."""
    everyone = list(itertools.chain(*entrants.values()))
    times: dict[str, list[float]] = {tool: [] for tool in entrants}
    for index in range(rounds):
        # So that none always follows the same one.
        random.Random(index).shuffle(everyone)
        round_ns = {contestant: contestant.run_round(index) for contestant in everyone}
        for tool, copies in entrants.items():
            times[tool].append(statistics.mean(round_ns[copy] for copy in copies))
    return times


def run_workload(session: Session, name: str, workload: Workload, without: list[str]) -> None:
    entrants = start(session, name, workload, without)
    times = take_turns(entrants, workload.rounds)
    # A peer can take minutes to digest a training run, and only the storms report on endings.
    ending_tools = [tool for tool in entrants if workload.kernels_a_round or tool in OURS]
    summarise(name, workload, times, {tool: entrants[tool][0].finish() for tool in ending_tools})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    Tools.add_arguments(parser)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, help="by default 21, and fewer for checkers")
    parser.add_argument("--copies", type=int, help="processes for each tool: by default 3, and 1 for checkers")
    others = sorted({tool for workload in WORKLOADS.values() for tool in workload.tools} - {"plain"})
    parser.add_argument("--without", nargs="+", default=[], choices=others)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave logs and small traces here")
    args = parser.parse_args()

    is_whole = True
    with temporary_workspace() as workspace:
        for name in args.workloads:
            session = Session(f"benchmark.{name}", Tools.from_arguments(args), workspace, float("inf"))
            session.limit_s = COMMAND_LIMIT_S
            usual = WORKLOADS[name]
            workload = replace(usual, rounds=args.rounds or usual.rounds, copies=args.copies or usual.copies)
            try:
                run_workload(session, name, workload, args.without)
            except Failure as reason:
                is_whole = False
                print(f"{name} failed: {reason}", file=sys.stderr)
            finally:
                session.close(name, args.keep)
    return 0 if is_whole else 1


if __name__ == "__main__":
    sys.exit(main())
