//! What the launcher's samples show of real programs.
//!
//! A loaded machine may sample little, so a scene is played again, for longer, until all that is
//! expected has been seen.

use crate::guest::{Guest, STREAMSCOPE, TRACE};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use streamscope_trace::{Frame, NoticeKind, Sample, ThreadState, Trace};

const LENGTHS_MS: [u32; 4] = [300, 1200, 5000, 15_000];
const APPROXIMATE: &str = "native frames of samples are approximate";

fn load(guest: &Guest) -> Trace {
    streamscope_trace::load::load(&std::fs::read(guest.path(TRACE)).unwrap()).unwrap()
}

/// As in `poller Asleep: start_thread polls[polls] epoll_wait`, with the comments on users' lines.
fn describe(trace: &Trace, sample: &Sample) -> String {
    let word = |frame: &Frame| {
        let line = (frame.file).and_then(|file| trace.stacks.source_line(file, frame.line));
        let comment = line.and_then(|line| line.split_once("  // ").or(line.split_once("  # ")));
        let comment = comment.map_or_else(String::new, |(_, text)| format!("[{text}]"));
        format!("{}{comment}", trace.name(frame.function))
    };
    let mut frames = Vec::from_iter(trace.stacks.frames(sample.stack).map(word));
    frames.reverse();
    let (thread, state) = (&trace.threads[sample.thread].name, sample.state);
    let gil = if sample.holds_gil {
        " with the GIL"
    } else {
        ""
    };
    format!("{thread} {state:?}{gil}: {}", frames.join(" "))
}

fn descriptions(trace: &Trace) -> BTreeSet<String> {
    let samples = trace.samples.iter();
    samples.map(|sample| describe(trace, sample)).collect()
}

/// `…` in the pattern stands for any text.
fn shows(seen: &BTreeSet<String>, pattern: &str) -> bool {
    seen.iter().any(|text| {
        let mut parts = pattern.split('…');
        (parts.try_fold(&**text, |rest, part| Some(rest.split_once(part)?.1))).is_some()
    })
}

/// The first trace with a sample for each pattern. `play` is given the length of the scene.
#[track_caller]
fn until_seen(guest: &Guest, patterns: &[&str], play: impl Fn(u32)) -> Trace {
    let mut complaint = String::new();
    for length_ms in LENGTHS_MS {
        play(length_ms);
        let trace = load(guest);
        let seen = descriptions(&trace);
        let missing = Vec::from_iter(patterns.iter().filter(|pattern| !shows(&seen, pattern)));
        if missing.is_empty() {
            return trace;
        }
        complaint = format!("{missing:?} not in {seen:#?} {:?}", trace.run.notices);
    }
    panic!("{complaint}");
}

#[track_caller]
fn scene(name: &str, patterns: &[&str]) -> (Guest, Trace) {
    let guest = Guest::c("sampled.c");
    let play = |ms| drop(guest.run("record", &format!("{name} {ms}"), 0));
    let trace = until_seen(&guest, patterns, play);
    (guest, trace)
}

/// Runs a program that does not use the mock, so the exit code is that for a machine's GPU.
fn record_other(guest: &Guest, program: &Path, arguments: &[&Path], length_ms: u32) {
    let mut launcher = guest.command(&format!("streamscope record --force -o {TRACE} --"));
    launcher.arg(program).args(arguments);
    let output = launcher.arg(length_ms.to_string()).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(errors.contains("nothing was recorded"), "{errors}");
    assert!(!errors.contains("Traceback"), "{errors}");
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recorder/guests/{name}"))
}

fn has_limit(trace: &Trace, text: &str) -> bool {
    let mut notices = trace.run.notices.iter();
    notices.any(|notice| notice.kind == NoticeKind::Limitation && notice.text.contains(text))
}

