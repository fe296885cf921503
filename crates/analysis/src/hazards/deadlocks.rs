//! Threads that wait for each other in a circle, through locks and through CUDA.

use super::{Finding, Rule, Severity, Verdict};
use crate::Subject;
use crate::order::graph::{Graph, Node, Step};
use crate::order::submitted_ns;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use streamscope_trace::{
    CallId, HostEventKind, OpId, Outcome, ThreadId, Timing, Trace, WaitEnd, WorkKind,
};

/// The waits of a circle are written down one after another, and end one after another.
const SLACK_NS: i64 = 1_000_000;
const LONGEST_CYCLE: usize = 32;
/// How many waits are followed, and how far back from a call its work is searched.
const MOST_WAITS: usize = 1000;
const MOST_NODES: usize = 100_000;

/// One thread's wait for the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// A [`HostEventKind::LockWait`], by its index.
    Lock(usize),
    /// The call waits for an operation that the next thread runs, or has yet to submit.
    Cuda { call: CallId, op: OpId },
}

/// A circle of waits, which begins with one for a lock.
#[derive(Debug, Clone)]
pub struct Deadlock {
    pub links: Vec<Link>,
    /// The threads of it that were running a host function, each with that function.
    pub functions: Vec<(ThreadId, OpId)>,
}

#[derive(Clone, Copy)]
struct Wait {
    event: usize,
    since_ns: i64,
    /// The last moment at which it was seen.
    seen_ns: i64,
    end: WaitEnd,
    holder: ThreadId,
}

struct Scene<'t> {
    trace: &'t Trace,
    graph: &'t Graph,
    /// By time.
    waits: FxHashMap<ThreadId, Vec<Wait>>,
    /// The nodes at which the holders' calls wait, by when those began.
    calls: FxHashMap<ThreadId, Vec<(CallId, Node)>>,
    /// The thread of each host function that began.
    runners: FxHashMap<OpId, ThreadId>,
    runs: BTreeMap<ThreadId, Vec<OpId>>,
}

pub fn find(trace: &Trace, graph: &Graph) -> Vec<Finding> {
    let Some(scene) = Scene::new(trace, graph) else {
        return Vec::new();
    };
    let all = (scene.waits.iter())
        .flat_map(|(&thread, waits)| waits.iter().map(move |wait| (thread, wait)));
    let mut failed = Vec::from_iter(all.filter(|(_, wait)| wait.end != WaitEnd::Satisfied));
    // A hang is at the end, however many waits timed out before it.
    failed.sort_unstable_by_key(|(_, wait)| (wait.end != WaitEnd::Pending, wait.event));
    let (mut findings, mut explained) = (Vec::new(), FxHashSet::default());
    for (thread, wait) in failed.into_iter().take(MOST_WAITS) {
        if !explained.contains(&wait.event)
            && let Some(deadlock) = scene.cycle(thread, wait)
        {
            explained.extend(deadlock.links.iter().filter_map(|link| match link {
                Link::Lock(event) => Some(*event),
                Link::Cuda { .. } => None,
            }));
            findings.push(finding(deadlock));
        }
    }
    findings
}

impl Deadlock {
    /// The operations come first, and the calls last.
    fn at_fault(&self) -> Vec<Subject> {
        let (mut ops, mut locks, mut calls) = (Vec::new(), Vec::new(), Vec::new());
        for &link in &self.links {
            match link {
                Link::Lock(event) => locks.push(Subject::HostEvent(event)),
                Link::Cuda { call, op } => {
                    ops.push(Subject::Op(op));
                    calls.push(Subject::Call(call));
                }
            }
        }
        [ops, locks, calls].concat()
    }
}

fn finding(deadlock: Deadlock) -> Finding {
    let at_fault = deadlock.at_fault();
    Finding::misuse(
        Rule::Deadlock,
        Severity::Error,
        at_fault,
        Verdict::Deadlock(deadlock),
    )
}

impl<'t> Scene<'t> {
    fn new(trace: &'t Trace, graph: &'t Graph) -> Option<Self> {
        let mut scene = Self {
            trace,
            graph,
            waits: FxHashMap::default(),
            calls: FxHashMap::default(),
            runners: FxHashMap::default(),
            runs: BTreeMap::new(),
        };
        for (index, event) in trace.host_events.iter().enumerate() {
            match event.kind {
                HostEventKind::LockWait {
                    end,
                    lasted_ns,
                    holder: Some(holder),
                    ..
                } => {
                    scene.calls.entry(holder).or_default();
                    scene.waits.entry(event.thread).or_default().push(Wait {
                        event: index,
                        since_ns: event.time_ns,
                        seen_ns: event.time_ns.saturating_add(lasted_ns),
                        end,
                        holder,
                    });
                }
                HostEventKind::HostFunctionBegin(op) => {
                    scene.runners.insert(op, event.thread);
                    scene.runs.entry(event.thread).or_default().push(op);
                }
                _ => {}
            }
        }
        for (node, step) in graph.nodes().take_while(|_| !scene.waits.is_empty()) {
            if let Step::Learn {
                call: Some(call), ..
            }
            | Step::Stuck { call, .. } = step
                && let Some(calls) = scene.calls.get_mut(&trace.calls[call].thread)
            {
                calls.push((call, node));
            }
        }
        scene
            .calls
            .values_mut()
            .for_each(|calls| calls.sort_unstable());
        (!scene.waits.is_empty()).then_some(scene)
    }

