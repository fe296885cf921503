//! What a thread that feeds the GPU was doing at each moment.

use super::Idle;
use crate::Subject;
use crate::timed::Observed;
use crate::waits::{Cause, Waits};
use std::ops::Range;
use streamscope_trace::{
    CallId, NameId, Outcome, ProcessId, Sample, Slice, SliceKind, StackId, Table, ThreadId,
    ThreadState, Trace,
};

/// A thread whose calls follow each other this closely does nothing but launch.
const DENSE_NS: i64 = 500_000;
/// The sampler may take this long to see that a thread has moved on.
const SAMPLE_LAG_NS: i64 = 2_000_000;
/// A sample is read within this long of its time.
const READING_NS: i64 = 100_000;

/// A stretch of a thread's time.
#[derive(Debug, Clone)]
pub struct Piece {
    pub span: Range<i64>,
    pub doing: Doing,
}

/// What it was spent on.
#[derive(Debug, Clone, Copy)]
pub enum Doing {
    Own {
        cause: Idle,
        stack: Option<StackId>,
        evidence: Evidence,
    },
    /// That thread was feeding the GPU.
    WaitingFor(ThreadId),
}

/// Where a piece's stack comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// The call that it is part of, or leads up to.
    Call(CallId),
    Sample(ThreadState),
    Nothing,
}

/// A part of a slice, its cause, and where the slice began.
type Inside = (Range<i64>, Idle, Option<StackId>);

#[derive(Clone, Default)]
struct Thread<'t> {
    /// Outermost ones.
    calls: Vec<CallId>,
    samples: Vec<&'t Sample>,
    slices: Vec<&'t Slice>,
    /// Slices that are a cause by themselves, without overlap.
    causes: Vec<Inside>,
}

#[derive(Clone, Default)]
struct Process<'t> {
    main: Option<ThreadId>,
    gil_holders: Vec<&'t Sample>,
    collections: Vec<&'t Slice>,
}

/// The slices, samples and waits of each thread, arranged to be asked by time.
pub struct Activity<'t> {
    trace: &'t Trace,
    observed: &'t Observed,
    waits: &'t Waits,
    threads: Table<ThreadId, Thread<'t>>,
    processes: Table<ProcessId, Process<'t>>,
}

fn cause_of(kind: SliceKind) -> Option<Idle> {
    match kind {
        SliceKind::GarbageCollection => Some(Idle::GarbageCollection),
        SliceKind::DataLoading => Some(Idle::DataLoading),
        SliceKind::Compilation => Some(Idle::Compilation),
        _ => None,
    }
}

/// Slices come by start time. The outer one stands, except that a collection interrupts it.
fn add_cause(causes: &mut Vec<Inside>, slice: &Slice, cause: Idle) {
    let (mut span, mut rest) = (slice.start_ns..slice.end_ns, None);
    if let Some((last, outer, stack)) = causes.last_mut().filter(|last| last.0.end > span.start) {
        if cause == Idle::GarbageCollection && last.start <= span.start {
            rest = Some((span.end..last.end, *outer, *stack));
            last.end = span.start;
        } else {
            span.start = last.end;
        }
    }
    let added = [(span, cause, slice.stack)].into_iter().chain(rest);
    causes.extend(added.filter(|added| !added.0.is_empty()));
}

pub fn common(a: &Range<i64>, b: &Range<i64>) -> Range<i64> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The latest of `samples` at `time_ns`.
fn latest<'t>(samples: &[&'t Sample], time_ns: i64) -> Option<&'t Sample> {
    let taken = samples.partition_point(|sample| sample.time_ns <= time_ns);
    samples[..taken].last().copied()
}

