"""A correct program that makes every kind of call. CI replays its captures."""

from collections.abc import Iterator
from functools import partial

from harness import HAZARDS, Session, Test


def is_left_alone(verb: str, session: Session) -> None:
    recording = session.launch(verb, session.program("programs/every_call.cu")).expect_result()
    recording.report().expect_no(*HAZARDS)
    recording.process.expect_status(0)


def tests() -> Iterator[Test]:
    for verb in ("record", "check"):
        yield Test(verb, partial(is_left_alone, verb))
