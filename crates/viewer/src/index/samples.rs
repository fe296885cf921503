//! Each thread's samples as a flame chart, under a row of its states.

use super::row::RowBuilder;
use super::{Extent, Ink, Inks, Kind, Role, Track};
use std::collections::HashMap;
use streamscope_trace::names::file_name;
use streamscope_trace::{Frame, NameId, StackId, ThreadId, ThreadState, Trace};

/// With more samples than this, only the brief chart is built.
const MOST_FOR_ALL_FRAMES: usize = 1_000_000;

/// An unbroken time in which a thread had one state, or one function at one depth.
#[derive(Debug, Clone, Copy)]
pub struct Sampled {
    pub extent: Extent,
    pub thread: ThreadId,
    /// It ends in the function, as first seen. A state has the whole stack.
    pub stack: Option<StackId>,
    pub state: ThreadState,
    pub role: Role,
}

impl Sampled {
    pub fn frame<'t>(&self, trace: &'t Trace) -> Option<&'t Frame> {
        let mut frames = trace.stacks.frames(self.stack);
        frames.next().filter(|_| self.role != Role::States)
    }
}

pub fn state_name(state: ThreadState) -> &'static str {
    match state {
        ThreadState::Running => "running",
        ThreadState::Asleep => "asleep",
        ThreadState::WaitingForGil => "waiting for the GIL",
        _ => "unknown",
    }
}

/// The nameless functions of a library count as one, under the library's name.
pub fn function_name<'t>(trace: &'t Trace, frame: &Frame) -> &'t str {
    let name = trace.name(frame.function);
    match frame.module.filter(|_| name.contains("+0x")) {
        Some(module) => file_name(trace.name(module)),
        None => without_parameters(name),
    }
}

/// `solve` from `solve(std::vector<float>&, int) const`.
fn without_parameters(name: &str) -> &str {
    let (signature, mut depth) = (name.trim_end_matches(" const"), 0);
    let opening = signature.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    });
    match opening.filter(|&at| at > 0 && signature.ends_with(')')) {
        Some(at) => &name[..at],
        None => name,
    }
}

/// Outermost first.
pub fn all_frames(trace: &Trace, stack: Option<StackId>) -> Vec<(StackId, &Frame)> {
    let mut frames = Vec::from_iter(trace.stacks.callers(stack));
    frames.reverse();
    frames.dedup_by(|a, b| {
        trace.name(a.1.function).contains("+0x")
            && function_name(trace, a.1) == function_name(trace, b.1)
    });
    frames
}

/// The user's functions, then the library's that the last of them called, and the innermost.
pub fn brief_frames(trace: &Trace, stack: Option<StackId>) -> Vec<(StackId, &Frame)> {
    let mut frames = all_frames(trace, stack);
    let own = frames.iter().rposition(|(_, frame)| frame.is_user);
    let mut foreign = frames.split_off(own.map_or(0, |last| last + 1));
    let in_python = (frames.iter().chain(&foreign)).any(|(_, frame)| frame.is_python);
    frames.retain(|(_, frame)| frame.is_user && frame.is_python == in_python);
    if foreign.iter().any(|(_, frame)| frame.is_python) {
        foreign.retain(|(_, frame)| frame.is_python);
    }
    let innermost = foreign.pop();
    // `_call_impl` and its like say nothing.
    let says_much = |(_, frame): &(StackId, &Frame)| {
        let name = trace.name(frame.function).rsplit('.').next().unwrap_or("");
        (!name.starts_with('_') || name.ends_with("__")) && (own.is_some() || frame.is_python)
    };
    frames.extend(foreign.into_iter().find(says_much));
    frames.extend(innermost);
    frames
}

/// What makes two samples' frames one span.
#[derive(Clone, Copy, PartialEq)]
enum Key<'t> {
    State(ThreadState),
    Function(&'t str, Option<NameId>),
}

#[derive(Clone, Copy)]
struct Level<'t> {
    key: Key<'t>,
    stack: Option<StackId>,
    ink: Ink,
}

/// One track of one thread, while its samples are read.
#[derive(Default)]
struct Chart<'t> {
    /// Each with the time at which it began, and the state then.
    open: Vec<(Level<'t>, i64, ThreadState)>,
    rows: Vec<RowBuilder>,
}

/// Every thread's spans, and its tracks of them.
pub fn charts(trace: &Trace, inks: &Inks) -> (Vec<Sampled>, Vec<Vec<Track>>) {
    let mut spans = Vec::new();
    let mut tracks = Vec::from_iter(trace.threads.iter().map(|_| Vec::new()));
    let has_all = trace.samples.len() <= MOST_FOR_ALL_FRAMES;
    let roles = [Role::States, Role::Samples, Role::AllSamples];
    for role in roles.into_iter().take(if has_all { 3 } else { 2 }) {
        let mut charts = Vec::from_iter(trace.threads.iter().map(|_| Chart::default()));
        let mut known = HashMap::new();
        let end_ns = trace.samples.last().map_or(0, |last| last.time_ns);
        let samples = (trace.samples.iter()).map(|s| (s.thread, s.time_ns, s.state, s.stack));
        let ends = (trace.threads.keys()).map(|id| (id, end_ns, ThreadState::Ended, None));
        for (thread, now_ns, state, stack) in samples.chain(ends) {
            let of_state = [Level {
                key: Key::State(state),
                stack,
                ink: Ink::of_state(state),
            }];
            let levels: &[Level] = match role {
                _ if state == ThreadState::Ended => &[],
                Role::States => &of_state,
                _ => (known.entry(stack)).or_insert_with(|| levels(trace, inks, role, stack)),
            };
            let chart = &mut charts[thread.index()];
            let pairs = chart.open.iter().zip(levels);
            let kept = pairs
                .take_while(|(open, level)| open.0.key == level.key)
                .count();
            let ended = (kept..).zip(chart.open.drain(kept..));
            for (depth, (level, since_ns, state)) in ended.filter(|(_, open)| open.1 < now_ns) {
                if chart.rows.len() <= depth {
                    chart.rows.resize_with(depth + 1, RowBuilder::default);
                }
                let extent = Extent::new(since_ns, now_ns, level.ink);
                chart.rows[depth].push(spans.len() as u32, extent);
                spans.push(Sampled {
                    extent,
                    thread,
                    stack: level.stack,
                    state,
                    role,
                });
            }
            (chart.open).extend(levels[kept..].iter().map(|&level| (level, now_ns, state)));
        }
        for (own, chart) in tracks.iter_mut().zip(charts) {
            own.extend(Track::unless_empty(role, chart.rows));
        }
    }
    (spans, tracks)
}

fn levels<'t>(trace: &'t Trace, inks: &Inks, role: Role, stack: Option<StackId>) -> Vec<Level<'t>> {
    let frames = match role {
        Role::Samples => brief_frames(trace, stack),
        _ => all_frames(trace, stack),
    };
    let level = |(id, frame): (StackId, &Frame)| Level {
        key: Key::Function(function_name(trace, frame), frame.file),
        stack: Some(id),
        ink: match frame.is_user {
            true => inks.named(Kind::UserFunction, frame.function),
            false => inks.named(Kind::LibraryFunction, frame.function),
        },
    };
    frames.into_iter().map(level).collect()
}
