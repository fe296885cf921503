//! The user's own questions: this kernel, range or function faster, or gone.

use super::activity::{Activity, Doing};
use super::predict::{Change, Predictor};
use crate::order::submitted_ns;
use rustc_hash::FxHashMap;
use std::ops::Range;
use streamscope_trace::{Frame, OpId, StackId, ThreadId, Trace};

/// What if the things of this name took another time?
#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    /// Of a kernel or copy, a range, operator or module, or a function. `file:line` is a line.
    pub name: String,
    /// What is left of their time: 0.5 for twice as fast, 0 for gone.
    pub factor: f64,
}

/// What a question was taken to mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Work,
    /// Its time on the host, and the work that it launched.
    Slice,
    /// Likewise.
    Code,
    /// Nothing in the steps has that name.
    Nothing,
}

/// The answer to all questions at once.
#[derive(Debug, Clone)]
pub struct Answer {
    pub questions: Vec<(Question, Meaning)>,
    pub predicted_step_ns: i64,
}

fn is_named(trace: &Trace, frame: &Frame, name: &str) -> bool {
    let function = trace.name(frame.function);
    let function = function.split('(').next().unwrap_or(function);
    let is_line = name.rsplit_once(':').is_some_and(|(file, line)| {
        let is_file = |id| std::path::Path::new(trace.name(id)).ends_with(file);
        line.parse() == Ok(frame.line) && frame.file.is_some_and(is_file)
    });
    let qualifier = function.strip_suffix(name);
    is_line || qualifier.is_some_and(|rest| rest.is_empty() || rest.ends_with(['.', ':', ' ']))
}

pub fn as_work(predictor: &Predictor, name: &str) -> Vec<OpId> {
    let is_it = |&op: &OpId| {
        let own = predictor.trace.name(predictor.trace.work(op).name);
        own == name || own.split('<').next() == Some(name)
    };
    predictor.ops.iter().copied().filter(is_it).collect()
}

type Stretches = Vec<(ThreadId, Range<i64>)>;

/// A range around `backward()` holds what autograd's thread does meanwhile, so all threads count.
pub fn as_slice(predictor: &Predictor, name: &str) -> (Stretches, Vec<OpId>) {
    let trace = predictor.trace;
    let mut threads = Vec::from_iter(predictor.pieces.iter().map(|&(thread, _)| thread));
    threads.dedup();
    let slices = trace.slices.iter().filter(|slice| {
        let is_inside = slice.end_ns > predictor.host.start && slice.start_ns < predictor.host.end;
        is_inside && threads.contains(&slice.thread) && trace.name(slice.name) == name
    });
    let (mut host, mut ops, mut until_ns) = (Vec::new(), Vec::new(), i64::MIN);
    for slice in slices {
        let span = slice.start_ns.max(until_ns)..slice.end_ns;
        until_ns = until_ns.max(slice.end_ns);
        let [first, end] = [span.start, span.end.max(span.start)]
            .map(|ns| (predictor.ops).partition_point(|&op| submitted_ns(trace, op) < ns));
        ops.extend_from_slice(&predictor.ops[first..end]);
        host.extend(threads.iter().map(|&thread| (thread, span.clone())));
    }
    (host, ops)
}

pub fn as_code(predictor: &Predictor, activity: &Activity, name: &str) -> (Stretches, Vec<OpId>) {
    let trace = predictor.trace;
    let mut known = FxHashMap::default();
    let mut is_under = |stack: Option<StackId>| {
        let mut frames = trace.stacks.frames(stack);
        *(known.entry(stack)).or_insert_with(|| frames.any(|frame| is_named(trace, frame, name)))
    };
    let mut host = Vec::new();
    for (thread, piece) in &predictor.pieces {
        let Doing::Own { stack, .. } = piece.doing else {
            continue;
        };
        if is_under(stack) {
            host.push((*thread, piece.span.clone()));
            continue;
        }
        // Between two launches a piece has the stack of the next, and a sample may know better.
        let samples = activity.samples(*thread, piece.span.clone());
        let under = samples.filter(|(_, sample)| sample.is_some_and(|s| is_under(s.stack)));
        host.extend(under.map(|(span, _)| (*thread, span)));
    }
    let ops = predictor.ops.iter().copied();
    (
        host,
        ops.filter(|&op| is_under(trace.ops[op].stack)).collect(),
    )
}

pub fn answer(predictor: &Predictor, activity: &Activity, questions: &[Question]) -> Answer {
    let mut all = Change::default();
    let questions = questions.iter().map(|question| {
        let Question { name, factor } = question;
        let mut meanings = [Meaning::Work, Meaning::Slice, Meaning::Code].into_iter();
        let found = meanings.find_map(|meaning| {
            let (host, ops) = match meaning {
                Meaning::Work => (Vec::new(), as_work(predictor, name)),
                Meaning::Slice => as_slice(predictor, name),
                _ => as_code(predictor, activity, name),
            };
            (!host.is_empty() || !ops.is_empty()).then_some((meaning, host, ops))
        });
        let (meaning, host, ops) = found.unwrap_or((Meaning::Nothing, Vec::new(), Vec::new()));
        all.add(&Change {
            host: (host
                .into_iter()
                .map(|(thread, span)| (thread, span, *factor)))
            .collect(),
            ops: ops.into_iter().map(|op| (op, *factor)).collect(),
            ..Change::default()
        });
        (question.clone(), meaning)
    });
    Answer {
        questions: questions.collect(),
        predicted_step_ns: predictor.step_ns(&all),
    }
}
