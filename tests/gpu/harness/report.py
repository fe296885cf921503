"""Questions to a JSON report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .verdict import Failure, expect, expect_equal

Json = dict[str, Any]

HAZARDS = ("error", "warning")


def is_at(site: Json, source: Path, line: int | None = None) -> bool:
    return Path(site.get("file") or "").name == source.name and line in (None, site["line"])


def summarise(findings: list[Json]) -> list[str]:
    return [f"{f['severity']} {f['kind']} {f['rule']} at {[op['line'] for op in f['operations']]}" for f in findings]


@dataclass(frozen=True)
class Report:
    json: Json

    @property
    def run(self) -> Json:
        return dict(self.json["run"])

    @property
    def coverage(self) -> Json:
        return dict(self.json["coverage"])

    def findings(self, *severities: str) -> list[Json]:
        return [f for f in self.json["findings"] if not severities or f["severity"] in severities]

    def expect_no(self, *severities: str) -> None:
        found = self.findings(*severities)
        expect(not found, f"false alarm: {summarise(found)}")

    def expect_finding(self, kind: str | None, severities: tuple[str, ...], source: Path, *lines: int) -> Json:
        """A finding with an operation at each of these lines, or at any line of the source."""
        for finding in self.findings(*severities):
            sites = finding["operations"]
            is_there = all(any(is_at(site, source, line) for site in sites) for line in lines or [None])
            if is_there and kind in (None, finding["kind"]):
                return finding
        wanted = f"{'/'.join(severities)} {kind or ''} at {source.name}:{list(lines)}"
        raise Failure(f"no {wanted}; found {summarise(self.findings())}")

    def expect_exactly(self, severities: tuple[str, ...], source: Path, *wanted: tuple[str, list[int]]) -> None:
        """The findings of these severities have just these kinds, and these lines of the source."""
        found = [
            (finding["kind"], [site["line"] for site in finding["operations"] if is_at(site, source)])
            for finding in self.findings(*severities)
        ]
        expect_equal(found, list(wanted), "findings")

    def stalls_at(self, source: Path, line: int, at_least_ms: float) -> list[Json]:
        stalls = self.json["stalls"]
        return [stall for stall in stalls if is_at(stall, source, line) and stall["lost_ns"] >= at_least_ms * 1e6]

    def expect_stall(self, source: Path, line: int, at_least_ms: float) -> Json:
        found = self.stalls_at(source, line, at_least_ms)
        largest = [(s["call"], s["cause"], s["file"], s["line"], s["lost_ns"]) for s in self.json["stalls"][:3]]
        expect(found, f"no stall of {at_least_ms} ms at {source.name}:{line}; found {largest}")
        return found[0]

    def expect_whole(self) -> None:
        """Nothing is missing, device spans included."""
        coverage = self.coverage
        expect(coverage["operations"], "the trace has no operations")
        expect(not coverage["losses"], f"the trace is not whole: {coverage['losses']}")
