"""Each over-synchronised program gets the suggestion in its header and no other, and is correct once that is applied."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import HAZARDS, SOURCES, Json, Recording, Session, Test, Trace, expect_equal, header, judged, line_of

from .provoke import stays_right


def program(source: Path, variant: str, session: Session) -> list[str]:
    return session.program(f"programs/oversynced/{source.name}", variant)


def check(source: Path, variant: str, session: Session) -> Recording:
    recording = session.launch("check", program(source, variant, session)).expect_result()
    recording.process.expect_status(0)
    return recording


def suggestions(trace: Trace) -> list[tuple[int, str, list[int]]]:
    def summary(one: Json) -> tuple[int, str, list[int]]:
        return one["line"], one["replacement"], [need["after"]["line"] for need in one["needs"]]

    report = trace.report()
    report.expect_no(*HAZARDS)
    return [summary(one) for one in report.json["needless_syncs"]]


def gets_its_suggestion(source: Path, trace: Trace) -> None:
    replacement = header(source, "suggests")
    awaited = [] if replacement == "none" else [line_of(source, " awaited")]
    expect_equal(suggestions(trace), [(line_of(source, " needless"), replacement, awaited)], "suggestions")


def is_correct_once_mended(source: Path, session: Session) -> None:
    expect_equal(suggestions(check(source, "mended", session)), [], "suggestions")
    stays_right(session, program(source, "mended", session))


def unseen_kernels_keep_every_sync(session: Session) -> None:
    recording = session.launch("check", session.program("cases/clean_device_launch.cu")).expect_result()
    expect_equal(suggestions(recording), [], "suggestions")


def tests() -> Iterator[Test]:
    yield Test("device_launch", unseen_kernels_keep_every_sync)
    folder = SOURCES / "programs/oversynced"
    for source in sorted(folder.glob("*.py")) + sorted(folder.glob("*.cu")):
        yield judged(f"{source.stem}.over.check", partial(check, source, "over"), partial(gets_its_suggestion, source))
        yield Test(f"{source.stem}.mended", partial(is_correct_once_mended, source))
