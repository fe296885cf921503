"""Real Python programs run as they do without us, and get no false finding."""

import json
import math
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from harness import HAZARDS, SOURCES, Process, Recording, Session, Test, expect, expect_equal, line_of

FOLDER = "programs/python"
LIMIT_S = 180
MOST_WARNINGS = 3
# Atomic additions come in any order, so even two plain runs may differ.
TOLERANCE = 1e-3
# What torch.cuda._sleep launches.
MARKER = "spin_kernel"
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
# Many of these share the machine, which may have no network.
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "XLA_FLAGS": "--xla_gpu_autotune_level=0",
    "PYTHONFAULTHANDLER": "1",
}


def python(script: str, *arguments: str) -> list[str]:
    return ["python3", f"{FOLDER}/{script}", *arguments]


def run_plain(session: Session, command: list[str], env: dict[str, str]) -> Process:
    session.limit_s = LIMIT_S
    return session.start(command, ENVIRONMENT | env).expect_status(0)


def launch(
    session: Session, verb: str, command: list[str], *flags: str, env: dict[str, str] | None = None
) -> Recording:
    session.limit_s = LIMIT_S
    return session.launch(verb, command, *flags, env=ENVIRONMENT | (env or {}))


def values_of(process: Process) -> list[float]:
    return list(json.loads(process.wait_for(r"(?m)^values (.*)\n")[1]))


@dataclass
class Workload:
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    processes: int = 1
    _plain: list[float] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def plain_values(self, session: Session) -> list[float]:
        """Those of one run without us, which the first test to ask makes."""
        with self._lock:
            self._plain = self._plain or values_of(run_plain(session, self.command, self.env))
            return self._plain


WORKLOADS = {
    "compiled": Workload(python("compiled.py")),
    "transformers": Workload(python("language_model.py")),
    "torchrun_gloo": Workload(["python3", *TORCHRUN, f"{FOLDER}/data_parallel.py", "gloo"], processes=2),
    "nccl": Workload(python("data_parallel.py", "nccl")),
    "data_loader": Workload(python("data_loader.py")),
    "cupy": Workload(python("cupy_streams.py")),
    "triton": Workload(python("triton_softmax.py")),
    "jax": Workload(python("jax_descent.py")),
    "expandable_segments": Workload(python("prefetch.py", "0"), {"PYTORCH_ALLOC_CONF": "expandable_segments:True"}),
    "malloc_async": Workload(python("prefetch.py", "0"), {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}),
}


def runs_as_without_us(workload: Workload, verb: str, session: Session) -> str:
    recording = launch(session, verb, workload.command, env=workload.env)
    plain, ours = workload.plain_values(session), values_of(recording.expect_result().process)
    is_close = partial(math.isclose, rel_tol=TOLERANCE)
    expect(len(ours) == len(plain) and all(map(is_close, ours, plain)), f"computed {ours}, and without us {plain}")

    report = recording.report()
    report.expect_no("error")
    recording.process.expect_status(0)
    warnings, coverage = report.findings("warning"), report.coverage
    expect(coverage["kernels"], "the trace has no kernels")
    if verb == "record":
        if len(warnings) > MOST_WARNINGS:
            report.expect_no("warning")
        report.expect_whole()
        expect_equal(len(recording.stats()["devices"]), workload.processes, "processes with device work")
    sameness = "identical" if ours == plain else "close"
    return f"{sameness}, {len(warnings)} warnings, {coverage['kernels']} kernels, {coverage['kernels_exact']} exact"


def counts_as_torch_profiler(session: Session) -> str:
    recording = launch(session, "record", python("language_model.py"))
    theirs = int(run_plain(session, python("language_model.py", "profiled"), {}).figure("kernels"))
    expect_equal(recording.expect_result().kernel_count(), theirs, "kernels")
    return f"{theirs} kernels"


def children_share_the_file(session: Session) -> None:
    recording = launch(session, "record", python("children.py")).expect_result()
    recording.report().expect_no(*HAZARDS)
    expect_equal((len(recording.stats()["devices"]), recording.kernel_count(MARKER)), (3, 15), "processes, kernels")


