//! Names a call by its site and count, as the recorder counts them, and finds it again.

use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use streamscope_format::schedule::{Line, Moment, Point};
use streamscope_trace::names::file_name;
use streamscope_trace::{CallId, Frame, ProcessId, StackId, Trace};

fn is_at(trace: &Trace, frame: &Frame, line: &Line) -> bool {
    (frame.file).is_some_and(|file| line.is(trace.name(file), frame.line))
}

/// The calls of this name that have `line` in their stack, in every process.
pub fn calls_at<'a>(
    trace: &'a Trace,
    name: &str,
    line: Option<&'a Line>,
) -> impl Iterator<Item = CallId> + use<'a> {
    let name = (trace.names.iter()).find_map(|(id, text)| (**text == *name).then_some(id));
    let mut known: FxHashMap<Option<StackId>, bool> = FxHashMap::default();
    trace.calls.iter_enumerated().filter_map(move |(id, call)| {
        let has_line = |line| (trace.stacks.frames(call.stack)).any(|f| is_at(trace, f, line));
        let is_there = Some(call.name) == name
            && *known
                .entry(call.stack)
                .or_insert_with(|| line.is_none_or(has_line));
        is_there.then_some(id)
    })
}

pub fn process_of(trace: &Trace, call: CallId) -> ProcessId {
    trace.threads[trace.calls[call].thread].process
}

pub fn point_of(trace: &Trace, id: CallId) -> Point {
    let (call, process) = (&trace.calls[id], process_of(trace, id));
    let site = trace.stacks.site(call.stack).filter(|site| site.line > 0);
    let line = site.and_then(|site| {
        let file = file_name(trace.name(site.file?)).into();
        Some(Line {
            file,
            number: site.line,
        })
    });
    let name = trace.name(call.name);
    let so_far = calls_at(trace, name, line.as_ref()).take_while(|&other| other <= id);
    let count = so_far
        .filter(|&other| process_of(trace, other) == process)
        .count() as u64;
    Point {
        call: name.into(),
        line,
        count,
        moment: Moment::Finishes,
        node: None,
        is_elsewhere: false,
    }
}

/// In the first process that gets so far.
pub fn find(trace: &Trace, point: &Point) -> Option<CallId> {
    let mut counts = vec![0; trace.processes.len()];
    calls_at(trace, &point.call, point.line.as_ref()).find(|&call| {
        let count = &mut counts[process_of(trace, call).index()];
        *count += 1;
        *count == point.count
    })
}

/// The paths of the executables and libraries that hold the line of one of `points`.
pub fn modules_with<'a>(
    trace: &Trace,
    points: impl IntoIterator<Item = &'a Point>,
) -> BTreeSet<String> {
    let lines = Vec::from_iter(points.into_iter().filter_map(|point| point.line.as_ref()));
    let innermost = |stack: usize| trace.stacks.frames(Some(stack.into())).next();
    let frames = (0..trace.stacks.len()).filter_map(innermost);
    let frames = frames.filter(|frame| lines.iter().any(|line| is_at(trace, frame, line)));
    frames
        .filter_map(|frame| Some(trace.name(frame.module?).into()))
        .collect()
}
