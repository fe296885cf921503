"""Each profile in a folder must give the counts and times in that folder's README, however it is saved."""

import gzip
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tool import Total, expect, read_json, run, total

ROW = re.compile(r"^\| `(\S+)` \| [\d,]+ \| ([\d,]+) \| ([\d,]+) \|", re.MULTILINE)

NSYS = re.compile(
    r"`(\S+\.sqlite\.gz)`.*? ([\d,]+) kernels of ([\d,]+) ns in all, "
    r"([\d,]+) copies, ([\d,]+) memsets, ([\d,]+) calls and ([\d,]+) NVTX events"
)


class Number(str):
    """Keeps its digits, which a float would not."""


def reversed_keys(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{reversed_keys(value[key])}" for key in reversed(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(reversed_keys, value)) + "]"
    return value if isinstance(value, Number) else json.dumps(value)


def variants(text: bytes) -> Iterator[tuple[str, bytes]]:
    parsed = json.loads(text, parse_float=Number)
    yield "plain", text
    yield "byte-order mark", b"\xef\xbb\xbf" + text
    yield "CRLF", text.replace(b"\n", b"\r\n")
    yield "other key order", reversed_keys(parsed).encode()
    yield "unterminated array", reversed_keys(parsed["traceEvents"]).encode().removesuffix(b"]")


def kernels(*files: Path) -> Total:
    return total(read_json("stats", *files)["kernels"])


def check_nsys(folder: Path, scratch: Path) -> None:
    """Each export must give the totals in the README's sentence about it, packed or not."""
    found = NSYS.findall(" ".join((folder / "README.md").read_text().split()))
    expect("exports in the README", sorted(folder / row[0] for row in found), sorted(folder.glob("*.sqlite.gz")))
    for name, *cells in found:
        plain, timeline = scratch / "export.sqlite", scratch / "export.json"
        plain.write_bytes(gzip.decompress((folder / name).read_bytes()))
        for file in (folder / name, plain):
            stats = read_json("stats", file)
            copies, memsets = (
                total([row for row in stats["copies"] if (row["name"] == "memset") == kind]) for kind in (False, True)
            )
            run("export", file, "-o", timeline)
            events = json.loads(timeline.read_text())["traceEvents"]
            ranges = sum(event.get("cat") in ("user_annotation", "cpu_op") for event in events)
            figures = [*total(stats["kernels"]), copies.spans, memsets.spans, total(stats["calls"]).spans, ranges]
            expect(file.name, figures, [int(cell.replace(",", "")) for cell in cells])
        expect("GPUs in the ledger", len({line["device"] for line in read_json("report", plain)["ledger"]}) > 0, True)
        print(f"{name}: {figures} kernels, ns, copies, memsets, calls and ranges")


def main(folder: Path, scratch: Path) -> None:
    rows = ROW.findall((folder / "README.md").read_text())
    wanted = {folder / name: Total(*(int(cell.replace(",", "")) for cell in cells)) for name, *cells in rows}
    expect("profiles in the README", sorted(wanted), sorted(folder.glob("*.json.gz")))
    copy = scratch / "profile.json"
    for profile, figures in wanted.items():
        expect(profile.name, kernels(profile), figures)
        for variant, text in variants(gzip.decompress(profile.read_bytes())):
            copy.write_bytes(text)
            expect(f"{profile.name}, {variant}", kernels(copy), figures)
        run("export", profile, "-o", copy)
        expect(f"{profile.name}, exported", kernels(copy), figures)
        print(f"{profile.name}: {figures.spans} kernels, {figures.ns} ns")
    expect("all at once", kernels(*wanted), Total(*map(sum, zip(*wanted.values(), strict=True))))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
        check_nsys(Path(sys.argv[1]), Path(scratch))
