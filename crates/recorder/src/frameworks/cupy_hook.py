"""Tells the recorder of the blocks of CuPy's memory pools. It runs once, on the main thread."""

import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

Callback = Callable[..., None]


def install(allocated: Callback, freed: Callback, try_later: Callback) -> None:
    # Importing here could deadlock, or meet CuPy half imported.
    base = getattr(sys.modules.get("cupy.cuda.memory_hook"), "MemoryHook", None)
    if base is None:
        try_later()
        return
    # The recorder's functions are called directly, so that no frame of ours is on their stacks.
    members = {"name": "streamscope", "malloc_postprocess": allocated, "free_preprocess": freed}
    hook = type("StreamscopeHook", (base,), members)()
    hook.__enter__()

    # CuPy's hooks belong to a thread, and a profile function is the one thing that a new thread runs for us.
    programs_own = threading.getprofile()

    def on_thread_start(frame: FrameType, event: Any, argument: object) -> None:
        # A profiler that came after us may pass every event on.
        if sys.getprofile() is on_thread_start:
            sys.setprofile(programs_own)
            hook.__enter__()
        if programs_own:
            programs_own(frame, event, argument)

    threading.setprofile(on_thread_start)
