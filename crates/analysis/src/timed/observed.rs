//! Dependencies that only the times show, and that CUDA does not promise.

use super::wakes::Wakes;
use crate::order::Graph;
use rustc_hash::{FxHashMap, FxHashSet};
use streamscope_trace::{CallId, OpId, Process, ProcessId, Table, Trace};

/// A thread that makes no call for this long may be waiting for another.
const HAND_OVER_NS: i64 = 100_000;
/// How long word may take from one process to another that shares its memory.
const ACROSS_PROCESSES_NS: i64 = 2_000_000;

/// A call that returned because an operation had ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub outermost: CallId,
    pub op: OpId,
    pub call: CallId,
    /// When the thread began to wait: for a loop of queries, at the first of them.
    pub since_ns: i64,
}

/// The dependencies of this run that its times revealed.
pub struct Observed {
    /// Sorted once it is complete.
    pub releases: Vec<Release>,
    /// Host functions that were ready, each with the one that had the driver's thread (F2).
    pub queued_behind: FxHashMap<OpId, OpId>,
    /// Operations that started late behind a wait for something that the trace does not show.
    pub behind_blind_wait: FxHashSet<OpId>,
    /// Calls that follow a silence of their thread in which another thread was at work, each with
    /// that thread's last call. Not where the device ended the silence.
    pub hand_overs: FxHashMap<CallId, HandOver>,
    pub wakes: Wakes,
    /// Outermost calls that submitted or awaited work, unlike those of a watchdog that only polls.
    pub is_active: Table<CallId, bool>,
}

/// The call of another thread that seems to have ended a thread's silence.
#[derive(Debug, Clone, Copy)]
pub struct HandOver {
    pub from: CallId,
    /// The waiting thread's own call before the silence.
    pub previous: Option<CallId>,
}

impl Observed {
    pub fn new(trace: &Trace) -> Self {
        Self {
            releases: Vec::new(),
            queued_behind: FxHashMap::default(),
            behind_blind_wait: FxHashSet::default(),
            hand_overs: FxHashMap::default(),
            wakes: Wakes::of(trace),
            is_active: vec![false; trace.calls.len()].into(),
        }
    }

    pub fn release(&mut self, release: Release) {
        self.is_active[release.outermost] = true;
        self.releases.push(release);
    }

    /// Follows the last [`Self::release`].
    pub fn complete(&mut self, trace: &Trace, graph: &Graph) {
        self.releases.sort_unstable();
        let mut latest: Table<_, Option<CallId>> = vec![None; trace.threads.len()].into();
        let mut latest_active: Table<_, Option<CallId>> = vec![None; trace.processes.len()].into();
        let mut in_circle = latest_active.clone();
        // Ranks share memory too, but wait for each other in collectives.
        let circle_of =
            |(id, process): (_, &Process)| process.rank.map_or(graph.shared().circle(id), |_| id);
        let circles: Table<ProcessId, _> =
            trace.processes.iter_enumerated().map(circle_of).collect();
        let end_ns = |call: CallId| trace.calls[call].end_ns;
        for (id, call) in trace.calls.iter_enumerated().filter(|(_, c)| c.depth == 0) {
            let previous = latest[call.thread].replace(id);
            let silence = previous.map_or(i64::MIN, end_ns) + HAND_OVER_NS..=call.start_ns;
            let process = trace.threads[call.thread].process;
            let (active, of_any) = (
                &mut latest_active[process],
                &mut in_circle[circles[process]],
            );
            // Another process is busy for its own reasons too, so it must have only just stopped.
            let is_near = |other| call.start_ns - end_ns(other) <= ACROSS_PROCESSES_NS;
            let ends_silence = |&other: &CallId| silence.contains(&end_ns(other));
            let of_another = of_any.filter(|other| ends_silence(other) && is_near(*other));
            if let Some(from) = of_another.or(active.filter(ends_silence))
                && !self.wakes.any_in(call.thread, end_ns(from)..call.start_ns)
            {
                self.hand_overs.insert(id, HandOver { from, previous });
            }
            if self.is_active[id] {
                (*active, *of_any) = (Some(id), Some(id));
            }
        }
    }

    /// The operation whose end let an outermost call return.
    pub fn released_by(&self, call: CallId) -> Option<OpId> {
        let through = (self.releases).partition_point(|release| release.outermost <= call);
        let release = self.releases[..through].last()?;
        (release.outermost == call).then_some(release.op)
    }
}
