//! Runs the graph again with other durations and edges, to predict what a change would gain.
//!
//! Everything starts when the last of its dependencies allows. The one that came last in the real
//! run keeps its whole delay, so what the trace cannot explain stays as long as it was. The others
//! are given an ordinary latency. Work of different streams is taken not to compete for the device.

mod host;
#[cfg(test)]
mod tests;

use crate::order::{Edge, Graph, Node};
use crate::timed::{Finishes, LAUNCH_LATENCY_NS, Observed, takes_time};
use crate::waits;
use host::{HostWait, Threads};
use smallvec::SmallVec;
use std::ops::Range;
use streamscope_trace::{CallId, OpId, Table, ThreadId, Timing, Trace};

/// From the end of an operation to the start of one that waited for it.
const DEVICE_LATENCY_NS: i64 = 1_000;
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
}

/// The run as it was.
pub struct Unedited;

impl Edits for Unedited {}

/// A run that is ready to be replayed any number of times.
pub struct Replay<'a> {
    finishes: Finishes<'a>,
    observed: Observed,
    /// By the time at which they ended.
    host_waits: Vec<HostWait>,
    /// The last call of each thread that submitted or awaited any work.
    last_calls: Table<ThreadId, Option<CallId>>,
}

/// The times that a replay gives.
#[derive(Debug, Clone)]
pub struct Replayed {
    /// Untimed operations keep the times of the trace.
    pub ops: Table<OpId, Range<i64>>,
    pub end_ns: i64,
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
    /// When each node so far finishes.
    nodes: Vec<i64>,
    ops: Table<OpId, Range<i64>>,
    is_replayed: Table<OpId, bool>,
}

impl<'a> Replay<'a> {
    pub fn of(trace: &'a Trace, graph: &'a Graph) -> Self {
        let finishes = Finishes::of(trace, graph);
        let observed = waits::observe(&finishes);
        let mut last_calls: Table<_, Option<CallId>> = vec![None; trace.threads.len()].into();
        for (id, call) in trace.calls.iter_enumerated() {
            if observed.is_active[id] || call.depth == 0 && last_calls[call.thread].is_some() {
                last_calls[call.thread] = Some(id);
            }
        }
        Self {
            host_waits: host::waits(&finishes, &observed),
            finishes,
            observed,
            last_calls,
        }
    }

    /// Takes time in proportion to the graph.
    pub fn run(&self, edits: &impl Edits) -> Replayed {
        let Finishes { trace, graph, .. } = self.finishes;
        let mut pass = Pass {
            replay: self,
            edits,
            threads: Threads::new(trace, edits),
            nodes: Vec::with_capacity(graph.end() as usize),
            ops: trace.ops.iter().map(|op| op.start_ns..op.end_ns).collect(),
            is_replayed: vec![false; trace.ops.len()].into(),
        };
        let mut waits = self.host_waits.iter().peekable();
        for (node, step) in graph.nodes() {
            let op = step.op().filter(|&op| {
                trace.ops[op].timing != Timing::Untimed && takes_time(&trace.work(op).kind)
            });
            let end_ns = match op {
                Some(op) => {
                    let submitted_ns = crate::order::submitted_ns(trace, op);
                    while let Some(wait) = waits.next_if(|wait| wait.end_ns() <= submitted_ns) {
                        pass.host_wait(wait);
                    }
                    pass.op(node, op)
                }
                None => pass.last_of_edges(node),
            };
            pass.nodes.push(end_ns);
        }
        waits.for_each(|wait| pass.host_wait(wait));
        Replayed {
            end_ns: pass.end_ns(),
            ops: pass.ops,
        }
    }
}

impl<E: Edits> Pass<'_, E> {
    fn edges(&self, node: Node) -> impl Iterator<Item = Input> {
        let arrivals = self.replay.finishes.arrivals(node);
        let timed = arrivals.filter(|(_, done)| done.op.is_some());
        timed.map(move |(edge, done)| Input {
            old_ns: done.end_ns,
            new_ns: match self.edits.keeps(edge, node) {
                true => self.nodes[edge.from as usize],
                false => NEVER,
            },
            latency_ns: DEVICE_LATENCY_NS,
        })
    }

    fn last_of_edges(&self, node: Node) -> i64 {
        let times = self.edges(node).map(|input| input.new_ns);
        let op = self.replay.finishes.graph.step(node).op();
        let added = op.and_then(|op| self.end_of(self.edits.added_before(op)?, 0));
        let added = added.map(|input| input.new_ns);
        times.chain(added).max().unwrap_or(NEVER)
    }

    fn end_of(&self, op: OpId, latency_ns: i64) -> Option<Input> {
        self.is_replayed[op].then(|| Input {
            old_ns: self.replay.finishes.trace.ops[op].end_ns,
            new_ns: self.ops[op].end,
            latency_ns,
        })
    }

    /// Returns when the operation and all before it have finished.
    fn op(&mut self, node: Node, id: OpId) -> i64 {
        let (trace, observed) = (self.replay.finishes.trace, &self.replay.observed);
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
        (self.ops[id], self.is_replayed[id]) = (start_ns..end_ns, true);
        before_ns.map_or(end_ns, |before_ns| before_ns.max(end_ns))
    }

    /// A call that was blocked submitted its work as soon as it began, or once it was released.
    fn add_submission(&self, id: CallId, start_ns: i64, inputs: &mut Inputs) {
        let trace = self.replay.finishes.trace;
        let (call, outermost) = (&trace.calls[id], trace.outermost(id));
        let released_by = self.replay.observed.released_by(outermost);
        let old_ns = match released_by {
            Some(_) => call.start_ns,
            None => call.end_ns.min(start_ns),
        };
        inputs.push(Input {
            old_ns,
            new_ns: self.threads.time(call.thread, old_ns),
            latency_ns: LAUNCH_LATENCY_NS,
        });
        let release = released_by.and_then(|op| self.end_of(op, DEVICE_LATENCY_NS));
        if let Some(mut release) = release.filter(|release| release.old_ns <= start_ns) {
            if !self.edits.blocks(outermost) {
                release.new_ns = NEVER;
            }
            inputs.push(release);
        }
    }

    /// What only a watchdog does after the rest has ended stays as long as it was.
    fn end_ns(&self) -> i64 {
        let trace = self.replay.finishes.trace;
        let ops = trace.ops.keys().filter_map(|op| self.end_of(op, 0));
        let ops = ops.map(|input| (input.old_ns, input.new_ns));
        let calls = self.replay.last_calls.iter().flatten().map(|&call| {
            let call = &trace.calls[call];
            (call.end_ns, self.threads.time(call.thread, call.end_ns))
        });
        let last = ops.chain(calls).reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)));
        trace.end_ns() + last.map_or(0, |(old_ns, new_ns)| new_ns - old_ns)
    }
}
