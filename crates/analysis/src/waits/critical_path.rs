//! The chain of host code, calls and operations that decided when the run ended.

use super::{Category, CriticalPath, PathStep};
use crate::Subject;
use crate::steps::Phases;
use crate::timed::{Finishes, LAUNCH_LATENCY_NS, Observed};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use streamscope_trace::{CallId, NameId, OpId, Timing, Trace, WorkKind};

/// A trace with more rows than this gets steps of at least this fraction of its length.
const MAX_STEPS: usize = 500_000;

pub(super) fn follow(finishes: &Finishes, observed: &Observed, phases: &Phases) -> CriticalPath {
    let trace = finishes.trace;
    let calls = trace.calls.iter_enumerated().filter(|(_, c)| c.depth == 0);
    let ops = (trace.ops.iter_enumerated()).filter(|(_, op)| op.timing != Timing::Untimed);
    let last_call = calls.map(|(id, c)| (c.end_ns, id, trace.threads[c.thread].process));
    let last_call = last_call
        .max()
        .map(|(ns, id, p)| (ns, Subject::Call(id), p));
    let last_op = ops.map(|(id, op)| (op.end_ns, id, op.stream)).max();
    let last_op = last_op.map(|(ns, id, stream)| (ns, Subject::Op(id), trace.process_of(stream)));
    let Some((end_ns, last, process)) = last_call.max(last_op) else {
        return CriticalPath::default();
    };
    let rows = trace.calls.len() + trace.ops.len();
    let first_op = trace
        .ops
        .iter()
        .find(|op| trace.process_of(op.stream) == process);
    let own = trace.own_times();
    let first_submission = first_op
        .filter(|_| own.start <= 0)
        .and_then(|op| op.call)
        .map(|call| trace.outermost(call));
    let steady_from_ns = (own.start <= 0).then(|| phases.steady_from_ns[process]);
    let mut walk = Walk {
        trace,
        finishes,
        observed,
        now_ns: end_ns.min(own.end),
        floor_ns: own.start,
        latest_op: None,
        start_up_end_ns: (first_submission.map_or(i64::MIN, |call| trace.calls[call].start_ns))
            .max(steady_from_ns.unwrap_or(i64::MIN)),
        min_step_ns: if rows > MAX_STEPS {
            end_ns / MAX_STEPS as i64
        } else {
            0
        },
        steps: Vec::new(),
        categories: Vec::new(),
        works: FxHashMap::default(),
        calls: FxHashMap::default(),
    };
    // Timestamps that contradict each other could lead in a circle.
    let mut next = Some(last);
    for _ in 0..rows {
        next = match next {
            Some(Subject::Op(op)) => walk.through_op(op),
            Some(Subject::Call(call)) => walk.through_call(call),
            _ => break,
        };
    }
    walk.finish()
}

/// Goes backwards in time.
struct Walk<'a> {
    trace: &'a Trace,
    finishes: &'a Finishes<'a>,
    observed: &'a Observed,
    /// All later time is accounted for.
    now_ns: i64,
    /// Earlier time is not this trace's own.
    floor_ns: i64,
    /// The operation passed last. A call that it leads to must not lead back to it.
    latest_op: Option<OpId>,
    start_up_end_ns: i64,
    min_step_ns: i64,
    steps: Vec<PathStep>,
    categories: Vec<(Category, i64)>,
    works: FxHashMap<NameId, i64>,
    calls: FxHashMap<NameId, i64>,
}

