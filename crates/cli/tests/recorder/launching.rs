//! `record` and `check` around shell commands on a machine without a GPU, and around a guest.

use crate::decoded::records;
use crate::guest::{Guest, STREAMSCOPE};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::ptr::{null, null_mut};
use streamscope_format::{BackEnd, Ending, Record};
use tempfile::TempDir;

/// Prints its process id once it is running, and then waits.
const SLEEPER: &str = "echo $$; exec sleep 60";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("env");
        command
            .args(["--default-signal", program])
            .current_dir(&self.0)
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("CUDA_VISIBLE_DEVICES", "")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn streamscope(&self, words: &str) -> Command {
        let mut command = self.command(STREAMSCOPE);
        command.args(words.split_whitespace());
        command
    }

    fn run(&self, words: &str) -> Output {
        self.streamscope(words).output().unwrap()
    }

    /// Records a shell script into `run.sscope`.
    fn script(&self, flags: &str, script: &str) -> Command {
        let mut command = self.streamscope(&format!("{flags} -o run.sscope -- sh -c"));
        command.arg(script);
        command
    }

    fn records(&self) -> Vec<Record> {
        records(&self.path("run.sscope"))
    }

    fn ending(&self) -> Option<Ending> {
        self.records().into_iter().find_map(|record| match record {
            Record::RunEnd { ending, .. } => Some(ending),
            _ => None,
        })
    }
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

#[track_caller]
fn assert_refused(output: &Output, words: &[&str]) {
    let stderr = text(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{stderr}");
    assert!(words.iter().all(|word| stderr.contains(word)), "{stderr}");
}

/// Starts the command, and reads the process id that its script prints.
fn start(command: &mut Command) -> (Child, i32) {
    let mut child = command.spawn().unwrap();
    let mut line = String::new();
    let mut stdout = BufReader::new(child.stdout.as_mut().unwrap());
    stdout.read_line(&mut line).unwrap();
    (child, line.trim().parse().unwrap())
}

fn send(pid: i32, signal: i32) -> bool {
    // SAFETY: it has no preconditions.
    unsafe { libc::kill(pid, signal) == 0 }
}

/// Gives the command a terminal of its own, and returns the keyboard.
fn on_terminal(command: &mut Command) -> File {
    let (mut keyboard, mut terminal) = (0, 0);
    // SAFETY: the descriptors are new and ours, and the closure makes only system calls.
    unsafe {
        let status = libc::openpty(&mut keyboard, &mut terminal, null_mut(), null(), null());
        assert_eq!(status, 0);
        command.stdin(File::from_raw_fd(terminal)).pre_exec(|| {
            libc::setsid();
            libc::ioctl(0, libc::TIOCSCTTY, 0);
            Ok(())
        });
        File::from_raw_fd(keyboard)
    }
}

#[test]
fn the_program_keeps_its_stdin_stdout_and_exit_code() {
    let folder = Folder::new();
    let script = "read code; echo got $code; exit $code";
    let mut child = folder
        .script("check", script)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"7\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), text(&output.stdout)),
        (Some(7), "got 7\n")
    );
    let command = ["sh", "-c", script].map(String::from).into();
    let back_end = BackEnd::Sanitizer;
    assert_eq!(folder.records()[0], Record::Run { command, back_end });
    assert_eq!(folder.ending(), Some(Ending::Exit(Some(7))));
}

#[test]
fn a_fatal_signal_ends_us_as_it_ended_the_program() {
    for signal in [libc::SIGSEGV, libc::SIGKILL, libc::SIGPIPE] {
        let folder = Folder::new();
        let script = format!("ulimit -c 0; kill -{signal} $$");
        let status = folder.script("record", &script).output().unwrap().status;
        assert_eq!(
            (status.signal(), status.core_dumped()),
            (Some(signal), false)
        );
        assert_eq!(folder.ending(), Some(Ending::Signal(signal)));
    }
}

#[test]
fn the_program_inherits_our_callers_signal_state() {
    let folder = Folder::new();
    let show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"];
    for setup in [
        "--default-signal",
        "--ignore-signal=HUP,INT,PIPE,CHLD",
        "--block-signal=TERM",
    ] {
        let plain = folder
            .command("env")
            .arg(setup)
            .args(show)
            .output()
            .unwrap();
        let mut traced = folder.command("env");
        traced.args([setup, STREAMSCOPE, "record", "--"]).args(show);
        assert_eq!(text(&plain.stdout).lines().count(), 2);
        assert_eq!(text(&traced.output().unwrap().stdout), text(&plain.stdout));
    }
}

#[test]
fn signals_to_us_reach_the_programs_handlers() {
    for name in ["TERM", "INT", "HUP", "USR1"] {
        let folder = Folder::new();
        let script =
            format!("trap 'exit 9' {name}; kill -{name} $PPID; while :; do sleep 0.05; done");
        let output = folder
            .script("record --timeout 60", &script)
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(9), "{name}");
    }
}

