"""Small programs whose headers say what is wrong with them. docs/testing.md has the fields."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import HAZARDS, SOURCES, Recording, Session, Skip, Test, expect, expect_equal, header, line_of

STALL_MS = 20


def observe(session: Session, case: Path, verb: str, mode: str) -> Recording:
    program = session.program(f"cases/{case.name}", *([] if mode == "clean" else [mode]))
    return session.launch(verb, program).expect_result(is_correct=mode != "bug")


def finds_defect(case: Path, verb: str, session: Session) -> None:
    if header(case, "unseen"):
        raise Skip(header(case, "unseen"))
    recording = observe(session, case, verb, "bug")
    if header(case, "expect") == "stall":
        recording.report().expect_stall(case, line_of(case, "stalls here"), STALL_MS)
    else:
        severities = (header(case, "check") or "error",) if verb == "check" else HAZARDS
        recording.report().expect_finding(header(case, "expect"), severities, case)
    recording.process.expect_status(1 if verb == "check" and not header(case, "check") else 0)


def leaves_alone(case: Path, verb: str, mode: str, session: Session) -> None:
    recording = observe(session, case, verb, mode)
    report = recording.report()
    report.expect_no(*(HAZARDS if verb == "check" else ["error"]))
    expect(report.coverage["operations"], "the trace has no operations")
    if verb == "record":
        report.expect_whole()
        if header(case, "expect") == "stall":
            expect(not report.stalls_at(case, line_of(case, "stalls here"), STALL_MS), "a stall where there is none")
    elif not header(case, "bounds"):
        expect_equal(report.coverage["kernels_exact"], report.coverage["kernels"], "kernels measured exactly")
    recording.process.expect_status(0)


def tests() -> Iterator[Test]:
    # The Python cases are the slowest, so they start first.
    for case in sorted(SOURCES.glob("cases/*.py")) + sorted(SOURCES.glob("cases/*.cu")):
        name, expected = f"{'py' if case.suffix == '.py' else 'cpp'}.{case.stem}", header(case, "expect")
        mode = "clean" if expected == "clean" else "fixed"
        for verb in ("record", "check"):
            yield Test(f"{name}.{mode}.{verb}", partial(leaves_alone, case, verb, mode))
        if expected == "stall" or header(case, "record") == "finds it":
            yield Test(f"{name}.bug.record", partial(finds_defect, case, "record"))
        if expected not in ("clean", "stall"):
            yield Test(f"{name}.bug.check", partial(finds_defect, case, "check"))