#[test]
fn threads_are_seen_where_they_run_and_sleep_and_no_call_is_disturbed() {
    let expected = [
        "program Running: …main[prepares] compute",
        "poller Asleep: …polls[polls] epoll_wait",
        "napper Asleep: …naps[naps] …nanosleep",
        "reader Asleep: …reads[calls read_byte] read_byte[reads] …read",
        "visitor Asleep: …visits …sleep",
        "visitor Ended",
    ];
    let (guest, trace) = scene("threads", &expected);
    let seen = descriptions(&trace);
    assert!(has_limit(&trace, APPROXIMATE) || shows(&seen, "compute[adds]"));
    assert!(!shows(&seen, "sscope-"));

    assert_eq!(trace.processes.len(), 1);
    assert!(trace.all(|has| has.samples && has.calls));
    let caller = trace.calls.first().unwrap().thread;
    let is_preparing = |sample: &&Sample| describe(&trace, sample).contains("main[prepares]");
    assert!((trace.samples.iter().filter(is_preparing)).all(|sample| sample.thread == caller));
    for thread in trace.threads.keys() {
        let own = Vec::from_iter(trace.samples.iter().filter(|s| s.thread == thread));
        assert!(own.last().is_none_or(|s| s.state == ThreadState::Ended));
    }
    // A thread that does not move is written once.
    let of_reader = (trace.samples.iter()).filter(|s| describe(&trace, s).contains("[reads]"));
    assert!(of_reader.count() <= 3);

    let stats = guest.json("stats");
    let mut functions = stats["functions"].as_array().unwrap().iter();
    let compute = functions.find(|row| row["name"] == "compute (sampled.c)");
    assert!(compute.unwrap()["self_ns"].as_i64() > Some(0));
    let export = format!("streamscope export {TRACE} --format chrome -o -");
    let export = guest.command(&export).output().unwrap().stdout;
    let export: serde_json::Value = serde_json::from_slice(&export).unwrap();
    let events = export["traceEvents"].as_array().unwrap();
    let track_of = |name: &str| {
        let mut sampled = events.iter().filter(|e| e["cat"] == "streamscope_sample");
        &sampled.find(|event| event["name"] == name).unwrap()["tid"]
    };
    assert_eq!(track_of("read_byte"), track_of("reads"));
    assert_ne!(track_of("read_byte"), track_of("compute"));
    assert!(track_of("(asleep)").is_number());
}

#[test]
fn children_are_sampled_over_fork_and_exec_and_count_for_nothing_else() {
    let expected = [
        "Running: …main…children[forked] compute",
        "Running: …main[without CUDA] compute",
        "Asleep: …children…[waits for a child] …wait",
    ];
    let (guest, trace) = scene("children", &expected);
    let kinds = (trace.processes.iter()).map(|p| (&*p.command[0], p.capabilities.calls, p.rank));
    assert_eq!(
        Vec::from_iter(kinds),
        [
            ("./program", true, None),
            ("./program", false, None),
            ("successor", false, None)
        ]
    );
    let verdicts = || {
        let report = guest.json("report");
        [&report["findings"], &report["coverage"]].map(Clone::clone)
    };
    let with_samples = verdicts();
    guest.run("record --light", "children 1", 0);
    assert!(load(&guest).samples.is_empty());
    assert_eq!(with_samples, verdicts());
    guest.run("check", "children 50", 0);
    assert!(load(&guest).samples.is_empty());
}

#[test]
fn a_child_can_be_stopped_and_debugged() {
    let expected = ["Asleep: …stopped[stops]", "Running: …stopped[goes on]"];
    scene("stopped", &expected);
}

#[test]
fn a_crash_keeps_its_signal_and_its_samples() {
    use std::os::unix::process::ExitStatusExt;
    let guest = Guest::c("sampled.c");
    until_seen(&guest, &["Running: …main[prepares] compute"], |ms| {
        let output = guest.launcher("record", &format!("crash {ms}")).output();
        assert_eq!(output.unwrap().status.signal(), Some(libc::SIGSEGV));
    });
}

#[test]
fn samples_keep_to_the_window_and_the_size_limit() {
    let guest = Guest::c("sampled.c");
    let trace = until_seen(&guest, &["main[prepares]"], |ms| {
        let verb = "record --capture-range cudaProfilerApi";
        guest.run(verb, &format!("window {ms}"), 0);
    });
    let seen = descriptions(&trace);
    assert!(!shows(&seen, "[before]") && !shows(&seen, "[after]"));

    guest.run("record --delay 1h", "threads 100", 0);
    assert!(load(&guest).samples.is_empty());
    let is_cut_short = |ms: &u32| {
        let output = (guest.launcher("record --max-size 200", &format!("plain {ms}"))).output();
        output.is_ok() && has_limit(&load(&guest), "samples end early")
    };
    assert!(LENGTHS_MS.iter().any(is_cut_short));
    assert!(load(&guest).samples.is_empty());
}