    fn cycle(&self, start: ThreadId, first: &Wait) -> Option<Deadlock> {
        let now_ns = match first.end {
            WaitEnd::Pending => first.seen_ns,
            _ => first.seen_ns - SLACK_NS,
        };
        let (mut links, mut thread) = (vec![Link::Lock(first.event)], first.holder);
        while thread != start && links.len() < LONGEST_CYCLE {
            let link;
            (link, thread) = match self.wait_at(thread, now_ns) {
                Some(wait) => (Link::Lock(wait.event), wait.holder),
                None => self.call_at(thread, now_ns, start)?,
            };
            links.push(link);
        }
        // Threads that back off and try again may mean to meet like this.
        let is_through_cuda = links.iter().any(|link| matches!(link, Link::Cuda { .. }));
        let is_pending = |link: &Link| matches!(*link, Link::Lock(event) if matches!(self.trace.host_events[event].kind, HostEventKind::LockWait { end: WaitEnd::Pending, .. }));
        (thread == start && (is_through_cuda || links.iter().all(is_pending))).then(|| Deadlock {
            functions: self.running(now_ns).collect(),
            links,
        })
    }

    fn running(&self, now_ns: i64) -> impl Iterator<Item = (ThreadId, OpId)> {
        self.runs.iter().filter_map(move |(&thread, runs)| {
            let begun = runs.partition_point(|&op| self.trace.ops[op].start_ns <= now_ns);
            let op = *runs[..begun].last()?;
            self.is_running(op, now_ns).then_some((thread, op))
        })
    }

    fn wait_at(&self, thread: ThreadId, now_ns: i64) -> Option<&Wait> {
        let waits = self.waits.get(&thread)?;
        let wait = waits[..waits.partition_point(|wait| wait.since_ns <= now_ns)].last()?;
        (wait.end == WaitEnd::Pending || now_ns <= wait.seen_ns).then_some(wait)
    }

    /// What the thread's call waits for, of that which `start` or another blocked thread holds up.
    fn call_at(&self, thread: ThreadId, now_ns: i64, start: ThreadId) -> Option<(Link, ThreadId)> {
        let (trace, calls) = (self.trace, self.calls.get(&thread)?);
        let begun = &calls[..calls.partition_point(|&(id, _)| trace.calls[id].start_ns <= now_ns)];
        let is_under_way = |&&(id, _): &&(CallId, Node)| {
            trace.calls[id].outcome == Outcome::UNFINISHED || trace.calls[id].end_ns > now_ns
        };
        let mut open = Vec::from_iter(begun.iter().rev().take_while(is_under_way).map(|it| it.1));
        let call = trace.outermost(begun.last()?.0);
        let (mut seen, mut best) = (FxHashSet::default(), None);
        while let Some(node) = open.pop().filter(|_| seen.len() < MOST_NODES) {
            if let Some(op) = self.graph.step(node).op()
                && let Some(next) = self.held_up_by(op, now_ns)
                && (next == start || self.wait_at(next, now_ns).is_some())
            {
                let rank = (next == start, self.is_running(op, now_ns));
                best = best.max(Some((rank, op, next)));
            }
            open.extend((self.graph.predecessors(node).iter()).filter(|&&it| seen.insert(it)));
        }
        best.map(|(_, op, next)| (Link::Cuda { call, op }, next))
    }

    fn is_running(&self, function: OpId, now_ns: i64) -> bool {
        let op = &self.trace.ops[function];
        self.runners.contains_key(&function)
            && op.start_ns <= now_ns
            && (now_ns <= op.end_ns || op.timing == Timing::Running)
    }

    /// The thread without which the operation cannot finish.
    fn held_up_by(&self, op: OpId, now_ns: i64) -> Option<ThreadId> {
        let trace = self.trace;
        if submitted_ns(trace, op) > now_ns {
            return Some(trace.calls[trace.ops[op].call?].thread);
        }
        let runner = self.runners.get(&op).copied();
        match trace.work(op).kind {
            WorkKind::HostFunction if self.is_running(op, now_ns) => runner,
            // Host functions share a thread (F2).
            WorkKind::HostFunction if runner.is_none() || trace.ops[op].start_ns > now_ns => {
                let process = trace.process_of(trace.ops[op].stream);
                let mut busy = self.running(now_ns).map(|(thread, _)| thread);
                runner.or_else(|| busy.find(|&it| trace.threads[it].process == process))
            }
            _ => None,
        }
    }
}
