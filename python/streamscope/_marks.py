"""What a program can tell the recorder."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar, cast

from . import _recorder

Item = TypeVar("Item")
Function = TypeVar("Function", bound=Callable[..., Any])


def _text(name: str) -> tuple[bytes, int]:
    encoded = str(name).encode(errors="replace")
    return encoded, len(encoded)


def _is_being_compiled() -> bool:
    """Whether `torch.compile` is tracing the caller, whose graph a call of C would break."""
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    return compiler is not None and hasattr(compiler, "is_compiling") and bool(compiler.is_compiling())


class Range:
    """A context manager and a decorator."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._keys: list[int] = []

    def __enter__(self) -> None:
        if _recorder.library is not None:
            self._keys.append(_recorder.library.streamscope_range_start(*_text(self._name)))

    def __exit__(self, *_exception: object) -> None:
        if _recorder.library is not None and self._keys:
            _recorder.library.streamscope_range_end(self._keys.pop())

    def __call__(self, function: Function) -> Function:
        name = self._name

        @functools.wraps(function)
        def in_range(*arguments: object, **keywords: object) -> object:
            with range(name):
                return function(*arguments, **keywords)

        return cast(Function, in_range)


def range(name: str) -> Range:
    """Names the time inside a `with` block, or inside each call of the function that it decorates."""
    if _is_being_compiled():
        # PyTorch 2.4 can trace no other context manager.
        return nullcontext()  # type: ignore[return-value]
    return Range(name)


def mark(name: str) -> None:
    """Names this moment."""
    if _recorder.library is not None and not _is_being_compiled():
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
