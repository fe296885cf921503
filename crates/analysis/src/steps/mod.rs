//! Cuts a run into start-up and steps: by the program's own marks, else by what repeats.

mod excerpt;
mod marks;
mod repetition;
#[cfg(test)]
mod tests;

use crate::order::submitted_ns;
use crate::stats::runs_on_device;
use std::ops::Range;
use streamscope_trace::{
    CallId, Ending, NameId, OpId, ProcessId, SliceId, Table, ThreadId, Timing, Trace,
};

/// A step that takes this many hundredths of the median is slow.
const SLOW_PERCENT: i64 = 125;
/// With fewer steps, there is no telling warm-up from the rest.
const FEWEST_FOR_WARM_UP: usize = 4;

/// The part of a run that the user asks about. By default it is the steady state.
#[derive(Debug, Clone, Default)]
pub struct Focus {
    pub rank: Option<u32>,
    /// The ranges of this name are the steps.
    pub range: Option<String>,
    /// By number, from 0, warm-up included.
    pub steps: Option<Range<usize>>,
    pub period: Option<Range<i64>>,
}

impl Focus {
    pub fn has(&self, trace: &Trace, process: ProcessId) -> bool {
        trace.is_of_rank(process, self.rank)
    }

    pub fn is_whole(&self) -> bool {
        self.rank.is_none() && !self.is_in_time()
    }

    /// Whether it leaves out some of the run's time.
    pub fn is_in_time(&self) -> bool {
        self.range.is_some() || self.steps.is_some() || self.period.is_some()
    }
}

/// What tells one step from the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The first of the ranges.
    Range(NameId),
    Optimizer,
    Repetition,
    /// Nothing does, so all that follows start-up is one step.
    Whole,
}

/// The steps of one process that are in focus. There is at least one.
#[derive(Debug, Clone)]
pub struct Steps {
    pub process: ProcessId,
    pub source: Source,
    /// How many steps came before these.
    pub first_number: usize,
    /// The thread that runs the loop.
    pub thread: ThreadId,
    /// When that thread began each step, and ended the last.
    pub host_ns: Vec<i64>,
    /// When the device had done the work submitted by then too. A host can be many steps ahead,
    /// so these give a step's length.
    pub done_ns: Vec<i64>,
}

/// How the time of each process is divided.
#[derive(Clone)]
pub(crate) struct Phases {
    pub steady_from_ns: Table<ProcessId, i64>,
    pub in_focus: Table<ProcessId, Range<i64>>,
}

impl Phases {
    pub fn new(trace: &Trace, focus: &Focus, all_steps: &[Steps]) -> Self {
        let in_focus = trace.processes.keys().map(|process| {
            let is_whole = focus.has(trace, process) && !focus.is_in_time();
            if is_whole { trace.own_times() } else { 0..0 }
        });
        let mut phases = Self {
            steady_from_ns: vec![i64::MIN; trace.processes.len()].into(),
            in_focus: in_focus.collect(),
        };
        for steps in all_steps {
            if focus.is_in_time() {
                phases.in_focus[steps.process] = steps.extent();
            } else if steps.source != Source::Whole {
                phases.steady_from_ns[steps.process] = steps.host_ns[0];
            }
        }
        phases
    }
}

/// Where steps begin, before any is left out.
struct Cuts {
    source: Source,
    thread: ThreadId,
    times_ns: Vec<i64>,
}

/// The rows of one process.
#[derive(Clone, Default)]
struct Rows {
    /// Those that ran on a device.
    ops: Vec<OpId>,
    slices: Vec<SliceId>,
    syncs: Vec<CallId>,
}

impl Steps {
    pub fn count(&self) -> usize {
        self.done_ns.len() - 1
    }

    pub fn period(&self) -> Range<i64> {
        self.done_ns[0]..self.done_ns[self.count()]
    }

    /// From the first call of these steps to the end of their work.
    pub fn extent(&self) -> Range<i64> {
        self.host_ns[0]..self.period().end
    }

    pub fn lengths_ns(&self) -> impl Iterator<Item = i64> + Clone {
        self.done_ns.windows(2).map(|pair| pair[1] - pair[0])
    }

    pub fn mean_ns(&self) -> i64 {
        (self.period().end - self.period().start) / self.count() as i64
    }

    pub fn median_ns(&self) -> i64 {
        let mut lengths: Vec<_> = self.lengths_ns().collect();
        *lengths.select_nth_unstable((self.count() - 1) / 2).1
    }

