"""What the suites and the benchmark are written with."""

from .process import Process
from .report import HAZARDS, Json, Report
from .session import Recording, Session, Test, Trace, judged
from .tools import Tools
from .verdict import Failure, Skip, expect, expect_equal
from .workspace import SOURCES, STORM, Workspace, header, line_of, temporary_workspace

__all__ = [
    "HAZARDS",
    "SOURCES",
    "STORM",
    "Failure",
    "Json",
    "Process",
    "Recording",
    "Report",
    "Session",
    "Skip",
    "Test",
    "Tools",
    "Trace",
    "Workspace",
    "expect",
    "expect_equal",
    "header",
    "judged",
    "line_of",
    "temporary_workspace",
]
