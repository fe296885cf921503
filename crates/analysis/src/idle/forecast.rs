//! One step as a change would leave it, span by span.

use super::activity::Activity;
use super::predict::{Change, Predictor};
use super::what_if::{as_code, as_slice, as_work};
use crate::order::{submitted_before, submitted_ns};
use crate::steps::{Source, Steps};
use crate::timed::has_times;
use std::ops::Range;
use streamscope_trace::{CallId, NameId, OpId, SliceId, SliceKind, ThreadId, Trace};

/// A change to the program.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wish {
    /// An index into the pace's opportunities.
    Opportunity(usize),
    /// With what is left of its time: 0.5 for twice as fast, 0 for gone.
    Faster(Target, f64),
}

/// All spans of one sort and name. A slice or a function counts with the work that it launches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Work(NameId),
    Slice(NameId),
    Function(NameId),
    /// Its own time on the host. Once it is gone, it waits for nothing either.
    Call(NameId),
}

/// What a predicted span stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Original {
    Op(OpId),
    Call(CallId),
    Slice(SliceId),
}

/// A span with its predicted times.
#[derive(Debug, Clone, Copy)]
pub struct Moved {
    pub original: Original,
    pub start_ns: i64,
    pub end_ns: i64,
}

/// A predicted step, moved in time so that on the device it begins where the real one does.
#[derive(Debug, Clone)]
pub struct Forecast {
    /// The real step, on the device.
    pub real: Range<i64>,
    pub length_ns: i64,
    /// The mean of all predicted steps.
    pub mean_ns: i64,
    /// The step's work, and the outermost slices and calls of the thread that runs the loop.
    pub spans: Vec<Moved>,
}

pub fn faster(
    predictor: &Predictor,
    activity: &Activity,
    target: Target,
    factor: f64,
) -> Option<Change> {
    let (trace, mut change) = (predictor.trace, Change::default());
    let (host, ops) = match target {
        Target::Work(name) => (Vec::new(), as_work(predictor, trace.name(name))),
        Target::Slice(name) => as_slice(predictor, trace.name(name)),
        Target::Function(name) => {
            let bare = trace.name(name).split('(').next().unwrap_or_default();
            as_code(predictor, activity, bare)
        }
        Target::Call(name) => {
            let mut host = Vec::new();
            for id in calls_in(trace, &predictor.host).filter(|&id| trace.calls[id].name == name) {
                let call = &trace.calls[id];
                host.push((call.thread, call.start_ns..call.end_ns));
                (change.unblocked).extend((factor == 0.0).then(|| trace.outermost(id)));
            }
            (host, Vec::new())
        }
    };
    change.host = Vec::from_iter((host.into_iter()).map(|(thread, span)| (thread, span, factor)));
    change.ops = ops.into_iter().map(|op| (op, factor)).collect();
    (!change.host.is_empty() || !change.ops.is_empty()).then_some(change)
}

fn calls_in(trace: &Trace, span: &Range<i64>) -> impl Iterator<Item = CallId> + use<> {
    let before = |ns| trace.calls.raw.partition_point(|call| call.start_ns < ns);
    (before(span.start)..before(span.end)).map(CallId::from)
}

/// What the loop's thread began in `span`, less what lies inside other slices. The range that
/// marks the step and a profiler's Python frames would hide all the rest.
fn on_host(trace: &Trace, steps: &Steps, span: &Range<i64>) -> Vec<(Original, Range<i64>)> {
    let before = |ns| {
        trace
            .slices
            .raw
            .partition_point(|slice| slice.start_ns < ns)
    };
    let (mut spans, mut until_ns) = (Vec::new(), i64::MIN);
    for id in (before(span.start)..before(span.end)).map(SliceId::from) {
        let slice = &trace.slices[id];
        let is_step = matches!(steps.source, Source::Range(_))
            && steps.host_ns.binary_search(&slice.start_ns).is_ok();
        let is_outermost = slice.start_ns >= until_ns && slice.end_ns <= span.end;
        if slice.thread == steps.thread
            && is_outermost
            && !is_step
            && slice.kind != SliceKind::Function
        {
            until_ns = slice.end_ns;
            spans.push((Original::Slice(id), slice.start_ns..slice.end_ns));
        }
    }
    let calls = calls_in(trace, span).map(|id| (id, &trace.calls[id]));
    let own = calls.filter(|(_, call)| call.thread == steps.thread && call.depth == 0);
    spans.extend(own.map(|(id, call)| (Original::Call(id), call.start_ns..call.end_ns)));
    spans
}

/// Where one step ends and the next begins.
#[derive(Clone, Copy)]
struct Cut {
    host_ns: i64,
    done_ns: i64,
    predicted_done_ns: i64,
}

