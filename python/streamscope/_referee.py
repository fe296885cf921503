"""Puts this process under `check`, with a second process to judge what it has done so far."""

from __future__ import annotations

import ctypes
import json
import os
from typing import Any, TypedDict, cast

from . import _recorder
from ._command import Error, executable

CUDA_ERROR_NOT_INITIALIZED = 3


class Verdict(TypedDict):
    """On all that happened since the last one."""

    has_calls: bool
    fails: bool
    # The diagnostics of errors and warnings, and of whatever else fails.
    text: str
    has_losses: bool


def has_cuda_started() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
        return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != CUDA_ERROR_NOT_INITIALIZED)
    except (OSError, AttributeError):
        return False


class Referee:
    """It lives until this process has ended, since the recorder writes to the trace until then."""

    def __init__(self, arguments: list[str]) -> None:
        if not hasattr(os, "posix_spawn"):
            raise Error("recording needs Linux")
        if has_cuda_started():
            raise Error("CUDA has started already, by another plugin or an earlier run in this process")
        (their_input, self._requests), (answers, their_output) = os.pipe(), os.pipe()
        streams = [(os.POSIX_SPAWN_DUP2, *pair) for pair in [(their_input, 0), (their_output, 1), (their_output, 2)]]
        command = [executable(), "referee", *arguments]
        try:
            # In a group of its own, Ctrl-C does not reach it.
            os.posix_spawn(command[0], command, os.environ, file_actions=streams, setpgroup=0)
        except OSError as error:
            raise Error(f"cannot run streamscope: {error}") from None
        finally:
            os.close(their_input)
            os.close(their_output)
        self._answers = open(answers, encoding="utf-8", errors="replace", closefd=False)
        os.environ.update(self._answer()["environment"])
        _recorder.connect()

    def judge(self) -> Verdict:
        if _recorder.library is not None:
            _recorder.library.streamscope_flush()
        return cast(Verdict, self._ask(b"judge\n"))

    def finish(self) -> None:
        self._ask(b"finish\n")

    def _ask(self, request: bytes) -> dict[str, Any]:
        try:
            os.write(self._requests, request)
        except BrokenPipeError:
            raise Error("streamscope has ended") from None
        return self._answer()

    def _answer(self) -> dict[str, Any]:
        complaints = []
        while line := self._answers.readline():
            if line.startswith("{"):
                answer = dict(json.loads(line))
                if "error" in answer:
                    raise Error(answer["error"])
                return answer
            complaints.append(line)
        raise Error("".join(complaints).strip().removeprefix("error: ") or "streamscope has ended")
