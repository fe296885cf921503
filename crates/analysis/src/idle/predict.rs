//! Replays a stretch of the steps with a change, and says how long a step then takes.

use super::activity::{Activity, Doing, Piece, common};
use super::ledger::{Devices, use_of};
use super::{Idle, Use, node_timing};
use crate::order::{Edge, EdgeKind, Node, submitted_before, submitted_ns};
use crate::replay::{DEVICE_LATENCY_NS, Edits, Period, Replay, Replayed};
use crate::steps::Steps;
use crate::timed::Schedule;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use streamscope_trace::{CallId, OpId, SliceKind, StackId, ThreadId, Trace, WorkKind};

/// Of longer runs, only about this many operations from the middle are replayed.
const MOST_OPS: usize = 60_000;
/// And as many again for each further process, up to so many.
const MOST_RANKS: usize = 16;
/// Between two nodes of a CUDA graph, beyond what CUPTI counts as the kernels' own time.
const GRAPH_LATENCY_NS: i64 = 100;
/// A kernel of this many blocks leaves no room for another beside it.
const FILLS_DEVICE: u64 = 128;

/// How a predicted run differs from the real one.
#[derive(Debug, Clone, Default)]
pub struct Change {
    /// Stretches of threads, each with what is left of its time.
    pub host: Vec<(ThreadId, Range<i64>, f64)>,
    /// What is left of each operation's time.
    pub ops: FxHashMap<OpId, f64>,
    /// Outermost calls that no longer wait for the device.
    pub unblocked: FxHashSet<CallId>,
    /// Places at which threads no longer sleep until the device wakes them.
    pub awake: FxHashSet<StackId>,
    pub without_legacy_barrier: bool,
    pub as_graph: bool,
}

impl Change {
    pub fn add(&mut self, other: &Self) {
        self.host.extend_from_slice(&other.host);
        for (&op, factor) in &other.ops {
            *self.ops.entry(op).or_insert(1.0) *= factor;
        }
        self.unblocked.extend(&other.unblocked);
        self.awake.extend(&other.awake);
        self.without_legacy_barrier |= other.without_legacy_barrier;
        self.as_graph |= other.as_graph;
    }
}

/// A thread's time as it would be: at each bend the old time, the new one, and the pace after it.
struct Warp(Vec<(i64, f64, f64)>);

impl Warp {
    /// Where stretches overlap, their factors multiply.
    fn new(stretches: Vec<(Range<i64>, f64)>) -> Self {
        let ends = (stretches.iter()).flat_map(|(s, f)| [(s.start, true, *f), (s.end, false, *f)]);
        let mut ends: Vec<_> = ends.collect();
        ends.sort_by_key(|&(time_ns, opens, _)| (time_ns, opens));
        let (mut warp, mut open) = (Self(Vec::with_capacity(ends.len())), Vec::new());
        for (time_ns, opens, factor) in ends {
            match open.iter().position(|&other| other == factor) {
                Some(position) if !opens => _ = open.swap_remove(position),
                _ => open.push(factor),
            }
            let new_ns = warp.at_bend(warp.0.len(), time_ns);
            warp.0.push((time_ns, new_ns, open.iter().product()));
        }
        warp
    }

    fn at_bend(&self, passed: usize, time_ns: i64) -> f64 {
        let last = self.0[..passed].last();
        last.map_or(time_ns as f64, |&(old_ns, new_ns, pace)| {
            new_ns + (time_ns - old_ns) as f64 * pace
        })
    }

    fn at(&self, time_ns: i64) -> i64 {
        self.at_bend(self.0.partition_point(|bend| bend.0 <= time_ns), time_ns) as i64
    }
}

struct Applied<'a> {
    change: &'a Change,
    unrecorded: &'a Change,
    warps: FxHashMap<ThreadId, Warp>,
}

