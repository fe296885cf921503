//! Steps, their filters and questions, on a real recording of ten marked steps.

mod reports;

use reports::{in_project, json_of, rows};
use serde_json::Value;
use std::collections::BTreeSet;
use std::process::{Command, Output};

const TRACE: &str = "crates/cli/tests/fixtures/version-1.record.sscope";

fn run(verb: &str, flags: &[&str]) -> Output {
    let trace = in_project(TRACE);
    let mut command = Command::new(env!("CARGO_BIN_EXE_streamscope"));
    command.args([verb, "--format", "json"]).args(flags);
    command.arg(trace).output().unwrap()
}

fn json(verb: &str, flags: &[&str]) -> Value {
    serde_json::from_slice(&run(verb, flags).stdout).unwrap()
}

fn sum(table: &Value, field: &str) -> i64 {
    rows(table)
        .iter()
        .map(|row| row[field].as_i64().unwrap())
        .sum()
}

#[test]
fn the_ledger_sums_to_the_chosen_steps_and_stats_agrees_on_them() {
    let flags = ["--step", "4..7"];
    let (report, stats) = (json("report", &flags), json("stats", &flags));
    assert_eq!(
        [&report["steps"]["first"], &report["steps"]["count"]],
        [4, 3]
    );
    assert_eq!(
        sum(&report["ledger"], "ns"),
        sum(&stats["steps"], "total_ns")
    );
    assert_eq!(sum(&stats["steps"], "count"), 3);
}

#[test]
fn stats_sets_the_steps_apart_from_start_up() {
    let kernels = &json_of("stats", &in_project(TRACE))["kernels"];
    assert!((1..sum(kernels, "total_ns")).contains(&sum(kernels, "in_steps_ns")));
}

#[test]
fn a_question_is_answered_and_what_matches_nothing_is_refused() {
    // The program sleeps before that line, for four fifths of a step.
    let report = json("report", &["--what-if", "prefetch.py:33=2x"]);
    let predicted_ns = report["what_if"]["predicted_step_ns"].as_i64().unwrap();
    let share = predicted_ns as f64 / report["steps"]["unrecorded_ns"].as_f64().unwrap();
    assert!((0.5..0.65).contains(&share), "{share}");
    for (verb, flags, says) in [
        ("report", ["--what-if", "absent=gone"], "`absent`"),
        ("report", ["--what-if", "step=fast"], "NAME=2x"),
        ("report", ["--step", "99"], "no timed work"),
        ("stats", ["--rank", "3"], "no timed work"),
    ] {
        let output = run(verb, &flags);
        assert_eq!(output.status.code(), Some(2));
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(says),
            "{flags:?}"
        );
    }
}

/// The cause, the line and the step in milliseconds of the same program once it was fixed.
#[test]
fn real_slowdowns_get_their_cause_line_and_gain() {
    for (name, position, cause, line, fixed_ms) in [
        ("free_in_loop", 0, "memory-free", 20, 10.0),
        ("host_preparation", 0, "host-code", 19, 10.0),
        // Removing all of the host's work would gain a little more.
        ("item_before_host_work", 1, "hidden-sync", 10, 16.3),
        ("jax_batches", 0, "host-code", 42, 10.1),
    ] {
        let trace = in_project(&format!(
            "crates/cli/tests/fixtures/version-2.{name}.sscope"
        ));
        let report = json_of("report", &trace);
        assert!(rows(&report["coverage"]["losses"]).is_empty());
        let best = &report["opportunities"][position];
        assert_eq!(
            (best["cause"].as_str(), best["line"].as_u64()),
            (Some(cause), Some(line))
        );
        let mut command = Command::new(env!("CARGO_BIN_EXE_streamscope"));
        let text = command.arg("report").arg(&trace).output().unwrap().stdout;
        let text = String::from_utf8(text).unwrap();
        assert!(text.contains(&format!("Do first  {cause} at")), "{text}");
        let predicted_ms = best["predicted_step_ns"].as_f64().unwrap() / 1e6;
        assert!(
            (predicted_ms / fixed_ms - 1.0).abs() < 0.15,
            "{name}: {predicted_ms}"
        );
    }
}

const TRAINING: &str = "crates/cli/tests/fixtures/version-2.item_before_host_work.sscope";

fn opportunities(report: &Value) -> BTreeSet<String> {
    let largest = rows(&report["opportunities"]).iter().take(2);
    (largest.map(|one| format!("{} {}", one["cause"], one["line"]))).collect()
}

#[test]
fn a_step_is_cut_to_a_small_file_that_says_the_same_of_it() {
    let (folder, trace) = (tempfile::tempdir().unwrap(), in_project(TRAINING));
    let cut = folder.path().join("step.sscope");
    let export = |step| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_streamscope"));
        command.args(["export", "--step", step, "-o"]);
        command.args([&cut, &trace]).output().unwrap()
    };
    let refusal = String::from_utf8(export("59").stderr).unwrap();
    assert!(refusal.contains("59 steps, numbered from 0"), "{refusal}");
    assert!(export("10").status.success());
    assert!(cut.metadata().unwrap().len() < trace.metadata().unwrap().len() / 5);
    let (part, whole) = (json_of("report", &cut), json_of("report", &trace));
    assert_eq!([&part["steps"]["first"], &part["steps"]["count"]], [10, 1]);
    assert_eq!(opportunities(&part), opportunities(&whole));
}

#[test]
fn with_little_memory_a_run_is_reported_in_parts_and_to_the_same_effect() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("run.sscope");
    std::fs::copy(in_project(TRAINING), &trace).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_streamscope"));
    command.args(["report", "--format", "json"]).arg(&trace);
    let output = command.env("STREAMSCOPE_MEMORY", "3M").output().unwrap();
    let parts: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(parts["coverage"]["limits"].to_string().contains(" parts"));
    assert!(folder.path().join(".run.sscope.index").exists());
    let whole = json_of("report", &trace);
    for field in ["/steps/count", "/steps/mean_ns", "/coverage/operations"] {
        assert_eq!(parts.pointer(field), whole.pointer(field), "{field}");
    }
    assert_eq!(sum(&parts["ledger"], "ns"), sum(&whole["ledger"], "ns"));
    assert_eq!(
        sum(&parts["stalls"], "count"),
        sum(&whole["stalls"], "count")
    );
    assert_eq!(opportunities(&parts), opportunities(&whole));
}