impl<'t> Activity<'t> {
    pub fn of(trace: &'t Trace, observed: &'t Observed, waits: &'t Waits) -> Self {
        let mut threads: Table<_, _> = vec![Thread::default(); trace.threads.len()].into();
        let mut processes: Table<_, _> = vec![Process::default(); trace.processes.len()].into();
        for (id, call) in trace.calls.iter_enumerated().filter(|(_, c)| c.depth == 0) {
            threads[call.thread].calls.push(id);
        }
        for sample in &trace.samples {
            threads[sample.thread].samples.push(sample);
            if sample.holds_gil {
                let process = trace.threads[sample.thread].process;
                processes[process].gil_holders.push(sample);
            }
        }
        for (id, thread) in trace.threads.iter_enumerated() {
            if thread.os_id == trace.processes[thread.process].pid {
                processes[thread.process].main = Some(id);
            }
        }
        for slice in &trace.slices {
            if !trace
                .capabilities(trace.threads[slice.thread].process)
                .stacks
            {
                threads[slice.thread].slices.push(slice);
            }
            if let Some(cause) = cause_of(slice.kind) {
                let causes = &mut threads[slice.thread].causes;
                add_cause(causes, slice, cause);
            }
            if slice.kind == SliceKind::GarbageCollection {
                let process = trace.threads[slice.thread].process;
                processes[process].collections.push(slice);
            }
        }
        Self {
            trace,
            observed,
            waits,
            threads,
            processes,
        }
    }

    /// The parts of `span` in which `thread` was inside a slice of this cause.
    pub fn inside(&self, thread: ThreadId, cause: Idle, span: Range<i64>) -> i64 {
        let causes = self.threads[thread].causes.iter();
        let parts = causes
            .filter(|entry| entry.1 == cause)
            .map(|entry| common(&entry.0, &span));
        parts.map(|part| (part.end - part.start).max(0)).sum()
    }

    /// In a trace without stacks, the call or the innermost slice that holds most of `span`.
    pub fn around(
        &self,
        thread: ThreadId,
        span: &Range<i64>,
        evidence: Evidence,
    ) -> Option<NameId> {
        if let Evidence::Call(call) = evidence
            && self.trace.calls[call].start_ns <= span.start
        {
            return Some(self.trace.calls[call].name);
        }
        let (slices, middle_ns) = (&self.threads[thread].slices, span.start.midpoint(span.end));
        let begun = slices.partition_point(|slice| slice.start_ns <= middle_ns);
        let parent = |slice: &&Slice| slice.parent.map(|id| &self.trace.slices[id]);
        let mut outwards = std::iter::successors(slices[..begun].last().copied(), parent);
        let holds_half = |slice: &&Slice| {
            let inside = common(&(slice.start_ns..slice.end_ns), span);
            2 * (inside.end - inside.start) >= span.end - span.start
        };
        outwards.find(holds_half).map(|slice| slice.name)
    }

    /// Each sample of `thread` with the part of `span` that it stands for. Before the first, none.
    pub fn samples(
        &self,
        thread: ThreadId,
        span: Range<i64>,
    ) -> impl Iterator<Item = (Range<i64>, Option<&'t Sample>)> {
        let samples = &self.threads[thread].samples;
        let next = samples.partition_point(|sample| sample.time_ns <= span.start);
        let parts = (next..=samples.len()).map(move |next| {
            let sample = next.checked_sub(1).map(|index| samples[index]);
            let start_ns = sample.map_or(i64::MIN, |sample| sample.time_ns);
            let end_ns = samples.get(next).map_or(i64::MAX, |next| next.time_ns);
            (start_ns..end_ns, sample)
        });
        let end_ns = span.end;
        let parts = parts.take_while(move |(part, _)| part.start < end_ns);
        parts.map(move |(part, sample)| (common(&part, &span), sample))
    }

