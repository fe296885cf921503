//! What the report says of real recordings of the five situations, in C++ and in Rust.

mod reports;

use reports::{in_project, json_of, rows};
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const STREAMSCOPE: &str = env!("CARGO_BIN_EXE_streamscope");
const MS: i64 = 1_000_000;

fn recording(name: &str) -> PathBuf {
    in_project(&format!("crates/samples/recordings/{name}.sscope"))
}

struct Situation {
    is_cpp: bool,
    trace: PathBuf,
    source: PathBuf,
    report: Value,
}

/// The C++ program's recording, and the Rust sample's.
fn both(name: &str, variant: &str) -> [Situation; 2] {
    let sources = [
        ("cpp", format!("tests/gpu/programs/situations/{name}.cu")),
        ("rust", format!("crates/samples/src/{name}.rs")),
    ];
    sources.map(|(language, source)| {
        let trace = recording(&format!("{language}.{name}.{variant}"));
        Situation {
            is_cpp: language == "cpp",
            report: json_of("report", &trace),
            source: in_project(&source),
            trace,
        }
    })
}

impl Situation {
    /// The last line of the source that has its language's text.
    fn line(&self, cpp: &str, rust: &str) -> u64 {
        let text = if self.is_cpp { cpp } else { rust };
        let source = fs::read_to_string(&self.source).unwrap();
        let matching = source
            .lines()
            .zip(1..)
            .filter(|(line, _)| line.contains(text));
        matching.last().unwrap().1
    }

    fn line_of(&self, site: &Value) -> Option<u64> {
        let file = Path::new(site["file"].as_str()?).file_name();
        site["line"]
            .as_u64()
            .filter(|_| file == self.source.file_name())
    }

    /// The kind and the lines of each finding of these severities.
    fn findings(&self, severities: &[&str]) -> Vec<(&str, Vec<u64>)> {
        let findings = rows(&self.report["findings"]).iter();
        findings
            .filter(|finding| {
                severities
                    .iter()
                    .any(|&wanted| finding["severity"] == wanted)
            })
            .map(|finding| {
                let lines = rows(&finding["operations"])
                    .iter()
                    .filter_map(|op| self.line_of(op));
                (finding["kind"].as_str().unwrap(), lines.collect())
            })
            .collect()
    }

    fn hazards(&self) -> Vec<(&str, Vec<u64>)> {
        self.findings(&["error", "warning"])
    }

    fn notes(&self) -> Vec<(&str, Vec<u64>)> {
        self.findings(&["note"])
    }

    #[track_caller]
    fn assert_largest_stall(&self, line: u64, cause: &str, waited_for: &str, at_least_ns: i64) {
        let stall = &self.report["stalls"][0];
        assert_eq!(
            (self.line_of(stall), &stall["cause"]),
            (Some(line), &json!(cause)),
            "{stall}"
        );
        assert!(
            stall["waited_for"].as_str().unwrap().contains(waited_for),
            "{stall}"
        );
        assert!(stall["lost_ns"].as_i64().unwrap() >= at_least_ns, "{stall}");
    }
}

#[test]
fn a_pageable_upload_blocks_behind_the_callback_and_races_with_it() {
    for it in both("callback_upload", "broken") {
        let callback = it.line("cudaStreamAddCallback", "cuStreamAddCallback(");
        let copy = it.line("cudaMemcpyAsync", "memcpy_htod");
        it.assert_largest_stall(copy, "pageable-copy", "fill", 900 * MS);
        assert_eq!(it.hazards(), [("host-race", vec![callback, copy])]);
    }
}

#[test]
fn with_pinned_memory_the_wait_moves_to_the_synchronisation() {
    for it in both("callback_upload", "fixed") {
        let sync = it.line("cudaMemcpyAsync", "memcpy_htod") + 1;
        it.assert_largest_stall(sync, "explicit-sync", "fill", 900 * MS);
        assert_eq!(it.hazards(), []);
    }
}

#[test]
fn the_trace_of_a_program_that_aborts_is_whole() {
    let [cpp, _] = both("callback_upload", "broken");
    assert_eq!(cpp.report["run"]["ending"]["signal"], 6);
    assert_eq!(cpp.report["coverage"]["losses"], json!([]));
    assert_eq!(cpp.report["coverage"]["untimed_operations"], 0);
}

