import pytest
import streamscope

SUITE = """
import subprocess, sys, unittest
import gpu, pytest

shared, first, second = gpu.memory(), gpu.stream(), gpu.stream()

def test_ordered():
    gpu.fill(shared, first)
    gpu.sync()
    gpu.fill(shared, second)

def test_racy():
    gpu.fill(shared, first)
    gpu.fill(shared, second)  # the race

def test_after_work_that_another_test_left_running():
    gpu.fill(shared, first)

def test_without_cuda():
    pass

@pytest.mark.no_streamscope
def test_exempt():
    gpu.race()
"""


def failed(result):
    lines = [line for line in result.outlines if line.startswith(("FAILED", "ERROR"))]
    return sorted(line.split()[1].split("::")[-1] for line in lines)


@pytest.mark.parametrize("flags", [[], ["-n", "2"]])
def test_only_the_racy_test_fails(project, flags):
    project.makepyfile(test_suite=SUITE)
    result = project.runpytest_subprocess("--streamscope", "--strict-markers", "-W", "error", *flags)
    assert (failed(result), result.ret, result.errlines) == (["test_racy"], 1, [])
    result.stdout.fnmatch_lines(
        [
            "*_ test_racy _*",
            "error[[]unordered-access[]]*",
            "*gpu.fill(shared, second)  # the race",
            "Checked 3 tests that used CUDA: hazards in 1.",
        ]
    )


def test_without_the_flag_nothing_changes(project):
    project.makepyfile(test_suite=SUITE)
    result = project.runpytest_subprocess("--strict-markers")
    result.assert_outcomes(passed=5)
    result.stdout.no_fnmatch_line("Checked *")


def test_hazards_in_fixtures_children_and_tests_that_fail_anyway(project):
    project.makepyfile(
        test_suite="""
        import subprocess, sys, unittest
        import gpu, pytest

        @pytest.fixture
        def filling():
            address = gpu.memory()
            gpu.fill(address, gpu.stream())
            return address

        @pytest.fixture
        def racing_at_the_end():
            yield
            gpu.race()

        def test_against_a_fixture(filling):
            gpu.fill(filling, gpu.stream())

        def test_teardown(racing_at_the_end):
            pass

        def test_child():
            subprocess.run([sys.executable, "-c", "import gpu; gpu.race()"], check=True)

        def test_wrong_as_well():
            gpu.race()
            assert "its own" == "failure"

        @pytest.mark.xfail(strict=True)
        def test_known():
            gpu.race()

        class Older(unittest.TestCase):
            def test_method(self):
                gpu.race()

        def test_innocent():
            gpu.sync()
        """
    )
    result = project.runpytest_subprocess("--streamscope")
    wanted = ["test_against_a_fixture", "test_child", "test_method", "test_teardown", "test_wrong_as_well"]
    assert failed(result) == wanted
    result.assert_outcomes(passed=2, failed=4, errors=1, xfailed=1)
    result.stdout.fnmatch_lines(["*_ test_wrong_as_well _*", "E*its own*", "error[[]unordered-access[]]*"])


def test_a_hazard_on_import_fails_the_run_and_no_test(project):
    project.makeconftest("import gpu; gpu.race()")
    project.makepyfile(test_suite="def test_nothing(): pass")
    result = project.runpytest_subprocess("--streamscope")
    assert (failed(result), result.ret) == ([], 1)
    result.stdout.fnmatch_lines(["before the first test", "error[[]unordered-access[]]*"])


def test_suppressions_apply_and_the_trace_can_be_kept(project):
    project.makepyfile(test_suite=SUITE)
    project.makefile(".toml", known='[[suppress]]\nsite = "test_racy"')
    flags = ["--streamscope-flags=--suppressions known.toml", "--streamscope-keep=100% kept"]
    project.runpytest_subprocess("--streamscope", *flags).assert_outcomes(passed=5)
    assert streamscope.report(project.path / "100% kept/pytest.sscope").findings


def test_what_stands_in_the_way_is_named(project, monkeypatch):
    project.makepyfile(
        test_suite="import gpu\ndef test_one(): gpu.sync()\ndef test_two(): pass", early="import gpu; gpu.sync()"
    )
    result = project.runpytest_subprocess("--streamscope", "--streamscope-flags=--suppressions absent.toml")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*absent.toml*"])

    monkeypatch.setenv("STREAMSCOPE_SANITIZER", str(project.path / "early.py"))
    result = project.runpytest_subprocess("--streamscope")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*cannot check these tests*Sanitizer API*"])