#[test]
fn ctrl_c_ends_the_run_and_keeps_the_trace() {
    let folder = Folder::new();
    let mut command = folder.script("record", SLEEPER);
    let mut keyboard = on_terminal(&mut command);
    let (mut child, _) = start(&mut command);
    keyboard.write_all(b"\x03").unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
    assert_eq!(folder.ending(), Some(Ending::Interrupted));
}

#[test]
fn repeated_ctrl_c_stops_a_program_that_ignores_it() {
    let folder = Folder::new();
    let mut command = folder.script("record", &format!("trap '' INT; {SLEEPER}"));
    let mut keyboard = on_terminal(&mut command);
    let (mut child, program) = start(&mut command);
    while send(program, 0) {
        keyboard.write_all(b"\x03").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    child.wait().unwrap();
    assert_eq!(folder.ending(), Some(Ending::Interrupted));
}

#[test]
fn a_timeout_kills_even_a_stubborn_orphan_in_another_session() {
    let folder = Folder::new();
    let script = format!("trap '' TERM; (setsid sh -c '{SLEEPER}' &); sleep 60");
    let (mut child, orphan) = start(&mut folder.script("record --timeout 2s", &script));
    assert_eq!(child.wait().unwrap().code(), Some(124));
    assert!(!send(orphan, 0));
    assert_eq!(folder.ending(), Some(Ending::Timeout));
}

#[test]
fn the_program_outlives_our_sigkill() {
    let folder = Folder::new();
    let script = "kill -KILL $PPID; sleep 0.2; echo alive";
    let output = folder.script("record", script).output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGKILL));
    assert_eq!(text(&output.stdout), "alive\n");
    assert_eq!(folder.ending(), None);
}

#[test]
fn flags_become_the_recorders_settings() {
    let folder = Folder::new();
    let settings = |flags| {
        let output = folder.script(flags, "env").output().unwrap();
        let lines = text(&output.stdout).lines();
        let ours = lines.filter_map(|line| line.strip_prefix("STREAMSCOPE_"));
        ours.map(String::from).collect::<Vec<_>>()
    };
    let check = settings(
        "check --kernel gemm --launch-skip 3 --launch-count 4 --max-size 1K --duration 2ms \
         --capture-range step",
    );
    let output = format!("OUTPUT={}", folder.path("run.sscope").display());
    for expected in [
        "MODE=check",
        "KERNEL_FILTER=gemm",
        "LAUNCH_SKIP=3",
        "LAUNCH_COUNT=4",
        "MAX_BYTES=1024",
        "DURATION_NS=2000000",
        "NVTX_RANGE=step",
        &output,
    ] {
        assert!(
            check.iter().any(|setting| setting == expected),
            "{expected} in {check:?}"
        );
    }
    let record = settings("record --force --capture-range cudaProfilerApi");
    assert!(record.contains(&"PROFILER_API=1".into()), "{record:?}");
    assert!(!record.iter().any(|setting| setting.starts_with("NVTX")));
}

#[test]
fn a_trace_is_replaced_only_by_force_and_only_by_a_run_that_starts() {
    let folder = Folder::new();
    fs::write(folder.path("run.sscope"), "precious").unwrap();
    assert_refused(
        &folder.run("record -o run.sscope -- true"),
        &["exists", "--force"],
    );
    assert_refused(
        &folder.run("record --force -o run.sscope -- ./typo"),
        &["./typo"],
    );
    assert_eq!(fs::read(folder.path("run.sscope")).unwrap(), b"precious");
    folder.run("record --force -o run.sscope -- false");
    assert_eq!(folder.ending(), Some(Ending::Exit(Some(1))));
    assert_eq!(
        fs::read_dir(&folder.0).unwrap().count(),
        2,
        "the trace and the cache"
    );
}

#[test]
fn default_names_are_numbered_and_patterns_expand() {
    let folder = Folder::new();
    folder.run("record /bin/true");
    folder.run("record true");
    assert!(folder.path("true.sscope").exists() && folder.path("true-2.sscope").exists());

    let mut command = folder.streamscope("record -o %h.%p.%q{RANK}.100%% -- true");
    let child = command.env("RANK", "3").spawn().unwrap();
    let name = format!(
        "{}.{}.3.100%",
        gethostname::gethostname().display(),
        child.id()
    );
    child.wait_with_output().unwrap();
    assert!(folder.path(&name).exists());
}

#[test]
fn each_failure_has_a_cause_and_a_remedy() {
    let folder = Folder::new();
    fs::write(folder.path("train.py"), "").unwrap();
    for (words, expected) in [
        (
            "record -- no-such-program",
            ["no-such-program", "not on PATH"],
        ),
        ("record -- train.py", ["not on PATH", "./train.py"]),
        ("record -- ./train.py", ["denied", "chmod +x"]),
        (
            "record -o absent/run.sscope -- true",
            ["absent/run.sscope", "Create its folder"],
        ),
        (
            "record --force -o . -- true",
            ["not a regular file", "Give -o"],
        ),
        ("record -o %q{NOT_SET} -- true", ["NOT_SET", "mpirun"]),
        ("record --cupti absent.so -- true", ["absent.so", "doctor"]),
        (
            "check --sanitizer absent.so -- true",
            ["absent.so", "doctor"],
        ),
        ("record -- \x1b[2J", ["\\u{1b}[2J", "not on PATH"]),
    ] {
        assert_refused(&folder.run(words), &expected);
    }
    let mut nested = folder.streamscope("record -- true");
    nested.env("CUDA_INJECTION64_PATH", "/opt/libToolsInjection64.so");
    assert_refused(&nested.output().unwrap(), &["another profiler", "unset"]);
    assert_eq!(
        fs::read_dir(&folder.0).unwrap().count(),
        2,
        "the script and the cache"
    );
}

