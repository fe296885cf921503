#!/usr/bin/env python3
"""Build the capture tool, which writes down a program's callbacks on a real GPU. See docs/testing.md."""

import argparse
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# The parameters that can give an array's length, by the array's name.
LENGTHS = {
    "count": ["dsts", "srcs", "sizes", "dptrs", "paramArray"],
    "numAttrs": ["attrs", "attrsIdxs"],
    "numOps": ["opList"],
    "numDependencies": ["dependencies", "dependencyData", "from", "to", "edgeData"],
}
HEADERS = {
    "DRIVER": ("generated_cuda_meta.h", "cupti_driver_cbid.h"),
    "RUNTIME": ("generated_cuda_runtime_api_meta.h", "cupti_runtime_cbid.h"),
}


def cases(include: Path, api: str) -> Iterator[str]:
    """One `case` for each entry point, which writes down its parameters and what they point to."""
    structs, ids = ((include / name).read_text() for name in HEADERS[api])
    known = set(re.findall(r"_CBID_(\w+)", ids))
    for name, body in re.findall(r"typedef struct (\w+)_params_st \{(.*?)\}", structs, re.DOTALL):
        fields = re.findall(r"(\w+);", body)
        values = re.findall(r"^[^*\n]* (\w+);", body, re.MULTILINE)
        lengths = {array: f", p.{count}" for count in LENGTHS if count in values for array in LENGTHS[count]}
        if api == "RUNTIME":
            # Its driver calls have the facts, but for the program's own callback.
            steps = [f"follow(block, p.{field});" for field in fields if field == "callback"]
        elif "kernelParams" in fields and "f" in fields:
            steps = ["follow(block, p.config);" if "config" in fields else "follow(block, p.hStream);"]
            steps.append("arguments(block, p.f, p);")
        else:
            steps = [f"follow(block, p.{field}{lengths.get(field, '')});" for field in fields]
        if name in known:
            yield f"ENTRY_POINT({api}, {name}, {' '.join(steps)})\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cuda", type=Path, help="nvidia/cu13 of the runtime's, CUPTI's and the Sanitizer API's wheels")
    parser.add_argument("output", type=Path, help="the library to write")
    args = parser.parse_args()
    include = args.cuda / "include"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "entry_points.inc").write_text("".join(line for api in HEADERS for line in cases(include, api)))
        folders = [f"-isystem{path}" for path in (folder, include, args.cuda / "compute-sanitizer/include")]
        source = Path(__file__).with_name("capture.cpp")
        flags = ["-std=c++20", "-shared", "-fPIC", "-s", "-Wall", "-Wno-deprecated-declarations"]
        subprocess.run(["c++", *flags, *folders, source, "-ldl", "-o", args.output], check=True)


if __name__ == "__main__":
    main()
