//! Runs the graph again with other durations and edges, to predict what a change would gain.
//!
//! Everything starts when the last of its dependencies allows. The one that came last in the real
//! run keeps its whole delay, so what the trace cannot explain stays as long as it was. The others
//! are given an ordinary latency. Work of different streams is taken not to compete for the device.

mod host;
#[cfg(test)]
mod tests;

use crate::order::{Edge, Node, submitted_before, submitted_ns};
use crate::timed::{Finishes, LAUNCH_LATENCY_NS, Schedule, has_times};
use host::{HostWait, Threads};
use smallvec::SmallVec;
use std::ops::Range;
use streamscope_trace::{CallId, OpId, ProcessId, StackId, Table, ThreadId};

/// From the end of an operation to the start of one that waited for it.
pub(crate) const DEVICE_LATENCY_NS: i64 = 1_000;
/// The time of what has not been replayed yet, or follows nothing that has times.
const NEVER: i64 = i64::MIN;

/// How a replay differs from the run. Each method's default changes nothing.
pub trait Edits {
    /// How long `op` runs, given that it ran for `ns`.
    fn op_ns(&self, _op: OpId, ns: i64) -> i64 {
        ns
    }

    /// How long a stretch of a thread's own work takes. The results for two neighbouring stretches
    /// must add up to that for both.
    fn host_ns(&self, _thread: ThreadId, stretch: Range<i64>) -> i64 {
        stretch.end - stretch.start
    }

    /// How soon an operation can follow one that it did not have to wait for in the run.
    fn device_latency_ns(&self) -> i64 {
        DEVICE_LATENCY_NS
    }

    /// Whether device work still waits along this edge.
    fn keeps(&self, _edge: Edge, _to: Node) -> bool {
        true
    }

    /// An earlier operation that `op` must now wait for too.
    fn added_before(&self, _op: OpId) -> Option<OpId> {
        None
    }

    /// Whether this outermost call still waits for the device.
    fn blocks(&self, _call: CallId) -> bool {
        true
    }

    /// Whether threads still sleep here until the device wakes them.
    fn sleeps_at(&self, _stack: StackId) -> bool {
        true
    }
}

/// The run as it was.
pub struct Unedited;

impl Edits for Unedited {}

/// The part of a run that is replayed. All before it stays as it was.
#[derive(Debug, Clone)]
pub struct Period {
    /// Of the calls, not of the work that they submit.
    pub span: Range<i64>,
    /// The thread whose loop it is. It must reach the span's end, and only its process counts.
    pub thread: Option<ThreadId>,
}

impl Period {
    pub const WHOLE: Self = Self {
        span: i64::MIN..i64::MAX,
        thread: None,
    };
}

/// A part of a run that is ready to be replayed any number of times.
pub struct Replay<'a> {
    schedule: &'a Schedule<'a>,
    period: Period,
    nodes: Range<Node>,
    ops: Range<usize>,
    /// By the time at which they ended.
    host_waits: Vec<HostWait>,
    /// The last call of each thread that submitted or awaited any work.
    last_calls: Table<ThreadId, Option<CallId>>,
}

/// The times that a replay gives.
#[derive(Debug, Clone)]
pub struct Replayed {
    /// Those of the period, in order. Untimed ones keep the times of the trace.
    pub ops: Vec<Range<i64>>,
    /// How much later than in the run the period ends. A gain is negative.
    pub delay_ns: i64,
}

/// One dependency of something that happens, with its time in the run and in the replay.
#[derive(Clone, Copy)]
struct Input {
    old_ns: i64,
    /// [`NEVER`] once it has been edited away.
    new_ns: i64,
    latency_ns: i64,
}

type Inputs = SmallVec<[Input; 4]>;

/// When what happened at `old_ns` happens now. `delayed` says how long a real delay has become.
fn settle(old_ns: i64, inputs: &[Input], delayed: impl Fn(i64) -> i64) -> Option<i64> {
    let arrival = |input: &Input| input.old_ns.saturating_add(input.latency_ns);
    let last_ns = inputs.iter().map(arrival).max()?;
    let kept = inputs.iter().filter(|input| input.new_ns != NEVER);
    let times = kept.map(|input| {
        let slack_ns = old_ns.saturating_sub(input.old_ns);
        match arrival(input) == last_ns {
            true => input.new_ns + delayed(slack_ns),
            false => input.new_ns + slack_ns.min(input.latency_ns),
        }
    });
    times.max()
}