impl Edits for Applied<'_> {
    fn op_ns(&self, op: OpId, ns: i64) -> i64 {
        let factors = [self.unrecorded, self.change].map(|change| change.ops.get(&op));
        (factors.into_iter().flatten()).fold(ns, |ns, factor| (ns as f64 * factor) as i64)
    }

    fn host_ns(&self, thread: ThreadId, stretch: Range<i64>) -> i64 {
        match self.warps.get(&thread) {
            Some(warp) => warp.at(stretch.end) - warp.at(stretch.start),
            None => stretch.end - stretch.start,
        }
    }

    fn device_latency_ns(&self) -> i64 {
        match self.change.as_graph {
            true => GRAPH_LATENCY_NS,
            false => DEVICE_LATENCY_NS,
        }
    }

    fn keeps(&self, edge: Edge, _: Node) -> bool {
        !(self.change.without_legacy_barrier && edge.kind == EdgeKind::Legacy)
    }

    fn blocks(&self, call: CallId) -> bool {
        !self.change.unblocked.contains(&call)
    }

    fn sleeps_at(&self, stack: StackId) -> bool {
        !self.change.awake.contains(&stack)
    }
}

/// A replay, and the stretch of the run that it covers.
pub struct Predictor<'a> {
    pub trace: &'a Trace,
    replay: Replay<'a>,
    /// What is replayed, on the host and on the device.
    pub host: Range<i64>,
    pub device: Range<i64>,
    /// How many steps that is. It is a fraction when a part of one is replayed.
    pub steps: f64,
    /// What the threads that feed the GPU did in it.
    pub pieces: Vec<(ThreadId, Piece)>,
    /// The process's operations that were submitted in it.
    pub ops: Vec<OpId>,
    /// Those that fill their device, and the time for which they did.
    filling: (Vec<OpId>, i64),
    /// Takes the recorder's own cost out.
    unrecorded: Change,
    /// How much of that, in a mean step, comes of timing each node of a graph.
    pub node_timing_ns: i64,
}

/// The middle of the steps, as times on the host and on the device.
fn sample(trace: &Trace, steps: &Steps) -> [Range<i64>; 2] {
    let before = |time_ns| submitted_before(trace, time_ns);
    let (first, end) = (
        before(steps.host_ns[0]),
        before(steps.host_ns[steps.count()]),
    );
    // The other ranks' operations are replayed too, and must not crowd out whole steps.
    let most = MOST_OPS * trace.cuda_processes().take(MOST_RANKS).count().max(1);
    let kept = (steps.count() * most / (end - first).max(1)).min(steps.count());
    if kept > 0 {
        let start = (steps.count() - kept) / 2;
        return [&steps.host_ns, &steps.done_ns].map(|times| times[start]..times[start + kept]);
    }
    let start = first + (end - first - MOST_OPS) / 2;
    let [first, last] = [start, start + MOST_OPS].map(|index| OpId::from(index.min(end - 1)));
    let host = submitted_ns(trace, first)..submitted_ns(trace, last);
    let device = trace.ops[first].start_ns..trace.ops[last].start_ns;
    [host, device]
}

/// How much longer a thread takes to launch under `record` than alone: see `docs/performance.md`.
fn slowdown_of_launches(trace: &Trace, steps: &Steps, ops: &[OpId]) -> f64 {
    let is_python = |&op: &OpId| {
        trace
            .stacks
            .frames(trace.ops[op].stack)
            .any(|f| f.is_python)
    };
    if !trace.capabilities(steps.process).addresses {
        1.0
    } else if !ops.iter().take(100).any(is_python) {
        1.6
    } else if trace.slices.iter().any(|s| s.kind == SliceKind::Operator) {
        1.5
    } else {
        1.2
    }
}