def backward_has_its_line(session: Session) -> None:
    source = SOURCES / FOLDER / "backward_race.py"
    report = launch(session, "check", python(source.name)).expect_result().report()
    report.expect_finding("race", ("error",), source, line_of(source, "result.backward"), line_of(source, "too early"))


def own_profiler_runs_beside_us(session: Session) -> str:
    recording = launch(session, "record", python("own_profiler.py")).expect_result()
    output = recording.process.expect_status(0).stdout
    report = recording.report()
    report.expect_whole()
    expect_equal((recording.kernel_count(MARKER), report.coverage["untimed_operations"]), (15, 0), "kernels, untimed")
    profiles = re.findall(r"profiled (\d+) (\S+)\nattributed (\d+)", output)
    expect_equal([(count, tied) for count, _, tied in profiles], [("5", "1")] * 2, "the profiler's kernels, operators")
    ours_us = next(row["mean_ns"] for row in recording.stats()["kernels"] if MARKER in row["name"]) / 1000
    theirs_us = sum(float(total) for _, total, _ in profiles) / 10
    expect(0.5 < theirs_us / ours_us < 2, f"a marker takes {ours_us} us, and {theirs_us} us to the profiler")
    return f"a marker takes {ours_us:.0f} us, and {theirs_us:.0f} us to the profiler"


def own_profiler_is_turned_away(session: Session) -> None:
    recording = launch(session, "check", python("own_profiler.py")).expect_result()
    recording.process.expect_status(0)
    report = recording.report()
    notices = [notice["text"] for notice in report.run["notices"]]
    expect(any("torch.profiler was turned away" in text for text in notices), f"notices: {notices}")


def range_counts(recording: Recording, table: str) -> dict[str, int]:
    """Libraries' own ranges have a domain."""
    return {row["name"]: row["count"] for row in recording.stats()[table] if ":" not in row["name"]}


def ranges_are_in_stats(verb: str, session: Session) -> None:
    recording = launch(session, verb, python("prefetch.py", "0")).expect_result()
    for table in ["ranges", "device_ranges"] if verb == "record" else ["ranges"]:
        expect_equal(range_counts(recording, table), {"run": 1, "marked": 1, "step": 10, "upload": 11}, table)


def marked_window(verb: str, name: str, session: Session) -> None:
    recording = launch(session, verb, python("prefetch.py", "0"), "--capture-range", name).expect_result()
    recording.report().expect_no(*HAZARDS)
    expect_equal(range_counts(recording, "ranges"), {"run": 1, "marked": 1, "step": 4, "upload": 4}, "ranges")
    if verb == "record":
        expect_equal(recording.kernel_count(MARKER), 4, "kernels")


def timed_window(session: Session) -> str:
    # This holds for any start-up time under 25 s.
    flags = ["--delay", "25s", "--duration", "2s"]
    recording = launch(session, "record", python("prefetch.py", "28"), *flags).expect_result()
    recording.report().expect_no(*HAZARDS)
    seen, steps = recording.kernel_count(MARKER), int(recording.process.figure("steps"))
    # A step takes at least 20 ms.
    expect(0 < seen <= 101 and seen < steps, f"{seen} of {steps} steps")
    return f"{seen} of {steps} steps"


def tests() -> Iterator[Test]:
    for name, workload in WORKLOADS.items():
        for verb in ("record", "check"):
            yield Test(f"{name}.{verb}", partial(runs_as_without_us, workload, verb))
        if name == "compiled":
            # It takes as long as the slowest workload, so it starts with it.
            yield Test("window.timed", timed_window)
    yield Test("kernel_count", counts_as_torch_profiler)
    yield Test("children", children_share_the_file)
    yield Test("backward_line", backward_has_its_line)
    yield Test("window.profiler_api", partial(marked_window, "record", "cudaProfilerApi"))
    for verb in ("record", "check"):
        yield Test(f"window.nvtx.{verb}", partial(marked_window, verb, "marked"))
        yield Test(f"ranges.{verb}", partial(ranges_are_in_stats, verb))
    yield Test("own_profiler.record", own_profiler_runs_beside_us)
    yield Test("own_profiler.check", own_profiler_is_turned_away)
