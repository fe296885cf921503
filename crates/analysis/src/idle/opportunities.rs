//! Groups host time by cause and line, and ranks the groups by what removing each would gain.

use super::activity::{Activity, Doing, Evidence};
use super::lines::{Lines, Path, hottest};
use super::pinning::faster_copies;
use super::predict::{Change, Predictor};
use super::{Idle, Opportunity};
use crate::order::submitted_ns;
use crate::stats::BusyTime;
use crate::timed::has_times;
use crate::waits::{Cause, Waits};
use crate::{Author, Subject};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cmp::Reverse;
use streamscope_trace::{ALWAYS, CallId, NameId, StackId, ThreadState, Trace};

/// Each costs a replay.
const MOST_CANDIDATES: usize = 10;
/// A gain of fewer hundredths of a step is within the error of a prediction.
const LEAST_GAIN_PERCENT: i64 = 2;
/// How many of the first opportunities are also tried together.
const TOGETHER: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Line(Idle, Option<Path>),
    /// Host code with no line, by the call or slice around it.
    Inside(NameId),
    /// The calls of one line block together: a download, then a sync.
    Blocking(Option<Path>, Option<NameId>),
    LegacyBarrier,
}

const COMPILATION: Key = Key::Line(Idle::Compilation, None);

#[derive(Default)]
struct Group {
    change: Change,
    /// In which any thread was at it. One that waits for another is charged that one's lines too.
    thread_ns: i64,
    idle_ns: i64,
    asleep_ns: i64,
    sampled_ns: i64,
    stacks: IndexMap<StackId, i64, FxBuildHasher>,
    line: Option<StackId>,
    /// The costliest stall in it.
    stall: Option<u32>,
}

/// The opportunities by gain, and what the first few would give together.
pub struct Ranked {
    pub opportunities: Vec<Opportunity>,
    /// How many of the first were tried together, and the step that they give.
    pub together: Option<(usize, i64)>,
}

/// The stall of the blocked `call`, unless the user has nothing to change there.
fn stall_of(trace: &Trace, waits: &Waits, call: CallId) -> Option<u32> {
    let stall = waits.of(Subject::Call(call)).first()?.stall;
    let row = &waits.stalls[stall as usize];
    let is_given = matches!(row.cause, Cause::LaunchQueue | Cause::UnfinishedCall)
        || row.author(trace) == Author::LibraryThread;
    (!is_given).then_some(stall)
}

