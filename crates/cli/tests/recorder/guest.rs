//! A program that runs on the mock driver, in a folder of its own.

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};
use tempfile::TempDir;

pub const STREAMSCOPE: &str = env!("CARGO_BIN_EXE_streamscope");
pub const TRACE: &str = "run.sscope";
const IS_GUEST: &str = "IS_MOCK_GUEST";
const LIBRARIES: [&str; 3] = ["libcuda.so.1", "libcupti.so.13", "libsanitizer-public.so"];

pub struct Guest {
    folder: TempDir,
    /// The words that start it.
    program: String,
}

impl Guest {
    fn new(program: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let [driver, tools @ ..] = LIBRARIES.map(|name| folder.path().join(name));
        // Cargo builds it beside the tests. A copy has the name that marks its frames as CUDA's.
        fs::copy(
            env::current_exe()
                .unwrap()
                .with_file_name("libstreamscope_mock.so"),
            &driver,
        )
        .unwrap();
        for tool in tools {
            fs::hard_link(&driver, tool).unwrap();
        }
        Self {
            folder,
            program: program.into(),
        }
    }

    /// Compiles a file of `guests/`, which includes `mock.h`.
    pub fn c(source: &str) -> Self {
        let (guest, package) = (
            Self::new("./program"),
            Path::new(env!("CARGO_MANIFEST_DIR")),
        );
        let mut cc = guest.command("cc -g -O1 -pthread -o program -I");
        cc.args([
            package.join("../mock"),
            package.join("tests/recorder/guests").join(source),
        ]);
        assert!(
            cc.args(["-L.", "-l:libcuda.so.1", "-ldl"])
                .status()
                .unwrap()
                .success()
        );
        guest
    }

    /// The guest is this test run again, which then runs `script` here and exits. So a test has one.
    pub fn script(script: impl FnOnce()) -> Self {
        if env::var_os(IS_GUEST).is_some() {
            script();
            std::process::exit(0);
        }
        let test = std::thread::current();
        let guest = Self::new(&format!(
            "./program --nocapture --exact {}",
            test.name().unwrap()
        ));
        std::os::unix::fs::symlink(env::current_exe().unwrap(), guest.path("program")).unwrap();
        guest
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs a line of words in the folder, with the mock in place of any real driver.
    pub fn command(&self, words: &str) -> Command {
        let program = |word| {
            if word == "streamscope" {
                STREAMSCOPE
            } else {
                word
            }
        };
        let mut command = Command::new("env");
        command
            .args(["--default-signal", "prlimit", "--core=0"])
            .args(words.split_whitespace().map(program))
            .current_dir(&self.folder)
            .env(IS_GUEST, "1")
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("LD_LIBRARY_PATH", self.folder.path())
            .env("STREAMSCOPE_CUPTI", self.path(LIBRARIES[1]))
            .env("STREAMSCOPE_SANITIZER", self.path(LIBRARIES[2]));
        command
    }

    /// `verb` is `record` or `check`, and any flags.
    pub fn launcher(&self, verb: &str, arguments: &str) -> Command {
        self.command(&format!(
            "streamscope {verb} --force -o {TRACE} -- {} {arguments}",
            self.program
        ))
    }

    /// Runs it to its end, which must be the exit code `expected`. A hang ends in 124.
    #[track_caller]
    pub fn run(&self, verb: &str, arguments: &str, expected: i32) -> Output {
        let output = self
            .launcher(&format!("{verb} --timeout 120s"), arguments)
            .output()
            .unwrap();
        let [out, errors] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert_eq!(output.status.code(), Some(expected), "{out}{errors}");
        output
    }

    /// What `report` or `stats` says of the latest run.
    pub fn json(&self, verb: &str) -> Value {
        let output = self
            .command(&format!("streamscope {verb} --format json {TRACE}"))
            .output();
        serde_json::from_slice(&output.unwrap().stdout).unwrap_or_default()
    }

    /// Each error and warning of the latest run, as in `error race`.
    pub fn hazards(&self) -> Vec<String> {
        let report = self.json("report");
        let findings = report["findings"].as_array().unwrap().iter();
        let word = |value: &Value| value.as_str().unwrap().to_owned();
        findings
            .filter(|finding| finding["severity"] != "note")
            .map(|finding| word(&finding["severity"]) + " " + &word(&finding["kind"]))
            .collect()
    }
}
