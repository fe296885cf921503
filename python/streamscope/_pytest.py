"""`pytest --streamscope`: fails the test in which a hazard arose.

pytest loads this in every run, so without the flag it only adds its options and its marker.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Generator
from typing import Any

import pytest

from ._command import Error
from ._referee import Referee, Verdict

MARKER = "no_streamscope"
CHECKER = "streamscope-checker"


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("streamscope", "CUDA ordering hazards").addoption
    option("--streamscope", action="store_true", help="run under `streamscope check`, and fail each test with a hazard")
    option(
        "--streamscope-fail-on",
        choices=["error", "warning", "note"],
        default="error",
        help="the lowest severity that fails a test (default: error)",
    )
    option("--streamscope-keep", metavar="FOLDER", help="keep the traces, one for each worker, in this folder")
    option("--streamscope-flags", metavar="FLAGS", default="", help="for `check`, as in '--suppressions known.toml'")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """A conftest.py may start CUDA, and the recorder can join only before that."""
    _start(early_config, early_config.known_args_namespace, args)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}: hazards in this test do not fail it under --streamscope")
    _start(config, config.option, list(config.invocation_params.args))


def _start(config: pytest.Config, options: Any, args: list[str]) -> None:
    if not getattr(options, "streamscope", False) or config.pluginmanager.has_plugin(CHECKER):
        return
    try:
        flags = [f"--fail-on={options.streamscope_fail_on}", *shlex.split(options.streamscope_flags)]
        trace = None
        if options.streamscope_keep:
            os.makedirs(options.streamscope_keep, exist_ok=True)
            name = os.environ.get("PYTEST_XDIST_WORKER", "pytest")
            trace = os.path.join(options.streamscope_keep, f"{name}.sscope")
            flags += ["--force", "--output=" + trace.replace("%", "%%")]
        referee = Referee([*flags, "--", "pytest", *args])
    except (Error, OSError, ValueError) as error:
        raise pytest.UsageError(f"--streamscope: {error}") from None
    config.pluginmanager.register(Checker(referee, trace), CHECKER)
    config.pluginmanager.register(Summary(), "streamscope-summary")


class Checker:
    """Works where the tests run, and tells `Summary` through an attribute of their reports."""

    def __init__(self, referee: Referee, trace: str | None) -> None:
        self._referee = referee
        self._trace = trace
        self._has_begun = False
        self._on_import: Verdict | None = None

    def _judge(self, item: pytest.Item) -> Verdict:
        try:
            verdict = self._referee.judge()
        except Error as error:
            text = f"streamscope cannot check these tests: {error}"
            item.session.shouldfail = text.splitlines()[0]
            return Verdict(has_calls=False, fails=True, text=text, has_losses=False)
        if verdict["text"] and self._trace:
            verdict["text"] += f"\n\nSee it with `streamscope view {shlex.quote(self._trace)}`."
        return verdict

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """What modules did as they were imported is not the first test's fault."""
        if not self._has_begun:
            self._has_begun = True
            self._on_import = self._judge(item)

    # Innermost, so that xfail and reruns take a hazard for any other failure.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        if call.when == "setup":
            # Fixtures are judged with the test, whose work may race with theirs.
            (yield).get_result().streamscope_on_import = self._on_import
            self._on_import = None
            return
        verdict = self._judge(item)
        if item.get_closest_marker(MARKER):
            yield
            return
        ours = None
        if verdict["fails"] and (call.excinfo is None or call.excinfo.errisinstance(pytest.skip.Exception)):
            with pytest.raises(pytest.fail.Exception) as ours:
                pytest.fail(verdict["text"], pytrace=False)
            call.excinfo = ours
        report = (yield).get_result()
        report.streamscope = verdict
        if verdict["text"] and (ours is None or call.excinfo is not ours):
            if hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection("streamscope", verdict["text"])
            else:
                report.sections.append(("streamscope", verdict["text"]))

    def pytest_sessionfinish(self) -> None:
        try:
            self._referee.finish()
        except Error:
            # A test has failed with it, or the trace only lacks its own symbols.
            pass


class Summary:
    """Works where the reports arrive, which under xdist is another process."""

    def __init__(self) -> None:
        self._checked: set[str] = set()
        self._failed: set[str] = set()
        self._remarks: dict[str, str] = {}
        self._fails_on_import = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        on_import = getattr(report, "streamscope_on_import", None)
        if on_import and on_import["has_calls"] and on_import["text"]:
            self._remarks["before the first test"] = on_import["text"]
            self._fails_on_import |= on_import["fails"]
        verdict = getattr(report, "streamscope", None)
        if not verdict or not verdict["has_calls"]:
            return
        self._checked.add(report.nodeid)
        if verdict["fails"]:
            self._failed.add(report.nodeid)
        elif verdict["text"] or verdict["has_losses"]:
            doubt = "It was not seen whole: records were lost." if verdict["has_losses"] else ""
            self._remarks[report.nodeid] = "\n\n".join(filter(None, [verdict["text"], doubt]))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._fails_on_import and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("streamscope")
        for place, text in self._remarks.items():
            terminalreporter.line(place, bold=True)
            terminalreporter.line(text + "\n")
        if not self._checked:
            terminalreporter.line("No test used CUDA, so none was checked; see `streamscope doctor`.", yellow=True)
            return
        tests = "1 test" if len(self._checked) == 1 else f"{len(self._checked)} tests"
        terminalreporter.line(f"Checked {tests} that used CUDA: hazards in {len(self._failed) or 'none'}.")
