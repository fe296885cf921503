mod formats;
mod stalls;

use streamscope_trace::{Frame, Trace};

const MS: i64 = 1_000_000;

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
