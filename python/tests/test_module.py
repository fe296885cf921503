import subprocess
import sys

import pytest
import streamscope
from streamscope._command import executable

PROGRAM = """
import gpu, streamscope

@streamscope.range("décor\\0ated")
def work():
    gpu.fill(address, stream)
    gpu.sync()

print(streamscope.is_recorded())
with streamscope.range("before CUDA"):
    address, stream = gpu.memory(), gpu.stream()
work()
with streamscope.window():
    for _ in streamscope.steps(range(3)):
        work()
streamscope.mark("late")
"""


def record(project, program, *flags):
    script = project.makepyfile(program=program)
    command = [executable(), "record", "--light", "-fo", "run.sscope", *flags, "--", sys.executable, script]
    assert subprocess.run(command, check=True, capture_output=True, text=True).stdout == "True\n"
    return project.path / "run.sscope"


def range_counts(trace):
    return streamscope.table(trace, "ranges")["name"].value_counts().to_dict()


@pytest.mark.parametrize("injected", ["", "/gone/libstreamscope_recorder.so", "/another/tool.so"])
def test_marks_do_nothing_in_a_program_that_is_not_recorded(project, injected):
    program = PROGRAM.replace("import gpu, streamscope", "import os, streamscope; os.environ.clear(); import gpu")
    variable = f"CUDA_INJECTION64_PATH={injected}"
    result = project.run("env", variable, sys.executable, project.makepyfile(program))
    assert (result.ret, result.outlines, result.errlines) == (0, ["False"], [])


def test_ranges_steps_and_marks_reach_the_trace(project):
    trace = record(project, PROGRAM)
    assert range_counts(trace) == {"before CUDA": 1, "décor\0ated": 4, "step": 3, "late": 1}
    report = streamscope.report(trace, step="0..2")
    assert (report["steps"]["source"], report["steps"]["count"], report.findings) == ("range", 2, [])
    assert "pass `--capture-range cudaProfilerApi`" in str(report)
    assert streamscope.report([trace], step=1, all=True)["steps"]["first"] == 1


def test_a_call_in_each_turn_makes_steps(project):
    trace = record(project, PROGRAM.replace("streamscope.steps(range(3)):", "range(4):\n        streamscope.step()"))
    steps = streamscope.report(trace, step="0..")["steps"]
    assert (steps["source"], steps["count"]) == ("range", 3)


def test_the_window_opens_and_closes(project):
    trace = record(project, PROGRAM, "--capture-range", "cudaProfilerApi")
    assert range_counts(trace) == {"décor\0ated": 3, "step": 3}
    assert list(streamscope.table(trace, "operations")["kind"]) == ["memset"] * 3
    assert list(streamscope.table(trace, "copies")["count"]) == [3]
    assert streamscope.table(trace, "findings").empty


def test_steps_pass_on_items_and_errors():
    def items():
        yield 1
        raise KeyError

    steps = streamscope.steps(items())
    assert (next(steps), list(streamscope.steps([]))) == (1, [])
    pytest.raises(KeyError, next, steps)


def test_errors_name_their_cause(project):
    with pytest.raises(streamscope.Error, match="cannot read -absent"):
        streamscope.report("-absent")
    with pytest.raises(streamscope.Error, match="there are: .*kernels.*operations"):
        streamscope.table(record(project, PROGRAM), "absent")
