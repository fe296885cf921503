"""How a test ends, other than by passing."""


class Failure(Exception):
    """streamscope did not do what the test demands."""


class Skip(Exception):
    """The test needs something that was not given."""


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def expect_equal(actual: object, expected: object, subject: str) -> None:
    expect(actual == expected, f"{subject}: {actual!r}, expected {expected!r}")
