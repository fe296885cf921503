"""A planted leak, a planted peak and a failed request are named at their lines."""

import importlib.util
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import SOURCES, Json, Recording, Session, Skip, Test, Trace, expect, expect_equal, judged, line_of
from harness.report import is_at

FOLDER = "programs/memory"
MIB = 1 << 20
# These are judged only live.
UNRECORDED = ("rmm",)


def memory_of(trace: Trace) -> Json:
    return dict(trace.report().json["memory"][0])


def expect_at(sites: list[Json], source: Path, comment: str, field: str, mib: int) -> None:
    expect(sites and is_at(sites[0], source, line_of(source, comment)), f"{comment} is not first in {sites[:2]}")
    expect_equal(sites[0][field], mib * MIB, f"{field} of {comment}")


def names_the_lines(name: str, peak_mib: int, leak_mib: int, is_refused: bool, trace: Trace) -> None:
    source, memory = SOURCES / FOLDER / name, memory_of(trace)
    expect_at(memory["peak"]["holders"], source, "the peak", "bytes", peak_mib)
    expect_at(memory["growth"], source, "the leak", "bytes_per_step", leak_mib)
    expect_equal(len(memory["growth"]), 1, "growing lines")
    if is_refused:
        expect(is_at(memory["failures"][0], source, line_of(source, "too much")), f"failures: {memory['failures']}")
    else:
        expect_equal(memory["failures"], [], "failures")


def record(name: str, mode: str, session: Session, env: dict[str, str] | None = None) -> Recording:
    if mode == "rmm" and not importlib.util.find_spec("rmm"):
        raise Skip("needs RMM")
    return session.launch("record", session.program(f"{FOLDER}/{name}", mode), "--light", env=env)


def finished(name: str, mode: str, session: Session, env: dict[str, str] | None = None) -> Recording:
    return record(name, mode, session, env).expect_result()


def agrees_with_pytorch(session: Session) -> str:
    recording = finished("training.py", "clean", session)
    memory, figure = memory_of(recording), recording.process.figure
    expect_equal(memory["growth"], [], "growth")
    # CUDA's libraries allocate some past PyTorch.
    more = [memory["peak"]["in_use_bytes"] - figure("peak"), memory["peak_reserved_bytes"] - figure("reserved")]
    expect(more[0] == more[1] and 0 <= more[0] < 256 * MIB, f"bytes more than PyTorch's own figures: {more}")
    return f"{more[0]:.0f} bytes outside PyTorch"


def run_short(session: Session) -> Recording:
    recording = record("training.py", "short", session)
    recording.process.expect_status(1)
    return recording


def names_what_was_alive(trace: Trace) -> None:
    source, failure = SOURCES / FOLDER / "training.py", memory_of(trace)["failures"][0]
    expect_equal(failure["allocator"], "PyTorch", "allocator")
    holders = failure["alive"]["holders"]
    expect(any(is_at(site, source, line_of(source, "the leak")) for site in holders[:2]), f"alive: {holders[:2]}")


def planted() -> Iterator[Test]:
    for mode in ("sync", "async"):
        yield judged(mode, partial(finished, "solver.cu", mode), partial(names_the_lines, "solver.cu", 256, 4, True))
    for mode in ("cupy", "rmm"):
        yield judged(mode, partial(finished, "arrays.py", mode), partial(names_the_lines, "arrays.py", 256, 4, True))
    settings = {"torch": "", "expandable": "expandable_segments:True", "torch_async": "backend:cudaMallocAsync"}
    for name, setting in settings.items():
        run = partial(finished, "training.py", "planted", env={"PYTORCH_CUDA_ALLOC_CONF": setting})
        yield judged(name, run, partial(names_the_lines, "training.py", 256, 6, False))
    yield judged("short", run_short, names_what_was_alive)


def tests() -> Iterator[Test]:
    for test in planted():
        test = test._replace(name=f"{test.name}.record")
        yield test._replace(judge=None) if test.name.partition(".")[0] in UNRECORDED else test
    yield Test("clean", agrees_with_pytorch)