impl<'a> Predictor<'a> {
    pub fn new(
        schedule: &'a Schedule<'a>,
        activity: &Activity,
        devices: &Devices,
        steps: &Steps,
    ) -> Self {
        let trace = schedule.finishes.trace;
        let [host, device] = sample(trace, steps);
        let replay = Replay::of(
            schedule,
            Period {
                span: host.clone(),
                thread: Some(steps.thread),
            },
        );
        let mut pieces = Vec::new();
        for (thread, until_ns) in replay.threads() {
            let mut own = Vec::new();
            activity.pieces(thread, host.start..until_ns, &mut own);
            pieces.extend(own.into_iter().map(|piece| (thread, piece)));
        }
        let ops: Vec<_> = replay.ops().collect();
        let fills = |op: OpId| {
            matches!(&trace.work(op).kind, WorkKind::Kernel(kernel)
                if kernel.grid.iter().map(|&n| u64::from(n)).product::<u64>() >= FILLS_DEVICE)
                && use_of(trace, op) == Use::Compute
        };
        let own = trace.devices.iter_enumerated();
        let own = own.filter(|(_, d)| d.process == steps.process);
        let filled = own.map(|(id, _)| devices.busy([id], &device, fills).total_ns());
        let filling = ops.iter().copied().filter(|&op| fills(op)).collect();

        let factor = 1.0 / slowdown_of_launches(trace, steps, &ops);
        let launching = pieces.iter().filter(|(_, piece)| {
            matches!(
                piece.doing,
                Doing::Own {
                    cause: Idle::LaunchBound,
                    ..
                }
            )
        });
        let launching = launching.map(|(thread, piece)| (*thread, piece.span.clone(), factor));
        let launching = Vec::from_iter(launching);
        let mut predictor = Self {
            trace,
            steps: (device.end - device.start).max(1) as f64 / steps.mean_ns().max(1) as f64,
            unrecorded: Change::default(),
            node_timing_ns: 0,
            filling: (filling, filled.max().unwrap_or(0)),
            replay,
            host,
            device,
            pieces,
            ops,
        };
        predictor.take_out_node_timing();
        predictor.unrecorded.host.extend(launching);
        predictor
    }

    fn take_out_node_timing(&mut self) {
        let left = node_timing::remainders(self.trace, &self.ops);
        if !left.nodes.is_empty() {
            let recorded_ns = self.step_ns(&Change::default());
            self.unrecorded.host = left.calls;
            self.unrecorded.ops.extend(left.nodes);
            self.node_timing_ns = recorded_ns - self.step_ns(&Change::default());
        }
    }

    pub fn per_step(&self, ns: i64) -> i64 {
        (ns as f64 / self.steps) as i64
    }

    /// When the work would run with `change`, and without the recorder. Moves `moments` likewise.
    pub fn replayed(&self, change: &Change, moments: &mut [(ThreadId, i64)]) -> Replayed {
        self.replay.run_moving(&self.applied(change), moments)
    }

    fn applied<'c>(&'c self, change: &'c Change) -> Applied<'c> {
        let mut stretches: FxHashMap<ThreadId, Vec<(Range<i64>, f64)>> = FxHashMap::default();
        for source in [&self.unrecorded, change] {
            let mut previous = None;
            for (thread, span, factor) in &source.host {
                let (own, span) = (
                    stretches.entry(*thread).or_default(),
                    common(span, &self.host),
                );
                let is_same = previous.replace((thread, factor)) == Some((thread, factor));
                match own.last_mut() {
                    Some((last, f)) if is_same && f == factor && last.end == span.start => {
                        last.end = span.end.max(last.end);
                    }
                    _ if span.is_empty() => {}
                    _ => own.push((span, *factor)),
                }
            }
        }
        let warps = stretches.into_iter().map(|(t, own)| (t, Warp::new(own)));
        Applied {
            change,
            unrecorded: &self.unrecorded,
            warps: warps.collect(),
        }
    }

    /// The mean step of the program with `change`, and without the recorder.
    pub fn step_ns(&self, change: &Change) -> i64 {
        let edits = self.applied(change);
        let length_ns = self.device.end - self.device.start + self.replay.run(&edits).delay_ns;
        self.per_step(length_ns.max(self.floor_ns(&edits)).max(0))
    }

    /// The replay lets streams overlap freely, which kernels that fill the device cannot.
    fn floor_ns(&self, edits: &Applied) -> i64 {
        let (ops, filled_ns) = &self.filling;
        let (mut old_ns, mut new_ns) = (0, 0);
        for &op in ops {
            let ns = self.trace.ops[op].end_ns - self.trace.ops[op].start_ns;
            (old_ns, new_ns) = (old_ns + ns, new_ns + edits.op_ns(op, ns));
        }
        (*filled_ns as f64 * new_ns as f64 / old_ns.max(1) as f64) as i64
    }
}