    /// The position of a step of the median length: of those within a hundredth of it, the one
    /// nearest the middle.
    pub fn typical(&self) -> usize {
        let median_ns = self.median_ns();
        let all = self.lengths_ns().enumerate();
        let alike = all.filter(|(_, ns)| (ns - median_ns).abs() <= median_ns / 100);
        let nearest = alike.min_by_key(|(position, _)| position.abs_diff(self.count() / 2));
        nearest.map_or(0, |(position, _)| position)
    }

    /// Whether the trace has all of each step's rows: that of a big run has only some windows. If
    /// no step fits in one, what there is must do.
    pub fn held_by(&self, trace: &Trace) -> Vec<bool> {
        let windows = trace.excerpt.iter().flat_map(|excerpt| &excerpt.windows);
        let held = Vec::from_iter((0..self.count()).map(|step| {
            let (start_ns, end_ns) = (self.host_ns[step], self.done_ns[step + 1]);
            (windows.clone()).any(|window| window.start <= start_ns && end_ns <= window.end)
        }));
        match held.contains(&true) {
            true => held,
            false => vec![true; self.count()],
        }
    }

    /// The position of the step in which `op` was submitted.
    pub(crate) fn position_of(&self, trace: &Trace, op: OpId) -> Option<usize> {
        let time_ns = submitted_ns(trace, op);
        let begun = self.host_ns.partition_point(|&ns| ns <= time_ns);
        let is_own = trace.process_of(trace.ops[op].stream) == self.process;
        begun
            .checked_sub(1)
            .filter(|&at| is_own && at < self.count())
    }

    /// A step longer than this stands out.
    pub fn slow_from_ns(&self) -> i64 {
        self.median_ns().saturating_mul(SLOW_PERCENT) / 100
    }

    fn new(trace: &Trace, process: ProcessId, ops: &[OpId], cuts: Cuts) -> Self {
        let (mut rest, mut latest_ns) = (ops, i64::MIN);
        let done_ns = cuts.times_ns.iter().map(|&time_ns| {
            let count = rest.partition_point(|&op| submitted_ns(trace, op) < time_ns);
            let ends_ns = rest[..count].iter().map(|&op| trace.ops[op].end_ns);
            (rest, latest_ns) = (&rest[count..], ends_ns.fold(latest_ns, i64::max));
            latest_ns.max(time_ns)
        });
        Self {
            process,
            source: cuts.source,
            first_number: 0,
            thread: cuts.thread,
            done_ns: done_ns.collect(),
            host_ns: cuts.times_ns,
        }
    }

    /// Keeps these positions, if that leaves any.
    pub(crate) fn keep(mut self, kept: Range<usize>) -> Option<Self> {
        let kept = kept.start..kept.end.min(self.count());
        if kept.is_empty() {
            return None;
        }
        for times in [&mut self.host_ns, &mut self.done_ns] {
            *times = times[kept.start..=kept.end].to_vec();
        }
        self.first_number += kept.start;
        Some(self)
    }

    /// The step in which a run hung says nothing of its pace.
    fn without_hang(mut self, trace: &Trace, focus: &Focus) -> Self {
        const HUNG_FROM_MEDIANS: i64 = 10;
        let has_ended_well = matches!(trace.run.ending, Some(Ending::Exit(Some(0) | None)));
        let last_ns = self.lengths_ns().last().unwrap_or(0);
        if !has_ended_well
            && !focus.is_in_time()
            && trace.capabilities(self.process).ending
            && last_ns / HUNG_FROM_MEDIANS > self.median_ns()
        {
            self.host_ns.pop();
            self.done_ns.pop();
        }
        self
    }

    /// How many steps are warm-up: those up to the last early one that has no like later on, and
    /// any slow ones right after it. A quick one may live on batches that were made in start-up.
    pub(crate) fn warm_up(&self) -> usize {
        if self.count() < FEWEST_FOR_WARM_UP {
            return 0;
        }
        let (lengths, slow_ns) = (Vec::from_iter(self.lengths_ns()), self.slow_from_ns());
        let (early, later) = lengths.split_at(lengths.len().div_ceil(4));
        let shortest_ns = later.iter().min().unwrap_or(&0) / 2;
        let longest_ns = slow_ns.max(2 * later.iter().max().unwrap_or(&0));
        let unique = (early.iter()).rposition(|ns| !(shortest_ns..=longest_ns).contains(ns));
        let first = unique.map_or(0, |last| last + 1);
        first
            + lengths[first..]
                .iter()
                .take_while(|&&ns| ns > slow_ns)
                .count()
    }

