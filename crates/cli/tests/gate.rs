//! `report --fail-on` passes nothing that it did not see.

use std::path::Path;
use std::process::Command;

const IMPORT: &str = r#"{"traceEvents": [{"ph": "X", "cat": "kernel", "name": "k", "pid": 0,
    "tid": 7, "ts": 10, "dur": 5, "args": {"device": 0, "stream": 7}}]}"#;

fn recording(variant: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../samples/recordings");
    let name = format!("cases.cpp.wait_before_record.{variant}.check.sscope");
    std::fs::read(folder.join(name)).unwrap()
}

/// The exit code, and all that was printed.
fn judge(files: &[&[u8]]) -> (i32, String) {
    report(&["--fail-on", "error"], files)
}

fn report(flags: &[&str], files: &[&[u8]]) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut report = Command::new(env!("CARGO_BIN_EXE_streamscope"));
    report.arg("report").args(flags);
    for (number, bytes) in files.iter().enumerate() {
        let path = folder.path().join(number.to_string());
        std::fs::write(&path, bytes).unwrap();
        report.arg(path);
    }
    let output = report.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[test]
fn a_whole_recording_passes_or_fails() {
    assert_eq!(judge(&[&recording("fixed")]).0, 0);
    assert_eq!(judge(&[&recording("bug")]).0, 1);
}

#[test]
fn a_cut_or_damaged_recording_is_not_judged() {
    for whole in ["bug", "fixed"].map(recording) {
        for at in [
            100,
            3_000.min(whole.len() / 2),
            whole.len() * 3 / 4,
            whole.len() - 1,
        ] {
            let mut damaged = whole.clone();
            damaged[at] ^= 0xff;
            for bytes in [&whole[..at], &damaged] {
                let (code, text) = judge(&[bytes]);
                assert!(code == 2 && !text.contains("with -g"), "at {at}: {text}");
            }
        }
    }
}

#[test]
fn an_import_is_not_judged_even_beside_a_recording() {
    let (import, fixed) = (IMPORT.as_bytes(), &recording("fixed"));
    for files in [&[import][..], &[import, fixed], &[fixed, import]] {
        let (code, text) = judge(files);
        assert_eq!(code, 2, "{text}");
        assert!(
            !text.contains("no hazards") && !text.contains("killed"),
            "{text}"
        );
    }
}

#[test]
fn an_import_changes_nothing_that_is_said_of_the_recording_beside_it() {
    let json = |files: &[&[u8]]| -> serde_json::Value {
        serde_json::from_str(&report(&["--format", "json"], files).1).unwrap()
    };
    let recording = include_bytes!("../../samples/recordings/cpp.missing_wait.broken.sscope");
    let (alone, merged) = (json(&[recording]), json(&[IMPORT.as_bytes(), recording]));
    for part in ["/stalls", "/findings"] {
        assert_ne!(alone.pointer(part), Some(&serde_json::json!([])));
    }
    for part in [
        "/stalls",
        "/findings",
        "/run/ending",
        "/run/command",
        "/run/origin",
    ] {
        assert_eq!(merged.pointer(part), Some(alone.pointer(part).unwrap()));
    }
    let is_checked = [alone, merged].map(|report| report["coverage"]["hazards_checked"].clone());
    assert_eq!(is_checked, [true, false]);
}
