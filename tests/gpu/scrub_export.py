#!/usr/bin/env python3
"""Makes a fixture of an export of Nsight Systems: gzipped, and without what describes its host.

usage: scrub_export.py run.sqlite fixture.sqlite.gz
It prints the paths that remain, for a last look.
"""

import gzip
import re
import sqlite3
import sys
from pathlib import Path

OF_THE_HOST = ("ANALYSIS_FILE", "ProcessStreams", "TARGET_INFO_SYSTEM_ENV", "DIAGNOSTIC_EVENT")
STRING_COLUMNS = ("nameId", "textId", "jsonTextId", "symbol", "module", "demangledName", "shortName", "mangledName")
PATH = re.compile(r"(?<![\w.>])/[\w.+-]+(?:/[\w.+-]+)+")
TRACED = "SELECT globalTid >> 24 & 0xffffff FROM CUPTI_ACTIVITY_KIND_RUNTIME"


def neutral(text: object) -> object:
    def shorten(found: re.Match[str]) -> str:
        path = found[0]
        if "/site-packages/" in path:
            return "/python/site-packages/" + path.rpartition("/site-packages/")[2]
        if "/lib/python3" in path:
            return "/usr/lib/python3" + path.rpartition("/lib/python3")[2]
        return path if path.startswith(("/usr/", "/lib")) else path.rpartition("/")[2]

    return PATH.sub(shorten, text) if isinstance(text, str) else text


def scrub(database: sqlite3.Connection) -> None:
    database.create_function("neutral", 1, neutral)
    tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    used = set[int]()
    database.executescript(f"""
        CREATE TABLE IF NOT EXISTS NVTX_EVENTS (start, jsonText, binaryData);
        DELETE FROM PROCESSES WHERE pid NOT IN ({TRACED});
        DELETE FROM ThreadNames WHERE globalTid >> 24 & 0xffffff NOT IN ({TRACED});
        DELETE FROM META_DATA_CAPTURE WHERE name NOT GLOB 'PROCESS_0:ARGUMENT_*' AND name != 'PROCESS_0:COMMAND';
        DELETE FROM META_DATA_EXPORT WHERE name NOT GLOB '*VERSION*';
        UPDATE META_DATA_CAPTURE SET value = neutral(value);
        UPDATE StringIds SET value = neutral(value);
        UPDATE NVTX_EVENTS SET jsonText = neutral(jsonText);
        UPDATE TARGET_INFO_GPU SET busLocation = '', uuid = printf('%08x-0000-0000-0000-000000000001', id);
    """)
    for table in tables:
        if table in OF_THE_HOST:
            database.execute(f"DELETE FROM {table}")
        for _, column, *_ in database.execute(f"PRAGMA table_info({table})").fetchall():
            if column in STRING_COLUMNS:
                used.update(number for (number,) in database.execute(f"SELECT DISTINCT {column} FROM {table}"))
    # A payload refers to strings too.
    for (blob,) in database.execute("SELECT binaryData FROM NVTX_EVENTS WHERE binaryData NOT NULL"):
        used.update(int.from_bytes(blob[at : at + 8], "little") for at in range(48, len(blob), 24))
        used.update(int.from_bytes(blob[at : at + 8], "little") for at in range(56, len(blob), 24))
    for (text,) in database.execute("SELECT jsonText FROM NVTX_EVENTS WHERE jsonText NOT NULL"):
        used.update(map(int, re.findall(r'"(?:Function|File)": ?(\d+)', text)))
    unused = [row for row in database.execute("SELECT id FROM StringIds") if row[0] not in used]
    database.executemany("DELETE FROM StringIds WHERE id = ?", unused)
    database.commit()
    database.execute("VACUUM")


def main(source: Path, target: Path) -> None:
    database = sqlite3.connect(":memory:")
    sqlite3.connect(source).backup(database)
    scrub(database)
    target.write_bytes(gzip.compress(database.serialize(), mtime=0))
    print("\n".join(sorted(set(PATH.findall("\n".join(database.iterdump()))))))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