#[test]
fn an_empty_trace_says_why_at_once_and_later() {
    let folder = Folder::new();
    let expected = ["nothing was recorded", "NVIDIA driver"];
    assert_refused(&folder.run("record -o run.sscope -- true"), &expected);
    let report = folder.run("report run.sscope");
    assert!(
        expected
            .iter()
            .all(|word| text(&report.stdout).contains(word)),
        "{report:?}"
    );
}

#[test]
fn the_library_is_private_and_is_mended_when_damaged() {
    let folder = Folder::new();
    let path = || PathBuf::from(text(&folder.run("library-path").stdout).trim_end());
    let library = path();
    assert!(library.starts_with(folder.path("cache")));
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode();
    assert_eq!(mode(&folder.path("cache/streamscope")) & 0o077, 0);
    fs::write(&library, "damaged").unwrap();
    assert_eq!(path(), library);
    assert!(fs::read(&library).unwrap().starts_with(b"\x7fELF"));

    let shared = fs::Permissions::from_mode(0o777);
    fs::set_permissions(folder.path("cache/streamscope"), shared).unwrap();
    let mut command = folder.streamscope("library-path");
    let output = command.env("TMPDIR", folder.path("tmp")).output().unwrap();
    assert!(Path::new(text(&output.stdout)).starts_with(folder.path("tmp")));
}

#[test]
fn the_preloaded_library_leaves_a_program_without_cuda_alone() {
    let folder = Folder::new();
    let library = folder.run("library-path").stdout;
    let mut command = folder.command("cat");
    command
        .arg("/proc/self/maps")
        .env("STREAMSCOPE_OUTPUT", "run.sscope");
    let output = command
        .env("LD_PRELOAD", text(&library).trim_end())
        .output()
        .unwrap();
    let maps = text(&output.stdout);
    assert!(
        output.status.success() && maps.contains("libstreamscope_recorder"),
        "{output:?}"
    );
    assert!(!maps.contains("libcuda") && !maps.contains("libcupti"));
}

#[test]
fn doctor_names_what_is_missing_and_what_is_found() {
    let folder = Folder::new();
    fs::write(folder.path("libcupti.so.13"), "").unwrap();
    let mut command = folder.streamscope("doctor");
    command.env("STREAMSCOPE_SEARCH_PATH", folder.0.path());
    let output = command
        .env("STREAMSCOPE_SANITIZER", folder.0.path())
        .output()
        .unwrap();
    assert!(output.status.success());
    let cupti = format!("CUPTI ok {}", folder.path("libcupti.so.13").display());
    let words: Vec<_> = text(&output.stdout).split_whitespace().collect();
    let said = words.join(" ").replace("/./", "/");
    for expected in [
        "GPU missing",
        &cupti,
        "pip install nvidia-cuda-sanitizer-api",
    ] {
        assert!(said.contains(expected), "{expected} in {said}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::new();
    for words in ["completions bash", "doctor", "library-path", "--help"] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = folder.streamscope(words).stdout(closed).output().unwrap();
        assert_eq!(
            (output.status.code(), text(&output.stderr)),
            (Some(0), ""),
            "{words}"
        );
    }
    assert!(text(&folder.run("completions zsh").stdout).contains("--capture-range"));
}

#[test]
fn only_check_fails_on_an_error_and_the_programs_failure_comes_first() {
    let guest = Guest::c("races.c");
    for (verb, arguments, expected_code, has_error) in [
        ("check", "kernels bug", 1, true),
        ("check", "kernels bug 5", 5, true),
        ("check", "kernels fixed", 0, false),
        ("record", "copies bug", 0, true),
    ] {
        let output = guest.run(verb, arguments, expected_code);
        let report = text(&output.stderr);
        assert_eq!(
            report.contains("error[unordered-access]"),
            has_error,
            "{report}"
        );
        assert!(output.stdout.is_empty() && report.contains("wrote run.sscope"));
    }
}

#[test]
fn with_a_driver_doctor_names_the_gpu_and_an_empty_trace_blames_the_program() {
    let guest = Guest::c("races.c");
    let doctor = guest.command("streamscope doctor").output().unwrap();
    assert!(text(&doctor.stdout).contains("Mock GPU"), "{doctor:?}");
    let empty = guest
        .command("streamscope record -- true")
        .output()
        .unwrap();
    assert!(
        empty.status.success() && text(&empty.stderr).contains("never called CUDA"),
        "{empty:?}"
    );
}
