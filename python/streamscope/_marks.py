"""What a program can tell the recorder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from . import _recorder

Item = TypeVar("Item")


def _text(name: str) -> tuple[bytes, int]:
    encoded = str(name).encode(errors="replace")
    return encoded, len(encoded)


@contextmanager
def range(name: str) -> Iterator[None]:
    """Names the time inside a `with` block, or inside each call of the function that it decorates."""
    library = _recorder.library
    if library is None:
        yield
        return
    key = library.streamscope_range_start(*_text(name))
    try:
        yield
    finally:
        library.streamscope_range_end(key)


def mark(name: str) -> None:
    """Names this moment."""
    if _recorder.library is not None:
        _recorder.library.streamscope_mark(*_text(name))


def step() -> None:
    """Ends one step and begins the next. Call it once in each turn of the loop."""
    mark("step")


def steps(items: Iterable[Item]) -> Iterator[Item]:
    """Makes a step of each turn of `for batch in steps(loader)`, with the wait for the next item."""
    rest = iter(items)
    try:
        item = next(rest)
    except StopIteration:
        return
    while True:
        with range("step"):
            # Holding the item meanwhile would keep its memory past the caller's `del`.
            handed = [item]
            del item
            yield handed.pop()
            try:
                item = next(rest)
            except StopIteration:
                return


def start() -> None:
    """Opens the window of a recording made with `--capture-range cudaProfilerApi`."""
    if _recorder.library is not None:
        _recorder.library.streamscope_window(True)


def stop() -> None:
    """Closes the window. It may be opened again."""
    if _recorder.library is not None:
        _recorder.library.streamscope_window(False)


@contextmanager
def window() -> Iterator[None]:
    """Calls `start` before a `with` block, and `stop` after it."""
    start()
    try:
        yield
    finally:
        stop()
