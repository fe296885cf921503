//! Sleeps that the device ends. JAX waits that way: it queues a host function, and sleeps until
//! that has run, with no call that blocks.

use super::has_times;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use streamscope_trace::{OpId, ProcessId, StackId, Table, ThreadId, ThreadState, Trace, WorkKind};

/// A shorter sleep is rarely sampled.
const LEAST_SLEEP_NS: i64 = 200_000;
/// The thread has to wake up, and the next sample has to be taken.
const WAKING_NS: i64 = 2_500_000;

/// A thread's sleep between two calls, and the host function that ended it.
#[derive(Debug, Clone)]
pub struct Wake {
    pub thread: ThreadId,
    pub span: Range<i64>,
    pub op: OpId,
    pub stack: StackId,
}

/// All of a run's.
#[derive(Default)]
pub struct Wakes {
    /// By thread, then by time.
    pub all: Vec<Wake>,
    /// Where threads sleep for the device. One sleep may end with a host function by chance, so
    /// most of those at a place must.
    pub places: FxHashSet<StackId>,
}

/// Calls `visit` with each sleep that samples show outside all calls.
fn for_each_sleep(trace: &Trace, mut visit: impl FnMut(ThreadId, Range<i64>, StackId)) {
    let mut calls: Table<ThreadId, Vec<Range<i64>>> = vec![Vec::new(); trace.threads.len()].into();
    for call in trace.calls.iter().filter(|call| call.depth == 0) {
        calls[call.thread].push(call.start_ns..call.end_ns);
    }
    let mut latest: Table<ThreadId, _> = vec![None; trace.threads.len()].into();
    for sample in &trace.samples {
        let asleep = sample.stack.filter(|_| sample.state == ThreadState::Asleep);
        let now = asleep.map(|stack| (sample.time_ns, stack));
        let own = &calls[sample.thread];
        let before = std::mem::replace(&mut latest[sample.thread], now);
        let Some((mut since_ns, stack)) = before.filter(|_| !own.is_empty()) else {
            continue;
        };
        let later = &own[own.partition_point(|call| call.end <= since_ns)..];
        let inside = later.iter().take_while(|call| call.start < sample.time_ns);
        for awake in inside.cloned().chain(Some(sample.time_ns..sample.time_ns)) {
            if awake.start - since_ns >= LEAST_SLEEP_NS {
                visit(sample.thread, since_ns..awake.start, stack);
            }
            since_ns = awake.end;
        }
    }
}

impl Wakes {
    pub fn of(trace: &Trace) -> Self {
        let is_host_function = |kind: &WorkKind| matches!(kind, WorkKind::HostFunction);
        if !trace
            .works
            .iter()
            .any(|(_, work)| is_host_function(&work.kind))
        {
            return Self::default();
        }
        let mut functions: Vec<(ProcessId, i64, OpId)> = (trace.ops.iter_enumerated())
            .filter(|&(id, _)| is_host_function(&trace.work(id).kind) && has_times(trace, id))
            .map(|(id, op)| (trace.process_of(op.stream), op.start_ns, id))
            .collect();
        functions.sort_unstable();

        let (mut all, mut votes) = (Vec::new(), FxHashMap::<StackId, i64>::default());
        for_each_sleep(trace, |thread, span, stack| {
            let process = trace.threads[thread].process;
            let begun = functions.partition_point(|&(p, ns, _)| (p, ns) <= (process, span.end));
            let last = functions[..begun].last();
            let last = last.filter(|&&(p, start_ns, _)| p == process && start_ns > span.start);
            let is_prompt = last.is_some_and(|&(_, ns, _)| span.end - ns < WAKING_NS);
            *votes.entry(stack).or_default() += if is_prompt { 1 } else { -1 };
            all.extend(last.map(|&(_, _, op)| Wake {
                thread,
                span,
                op,
                stack,
            }));
        });
        all.retain(|wake| votes[&wake.stack] > 1);
        all.sort_unstable_by_key(|wake| (wake.thread, wake.span.end));
        let places = all.iter().map(|wake| wake.stack).collect();
        Self { all, places }
    }

    /// Whether the device woke `thread` within `span`.
    pub fn any_in(&self, thread: ThreadId, span: Range<i64>) -> bool {
        let before = |wake: &Wake| (wake.thread, wake.span.end) < (thread, span.start);
        let next = self.all.get(self.all.partition_point(before));
        next.is_some_and(|wake| wake.thread == thread && wake.span.end <= span.end)
    }
}