    /// A loop that holds little of the device's work is not what the program is about.
    fn holds_the_work(&self, trace: &Trace, ops: &[OpId]) -> bool {
        const MANY_STEPS: usize = 20;
        let mut device_ns = [0; 3];
        for &op in ops {
            let submitted_ns = submitted_ns(trace, op);
            let edges = [self.host_ns[0], self.host_ns[self.count()]];
            let part = edges.partition_point(|&edge_ns| edge_ns <= submitted_ns);
            device_ns[part] += trace.ops[op].end_ns - trace.ops[op].start_ns;
        }
        let [before, inside, after] = device_ns;
        inside > after && (inside > before || self.count() >= MANY_STEPS)
    }
}

/// The steps of each process in focus that ran work on a device at its own pace.
pub fn find(trace: &Trace, focus: &Focus) -> Vec<Steps> {
    let mut rows: Table<ProcessId, _> = vec![Rows::default(); trace.processes.len()].into();
    for (id, op) in trace.ops.iter_enumerated() {
        if op.timing != Timing::Untimed && runs_on_device(&trace.works[op.work].kind) {
            rows[trace.process_of(op.stream)].ops.push(id);
        }
    }
    for (id, slice) in trace.slices.iter_enumerated() {
        rows[trace.threads[slice.thread].process].slices.push(id);
    }
    let mut last_ns: Table<ProcessId, _> = vec![i64::MIN; trace.processes.len()].into();
    for (id, call) in trace.calls.iter_enumerated().filter(|(_, c)| c.depth == 0) {
        if trace.class_of(call).is_sync() {
            let process = trace.threads[call.thread].process;
            rows[process].syncs.push(id);
            last_ns[process] = last_ns[process].max(call.end_ns);
        }
    }
    let processes = rows.iter_enumerated().filter(|&(process, _)| {
        trace.capabilities(process).true_timings && focus.has(trace, process)
    });
    let found = processes
        .filter_map(|(process, rows)| of_process(trace, process, rows, last_ns[process], focus));
    found.collect()
}

fn of_process(
    trace: &Trace,
    process: ProcessId,
    rows: &Rows,
    last_sync_ns: i64,
    focus: &Focus,
) -> Option<Steps> {
    let steps = |cuts| Steps::new(trace, process, &rows.ops, cuts);
    let first_call = rows.ops.iter().find_map(|&op| trace.ops[op].call)?;
    let first_call = &trace.calls[trace.outermost(first_call)];
    let whole = |period: Range<i64>| Cuts {
        source: Source::Whole,
        thread: first_call.thread,
        times_ns: vec![period.start, period.end],
    };
    let own = trace.own_times();
    let known = excerpt::known(trace, process, &rows.ops).filter(|_| focus.range.is_none());
    let has_warm_up = known.is_none() && own.start <= 0;
    let found = match &focus.range {
        Some(name) => Some(steps(marks::named(trace, rows, name)?)),
        None if known.is_some() => None,
        None => marks::find(trace, rows).map(steps).or_else(|| {
            let repeating = repetition::find(trace, rows).map(steps);
            repeating.filter(|steps| steps.holds_the_work(trace, &rows.ops))
        }),
    };
    let end_ns = (submitted_ns(trace, *rows.ops.last()?) + 1).max(last_sync_ns);
    let all = first_call.start_ns.max(own.start)..end_ns.min(own.end);
    let found = known.or_else(|| excerpt::own(trace, found?));
    let found = found.or_else(|| (all.start <= all.end).then(|| steps(whole(all))))?;
    let position = |number: usize| number.saturating_sub(found.first_number);
    let kept = match &focus.steps {
        Some(numbers) => position(numbers.start)..position(numbers.end),
        None if focus.period.is_some() || !has_warm_up => 0..usize::MAX,
        None => found.warm_up()..usize::MAX,
    };
    let found = found.keep(kept)?;
    let Some(period) = &focus.period else {
        return Some(found.without_hang(trace, focus));
    };
    let first = found.host_ns.partition_point(|&ns| ns < period.start);
    let end = found.host_ns.partition_point(|&ns| ns <= period.end);
    let inside = found.keep(first..end.saturating_sub(1));
    let period = period.start.max(first_call.start_ns)..period.end.min(end_ns);
    inside.or_else(|| (!period.is_empty()).then(|| steps(whole(period))))
}