/// One replay under way.
struct Pass<'a, E> {
    replay: &'a Replay<'a>,
    edits: &'a E,
    threads: Threads<'a, E>,
    /// When each node of the period so far finishes.
    nodes: Vec<i64>,
    /// The times of each operation of the period that has been replayed.
    ops: Vec<Option<Range<i64>>>,
}

impl<'a> Replay<'a> {
    pub fn of(schedule: &'a Schedule<'a>, period: Period) -> Self {
        let Finishes { trace, graph, .. } = schedule.finishes;
        let Range { start, end } = period.span;
        let ops = submitted_before(trace, start)..submitted_before(trace, end);
        let op_at = |node: Node| graph.step(node).op().map(OpId::index);
        let is_inside = |&node: &Node| op_at(node).is_some_and(|op| ops.contains(&op));
        let first = (0..graph.end()).find(is_inside).unwrap_or(graph.end());
        let last = (first..graph.end()).rfind(is_inside).unwrap_or(first);
        let next = (last + 1..graph.end()).find(|&node| op_at(node).is_some());
        let nodes = first..next.unwrap_or(graph.end());

        let called_before = |ns| trace.calls.raw.partition_point(|call| call.start_ns < ns);
        let mut replay = Self {
            host_waits: host::waits(schedule, nodes.clone(), &period.span),
            last_calls: vec![None; trace.threads.len()].into(),
            schedule,
            period,
            nodes,
            ops,
        };
        for id in (called_before(start)..called_before(end)).map(CallId::from) {
            let call = &trace.calls[id];
            let is_own = call.depth == 0 && replay.has(trace.threads[call.thread].process);
            let last = &mut replay.last_calls[call.thread];
            if is_own && (schedule.observed.is_active[id] || last.is_some()) {
                *last = Some(id);
            }
        }
        replay
    }

    fn has(&self, process: ProcessId) -> bool {
        let threads = &self.schedule.finishes.trace.threads;
        (self.period.thread).is_none_or(|own| threads[own].process == process)
    }

    /// The operations that count.
    pub fn ops(&self) -> impl Iterator<Item = OpId> {
        let trace = self.schedule.finishes.trace;
        let all = self.ops.clone().map(OpId::from);
        all.filter(|&op| self.has(trace.process_of(trace.ops[op].stream)))
    }

    /// The threads that count, each with the time up to which it does.
    pub fn threads(&self) -> impl Iterator<Item = (ThreadId, i64)> {
        let (calls, end_ns) = (&self.schedule.finishes.trace.calls, self.period.span.end);
        let all = self.last_calls.iter_enumerated();
        all.filter_map(
            move |(thread, last)| match self.period.thread == Some(thread) {
                true => Some((thread, end_ns)),
                false => Some((thread, calls[(*last)?].end_ns.min(end_ns))),
            },
        )
    }

    /// Takes time in proportion to the period.
    pub fn run(&self, edits: &impl Edits) -> Replayed {
        self.run_moving(edits, &mut [])
    }

    /// Also gives each of `moments`, a time on a thread, the time that it has in the replay.
    pub fn run_moving(&self, edits: &impl Edits, moments: &mut [(ThreadId, i64)]) -> Replayed {
        let Finishes { trace, graph, .. } = self.schedule.finishes;
        let mut pass = Pass {
            replay: self,
            edits,
            threads: Threads::new(trace, edits),
            nodes: Vec::with_capacity(self.nodes.len()),
            ops: vec![None; self.ops.len()],
        };
        let mut waits = self.host_waits.iter().peekable();
        for node in self.nodes.clone() {
            let end_ns = match graph.step(node).op().filter(|&op| has_times(trace, op)) {
                Some(op) if self.ops.contains(&op.index()) => {
                    let submitted_ns = submitted_ns(trace, op);
                    while let Some(wait) = waits.next_if(|wait| wait.end_ns() <= submitted_ns) {
                        pass.host_wait(wait);
                    }
                    pass.op(node, op)
                }
                Some(op) => trace.ops[op].end_ns,
                None => pass.last_of_edges(node),
            };
            pass.nodes.push(end_ns);
        }
        waits.for_each(|wait| pass.host_wait(wait));
        for (thread, time_ns) in moments {
            *time_ns = pass.threads.time(*thread, *time_ns);
        }
        let delay_ns = pass.delay_ns();
        let ops = pass.ops.into_iter().zip(&trace.ops.raw[self.ops.clone()]);
        Replayed {
            ops: (ops.map(|(new, old)| new.unwrap_or(old.start_ns..old.end_ns))).collect(),
            delay_ns,
        }
    }
}

