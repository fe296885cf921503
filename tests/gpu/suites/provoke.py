"""`provoke` makes each case's race happen, and changes the result of no correct program."""

import json
import shlex
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import SOURCES, Failure, Json, Session, Test, expect, expect_equal, header

RACES = ("race", "host-race", "lifetime")
LIMIT_S = 150

# These races happen, but the freed memory stays mapped and nothing else uses it.
HARMLESS = {"graph_memory_nodes", "ipc_freed_while_read"}
# No delay in front of the earlier side lets the later one past.
OUT_OF_REACH = {
    "flag_between_kernels": "the consumer polls a flag",
    "graph_launch_order_port": "the consumer waits for the producer's start",
    "launch_completion_event": "the consumer waits for the producer's start",
}


def provoke(session: Session, program: list[str], *statuses: int) -> list[Json]:
    session.limit_s = LIMIT_S
    process = session.launch("provoke", program, "--format", "json").process.expect_status(*statuses)
    session.file("provoke.json").write_text(process.stdout)
    return list(json.loads(process.stdout)["hazards"])


def is_wrong(hazard: Json) -> bool:
    """The program itself says so, or fails."""
    return any("has `result: wrong`" in change or change.endswith("it exited with 0") for change in hazard["changes"])


def goes_wrong(case: Path, session: Session) -> str:
    program = session.program(f"cases/{case.name}", "bug")
    hazards = provoke(session, program, 0, 1)
    outcomes = " ".join(hazard["outcome"] for hazard in hazards)
    if case.stem in OUT_OF_REACH:
        expect_equal({hazard["outcome"] for hazard in hazards}, {"not-provoked"}, "outcomes")
        return f"{outcomes}, as {OUT_OF_REACH[case.stem]}"
    happened = sorted((hazard for hazard in hazards if hazard["repeat"]), key=is_wrong)
    expect(happened, f"no hazard happened: {outcomes} {[hazard['held_back_by'] for hazard in hazards]}")
    if case.stem in HARMLESS:
        return f"{outcomes}, harmless"
    if is_wrong(happened[-1]):
        return f"{outcomes}, latent and now wrong"
    # The race is lost without us too, at least now and then.
    command = happened[-1]["repeat"].replace("streamscope", shlex.quote(str(session.tools.streamscope)), 1)
    repeated = session.start(["sh", "-c", command]).expect_status(1)
    expect("result: ok" not in repeated.stdout, f"{outcomes}, and the result is still right")
    return f"{outcomes}, wrong"


def stays_right(session: Session, program: list[str]) -> str:
    hazards = provoke(session, program, 0)
    expect(not any(hazard["changes"] for hazard in hazards), f"the result changed: {hazards}")
    seed = zlib.crc32(session.name.encode())
    process = session.start([session.tools.streamscope, "provoke", "--random", seed, "--", *program])
    expect("result: ok" in process.expect_status(0).stdout, f"--random {seed}: {process.describe()}")
    return " ".join(hazard["outcome"] for hazard in hazards)


def is_left_alone(case: Path, arguments: list[str], session: Session) -> str:
    return stays_right(session, session.program(f"cases/{case.name}", *arguments))


def from_a_recording(session: Session) -> None:
    program = session.program("cases/pageable_h2d_returns_early.cu", "bug")
    recording = session.launch("record", program).expect_result()
    provoked = session.launch("provoke", program, "--from", str(recording.trace))
    expect("result: wrong" in provoked.process.expect_status(1).stdout, provoked.process.describe())
    expect("provoked overlap" in json.dumps(provoked.stats()), "the trace does not mark the overlap")


def at_random(session: Session) -> str:
    program = session.program("cases/device_variable.cu", "bug")
    for seed in range(20):
        process = session.start([session.tools.streamscope, "provoke", "--random", seed, "--", *program])
        if "result: wrong" in process.wait().stdout:
            return f"seed {seed}"
    raise Failure("no seed exposed the race")


def tests() -> Iterator[Test]:
    yield Test("from", from_a_recording)
    yield Test("random", at_random)
    for case in sorted(SOURCES.glob("cases/*.py")) + sorted(SOURCES.glob("cases/*.cu")):
        name, expected = f"{'py' if case.suffix == '.py' else 'cpp'}.{case.stem}", header(case, "expect")
        if expected in RACES:
            yield Test(f"{name}.bug", partial(goes_wrong, case))
        mode = [] if expected == "clean" else ["fixed"]
        yield Test(f"{name}.{'fixed' if mode else 'clean'}", partial(is_left_alone, case, mode))
