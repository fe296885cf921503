"""Mark steps and ranges in a program that streamscope records, and read its traces.

In a program that is not being recorded, the marking functions do nothing.
"""

from ._command import Error
from ._marks import mark, range, start, step, steps, stop, window
from ._reading import Finding, Opportunity, Report, Site, report, stats, table
from ._recorder import is_recorded

__all__ = [
    "Error",
    "Finding",
    "Opportunity",
    "Report",
    "Site",
    "is_recorded",
    "mark",
    "range",
    "report",
    "start",
    "stats",
    "step",
    "steps",
    "stop",
    "table",
    "window",
]
