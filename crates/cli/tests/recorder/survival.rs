//! However a recorded program ends, its trace loads, says how, and holds what had happened.

use crate::guest::{Guest, TRACE};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// As in `endings.c`.
const TICKS: u64 = 100;
const STORM_TICKS: u64 = 8 * 25_000;

impl Guest {
    fn record(&self, flags: &str, mode: &str) -> Command {
        let mut command = self.launcher(&format!("record --no-report {flags}"), mode);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    }

    /// Starts a mode that prints its process id, and returns once the file has its kernels.
    fn start(&self, flags: &str, mode: &str) -> (Child, i32) {
        let mut launcher = self.record(flags, mode).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(launcher.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let in_progress = if mode == "hang" {
            vec!["cudaStreamSynchronize"]
        } else {
            vec![]
        };
        wait_for(|| self.ticks() == TICKS && unfinished_calls(&self.json("report")) == in_progress);
        (launcher, line.trim().parse().unwrap())
    }

    /// How many rows of this name a table of `stats` counts.
    fn count(&self, table: &str, name: &str) -> u64 {
        let stats = self.json("stats");
        let rows = stats[table].as_array().into_iter().flatten();
        rows.filter(|row| row["name"] == name)
            .map(|row| row["count"].as_u64().unwrap())
            .sum()
    }

    /// The kernels that have both their launch and their device span.
    fn ticks(&self) -> u64 {
        self.count("kernels", "tick")
    }

    /// Checks that the launcher and the report tell of this ending, and that nothing is lost.
    #[track_caller]
    fn assert_ended(&self, status: ExitStatus, ending: Value, ticks: u64) -> Value {
        let report = self.json("report");
        assert_eq!(report["run"]["ending"], ending);
        assert_eq!(
            (json!(status.code()), json!(status.signal())),
            (ending["code"].clone(), ending["signal"].clone())
        );
        assert_eq!(report["coverage"]["dropped_records"], 0);
        assert_eq!(self.ticks(), ticks);
        report
    }
}

fn exited(code: i32) -> Value {
    json!({"kind": "exit", "code": code, "signal": null})
}

fn signalled(signal: i32) -> Value {
    json!({"kind": "signal", "code": null, "signal": signal})
}

fn unfinished_calls(report: &Value) -> Vec<&str> {
    let calls = report["run"]["unfinished_calls"]
        .as_array()
        .into_iter()
        .flatten();
    calls.map(|call| call["call"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_mentions(value: &Value, words: &str) {
    assert!(value.to_string().contains(words), "{value}");
}

/// The limit only keeps a broken recorder from hanging the tests.
#[track_caller]
fn wait_for(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_done() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn send(pid: i32, signal: i32) {
    // SAFETY: it has no preconditions.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

fn recorded(flags: &str, mode: &str) -> (Guest, ExitStatus) {
    let guest = Guest::c("endings.c");
    let status = guest.record(flags, mode).status().unwrap();
    (guest, status)
}

/// Each names a mode of the program, how that ends, and how many kernels it runs.
macro_rules! loses_nothing {
    ($($test:ident: $mode:literal, $ending:expr, $ticks:expr;)*) => {$(
        #[test]
        fn $test() {
            let (guest, status) = recorded("", $mode);
            let report = guest.assert_ended(status, $ending, $ticks);
            assert_eq!(report["coverage"]["losses"], json!([]));
            assert_eq!(report["coverage"]["kernels"], $ticks);
        }
    )*};
}

loses_nothing! {
    returning_loses_nothing: "return", exited(0), TICKS;
    a_segfault_loses_nothing: "segfault", signalled(libc::SIGSEGV), TICKS;
    an_abort_loses_nothing: "abort", signalled(libc::SIGABRT), TICKS;
    a_forked_child_repeats_nothing: "fork", exited(0), 2 * TICKS;
    a_child_forked_before_cuda_starts_is_recorded: "fork_first", exited(0), 2 * TICKS;
    a_thread_that_outlives_main_is_recorded: "survivor", exited(0), 2 * TICKS;
    a_handler_set_before_cuda_starts_still_runs: "early_handler", exited(5), 2 * TICKS;
    a_handler_set_after_cuda_starts_still_runs: "late_handler", exited(5), 2 * TICKS;
    eight_busy_threads_lose_nothing: "threads", exited(0), TICKS + STORM_TICKS;
}

#[test]
fn an_abort_with_the_heap_locked_keeps_the_last_calls() {
    let (guest, status) = recorded("", "double_free");
    guest.assert_ended(status, signalled(libc::SIGABRT), TICKS);
    assert_eq!(guest.count("calls", "cudaStreamSynchronize"), TICKS + 1);
}

#[test]
fn launches_from_an_exit_handler_are_recorded() {
    let (guest, _) = recorded("", "exit_handler");
    assert_eq!(guest.count("calls", "cudaLaunchKernel"), 2 * TICKS);
}

#[test]
fn endings_without_notice_keep_what_was_written() {
    for (mode, ending, ticks) in [("_exit", exited(7), TICKS), ("exec", exited(0), 2 * TICKS)] {
        let guest = Guest::c("endings.c");
        let (mut launcher, _) = guest.start("", mode);
        guest.assert_ended(launcher.wait().unwrap(), ending, ticks);
    }
}

#[test]
fn a_killed_program_shows_the_call_that_it_was_in() {
    for (signal, via_launcher) in [
        (libc::SIGKILL, false),
        (libc::SIGTERM, false),
        (libc::SIGTERM, true),
    ] {
        let guest = Guest::c("endings.c");
        let (mut launcher, program) = guest.start("", "hang");
        send(
            if via_launcher {
                launcher.id() as i32
            } else {
                program
            },
            signal,
        );
        let report = guest.assert_ended(launcher.wait().unwrap(), signalled(signal), TICKS);
        assert_eq!(unfinished_calls(&report), ["cudaStreamSynchronize"]);
        assert_mentions(&report["run"]["unfinished_calls"][0]["file"], "endings.c");
        assert_mentions(&report["coverage"]["losses"], "spans are missing");
    }
}

#[test]
fn killing_the_launcher_too_leaves_a_trace_that_says_it_was_cut() {
    let guest = Guest::c("endings.c");
    let (mut launcher, program) = guest.start("", "hang");
    launcher.kill().unwrap();
    launcher.wait().unwrap();
    send(program, libc::SIGKILL);
    let report = guest.json("report");
    assert_eq!(report["coverage"]["truncated"], true);
    assert_eq!(unfinished_calls(&report), ["cudaStreamSynchronize"]);
    assert_eq!(guest.ticks(), TICKS);
}

#[test]
fn a_program_that_outlives_the_launcher_goes_on_recording() {
    let guest = Guest::c("endings.c");
    let (mut launcher, _) = guest.start("", "wait");
    launcher.kill().unwrap();
    launcher.wait().unwrap();
    // The pipe closes when the program has ended.
    launcher
        .stdout
        .unwrap()
        .read_to_end(&mut Vec::new())
        .unwrap();
    assert_eq!(guest.json("report")["run"]["ending"], exited(0));
    assert_eq!(guest.ticks(), 2 * TICKS);
}

#[test]
fn a_timeout_ends_a_hang_and_names_the_call() {
    let (guest, status) = recorded("--timeout 5s", "hang");
    let report = guest.json("report");
    assert_eq!(status.code(), Some(124));
    assert_eq!(report["run"]["ending"]["kind"], "timeout");
    assert_eq!(unfinished_calls(&report), ["cudaStreamSynchronize"]);
    assert_eq!(guest.ticks(), TICKS);
}

#[test]
fn past_the_size_limit_the_program_goes_on() {
    let (guest, status) = recorded("--max-size 16K", "threads");
    assert!(status.success());
    assert!(guest.path(TRACE).metadata().unwrap().len() < 32 << 10);
    assert_mentions(&guest.json("report")["coverage"]["losses"], "--max-size");
}

#[test]
fn after_a_failed_write_the_program_goes_on() {
    let guest = Guest::c("endings.c");
    let output = guest.record("", "full_disk").output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("writing the trace failed"));
    assert_ne!(
        guest.json("report")["coverage"]["losses"]
            .as_array()
            .unwrap()
            .len(),
        0
    );
}

#[test]
fn a_host_function_runs_once_and_is_timed_under_its_own_name() {
    let (guest, status) = recorded("", "host_function");
    guest.assert_ended(status, exited(0), TICKS);
    assert_eq!(guest.count("host_functions", "count_run"), 1);
}

#[test]
fn a_window_holds_only_its_own_launches() {
    for (flags, ticks) in [
        ("--capture-range cudaProfilerApi", 7),
        ("--delay 1h", 0),
        ("--duration 1h", 2 * TICKS + 7),
    ] {
        let (guest, status) = recorded(flags, "window");
        guest.assert_ended(status, exited(0), ticks);
        assert_eq!(guest.count("calls", "cudaLaunchKernel"), ticks);
    }
}

#[test]
fn the_recorder_works_without_the_launcher() {
    for variable in ["LD_PRELOAD", "CUDA_INJECTION64_PATH"] {
        let guest = Guest::c("endings.c");
        let mut program = guest.command("env");
        let recorder = concat!(env!("OUT_DIR"), "/libstreamscope_recorder.so");
        program.args([&format!("{variable}={recorder}"), "./program", "fork"]);
        let status = program.env("STREAMSCOPE_OUTPUT", TRACE).status().unwrap();
        guest.assert_ended(status, exited(0), 2 * TICKS);
    }
}

#[test]
fn another_subscriber_is_named_as_the_cause() {
    let guest = Guest::c("endings.c");
    let output = guest.record("", "other_subscriber").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("another tool holds CUPTI"));
    assert_eq!(output.status.code(), Some(2));
}
