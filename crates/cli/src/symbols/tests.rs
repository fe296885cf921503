//! A real program is built, and the address of its one call is put in a trace.

use super::*;
use object::Object;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use streamscope_format::{Action, Api, BackEnd, Call, FileHeader, Frame, Process};
use streamscope_trace::Trace;

const PROGRAM: &str = "\u{feff}#include <stdio.h>\r
__attribute__((noinline)) void api(void) { printf(\"%lu\", (long)__builtin_return_address(0) - 1); }\r
static inline __attribute__((always_inline)) void step(void) {\r
  api();\r
}\r
int main(void) { step(); return 0; }\r
";

struct Recorded {
    folder: tempfile::TempDir,
    trace: PathBuf,
}

impl Recorded {
    fn new(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let trace = folder.path().join("run.sscope");
        let recorded = Self { folder, trace };
        let binary = recorded.build(PROGRAM, flags);
        let output = Command::new(&binary).output().unwrap().stdout;
        let address = String::from_utf8(output).unwrap().parse().unwrap();

        let (mut section, mut payload) = (SectionWriter::default(), Vec::new());
        records(&binary, address)
            .into_iter()
            .for_each(|record| section.push(record));
        section.drain_into(1, &mut payload);
        let chunk = ChunkWriter::new(1)
            .unwrap()
            .frame(ChunkKind::RECORDS, &payload)
            .unwrap();
        fs::write(
            &recorded.trace,
            [&FileHeader::CURRENT.to_bytes()[..], &chunk].concat(),
        )
        .unwrap();
        recorded
    }

    fn build(&self, text: &str, flags: &[&str]) -> PathBuf {
        let (source, binary) = (self.path("app.c"), self.path("app"));
        fs::write(&source, text).unwrap();
        let mut cc = Command::new("cc");
        cc.args(flags)
            .args(["-no-pie", "-Wl,--build-id", "-o"])
            .args([&binary, &source]);
        assert!(cc.status().unwrap().success());
        binary
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn open(&self) -> Trace {
        crate::input::open(std::slice::from_ref(&self.trace), &|_| ()).unwrap()
    }
}

fn records(binary: &Path, address: u64) -> [Record; 4] {
    let bytes = fs::read(binary).unwrap();
    let build_id = object::File::parse(&*bytes)
        .unwrap()
        .build_id()
        .unwrap()
        .unwrap()
        .into();
    [
        Record::Process(Process {
            pid: 1,
            parent_pid: 0,
            host: String::new(),
            command: Vec::new(),
            rank: None,
            start_ns: 0,
            unix_ns: SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64,
            back_end: BackEnd::Cupti,
        }),
        Record::Module {
            id: 1,
            path: binary.display().to_string(),
            build_id,
        },
        Record::Stack {
            id: 1,
            caller: 0,
            frame: Frame::Native { module: 1, address },
        },
        Record::Call(Call {
            api: Api::Driver,
            depth: 0,
            name: 0,
            stack: 1,
            result: 0,
            action: Action::None,
            correlation: 1,
            start_ns: 0,
            end_ns: 1,
        }),
    ]
}

/// The function, line and source text of the call's site.
fn site(trace: &Trace) -> Option<(&str, u32, Option<&str>)> {
    let frame = trace.stacks.site(trace.calls.raw[0].stack)?;
    let text = frame
        .file
        .and_then(|file| trace.stacks.source_line(file, frame.line));
    Some((trace.name(frame.function), frame.line, text))
}

#[test]
fn embedded_symbols_outlive_the_program_and_its_source() {
    let recorded = Recorded::new(&["-g"]);
    embed(&recorded.trace).unwrap();
    for name in ["app", "app.c"] {
        fs::remove_file(recorded.path(name)).unwrap();
    }
    let trace = recorded.open();
    assert_eq!(site(&trace), Some(("step", 4, Some("  api();"))));
    let frames = trace.stacks.frames(trace.calls.raw[0].stack);
    assert!(frames.map(|frame| frame.line).eq([4, 6]));
}

#[test]
fn without_debug_info_the_function_is_the_site() {
    assert_eq!(site(&Recorded::new(&[]).open()), Some(("main", 0, None)));
    assert_eq!(site(&Recorded::new(&["-s"]).open()), None);
}

#[test]
fn debug_info_that_was_split_off_is_found_by_its_link_and_by_its_build_id() {
    let recorded = Recorded::new(&["-g"]);
    let shell = |line: &str| {
        let mut shell = Command::new("sh");
        let status = shell
            .args(["-ec", line])
            .current_dir(&recorded.folder)
            .status();
        assert!(status.unwrap().success(), "{line}");
    };
    let whole = Some(("step", 4, Some("  api();")));
    shell("objcopy --only-keep-debug --compress-debug-sections app app.debug");
    shell("objcopy --strip-all --add-gnu-debuglink=app.debug app");
    assert_eq!(site(&recorded.open()), whole);
    shell("mkdir .debug; mv app.debug .debug");
    assert_eq!(site(&recorded.open()), whole);

    shell("mv .debug/app.debug kept; cc -g -O2 -no-pie -Wl,--build-id app.c -o app.debug");
    assert_eq!(site(&recorded.open()), None, "it is of another build");
    shell(
        r"path=.build-id/$(readelf -n app | sed -n 's|.*Build ID: \(..\)|\1/|p').debug
          mkdir -p ${path%/*}; mv kept $path",
    );
    assert_eq!(site(&recorded.open()), whole);
}

#[test]
fn opening_uses_only_the_files_that_ran() {
    let recorded = Recorded::new(&["-g"]);
    assert_eq!(site(&recorded.open()), Some(("step", 4, Some("  api();"))));

    let source = File::options()
        .write(true)
        .open(recorded.path("app.c"))
        .unwrap();
    source
        .set_modified(SystemTime::now() + Duration::from_secs(60))
        .unwrap();
    assert_eq!(site(&recorded.open()), Some(("step", 4, None)));

    recorded.build(&format!("{PROGRAM}int more = 1;"), &["-g"]);
    assert_eq!(site(&recorded.open()), None);
}

#[test]
fn a_source_that_is_no_regular_file_is_not_opened() {
    let recorded = Recorded::new(&["-g"]);
    fs::remove_file(recorded.path("app.c")).unwrap();
    assert!(
        Command::new("mkfifo")
            .arg(recorded.path("app.c"))
            .status()
            .unwrap()
            .success()
    );
    embed(&recorded.trace).unwrap();
    assert_eq!(site(&recorded.open()), Some(("step", 4, None)));
}
