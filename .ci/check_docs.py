"""Each public type has a line of documentation, each cited rule id is defined, and each link leads to a file."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

RULES = Path("docs/cuda-rules.md")
ID = r"[A-Z]\d{1,2}\b"
IDS = rf"{ID}(?:(?:,|,? and|,? or| to)[\s/!#*]+{ID})*"
CITATION = re.compile(rf"\b[Rr]ules?[\s/!#*]+({IDS})|\s\(({IDS})\)")
PUBLIC_TYPE = re.compile(r"^ *pub (?:unsafe )?(?:struct|enum|union|trait|type) (\w+)", re.MULTILINE)
ATTRIBUTES_BEFORE = re.compile(r"(?:^ *#\[(?:.*\n)(?:(?<!\]\n).*\n)*)*\Z", re.MULTILINE)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")


def tracked(*patterns: str) -> Iterator[tuple[Path, str]]:
    command = ["git", "ls-files", "--", *patterns]
    for name in subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines():
        if "/generated" not in name:
            yield Path(name), Path(name).read_text()


def place(path: Path, text: str, match: re.Match[str]) -> str:
    line = text.count("\n", 0, match.start()) + 1
    return f"{path}:{line}"


def undocumented_types() -> Iterator[str]:
    for path, text in tracked("crates/*/src/*.rs"):
        if "tests" in path.with_suffix("").parts:
            continue
        for match in PUBLIC_TYPE.finditer(text):
            above = ATTRIBUTES_BEFORE.sub("", text[: match.start()].rpartition("\n\n")[2])
            if not above.rstrip().rpartition("\n")[2].lstrip().startswith("///"):
                yield f"{place(path, text, match)}: `{match[1]}` has no documentation"


def undefined_rules() -> Iterator[str]:
    defined = set(re.findall(rf"^\| ({ID}) \|", RULES.read_text(), re.MULTILINE))
    for path, text in tracked("*.rs", "*.py", "*.md", "*.c", "*.cpp", "*.cu", "*.h"):
        for match in CITATION.finditer(text):
            for cited in sorted(set(re.findall(ID, match[0])) - defined):
                yield f"{place(path, text, match)}: {RULES} does not define {cited}"


def broken_links() -> Iterator[str]:
    for path, text in tracked("*.md"):
        for match in LINK.finditer(text):
            if not (path.parent / match[1]).exists():
                yield f"{place(path, text, match)}: there is no {match[1]}"


if __name__ == "__main__":
    if faults := [*undocumented_types(), *undefined_rules(), *broken_links()]:
        raise SystemExit("\n".join(faults))