    /// Covers `span` with pieces, in order.
    pub fn pieces(&self, thread: ThreadId, span: Range<i64>, out: &mut Vec<Piece>) {
        let (all, calls) = (&self.trace.calls, &self.threads[thread].calls);
        let mut next = calls.partition_point(|&call| all[call].end_ns <= span.start);
        let main = self.processes[self.trace.threads[thread].process].main;
        let main = main.filter(|&main| main != thread);
        let mut now_ns = span.start;
        while now_ns < span.end {
            let call = calls.get(next).copied();
            let [start_ns, end_ns] =
                call.map_or([i64::MAX; 2], |id| [all[id].start_ns, all[id].end_ns]);
            let mut since_ns = next
                .checked_sub(1)
                .map_or(0, |last| all[calls[last]].end_ns);
            let mut upto = |time_ns: i64| {
                let start_ns = now_ns;
                now_ns = time_ns.clamp(now_ns, span.end);
                start_ns..now_ns
            };
            let hand_over = call.and_then(|call| self.observed.hand_overs.get(&call));
            let other = hand_over.map(|hand_over| &all[hand_over.from]);
            if let Some(other) = other {
                since_ns = other.end_ns;
                push(out, upto(since_ns), Doing::WaitingFor(other.thread));
            }
            let is_polling = call.is_some_and(|id| all[id].outcome == Outcome::NOT_READY);
            let if_short = |ns: i64| match is_polling {
                true => (ns < DENSE_NS).then_some(Idle::HostWait),
                false => (ns < DENSE_NS).then_some(Idle::LaunchBound),
            };
            let before = Stretch {
                thread,
                other: other.map(|other| other.thread).or(main),
                call,
                known: if_short(start_ns.saturating_sub(since_ns)),
                bounds_ns: Some([since_ns, start_ns]),
            };
            self.cover(before, upto(start_ns), out);
            let Some(call) = call else {
                return;
            };
            let in_call = Stretch {
                other: None,
                known: if_short(end_ns - start_ns),
                bounds_ns: Some([start_ns, end_ns]),
                ..before
            };
            // Waking up is part of a wait.
            let mut known = in_call.known;
            for wait in self.waits.of(Subject::Call(call)) {
                self.cover(in_call, upto(wait.start_ns), out);
                known = Some(Idle::Stall(self.waits.stalls[wait.stall as usize].cause));
                self.cover(Stretch { known, ..in_call }, upto(wait.end_ns), out);
            }
            self.cover(Stretch { known, ..in_call }, upto(end_ns), out);
            next += 1;
        }
    }

    fn cover(&self, stretch: Stretch, span: Range<i64>, out: &mut Vec<Piece>) {
        if span.is_empty() {
            return;
        }
        let causes = &self.threads[stretch.thread].causes;
        let rest = &causes[causes.partition_point(|entry| entry.0.end <= span.start)..];
        let mut now_ns = span.start;
        for &(ref slice, cause, stack) in rest.iter().take_while(|entry| entry.0.start < span.end) {
            let inside = common(slice, &span);
            self.cover_outside(stretch, now_ns..inside.start, out);
            now_ns = inside.end;
            for (part, sample) in self.samples(stretch.thread, inside) {
                // A sample from before the slice shows other code.
                let sample = sample.filter(|sample| sample.time_ns >= slice.start);
                let evidence = Evidence::Nothing;
                let unsampled = Doing::Own {
                    cause,
                    stack,
                    evidence,
                };
                push(
                    out,
                    part,
                    sample.map_or(unsampled, |_| self.doing(cause, sample, None)),
                );
            }
        }
        self.cover_outside(stretch, now_ns..span.end, out);
    }

    fn cover_outside(&self, stretch: Stretch, span: Range<i64>, out: &mut Vec<Piece>) {
        if let Some(cause) = stretch.known {
            return push(out, span, self.doing(cause, None, stretch.call));
        }
        for (part, sample) in self.samples(stretch.thread, span) {
            let sample = sample.and_then(|sample| self.unless_outdated(sample, stretch));
            let is_asleep = sample.is_some_and(|sample| sample.state == ThreadState::Asleep);
            match stretch.other.filter(|_| is_asleep || sample.is_none()) {
                // It may be waiting for that thread to hand it more work.
                Some(other) if self.is_behind(sample, other, &part) => {
                    let theirs = Stretch {
                        thread: other,
                        other: None,
                        bounds_ns: None,
                        ..stretch
                    };
                    self.cover(theirs, part, out);
                }
                _ => push(out, part, self.sampled(sample, stretch.call)),
            }
        }
    }

