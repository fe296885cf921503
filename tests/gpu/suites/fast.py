"""`check --fast`: every case keeps its verdict, and a footprint is reused only while it holds."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import HAZARDS, SOURCES, Session, Test, expect

from . import cases

PROGRAM = "programs/repeats.cu"
# Whether each variant races, and whether its kernel's footprint is reused.
VARIANTS = {
    "same": (True, True),
    "beside": (False, True),
    "smaller": (False, True),
    "new": (True, False),
    "old": (False, False),
    "waiting": (False, True),
}


def keeps_verdict(case: Path, mode: str, session: Session) -> str:
    recording = cases.run(case, "check", mode, session, "--fast")
    (cases.finds_defect if mode == "bug" else cases.leaves_alone)(case, "check", recording)
    return "{kernels_reused} of {kernels} reused".format_map(recording.report().coverage)


def repeats(variant: str, session: Session) -> None:
    races, is_reused = VARIANTS[variant]
    report = session.launch("check", session.program(PROGRAM, variant), "--fast").expect_result().report()
    if races:
        report.expect_finding("race", ("error",), SOURCES / PROGRAM)
    else:
        report.expect_no(*HAZARDS)
    reused = report.coverage["kernels_reused"]
    expect(reused > 20 if is_reused else reused == 0, f"{reused} footprints were reused")


def tests() -> Iterator[Test]:
    for case in cases.sources():
        for mode, verb in cases.runs_of(case):
            if verb == "check":
                yield Test(f"{cases.name_of(case)}.{mode}", partial(keeps_verdict, case, mode))
    for variant in VARIANTS:
        yield Test(f"repeats.{variant}", partial(repeats, variant))
