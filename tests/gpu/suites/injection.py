"""Ways of getting the recorder and its library into a program, and ways in which that fails."""

from collections.abc import Iterator
from functools import partial

from harness import Recording, Session, Test, expect, expect_equal, nsys

PROGRAM = "programs/mixed.cu"
KERNELS = 250


def by_hand(session: Session, variable: str) -> dict[str, str]:
    library = session.start([session.tools.streamscope, "library-path"]).expect_status(0).stdout.strip()
    return {variable: library, "STREAMSCOPE_OUTPUT": session.file("record.sscope").name}


def expect_all_kernels(recording: Recording) -> None:
    recording.expect_result().process.expect_status(0)
    recording.report().expect_whole()
    expect_equal(recording.kernel_count(), KERNELS, "kernels")


def expect_said(recording: Recording, status: int, *words: str) -> None:
    process = recording.process.expect_status(status)
    expect(all(word in process.stderr for word in words), f"expected {words}: {process.describe()}")


def no_launcher(variable: str, session: Session) -> None:
    process = session.start(session.program(PROGRAM), by_hand(session, variable))
    expect_all_kernels(Recording(session, session.file("record.sscope"), process))


def preloading_starts_no_cuda(session: Session) -> None:
    maps = session.start(["cat", "/proc/self/maps"], by_hand(session, "LD_PRELOAD")).expect_status(0).stdout
    expect("libstreamscope_recorder" in maps, "the recorder was not loaded")
    expect("/dev/nvidia" not in maps and "libcupti" not in maps, "CUDA or CUPTI was started")


def cupti_12(session: Session) -> str:
    recording = session.launch("record", session.program(PROGRAM), "--cupti", session.tools.need("cupti12"))
    recording.process.wait()
    notices = [notice["text"] for notice in recording.report().run["notices"]]
    expect_all_kernels(recording)
    expect(any("CUPTI 12" in notice for notice in notices), f"notices: {notices}")
    return "; ".join(notices)


def not_a_library(verb: str, flag: str, session: Session) -> None:
    recording = session.launch(verb, session.program(PROGRAM), flag, PROGRAM)
    expect_said(recording.expect_result(), 2, "error", PROGRAM)


def no_gpu(session: Session) -> None:
    # The shell hides the program's own failure, which would otherwise be the exit status.
    program = ["sh", "-c", '"$0" || true', *session.program(PROGRAM)]
    expect_said(session.launch("record", program, env={"CUDA_VISIBLE_DEVICES": ""}), 2, "no GPU")


def never_calls_cuda(session: Session) -> None:
    expect_said(session.launch("record", ["true"]), 0, "never called CUDA")


def nsys_inside(session: Session) -> None:
    profile = nsys.profile_command(session, session.file("nsys-rep"))
    recording = session.launch("record", [*profile, *session.program(PROGRAM)]).expect_result()
    expect("another profiler" in recording.process.stderr or recording.kernel_count() == KERNELS, "lost in silence")


def nsys_outside(session: Session) -> None:
    profile, trace = nsys.profile_command(session, session.file("nsys-rep")), session.file("record.sscope")
    record = [session.tools.streamscope, "record", "-o", trace.name, "--", *session.program(PROGRAM)]
    process = session.start([*profile, *record]).wait()
    expect("another profiler" in process.stdout + process.stderr, process.describe())


def tests() -> Iterator[Test]:
    for variable in ("LD_PRELOAD", "CUDA_INJECTION64_PATH"):
        yield Test(variable.lower(), partial(no_launcher, variable))
    for verb, flag in (("record", "--cupti"), ("check", "--sanitizer")):
        yield Test(f"not_a_library.{verb}", partial(not_a_library, verb, flag))
    for body in (preloading_starts_no_cuda, cupti_12, no_gpu, never_calls_cuda, nsys_inside, nsys_outside):
        yield Test(body.__name__, body)
