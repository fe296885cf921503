mod baseline;
mod findings;
mod formats;
mod gate;
mod libraries;
#[allow(dead_code)]
#[path = "../../../analysis/src/hazards/tests/program.rs"]
mod program;
mod ranks;
mod stalls;

use crate::{FindingWords, Report, Suppressions, Words};
use streamscope_analysis::analyse;
use streamscope_trace::{Frame, Trace};

const MS: i64 = 1_000_000;

fn report<'a>(trace: &'a Trace, suppressions: &str) -> Report<'a> {
    let suppressions = Suppressions::parse(suppressions).unwrap();
    Report::new(trace, analyse(trace), &suppressions, "/project".into())
}

fn text_of(trace: &Trace) -> String {
    anstream::adapter::strip_str(&report(trace, "").text(false)).to_string()
}

fn json_of(trace: &Trace) -> serde_json::Value {
    serde_json::to_value(report(trace, "").json()).unwrap()
}

impl program::Program {
    fn findings(&self) -> Vec<FindingWords> {
        Words::new(&self.trace, &analyse(&self.trace)).findings
    }
}

/// Moves every site to `file`, calling into the file `library` if there is one.
fn written_in(trace: &mut Trace, file: &str, library: Option<&str>) {
    let is_python = file.ends_with(".py");
    let file = trace.names.intern_ref(file);
    let library = library.map(|path| trace.names.intern_ref(path));
    let calls = trace.calls.iter_mut().map(|call| &mut call.stack);
    let ops = trace.ops.iter_mut().map(|op| &mut op.stack);
    let events = trace.host_events.iter_mut().map(|event| &mut event.stack);
    for stack in calls.chain(ops).chain(events) {
        let site = Frame {
            file: Some(file),
            module: None,
            is_python,
            ..*trace.stacks.site(*stack).unwrap()
        };
        let callee = library.map(|file| Frame {
            file: Some(file),
            is_user: false,
            ..site
        });
        let frames = [site].into_iter().chain(callee);
        *stack = frames.fold(None, |stack, frame| Some(trace.stacks.push(stack, frame)));
    }
}

/// A file of an installed Python package.
fn installed(package: &str) -> String {
    format!("/venv/lib/python3.12/site-packages/{package}/core.py")
}
