"""The pytest plugin, installed from the wheel, fails the racy test of a suite and no other."""

import re
from collections.abc import Iterator
from functools import partial

from harness import Session, Test, expect, expect_equal


def fails_the_racy_test(flags: list[str], session: Session) -> str:
    target = session.workspace.folder / f"{session.name}.packages"
    install = ["python3", "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--target", target]
    session.start([*install, session.tools.need("wheel")]).expect_status(0)
    pytest = ["python3", "-m", "pytest", "-p", "no:cacheprovider", "programs/pytest_suite", "--streamscope", *flags]
    session.limit_s = 180
    output = session.start(pytest, {"PYTHONPATH": str(target)}).expect_status(1).stdout
    expect_equal(re.findall(r"(?m)^(?:FAILED|ERROR) \S+::(\w+)", output), ["test_racy"], "failed tests")
    expect(re.search(r"(?s)_ test_racy _.*error\[unordered-access\].*# the race", output), "no diagnostic")
    return output.splitlines()[-1].strip("= ")


def tests() -> Iterator[Test]:
    yield Test("alone", partial(fails_the_racy_test, []))
    yield Test("xdist", partial(fails_the_racy_test, ["-n", "2"]))