impl<E: Edits> Pass<'_, E> {
    fn edges(&self, node: Node) -> impl Iterator<Item = Input> {
        let arrivals = self.replay.schedule.finishes.arrivals(node);
        let timed = arrivals.filter(|(_, done)| done.op.is_some());
        timed.map(move |(edge, done)| Input {
            old_ns: done.end_ns,
            new_ns: match self.edits.keeps(edge, node) {
                true => self.node_ns(edge.from).unwrap_or(NEVER),
                false => NEVER,
            },
            latency_ns: self.edits.device_latency_ns(),
        })
    }

    fn last_of_edges(&self, node: Node) -> i64 {
        let times = self.edges(node).map(|input| input.new_ns);
        let op = self.replay.schedule.finishes.graph.step(node).op();
        let added = op.and_then(|op| self.end_of(self.edits.added_before(op)?, 0));
        let added = added.map(|input| input.new_ns);
        times.chain(added).max().unwrap_or(NEVER)
    }

    /// When `node` finishes, unless it is still to be replayed.
    fn node_ns(&self, node: Node) -> Option<i64> {
        match node.checked_sub(self.replay.nodes.start) {
            Some(position) => self.nodes.get(position as usize).copied(),
            None => Some(self.replay.schedule.finishes.at(node).end_ns),
        }
    }

    fn end_of(&self, op: OpId, latency_ns: i64) -> Option<Input> {
        let old_ns = self.replay.schedule.finishes.trace.ops[op].end_ns;
        let new_ns = match op.index().checked_sub(self.replay.ops.start) {
            Some(position) => self.ops.get(position)?.as_ref()?.end,
            None => old_ns,
        };
        Some(Input {
            old_ns,
            new_ns,
            latency_ns,
        })
    }

    /// Returns when the operation and all before it have finished.
    fn op(&mut self, node: Node, id: OpId) -> i64 {
        let (trace, observed) = (
            self.replay.schedule.finishes.trace,
            &self.replay.schedule.observed,
        );
        let op = &trace.ops[id];
        let mut inputs: Inputs = self.edges(node).collect();
        let before_ns = inputs.iter().map(|input| input.new_ns).max();
        let queued = observed.queued_behind.get(&id);
        inputs.extend(queued.and_then(|&other| self.end_of(other, DEVICE_LATENCY_NS)));
        if let Some(call) = op.call {
            self.add_submission(call, op.start_ns, &mut inputs);
        }
        let start_ns = settle(op.start_ns, &inputs, |ns| ns).unwrap_or(op.start_ns);
        let added = self.edits.added_before(id);
        let added = added.and_then(|earlier| self.end_of(earlier, DEVICE_LATENCY_NS));
        let start_ns = added.map_or(start_ns, |i| start_ns.max(i.new_ns + i.latency_ns));
        let end_ns = start_ns + self.edits.op_ns(id, op.end_ns - op.start_ns);
        self.ops[id.index() - self.replay.ops.start] = Some(start_ns..end_ns);
        before_ns.map_or(end_ns, |before_ns| before_ns.max(end_ns))
    }

    /// A call that was blocked submitted its work as soon as it began, or once it was released.
    fn add_submission(&self, id: CallId, start_ns: i64, inputs: &mut Inputs) {
        let trace = self.replay.schedule.finishes.trace;
        let (call, outermost) = (&trace.calls[id], trace.outermost(id));
        let released_by = self.replay.schedule.observed.released_by(outermost);
        let old_ns = match released_by {
            Some(_) => call.start_ns,
            None => call.end_ns.min(start_ns),
        };
        inputs.push(Input {
            old_ns,
            new_ns: self.threads.time(call.thread, old_ns),
            latency_ns: LAUNCH_LATENCY_NS,
        });
        let release = released_by.and_then(|op| self.end_of(op, self.edits.device_latency_ns()));
        if let Some(mut release) = release.filter(|release| release.old_ns <= start_ns) {
            if !self.edits.blocks(outermost) {
                release.new_ns = NEVER;
            }
            inputs.push(release);
        }
    }

    fn delay_ns(&self) -> i64 {
        let ops = self.replay.ops().filter_map(|op| self.end_of(op, 0));
        let ops = ops.map(|input| (input.old_ns, input.new_ns));
        let threads = self.replay.threads();
        let threads = threads.map(|(thread, ns)| (ns, self.threads.time(thread, ns)));
        let last = ops
            .chain(threads)
            .reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)));
        last.map_or(0, |(old_ns, new_ns)| new_ns - old_ns)
    }
}