/// Of the steps that gain at least half as much as the mean one, that of the median length. The
/// first ones follow a real step, whose queue they inherit.
fn typical(cuts: &[Cut]) -> usize {
    let length_ns = |step: usize| cuts[step + 1].done_ns - cuts[step].done_ns;
    let gain_ns = |step: usize| {
        length_ns(step) - (cuts[step + 1].predicted_done_ns - cuts[step].predicted_done_ns)
    };
    let settled = (cuts.len() - 1) / 3..cuts.len() - 1;
    let mean_ns = settled.clone().map(gain_ns).sum::<i64>() / settled.len() as i64;
    let mut gaining = Vec::from_iter(settled.filter(|&s| gain_ns(s) >= mean_ns.min(mean_ns / 2)));
    gaining.sort_by_key(|&step| length_ns(step));
    gaining.get(gaining.len() / 2).copied().unwrap_or(0)
}

/// `mean_ns` is the prediction. It may be longer than the replay, which lets streams overlap freely
/// and knows nothing of other ranks, and the step is then drawn out evenly.
pub fn of(
    predictor: &Predictor,
    steps: &Steps,
    change: &Change,
    mean_ns: i64,
    near_ns: Option<i64>,
) -> Option<Forecast> {
    let (trace, host, device) = (predictor.trace, &predictor.host, &predictor.device);
    let pairs = (steps.host_ns.iter().copied()).zip(steps.done_ns.iter().copied());
    let mut pairs = Vec::from_iter(pairs.filter(|(ns, _)| (host.start..=host.end).contains(ns)));
    if pairs.len() < 2 {
        // Only a part of one long step is replayed.
        pairs = vec![(host.start, device.start), (host.end, device.end)];
    }
    let hosted = on_host(trace, steps, host);
    let ends = hosted.iter().flat_map(|(_, span)| [span.start, span.end]);
    let times = pairs.iter().map(|pair| pair.0).chain(ends);
    let mut moments: Vec<(ThreadId, i64)> = times.map(|ns| (steps.thread, ns)).collect();
    let replayed = predictor.replayed(change, &mut moments);
    let (at_cuts, at_spans) = moments.split_at(pairs.len());

    let first_op = submitted_before(trace, host.start);
    let timed = predictor.ops.iter().filter(|&&op| has_times(trace, op));
    let ops = timed.filter_map(|&op| Some((op, replayed.ops.get(op.index() - first_op)?)));
    let (mut submitted, mut latest_ns) = (ops.clone().peekable(), pairs[0].1);
    let cuts = pairs
        .iter()
        .zip(at_cuts)
        .map(|(&(host_ns, done_ns), moved)| {
            while let Some((_, span)) =
                submitted.next_if(|(op, _)| submitted_ns(trace, *op) < host_ns)
            {
                latest_ns = latest_ns.max(span.end);
            }
            Cut {
                host_ns,
                done_ns,
                predicted_done_ns: latest_ns.max(moved.1),
            }
        });
    let cuts = Vec::from_iter(cuts);
    let is_near = |ns: i64| {
        (cuts.windows(2)).position(|pair| (pair[0].host_ns..pair[1].host_ns).contains(&ns))
    };
    let step = near_ns.and_then(is_near).unwrap_or_else(|| typical(&cuts));
    let (from, to) = (cuts[step], *cuts.get(step + 1)?);

    let replayed_ns = predictor.per_step(device.end - device.start + replayed.delay_ns);
    let stretch = match replayed_ns {
        1.. => (mean_ns as f64 / replayed_ns as f64).max(1.0),
        _ => 1.0,
    };
    let since_start = |ns: i64| ((ns - from.predicted_done_ns) as f64 * stretch) as i64;
    let moved = |original, start_ns: i64, end_ns: i64| Moved {
        original,
        start_ns: from.done_ns + since_start(start_ns),
        end_ns: from.done_ns + since_start(end_ns.max(start_ns)),
    };
    let in_step = from.host_ns..to.host_ns;
    let work = ops.filter(|(op, _)| in_step.contains(&submitted_ns(trace, *op)));
    let work = work.map(|(op, span)| moved(Original::Op(op), span.start, span.end));
    let hosted = hosted.iter().zip(at_spans.chunks_exact(2));
    let hosted = hosted.filter(|((_, span), _)| in_step.contains(&span.start));
    let hosted = hosted.map(|(&(original, _), ends)| moved(original, ends[0].1, ends[1].1));
    Some(Forecast {
        real: from.done_ns..to.done_ns,
        length_ns: since_start(to.predicted_done_ns),
        mean_ns,
        spans: work.chain(hosted).collect(),
    })
}
