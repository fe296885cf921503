#!/usr/bin/env python3
"""Run streamscope's GPU tests. They need a GPU and nvcc on PATH; see docs/testing.md.

With --recordings they need neither, and judge the committed recordings instead.
"""

import argparse
import importlib
import os
import pkgutil
import re
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import suites
from harness import SOURCES, Failure, Session, Skip, Test, Tools, Trace, Workspace, temporary_workspace

RECORDINGS = SOURCES.parent.parent / "crates/samples/recordings"


def all_tests() -> list[Test]:
    """Every module in suites/ has a function `tests`, and gives its name to them."""
    found = []
    for module in pkgutil.iter_modules(suites.__path__):
        for test in importlib.import_module(f"suites.{module.name}").tests():
            found.append(test._replace(name=f"{module.name}.{test.name}"))
    return found


def judge_recording(test: Test, session: Session) -> None:
    recording = RECORDINGS / f"{test.name.removeprefix('situations.')}.sscope"
    if not recording.exists():
        raise Skip("not recorded")
    test.judge(Trace(session, recording))


def run_test(test: Test, tools: Tools, workspace: Workspace, keep: Path | None, deadline: float) -> str:
    session = Session(test.name, tools, workspace, deadline)
    started = time.monotonic()
    try:
        if started > deadline:
            raise Failure("not started: --time-limit was reached")
        verdict, detail = "ok", test.body(session) or ""
    except Skip as reason:
        verdict, detail = "skip", str(reason)
    except Failure as reason:
        verdict, detail = "FAIL", str(reason)
    except Exception:  # noqa: BLE001 (a fault in one test must not cost the others' results)
        verdict, detail = "FAIL", traceback.format_exc(limit=-2)
    session.close(f"{verdict}: {detail}", keep)
    detail = " ".join(detail.split())[:400]
    sys.stdout.write(f"{verdict:4} {time.monotonic() - started:4.0f}s {test.name} {detail}".rstrip() + "\n")
    sys.stdout.flush()
    return verdict


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    Tools.add_arguments(parser)
    parser.add_argument("--only", default="", metavar="REGEX", help="run the tests whose names match")
    parser.add_argument("--skip", metavar="REGEX", help="leave out the tests whose names match")
    parser.add_argument("--recordings", action="store_true", help="judge the committed recordings, with no GPU")
    parser.add_argument("--list", action="store_true", help="print the tests' names, and run nothing")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave logs, reports and small traces here")
    parser.add_argument("--jobs", type=int, default=min(12, os.cpu_count() or 1), help="tests at a time")
    parser.add_argument("--time-limit", type=float, default=3600, metavar="SECONDS", help="for the whole run")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    tests = [test for test in all_tests() if re.search(args.only, test.name)]
    tests = [test for test in tests if not (args.skip and re.search(args.skip, test.name))]
    if args.recordings:
        tests = [Test(test.name, partial(judge_recording, test)) for test in tests if test.judge]
    if not tests:
        sys.exit("no test matches; --list prints their names")
    if args.list:
        print("\n".join(test.name for test in tests))
        return 0

    tools, deadline = Tools.from_arguments(args), time.monotonic() + args.time_limit
    with temporary_workspace() as workspace:

        def run(test: Test) -> str:
            return run_test(test, tools, workspace, args.keep, deadline)

        with ThreadPoolExecutor(args.jobs) as pool:
            verdicts = Counter(pool.map(run, [test for test in tests if not test.alone]))
        verdicts.update(run(test) for test in tests if test.alone)
    print(f"{verdicts['ok']} passed, {verdicts['FAIL']} failed, {verdicts['skip']} skipped")
    return 1 if verdicts["FAIL"] else 0


if __name__ == "__main__":
    sys.exit(main())