fn groups(
    predictor: &Predictor,
    activity: &Activity,
    waits: &Waits,
    busy: &BusyTime,
    lines: &mut Lines,
) -> IndexMap<Key, Group, FxBuildHasher> {
    let trace = predictor.trace;
    let mut groups: IndexMap<Key, Group, _> = IndexMap::default();
    let mut sites = FxHashMap::default();
    let mut site = |lines: &mut Lines, stack| {
        *(sites.entry(stack)).or_insert_with(|| lines.steps(stack).pop())
    };
    // Another profiler's samples of Python can be of the interpreter alone.
    let has_no_line = |thread: streamscope_trace::ThreadId, stack| {
        let capabilities = trace.capabilities(trace.threads[thread].process);
        !capabilities.stacks && trace.stacks.site(stack).is_none()
    };
    for (thread, piece) in &predictor.pieces {
        let Doing::Own {
            cause,
            stack,
            evidence,
        } = piece.doing
        else {
            continue;
        };
        let (key, line, stall) = match (cause, evidence) {
            // What is compiled once is loaded once.
            (Idle::Stall(Cause::ModuleLoading), _) if groups.contains_key(&COMPILATION) => {
                (COMPILATION, None, None)
            }
            (Idle::Stall(_), Evidence::Call(call)) => {
                let Some(stall) = stall_of(trace, waits, call) else {
                    continue;
                };
                let line = site(lines, stack);
                let name = waits.stalls[stall as usize].operator;
                let name = line
                    .is_none()
                    .then(|| name.unwrap_or(trace.calls[call].name));
                (
                    Key::Blocking(line.map(|line| line.0), name),
                    line,
                    Some((stall, call)),
                )
            }
            // These are mended all at once, wherever they happen.
            (Idle::LaunchBound | Idle::GarbageCollection | Idle::Gil, _)
            | (Idle::DataLoading | Idle::Compilation, _) => (Key::Line(cause, None), None, None),
            (Idle::HostCode, _)
                if (stack.is_none() || has_no_line(*thread, stack))
                    && let Some(name) = activity.around(*thread, &piece.span, evidence) =>
            {
                (Key::Inside(name), None, None)
            }
            _ => {
                let line = lines.charged(stack);
                (Key::Line(cause, line.map(|line| line.0)), line, None)
            }
        };
        let (group, ns) = (
            groups.entry(key).or_default(),
            piece.span.end - piece.span.start,
        );
        group.change.host.push((*thread, piece.span.clone(), 0.0));
        group.line = group.line.or(line.map(|line| line.1));
        if let Evidence::Sample(state) = evidence {
            group.sampled_ns += ns;
            group.asleep_ns += ns * i64::from(state != ThreadState::Running);
        }
        if let Some(stack) = stack {
            *group.stacks.entry(stack).or_default() += ns;
            if matches!((cause, evidence), (Idle::Stall(_), Evidence::Sample(_))) {
                group.change.awake.insert(stack);
            }
        }
        if let Some((stall, call)) = stall {
            group.change.unblocked.insert(call);
            group.stall = Some(group.stall.map_or(stall, |other| other.min(stall)));
        }
    }
    for group in groups.values_mut() {
        let spans = group.change.host.iter().map(|(_, span, _)| span.clone());
        for span in BusyTime::new(spans.collect()).spans_in(ALWAYS) {
            group.thread_ns += span.end - span.start;
            group.idle_ns += span.end - span.start - busy.within(span);
        }
    }
    // A call of that line which happened to find the work done would wait in the replay.
    for (_, piece) in &predictor.pieces {
        if let Doing::Own {
            stack,
            evidence: Evidence::Call(call),
            ..
        } = piece.doing
            && let Some((path, _)) = site(lines, stack)
            && let Some(group) = groups.get_mut(&Key::Blocking(Some(path), None))
        {
            group.change.unblocked.insert(call);
        }
    }
    for (op, left) in faster_copies(trace, &predictor.ops) {
        let call = trace.ops[op].call.map(|call| trace.outermost(call));
        let has_it = |group: &&mut Group| call.is_some_and(|c| group.change.unblocked.contains(&c));
        if let Some(group) = groups.values_mut().find(has_it) {
            group.change.ops.insert(op, left);
        }
    }
    let is_barrier = |stall: &crate::waits::Stall| stall.cause == Cause::LegacyStream;
    if let Some(stall) = waits.stalls.iter().position(is_barrier) {
        let group = groups.entry(Key::LegacyBarrier).or_default();
        group.change.without_legacy_barrier = true;
        (group.stall, group.line) = (Some(stall as u32), waits.stalls[stall].stack);
        let held = waits
            .waits
            .iter()
            .filter(|wait| wait.stall as usize == stall);
        let held = held.filter(|wait| predictor.device.contains(&wait.start_ns));
        group.thread_ns = held.map(|wait| wait.end_ns - wait.start_ns).sum();
    }
    groups
}

/// What the processes that never touch CUDA were running meanwhile.
fn in_workers(predictor: &Predictor, activity: &Activity) -> Vec<(StackId, i64)> {
    let trace = predictor.trace;
    let mut uses_cuda = vec![false; trace.processes.len()];
    (trace.contexts.iter()).for_each(|context| uses_cuda[context.process.index()] = true);
    let mut weights: IndexMap<StackId, i64, FxBuildHasher> = IndexMap::default();
    let threads = trace.threads.iter_enumerated();
    for (thread, _) in threads.filter(|(_, thread)| !uses_cuda[thread.process.index()]) {
        for (span, sample) in activity.samples(thread, predictor.host.clone()) {
            let running = sample.filter(|sample| sample.state == ThreadState::Running);
            if let Some(stack) = running.and_then(|sample| sample.stack) {
                *weights.entry(stack).or_default() += span.end - span.start;
            }
        }
    }
    weights.into_iter().collect()
}

/// The line that most of `weights` is charged to.
fn main_line(lines: &mut Lines, weights: &[(StackId, i64)]) -> Option<StackId> {
    let mut sums: IndexMap<Path, (i64, StackId), FxBuildHasher> = IndexMap::default();
    for &(stack, ns) in weights {
        if let Some((path, line)) = lines.charged(Some(stack)) {
            sums.entry(path).or_insert((0, line)).0 += ns;
        }
    }
    sums.into_values().max().map(|(_, line)| line)
}

