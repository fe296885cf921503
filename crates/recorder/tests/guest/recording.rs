//! Runs a program with the recorder at hand, and decodes its trace.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use streamscope_format::{Chunks, FileHeader, Frame, NoticeKind, Record, Sections, settings};

/// Cargo builds no `cdylib` for tests.
static RECORDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--quiet", "--package", env!("CARGO_PKG_NAME")]);
    output_of(build.args((!cfg!(debug_assertions)).then_some("--release")));
    let test = std::env::current_exe().unwrap();
    test.ancestors()
        .nth(2)
        .unwrap()
        .join("libstreamscope_recorder.so")
});

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/guest")
        .join(name)
}

pub fn output_of(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{errors}",
        output.status
    );
    String::from_utf8_lossy(&output.stdout).into()
}

#[derive(Default)]
pub struct Recording {
    pub stdout: String,
    /// Those that define neither strings nor stacks, in the order of the file.
    pub records: Vec<Record>,
    strings: HashMap<u32, String>,
    stacks: HashMap<u32, (u32, Frame)>,
}

impl Recording {
    /// The program plays the driver's part, and calls `InitializeInjection` itself.
    pub fn of(command: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let trace = folder.path().join("trace.sscope");
        command
            .env(settings::OUTPUT, &trace)
            .env("RECORDER", &*RECORDER)
            .env("NVTX_INJECTION64_PATH", &*RECORDER);
        let mut recording = Self {
            stdout: output_of(command),
            ..Self::default()
        };
        for chunk in Chunks::new(&std::fs::read(trace).unwrap()[FileHeader::BYTES..]) {
            let chunk = chunk.unwrap();
            for section in Sections::new(chunk.kind, &chunk.decompress().unwrap()) {
                section
                    .unwrap()
                    .records()
                    .for_each(|record| recording.add(record.unwrap()));
            }
        }
        recording
    }

    fn add(&mut self, record: Record) {
        match record {
            Record::String { id, text } => drop(self.strings.insert(id, text)),
            Record::Stack { id, caller, frame } => drop(self.stacks.insert(id, (caller, frame))),
            other => self.records.push(other),
        }
    }

    pub fn text(&self, id: u32) -> &str {
        if id == 0 { "" } else { &self.strings[&id] }
    }

    /// The Python frames, innermost first, as `file:line:function`.
    pub fn python_stack(&self, id: u32) -> Vec<String> {
        let nodes =
            std::iter::successors(self.stacks.get(&id), |(caller, _)| self.stacks.get(caller));
        nodes
            .filter_map(|&(_, frame)| match frame {
                Frame::Python {
                    function,
                    file,
                    line,
                } => Some(format!(
                    "{}:{line}:{}",
                    self.text(file),
                    self.text(function)
                )),
                Frame::Native { .. } => None,
            })
            .collect()
    }

    pub fn limitations(&self) -> Vec<&str> {
        self.records
            .iter()
            .filter_map(|record| match record {
                Record::Notice {
                    kind: NoticeKind::Limitation,
                    text,
                } => Some(text.as_str()),
                _ => None,
            })
            .collect()
    }
}