    /// A sample from before `stretch` may show other code, and then gives way to the first in it.
    fn unless_outdated(&self, sample: &'t Sample, stretch: Stretch) -> Option<&'t Sample> {
        let Some([start_ns, end_ns]) = stretch.bounds_ns.filter(|ns| sample.time_ns < ns[0]) else {
            return Some(sample);
        };
        let (all, Thread { calls, samples, .. }) =
            (&self.trace.calls, &self.threads[sample.thread]);
        let first = samples.get(samples.partition_point(|next| next.time_ns < start_ns));
        let first = first.copied().filter(|first| first.time_ns < end_ns);
        let begun = calls.partition_point(|&call| all[call].start_ns <= sample.time_ns);
        let shows_call = (calls[..begun].last())
            .is_some_and(|&call| sample.time_ns + READING_NS < all[call].end_ns);
        let is_soon = first.is_some_and(|first| first.time_ns < start_ns + SAMPLE_LAG_NS);
        if shows_call || is_soon {
            first
        } else {
            Some(sample)
        }
    }

    /// Whether a sleeping thread is held up by `other`. If both sleep, the one in the user's code is.
    fn is_behind(&self, asleep: Option<&Sample>, other: ThreadId, span: &Range<i64>) -> bool {
        let theirs = latest(&self.threads[other].samples, span.start);
        let has_site = asleep.is_some_and(|sample| self.trace.stacks.site(sample.stack).is_some());
        match (asleep, theirs) {
            (None, _) => true,
            (_, None) => false,
            (_, Some(theirs)) => !has_site || theirs.state == ThreadState::Running,
        }
    }

    fn sampled(&self, sample: Option<&Sample>, next: Option<CallId>) -> Doing {
        let Some(own) = sample else {
            return self.doing(Idle::HostCode, None, next);
        };
        let is_for_device = |stack| self.observed.wakes.places.contains(&stack);
        match own.state {
            ThreadState::Asleep if own.stack.is_some_and(is_for_device) => {
                self.doing(Idle::Stall(Cause::HiddenSync), sample, next)
            }
            ThreadState::Asleep => self.doing(Idle::HostWait, sample, next),
            ThreadState::WaitingForGil => {
                let process = &self.processes[self.trace.threads[own.thread].process];
                let begun = (process.collections).partition_point(|s| s.start_ns <= own.time_ns);
                let collecting = process.collections[..begun].last();
                let cause = match collecting.is_some_and(|slice| slice.end_ns > own.time_ns) {
                    true => Idle::GarbageCollection,
                    false => Idle::Gil,
                };
                // The holder's sample of the same round may come a little later.
                let holders = &process.gil_holders;
                let taken = holders.partition_point(|holder| holder.time_ns <= own.time_ns);
                let near = holders[taken.saturating_sub(1)..].iter().take(2);
                let holder = near.copied().find(|holder| holder.thread != own.thread);
                self.doing(cause, holder, None)
            }
            _ => self.doing(Idle::HostCode, sample, next),
        }
    }

    fn doing(&self, cause: Idle, sample: Option<&Sample>, call: Option<CallId>) -> Doing {
        let (stack, evidence) = match (sample, call) {
            (Some(sample), _) => (sample.stack, Evidence::Sample(sample.state)),
            (None, Some(call)) => (self.trace.calls[call].stack, Evidence::Call(call)),
            (None, None) => (None, Evidence::Nothing),
        };
        Doing::Own {
            cause,
            stack,
            evidence,
        }
    }
}

/// The time in one call, or between two.
#[derive(Clone, Copy)]
struct Stretch {
    thread: ThreadId,
    /// The thread that fed the GPU just before, or else the main one.
    other: Option<ThreadId>,
    /// The call that it is part of, or leads up to.
    call: Option<CallId>,
    /// What the calls alone say of it.
    known: Option<Idle>,
    /// When it begins and ends. None on a thread other than the call's.
    bounds_ns: Option<[i64; 2]>,
}

fn push(out: &mut Vec<Piece>, span: Range<i64>, doing: Doing) {
    if !span.is_empty() {
        out.push(Piece { span, doing });
    }
}
