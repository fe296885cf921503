//! Asks the binary about committed recordings.

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

pub fn json_of(command: &str, trace: &Path) -> Value {
    let mut streamscope = Command::new(env!("CARGO_BIN_EXE_streamscope"));
    let output = streamscope
        .args([command, "--format", "json"])
        .arg(trace)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn rows(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}
