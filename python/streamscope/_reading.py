"""A trace's report and tables, for scripts and notebooks."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Union, cast

from ._command import Error, run

if TYPE_CHECKING:
    import pandas

# An alias is evaluated, and Python 3.9 has no `|` for types.
Files = Union[str, "os.PathLike[str]", Iterable[Union[str, "os.PathLike[str]"]]]
EXPORTED_TABLES = ("calls", "operations", "ranges", "findings", "stalls", "processes")


class Site(TypedDict):
    """The innermost frame of the user's own code."""

    file: str | None
    line: int | None
    function: str | None


class Finding(TypedDict):
    kind: str
    rule: str
    severity: str
    message: str
    fix: str
    count: int
    operations: list[Site]


class Opportunity(Site):
    cause: str
    fix: str
    predicted_step_ns: int


class Report(dict[str, Any]):
    """The JSON report. Printed, or last in a notebook's cell, it is the text report."""

    def __init__(self, arguments: list[str]) -> None:
        super().__init__(json.loads(run("report", "--format=json", *arguments)))
        self._text = run("report", *arguments)

    @property
    def findings(self) -> list[Finding]:
        return cast("list[Finding]", self["findings"])

    @property
    def opportunities(self) -> list[Opportunity]:
        return cast("list[Opportunity]", self["opportunities"])

    def __str__(self) -> str:
        return self._text

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        printer.text(self._text)


def _arguments(files: Files, options: dict[str, object]) -> list[str]:
    flags = []
    for name, given in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        for value in given if isinstance(given, (list, tuple)) else [given]:
            if value is not None and value is not False:
                flags.append(flag if value is True else f"{flag}={value}")
    paths = [files] if isinstance(files, (str, os.PathLike)) else files
    return [*flags, "--", *(os.path.expanduser(path) for path in paths)]


def report(files: Files, **options: object) -> Report:
    """The report on a trace, or on the files of one run. Options are flags: `step="10..20"`, `all=True`."""
    return Report(_arguments(files, options))


def stats(files: Files, **options: object) -> dict[str, Any]:
    """The tables of `streamscope stats`, each a list of rows."""
    return dict(json.loads(run("stats", "--format=json", *_arguments(files, options))))


def table(files: Files, name: str, **options: object) -> pandas.DataFrame:
    """A table of the Parquet export, such as `operations`, or else of `stats`, such as `kernels`."""
    try:
        import pandas

        if name in EXPORTED_TABLES:
            import pyarrow  # noqa: F401
    except ImportError as error:
        raise ImportError(f"{error}: tables need `pip install pandas pyarrow`; `stats` needs neither") from None

    if name not in EXPORTED_TABLES:
        tables = {key: rows for key, rows in stats(files, **options).items() if isinstance(rows, list)}
        if name not in tables:
            raise Error(f"no table is called {name!r}; there are: {', '.join(sorted({*EXPORTED_TABLES, *tables}))}")
        return pandas.DataFrame(tables[name])
    with tempfile.TemporaryDirectory(prefix="streamscope-") as folder:
        run("export", "--format=parquet", f"--output={folder}/tables", *_arguments(files, options))
        parts = Path(folder, "tables", name)
        if not any(parts.glob("*/*.parquet")):
            return pandas.DataFrame()
        return pandas.read_parquet(parts, dtype_backend="numpy_nullable").astype({"rank": "int64"})
