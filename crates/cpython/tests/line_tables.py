"""Prints the version, then for each code object of some modules: first line, table, and offset:line pairs."""

import argparse
import asyncio.base_events
import platform
import types
from pathlib import Path


def show(code):
    pairs = [f"{at}:{line}" for start, end, line in code.co_lines() if line is not None for at in range(start, end, 2)]
    print(code.co_firstlineno, ",".join(map(str, code.co_linetable)), *pairs)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            show(constant)


print(platform.python_version())
for module in (argparse, asyncio.base_events):
    show(compile(Path(module.__file__).read_bytes(), "module", "exec"))
