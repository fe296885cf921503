"""The recorder's library, in a program that was started with it."""

from __future__ import annotations

import ctypes
import os

library: ctypes.CDLL | None = None


def connect() -> None:
    """Loads the library that CUDA will load, unless that is another tool's. It does not start CUDA."""
    global library
    path = os.environ.get("CUDA_INJECTION64_PATH", "")
    if os.path.basename(path) != "libstreamscope_recorder.so":
        return
    text = (ctypes.c_char_p, ctypes.c_size_t)
    try:
        loaded = ctypes.CDLL(path)
        loaded.streamscope_range_start.argtypes = text
        loaded.streamscope_range_start.restype = ctypes.c_uint64
        loaded.streamscope_range_end.argtypes = [ctypes.c_uint64]
        loaded.streamscope_mark.argtypes = text
        loaded.streamscope_window.argtypes = [ctypes.c_bool]
    except (OSError, AttributeError):
        # The variable is stale, or names the recorder of an earlier release.
        return
    library = loaded


def is_recorded() -> bool:
    """Whether this program runs under `streamscope record` or `check`, inside the window or not."""
    return library is not None


connect()
