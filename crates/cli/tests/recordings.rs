//! Real recordings, judged by the GPU suite's own demands.
#![cfg(target_os = "linux")]

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

const STREAMSCOPE: &str = env!("CARGO_BIN_EXE_streamscope");

/// A line for each test of the suite that has a judge, and one that counts them.
static VERDICTS: LazyLock<String> = LazyLock::new(|| {
    let suite = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/gpu/run.py");
    let output = Command::new("python3")
        .args(["-B", suite, STREAMSCOPE, "--recordings"])
        .output()
        .unwrap();
    let verdicts = String::from_utf8(output.stdout).unwrap();
    assert!(
        verdicts.contains(" passed, "),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    verdicts
});

fn verdicts(verdict: &str) -> impl Iterator<Item = &str> {
    VERDICTS
        .lines()
        .filter(move |line| line.starts_with(verdict))
}

#[test]
fn every_recording_gets_the_report_that_its_program_calls_for() {
    let failures: Vec<_> = verdicts("FAIL").collect();
    assert!(failures.is_empty(), "{failures:#?}");
    let recordings = fs::read_dir(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../samples/recordings"
    ));
    assert_eq!(
        verdicts("ok").count(),
        recordings.unwrap().count(),
        "a recording belongs to no test"
    );
}

/// A correct program may go without, as its recording can be large.
#[test]
fn every_defect_and_its_fix_is_recorded() {
    let missing: Vec<_> = verdicts("skip")
        .filter(|line| !line.contains(".clean."))
        .collect();
    assert!(missing.is_empty(), "see docs/testing.md: {missing:#?}");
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

fn report_on(files: &[&str], memory: &str) -> serde_json::Value {
    let mut report = Command::new(STREAMSCOPE);
    report.args(["report", "--format", "json"]).args(files);
    report.env("STREAMSCOPE_MEMORY", memory);
    let output = report.current_dir(env!("CARGO_MANIFEST_DIR")).output();
    serde_json::from_slice(&output.unwrap().stdout).unwrap()
}

#[test]
fn a_job_that_is_analysed_in_parts_keeps_its_straggler_and_its_hang() {
    // Such a run gets an index beside it.
    let folder = tempfile::tempdir().unwrap();
    let [straggler, absent] = ["straggler", "absent"].map(|fault| {
        let (name, root) = (
            format!("ranks.ddp.{fault}.record.sscope"),
            env!("CARGO_MANIFEST_DIR"),
        );
        let copy = folder.path().join(&name);
        fs::copy(format!("{root}/../samples/recordings/{name}"), &copy).unwrap();
        report_on(&[copy.to_str().unwrap()], "4M")
    });
    assert_eq!(straggler["ranks"][1]["is_straggler"], true);
    assert_eq!(straggler["collectives"][0]["count"], 12);
    let hang = absent["hang"].as_str().unwrap();
    assert!(hang.contains("rank 1 never called it, and is in `validate`"));
}

/// PyTorch's profiler wrote them for two rounds of `tests/gpu/programs/ranks/every_collective.py`.
#[test]
fn every_collective_of_two_profiles_finds_its_partner() {
    let files = [0, 1].map(|rank| format!("tests/profiles/every_collective.{rank}.json.gz"));
    let report = report_on(&[&files[0], &files[1]], "1G");
    let rows = report["collectives"].as_array().unwrap();
    assert!(rows.iter().all(|row| row["matched"] == 2), "{rows:#?}");
    for (name, bytes) in [
        ("AllGather", 16384),
        ("ReduceScatter", 16384),
        ("AllToAll", 32768),
        ("SendRecv", 404),
    ] {
        assert!(
            rows.iter()
                .any(|row| row["name"] == name && row["bytes"] == bytes),
            "{name}"
        );
    }
}