/// An autotuner's kernels go with its compilation.
fn add_work_launched_in(change: &mut Change, trace: &Trace, predictor: &Predictor) {
    for (_, span, _) in &change.host {
        let first = (predictor.ops).partition_point(|&op| submitted_ns(trace, op) < span.start);
        let inside = predictor.ops[first..].iter();
        let inside = inside.take_while(|&&op| submitted_ns(trace, op) < span.end);
        change.ops.extend(inside.map(|&op| (op, 0.0)));
    }
}

pub fn rank(
    predictor: &Predictor,
    activity: &Activity,
    waits: &Waits,
    busy: &BusyTime,
    unrecorded_ns: i64,
    straggler: Option<Opportunity>,
) -> Ranked {
    let trace = predictor.trace;
    let mut lines = Lines::new(&trace.stacks);
    // Not events: dropping a pinned tensor records one, on whatever line that happens.
    let work = predictor.ops.iter().filter(|&&op| has_times(trace, op));
    for call in work.filter_map(|&op| trace.ops[op].call) {
        lines.add_launch(trace.calls[call].stack);
    }
    let least_ns = unrecorded_ns / 100 * LEAST_GAIN_PERCENT;
    let mut groups = Vec::from_iter(groups(predictor, activity, waits, busy, &mut lines));
    // A short sync can cost a whole step of overlap.
    groups.retain(|(_, group)| {
        group.stall.is_some() || predictor.per_step(group.thread_ns) > least_ns
    });
    groups.sort_by_key(|(_, group)| Reverse(group.thread_ns));
    groups.truncate(MOST_CANDIDATES);

    let mut found = Vec::from_iter(straggler.map(|one| (one.clone(), one.change)));
    for (key, mut group) in groups {
        let cause = match (key, group.stall) {
            (Key::Line(cause, _), _) => cause,
            (Key::Inside(_), _) => Idle::HostCode,
            (_, stall) => Idle::Stall(waits.stalls[stall.unwrap_or(0) as usize].cause),
        };
        group.change.as_graph = cause == Idle::LaunchBound;
        if cause == Idle::Compilation {
            add_work_launched_in(&mut group.change, trace, predictor);
        }
        let predicted_step_ns = predictor.step_ns(&group.change);
        if unrecorded_ns - predicted_step_ns <= least_ns {
            continue;
        }
        let weights = Vec::from_iter(group.stacks);
        let line = match key {
            // All launches may lie under one call of `main`, which tells nothing.
            Key::Line(Idle::LaunchBound, _) => (lines.shared(&weights, 80))
                .map(|line| lines.inside(&weights, line).unwrap_or(line)),
            Key::Line(_, None) => main_line(&mut lines, &weights),
            _ => group.line,
        };
        let is_sampled = group.sampled_ns > 0;
        let is_waiting = 2 * group.asleep_ns > group.sampled_ns;
        let hot = match cause {
            Idle::DataLoading if is_waiting => {
                hottest(trace, &in_workers(predictor, activity), line)
            }
            _ => hottest(trace, &weights, line).filter(|_| is_sampled),
        };
        let opportunity = Opportunity {
            cause,
            line,
            at_line: (line.filter(|_| matches!(key, Key::Line(_, None))))
                .map_or(1.0, |line| lines.share(&weights, line)),
            shared: lines.shared(&weights, 50).or(line),
            inside: match key {
                Key::Inside(name) => Some(name),
                _ => group
                    .stall
                    .and_then(|stall| waits.stalls[stall as usize].operator),
            },
            hot,
            stall: group.stall,
            is_sampled,
            is_waiting,
            thread_ns: predictor.per_step(group.thread_ns),
            idle_ns: predictor.per_step(group.idle_ns),
            predicted_step_ns,
            change: group.change.clone(),
            late: None,
        };
        found.push((opportunity, group.change));
    }
    found.sort_by_key(|(opportunity, _)| opportunity.predicted_step_ns);
    let mut all = Change::default();
    found
        .iter()
        .take(TOGETHER)
        .for_each(|(_, change)| all.add(change));
    Ranked {
        together: (found.len() > 1).then(|| (found.len().min(TOGETHER), predictor.step_ns(&all))),
        opportunities: found
            .into_iter()
            .map(|(opportunity, _)| opportunity)
            .collect(),
    }
}
