//! Builds the stand-in for the driver and CUPTI, and a program that runs on it.

use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

pub const STREAMSCOPE: &str = env!("CARGO_BIN_EXE_streamscope");

/// A folder with `libcuda.so.1`, `libcupti.so.13` and `program`.
pub struct StandIn(TempDir);

impl StandIn {
    pub fn build() -> Self {
        let built = Self(TempDir::new().unwrap());
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stand_in");
        for (source, flags) in [
            ("driver.c", "-shared -o libcuda.so.1"),
            ("cupti.c", "-shared -o libcupti.so.13 -L. -l:libcuda.so.1"),
            ("program.c", "-g -o program -L. -l:libcuda.so.1"),
        ] {
            let mut cc = built.command("cc");
            cc.arg(sources.join(source))
                .args(["-O1", "-fPIC", "-pthread"]);
            assert!(
                cc.args(flags.split(' '))
                    .arg("-ldl")
                    .status()
                    .unwrap()
                    .success()
            );
        }
        built
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a line of words in the folder, with the stand-in in place of any real driver.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new("env");
        let program = |word| {
            if word == "streamscope" {
                STREAMSCOPE
            } else {
                word
            }
        };
        command
            .arg("--default-signal")
            .args(words.split_whitespace().map(program))
            .current_dir(&self.0)
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("LD_LIBRARY_PATH", self.0.path())
            .env("STREAMSCOPE_CUPTI", self.path("libcupti.so.13"));
        command
    }
}