#[test]
fn a_missing_wait_is_exactly_one_finding_and_its_fix_none() {
    for it in both("missing_wait", "broken") {
        let kernel = it.line("produce<<<", "produce.arg");
        let copy = it.line("cudaMemcpyAsync", "memcpy_dtod");
        assert_eq!(
            (it.hazards(), it.notes()),
            (vec![("race", vec![kernel, copy])], vec![])
        );
    }
    for it in both("missing_wait", "fixed") {
        assert_eq!(it.report["findings"], json!([]));
    }
}

#[test]
fn an_upload_races_with_a_kernel_unless_something_orders_them() {
    for (variant, cpp, rust) in [
        ("broken", "cudaMemcpyAsync(", "memcpy_htod("),
        ("pageable", "cudaMemcpy(input", "memcpy_htod_sync"),
    ] {
        for it in both("upload_then_kernel", variant) {
            let lines = vec![it.line(cpp, rust), it.line("twice<<<", "twice.arg")];
            assert_eq!(it.hazards(), [("race", lines)], "{variant}");
        }
    }
    for variant in ["fixed", "pinned", "blocking"] {
        for it in both("upload_then_kernel", variant) {
            assert_eq!(it.hazards(), [], "{variant}");
        }
    }
}

#[test]
fn host_to_host_copies_are_shown_block_and_get_a_note() {
    for it in both("host_copies", "broken") {
        let last = it.line("cudaMemcpyHostToHost", "cuMemcpyAsync(");
        it.assert_largest_stall(last, "host-to-host-copy", "slow_twice", 50 * MS);
        assert_eq!(it.hazards(), []);
        assert!(
            it.notes().iter().any(|(_, lines)| lines.contains(&last)),
            "{:?}",
            it.notes()
        );
        let stats = json_of("stats", &it.trace);
        let on_host = rows(&stats["copies"])
            .iter()
            .find(|row| row["name"] == "host-to-host copy");
        assert_eq!(on_host.map(|row| &row["count"]), Some(&json!(2)), "{stats}");
    }
    for it in both("host_copies", "fixed") {
        assert_eq!(it.report["findings"], json!([]));
    }
}

#[test]
fn a_hang_names_the_running_the_stuck_and_the_blocked() {
    for (variant, ending) in [("broken", "timeout"), ("ctrl_c", "interrupted")] {
        for it in both("starved_host_node", variant) {
            let run = &it.report["run"];
            let names = |list: &str, name| run[list][0]["name"].as_str().unwrap().ends_with(name);
            assert_eq!(run["ending"]["kind"], ending);
            assert!(
                names("running", "wait_for_flag") && names("stuck", "set_flag"),
                "{run}"
            );
            let sync = it.line("cudaStreamSynchronize", "first.synchronize");
            assert_eq!(it.line_of(&run["unfinished_calls"][0]), Some(sync));
        }
    }
    for it in both("starved_host_node", "fixed") {
        assert_eq!(it.hazards(), []);
    }
}

#[test]
fn without_a_gpu_the_demo_shows_a_real_recording_and_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = Command::new(STREAMSCOPE);
    demo.args(["demo", "--no-view"]).current_dir(&folder);
    let output = demo.env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("real recording"));
    let report = String::from_utf8_lossy(&output.stdout);
    for expected in ["callback_upload.rs:", "stream.memcpy_htod(", "pageable"] {
        assert!(report.contains(expected), "{expected} in {report}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

/// A shell stands in for the recorder, and appends a recording's chunks.
#[cfg(target_os = "linux")]
#[test]
fn only_check_fails_on_an_error_and_the_programs_failure_comes_first() {
    for (verb, variant, program_code, expected_code) in [
        ("check", "bug", 0, 1),
        ("check", "bug", 5, 5),
        ("check", "fixed", 0, 0),
        ("record", "bug", 0, 0),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let script = format!("tail -c +13 \"$0\" >>\"$STREAMSCOPE_OUTPUT\"; exit {program_code}");
        let output = Command::new(STREAMSCOPE)
            .args([verb, "--", "sh", "-c", &script])
            .arg(recording(&format!(
                "cases.cpp.wait_before_record.{variant}.check"
            )))
            .current_dir(&folder)
            .env("XDG_CACHE_HOME", folder.path())
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(expected_code), "{output:?}");
        let report = String::from_utf8_lossy(&output.stderr);
        assert_eq!(
            report.contains("error[unordered-access]"),
            variant == "bug",
            "{report}"
        );
        assert!(output.stdout.is_empty() && report.contains("wrote sh.sscope"));
    }
}