impl Walk<'_> {
    fn through_op(&mut self, id: OpId) -> Option<Subject> {
        let (trace, subject) = (self.trace, Subject::Op(id));
        let (op, work) = (&trace.ops[id], trace.work(id));
        self.latest_op = Some(id);
        let category = match work.kind {
            WorkKind::Kernel(_) | WorkKind::Graph => Category::Kernels,
            WorkKind::HostFunction => Category::HostFunctions,
            _ => Category::Copies,
        };
        // A collective ends after the rank that came last began it.
        let late = self.finishes.graph.collectives().awaited_by(id);
        let since_ns = late.map_or(op.start_ns, |(_, arrived_ns)| arrived_ns);
        *self.works.entry(work.name).or_default() += self.go_back(since_ns, subject, category);
        if let Some((late, _)) = late {
            return late.op.map(Subject::Op);
        }

        let call = op.call.map(|call| trace.outermost(call));
        let held_it_up = |predecessor: &OpId| {
            let end_ns = trace.ops[*predecessor].end_ns;
            call.is_none_or(|id| {
                let call = &trace.calls[id];
                end_ns > call.end_ns + LAUNCH_LATENCY_NS
                    || end_ns > call.start_ns && self.observed.released_by(id).is_some()
            })
        };
        let queued_behind = self.observed.queued_behind.get(&id).copied();
        let followed = queued_behind.or(self.finishes.followed(id));
        let (next, end_ns) = match followed.filter(held_it_up) {
            Some(predecessor) => (Subject::Op(predecessor), trace.ops[predecessor].end_ns),
            None => (Subject::Call(call?), trace.calls[call?].end_ns),
        };
        let delay = match self.observed.behind_blind_wait.contains(&id) {
            true => Category::UnseenWait,
            false => Category::LaunchDelay,
        };
        self.go_back(end_ns, subject, delay);
        Some(next)
    }

    fn through_call(&mut self, id: CallId) -> Option<Subject> {
        let (trace, subject) = (self.trace, Subject::Call(id));
        let call = &trace.calls[id];
        if let Some(op) = self.observed.released_by(id)
            && self.latest_op.is_none_or(|latest| op < latest)
        {
            self.go_back_in_call(trace.ops[op].end_ns, id);
            return Some(Subject::Op(op));
        }
        self.go_back_in_call(call.start_ns, id);
        let earlier = &trace.calls[..id];
        let process = trace.threads[call.thread].process;
        let previous = (self.observed.hand_overs.get(&id).map(|over| over.from))
            .or_else(|| earlier.rposition(|c| c.depth == 0 && c.thread == call.thread))
            .or_else(|| {
                // Whichever thread started this one.
                earlier.rposition(|c| {
                    c.depth == 0
                        && c.end_ns <= call.start_ns
                        && trace.threads[c.thread].process == process
                })
            })?;
        self.go_back(trace.calls[previous].end_ns, subject, Category::HostCode);
        Some(Subject::Call(previous))
    }

    fn go_back_in_call(&mut self, start_ns: i64, id: CallId) {
        let ns = self.go_back(start_ns, Subject::Call(id), Category::CudaCalls);
        *self.calls.entry(self.trace.calls[id].name).or_default() += ns;
    }

    /// Accounts for the time back to `start_ns`, and returns how much of it followed start-up.
    fn go_back(&mut self, start_ns: i64, subject: Subject, category: Category) -> i64 {
        let start_ns = start_ns.max(self.floor_ns);
        if start_ns < self.start_up_end_ns && self.start_up_end_ns < self.now_ns {
            let steady_ns = self.go_back(self.start_up_end_ns, subject, category);
            self.go_back(start_ns, subject, category);
            return steady_ns;
        }
        let end_ns = self.now_ns;
        if start_ns >= end_ns {
            return 0;
        }
        self.now_ns = start_ns;
        let category = match end_ns <= self.start_up_end_ns {
            true => Category::StartUp,
            false => category,
        };
        match self.categories.iter_mut().find(|entry| entry.0 == category) {
            Some(entry) => entry.1 += end_ns - start_ns,
            None => self.categories.push((category, end_ns - start_ns)),
        }
        let is_short = |ns| ns < self.min_step_ns;
        match self.steps.last_mut() {
            Some(later)
                if later.subject == subject
                    || is_short(later.end_ns - later.start_ns) && is_short(end_ns - start_ns) =>
            {
                later.start_ns = start_ns;
            }
            _ => self.steps.push(PathStep {
                subject,
                start_ns,
                end_ns,
            }),
        }
        (end_ns - start_ns) * i64::from(category != Category::StartUp)
    }

    fn finish(mut self) -> CriticalPath {
        self.steps.reverse();
        self.categories.sort_by_key(|&(_, ns)| Reverse(ns));
        CriticalPath {
            steps: self.steps,
            categories: self.categories,
            works: largest_first(self.works),
            calls: largest_first(self.calls),
        }
    }
}

fn largest_first(times: FxHashMap<NameId, i64>) -> Vec<(NameId, i64)> {
    let mut times: Vec<_> = times.into_iter().filter(|&(_, ns)| ns > 0).collect();
    times.sort_unstable_by_key(|&(name, ns)| (Reverse(ns), name));
    times
}