#[test]
fn what_the_system_refuses_is_named_and_done_without() {
    let guest = Guest::c("sampled.c");
    let record = |refusal: &str, ms| {
        let mut command = guest.command(&format!("./program {refusal}"));
        let words = format!("record --force -o {TRACE} -- ./program threads {ms}");
        let output = command.arg(STREAMSCOPE).args(words.split(' ')).output();
        assert!(output.unwrap().status.success());
    };
    let expected = [
        "program Running: …main[prepares] compute",
        "reader Asleep: …read_byte[reads]",
    ];
    let trace = until_seen(&guest, &expected, |ms| record("without-timer", ms));
    assert!(has_limit(&trace, APPROXIMATE));

    let is_named = |&ms: &u32| {
        record("without-memory", ms);
        has_limit(&load(&guest), "`program` was not sampled")
    };
    assert!(LENGTHS_MS.iter().any(is_named));
    assert!(!load(&guest).calls.is_empty());
}

#[test]
fn a_cpp_worker_and_the_thread_that_waits_for_it() {
    let guest = Guest::c("sampled.c");
    let mut compiler = guest.command("c++ -g -O1 -pthread -o mesh");
    assert!(
        compiler
            .arg(source("sampled.cpp"))
            .status()
            .unwrap()
            .success()
    );
    let expected = [
        "Running: …[refines] …mesh::refine",
        "Asleep: …main[waits for the result]",
    ];
    until_seen(&guest, &expected, |ms| {
        record_other(&guest, Path::new("./mesh"), &[], ms);
    });
}

fn pythons(variable: &str) -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os(variable).unwrap_or("python3".into())).collect()
}

#[test]
fn python_threads_show_their_lines_and_who_has_the_gil() {
    let guest = Guest::c("sampled.c");
    let expected = [
        "Running with the GIL: …rival[competes] décode[sums] squares",
        "WaitingForGil: <module>[begins] main[lets go]",
        "Asleep: …listen[listens] …read",
        "Running: <module>[begins] main[calls C]",
        "Running with the GIL: <module>[begins] main …work[forked] décode",
        "Running with the GIL: …work[spawned] décode",
    ];
    let without_gil = expected.map(|text| text.replace(" with the GIL", ""));
    let without_gil = without_gil.iter().filter(|text| !text.contains("Gil"));
    let without_gil = Vec::from_iter(without_gil.map(String::as_str));
    for python in pythons("TEST_PYTHONS") {
        let banner = std::process::Command::new(&python).arg("-VV").output();
        let has_gil = !String::from_utf8_lossy(&banner.unwrap().stdout).contains("free-threading");
        let expected = if has_gil { &expected[..] } else { &without_gil };
        let trace = until_seen(&guest, expected, |ms| {
            record_other(&guest, &python, &[&source("sampled.py")], ms);
        });
        let seen = descriptions(&trace);
        assert!(has_limit(&trace, APPROXIMATE) || shows(&seen, "main[calls C] …memfrob"));
        // What was torn while it was read has been left out.
        for text in seen.iter().filter(|text| text.contains("squares")) {
            assert!(text.contains(" décode"), "{python:?}: {text}");
        }
        assert!(!shows(&seen, "<module>…_PyEval_EvalFrameDefault"));
    }
}

#[test]
#[ignore = "needs the interpreters of .ci/steps/interpreters"]
fn a_python_that_does_not_fit_is_named() {
    let guest = Guest::c("sampled.c");
    for python in pythons("TEST_UNREADABLE_PYTHONS") {
        let trace = until_seen(&guest, &["Asleep: …read"], |ms| {
            record_other(&guest, &python, &[&source("sampled.py")], ms);
        });
        assert!(has_limit(&trace, "not Python lines"), "{python:?}");
        assert!(!shows(&descriptions(&trace), "[listens]"));
    }
}
