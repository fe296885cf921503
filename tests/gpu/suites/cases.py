"""Small programs whose headers say what is wrong with them. docs/testing.md has the fields."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import HAZARDS, SOURCES, Recording, Session, Test, Trace, expect, header, judged, line_of

STALL_MS = 20


def run(case: Path, verb: str, mode: str, session: Session, *flags: str) -> Recording:
    program = session.program(f"cases/{case.name}", *([] if mode == "clean" else [mode]))
    recording = session.launch(verb, program, *flags).expect_result(is_correct=mode != "bug")
    is_error = (verb, mode) == ("check", "bug") and not header(case, "check")
    recording.process.expect_status(1 if is_error else 0)
    return recording


def finds_defect(case: Path, verb: str, trace: Trace) -> None:
    report, expected = trace.report(), header(case, "expect")
    if expected == "stall":
        report.expect_stall(case, line_of(case, "stalls here"), STALL_MS)
    else:
        report.expect_finding(expected, (header(case, "check") or "error",) if verb == "check" else HAZARDS, case)


def leaves_alone(case: Path, verb: str, trace: Trace) -> None:
    report = trace.report()
    report.expect_no(*(HAZARDS if verb == "check" else ["error"]))
    coverage = report.coverage
    expect(coverage["operations"], "the trace has no operations")
    if header(case, "unfinished"):
        return
    if verb == "check":
        bounded = coverage["kernels"] - coverage["kernels_exact"]
        expect(bool(bounded) == bool(header(case, "bounds")), f"{bounded} kernels are not exact: see `bounds`")
        return
    report.expect_whole()
    if header(case, "expect") == "stall":
        expect(not report.stalls_at(case, line_of(case, "stalls here"), STALL_MS), "a stall where there is none")


def runs_of(case: Path) -> Iterator[tuple[str, str]]:
    """The modes and verbs in which a case is judged."""
    expected = header(case, "expect")
    for verb in ("record", "check"):
        yield "clean" if expected == "clean" else "fixed", verb
    if expected == "stall" or header(case, "record") == "finds it":
        yield "bug", "record"
    if expected not in ("clean", "stall"):
        yield "bug", "check"


def sources() -> list[Path]:
    # The Python cases are the slowest, so they start first.
    return sorted(SOURCES.glob("cases/*.py")) + sorted(SOURCES.glob("cases/*.cu"))


def name_of(case: Path) -> str:
    return f"{'py' if case.suffix == '.py' else 'cpp'}.{case.stem}"


def tests() -> Iterator[Test]:
    for case in sources():
        for mode, verb in runs_of(case):
            name = f"{name_of(case)}.{mode}.{verb}"
            judge = finds_defect if mode == "bug" else leaves_alone
            yield judged(name, partial(run, case, verb, mode), partial(judge, case, verb))
