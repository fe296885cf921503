//! The reading commands, with files as people have them and outputs that fail.
#![cfg(target_os = "linux")]

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

const BINARY: &str = env!("CARGO_BIN_EXE_streamscope");
/// From `check`, so that `stats` has a warning to give.
const RECORDING: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/version-1.check.sscope"
);

/// `$0` is the binary, and `$1` the recording.
fn shell(folder: &Path, script: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", script, BINARY, RECORDING])
        .current_dir(folder);
    command
}

fn printed(folder: &Path, script: &str) -> String {
    let output = shell(folder, script).output().unwrap();
    assert!(
        output.status.success(),
        "{script}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn json_of(folder: &Path, script: &str) -> Value {
    serde_json::from_str(&printed(folder, script)).unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A sync that waits for a kernel, with `name` wherever a profile can have one.
fn profile(rank: u32, name: &str) -> String {
    let on_host = |category, name, ts, dur, id| json!({"ph": "X", "cat": category, "name": name, "pid": 9, "tid": 9, "ts": ts, "dur": dur, "args": {"correlation": id}});
    let events = json!([
        {"ph": "M", "name": "process_name", "pid": 9, "args": {"name": name}},
        {"ph": "M", "name": "thread_name", "pid": 9, "tid": 9, "args": {"name": name}},
        on_host("user_annotation", name, 1, 90_000, 0),
        on_host("cuda_runtime", name, 2, 1, 1),
        on_host("cuda_runtime", "cudaStreamSynchronize", 4, 80_000, 2),
        {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": 5, "dur": 79_000, "args": {"correlation": 1}},
    ]);
    let devices = json!([{"id": 0, "name": name}]);
    json!({"distributedInfo": {"rank": rank}, "deviceProperties": devices, "traceEvents": events})
        .to_string()
}

#[test]
fn more_files_open_than_there_are_descriptors() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: String| folder.path().join(name);
    for rank in 0..40 {
        fs::write(path(format!("{rank}.json")), profile(rank, "k")).unwrap();
        fs::copy(RECORDING, path(format!("{rank}.sscope"))).unwrap();
    }
    let limited = |command| format!("ulimit -n 16 && $0 {command}");
    let stats = json_of(folder.path(), &limited("stats *.json --format json"));
    assert_eq!(stats["kernels"][0]["count"], 40);
    let stats = json_of(folder.path(), &limited("stats *.sscope --format json"));
    let kernels = stats["kernels"].as_array().unwrap().iter();
    assert_eq!(
        kernels
            .map(|row| row["count"].as_u64().unwrap())
            .sum::<u64>(),
        40 * 30
    );
    printed(folder.path(), &limited("export *.json -o tables.parquet"));
    assert_eq!(
        path("tables.parquet/calls".into())
            .read_dir()
            .unwrap()
            .count(),
        40
    );
}

#[test]
fn a_gzipped_recording_is_the_same_recording() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let packed = gzip(&fs::read(RECORDING).unwrap());
    fs::write(folder.join("run.gz"), &packed).unwrap();
    fs::write(folder.join("cut.gz"), &packed[..packed.len() / 2]).unwrap();

    let plain = json_of(folder, "$0 report $1 --format json");
    assert_eq!(json_of(folder, "$0 report run.gz --format json"), plain);
    assert_eq!(
        json_of(folder, "cat run.gz | $0 report /dev/stdin --format json"),
        plain
    );
    let cut = json_of(folder, "$0 report cut.gz --format json");
    assert_ne!(cut["coverage"]["losses"], json!([]));

    let refusal = printed(folder, "! $0 export $1 --format chrome -o run.gz 2>&1");
    assert!(refusal.contains("it is a recording"), "{refusal}");
}

#[test]
fn a_full_or_closed_output_is_no_crash() {
    let folder = tempfile::tempdir().unwrap();
    let full = || Stdio::from(File::create("/dev/full").unwrap());
    let abandoned = || Stdio::from(std::io::pipe().unwrap().1);
    for arguments in [
        "stats $1",
        "stats $1 --format csv",
        "report $1",
        "report $1 --format sarif",
        "report --explain use-after-free",
        "export $1 --format chrome -o -",
        "export $1 --format perfetto -o -",
        "completions bash",
    ] {
        let status = |redirection, stdout, stderr| {
            let mut command = shell(folder.path(), &format!("exec $0 {arguments} {redirection}"));
            command
                .stdout(stdout)
                .stderr(stderr)
                .status()
                .unwrap()
                .code()
        };
        assert_eq!(status("", Stdio::null(), full()), Some(0), "{arguments}");
        assert_eq!(status("", abandoned(), abandoned()), Some(0), "{arguments}");
        assert_eq!(status(">&- 2>&-", full(), full()), Some(0), "{arguments}");
        assert_eq!(status("", full(), full()), Some(2), "{arguments}");
    }
    for arguments in ["stats missing", "stats --no-such-flag", "doctor"] {
        let mut command = shell(folder.path(), &format!("exec $0 {arguments}"));
        let status = command.stdout(full()).stderr(full()).status().unwrap();
        assert_eq!(status.code(), Some(2), "{arguments}");
    }
}

#[test]
fn no_name_floods_or_steers_the_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let name = format!("a\u{202e}b\u{1b}[2J{}", "x".repeat(100_000));
    fs::write(folder.path().join("run.json"), profile(0, &name)).unwrap();
    fs::write(
        folder.path().join("bad.json"),
        json!([{"ph": "X", "ts": name}]).to_string(),
    )
    .unwrap();
    fs::write(
        folder.path().join("worse.json"),
        json!({"traceEvents": [], "deviceProperties": name}).to_string(),
    )
    .unwrap();
    for script in [
        "$0 stats run.json",
        "$0 stats run.json --all",
        "$0 stats run.json --baseline $1",
        "$0 report run.json --all",
        "! $0 stats bad.json",
        "! $0 stats worse.json",
    ] {
        let text = printed(folder.path(), &format!("{script} 2>&1"));
        assert!(
            text.contains("xxxx") && !text.contains(['\u{202e}', '\u{1b}']),
            "{script}"
        );
        assert!(text.len() < 30_000, "{script}: {} bytes", text.len());
    }
    let stats = json_of(folder.path(), "$0 stats run.json --format json");
    assert_eq!(stats["ranges"][0]["name"], name);
    let csv = printed(folder.path(), "$0 stats run.json --format csv");
    assert!(csv.contains(&name.escape_default().to_string()));
}
