"""Occupancy agrees with the driver's, the printed `ncu` command works, and NVML's state explains slow steps."""

import re
import shlex
import shutil
from collections.abc import Iterator

from harness import Session, Skip, Test, expect, expect_equal

LIMITS = {
    "roomy": "warps",
    "odd_blocks": "warps",
    "tiny_blocks": "blocks",
    "many_registers": "registers",
    "static_tile": "shared-memory",
    "dynamic_tile": "shared-memory",
    "few_blocks": "warps",
}


def agrees_with_the_driver(session: Session) -> None:
    recording = session.launch("record", session.program("programs/occupancy.cu")).expect_result()
    drivers = {name: int(count) for name, count in re.findall(r"fits: (\w+) (\d+)", recording.process.stdout)}
    kernels = recording.stats()["kernels"]
    expect_equal({row["name"]: row["blocks_per_multiprocessor"] for row in kernels}, drivers, "blocks that fit")
    expect_equal({row["name"]: row["occupancy_limit"] for row in kernels}, LIMITS, "limits")
    expect_equal([row["name"] for row in kernels if row["grid_too_small"]], ["few_blocks"], "small grids")


def profiles_one_launch(session: Session) -> None:
    if not shutil.which("ncu"):
        raise Skip("ncu is not on PATH")
    recording = session.launch("record", session.program("programs/occupancy.cu"), "--light").expect_result()
    [row] = [row for row in recording.stats()["kernels"] if row["name"] == "many_registers"]
    output = session.start(shlex.split(row["ncu"])).wait().stdout
    if "ERR_NVGPUCTRPERM" in output:
        raise Skip("ncu may not read the GPU's counters")
    expect_equal(re.findall(r'Profiling "(\w+)"', output), ["many_registers"], "profiled launches")
    [percent] = re.findall(r"Theoretical Occupancy +% +([\d.]+)", output)
    expect(abs(float(percent) - 100 * row["occupancy"]) < 0.1, f"ncu says {percent}%, and we {row['occupancy']}")


def blames_the_neighbour(session: Session) -> None:
    recording = session.launch("record", session.program("programs/neighbour.cu", "steps"))
    recording.process.wait_for("a third is done")
    session.start(session.program("programs/neighbour.cu", "intrude")).expect_status(0)
    state = recording.expect_result().report().json["gpu_state"]
    expect(state and state["sm_mhz"]["max"] > 500 and state["watts"]["mean"] > 10, f"no state: {state}")
    expect(state["slowed"] and state["slowed"]["by"] == "other-process", f"no step is put down to it: {state}")


def tests() -> Iterator[Test]:
    yield Test("occupancy", agrees_with_the_driver)
    yield Test("ncu", profiles_one_launch, alone=True)
    yield Test("neighbour", blames_the_neighbour, alone=True)
