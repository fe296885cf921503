//! Gives every nanosecond of a GPU's steps to one use.

use super::activity::{Activity, Doing, Piece, common};
use super::stretches::Stretches;
use super::{Idle, Ledger, Use};
use crate::collectives::is_nccl_kernel;
use crate::stats::{BusyTime, device_of, runs_on_device};
use crate::steps::Steps;
use crate::timed::Schedule;
use crate::waits::Cause;
use std::cmp::Reverse;
use std::ops::Range;
use streamscope_trace::{
    DeviceId, Gpu, OpId, StackId, Table, ThreadId, Timing, Trace, Work, WorkKind,
};

/// The device takes up to this long to start work that is ready.
const LATENCY_NS: i64 = 20_000;
/// How many threads that wait for each other are followed.
const MOST_THREADS: usize = 4;

/// The work that ran on each device.
pub struct Devices<'t> {
    trace: &'t Trace,
    /// By start time.
    ops: Table<DeviceId, Vec<OpId>>,
}

/// Sums for ordinary steps and for slow ones.
struct Sums<'s> {
    steps: &'s Steps,
    slow_from_ns: i64,
    lines: Vec<(Use, [i64; 2])>,
    /// Hears each part too, in order of time.
    stretches: Option<&'s mut Stretches>,
}

impl Sums<'_> {
    fn add(&mut self, used: Use, span: Range<i64>) {
        self.add_at(used, span, None);
    }

    /// `place` is the thread that is to blame, and where it was.
    fn add_at(&mut self, used: Use, span: Range<i64>, place: Option<(ThreadId, Option<StackId>)>) {
        if let Some(stretches) = &mut self.stretches {
            stretches.add(used, span.clone(), place);
        }
        let (ends, mut span) = (&self.steps.done_ns, common(&span, &self.steps.period()));
        while !span.is_empty() {
            let step = ends.partition_point(|&end_ns| end_ns <= span.start);
            let is_slow = ends[step] - ends[step - 1] > self.slow_from_ns;
            let position = self.lines.iter().position(|line| line.0 == used);
            let position = position.unwrap_or_else(|| {
                self.lines.push((used, [0; 2]));
                self.lines.len() - 1
            });
            let end_ns = span.end.min(ends[step]);
            self.lines[position].1[usize::from(is_slow)] += end_ns - span.start;
            span.start = end_ns;
        }
    }
}

pub fn use_of(trace: &Trace, op: OpId) -> Use {
    use_of_work(trace, trace.work(op))
}

fn use_of_work(trace: &Trace, work: &Work) -> Use {
    match work.kind {
        _ if is_nccl_kernel(trace, work) => Use::Communication,
        WorkKind::Kernel(_) | WorkKind::Graph => Use::Compute,
        _ => Use::Copies,
    }
}

impl<'t> Devices<'t> {
    pub fn of(trace: &'t Trace) -> Self {
        // The times move with the ids, since looking them up would miss the cache.
        let mut timed: Table<DeviceId, _> = vec![Vec::new(); trace.devices.len()].into();
        for (id, op) in trace.ops.iter_enumerated() {
            if op.timing != Timing::Untimed && runs_on_device(&trace.works[op.work].kind) {
                timed[device_of(trace, op.stream)].push((op.start_ns, id));
            }
        }
        let by_start = |mut own: Vec<(i64, OpId)>| {
            own.sort_by_key(|&(start_ns, _)| start_ns);
            own.iter().map(|&(_, id)| id).collect()
        };
        let ops = timed.into_iter().map(by_start).collect();
        Self { trace, ops }
    }

    pub fn ops(&self, device: DeviceId) -> &[OpId] {
        &self.ops[device]
    }

    /// When the work of `devices` that passes `filter` ran, as far as it touches `period`.
    pub fn busy(
        &self,
        devices: impl IntoIterator<Item = DeviceId>,
        period: &Range<i64>,
        filter: impl Fn(OpId) -> bool,
    ) -> BusyTime {
        let ops = devices.into_iter().flat_map(|device| &self.ops[device]);
        let spans = ops.filter(|&&op| filter(op)).map(|&op| &self.trace.ops[op]);
        let spans = spans.map(|op| common(&(op.start_ns..op.end_ns), period));
        BusyTime::new(spans.filter(|span| !span.is_empty()).collect())
    }

    /// Those of other processes that are known to be the same GPU.
    pub fn shared_with(&self, device: DeviceId) -> impl Iterator<Item = DeviceId> {
        let gpu = self.trace.devices[device].gpu;
        let is_known = matches!(self.trace.gpus[gpu], Gpu::Uuid(_));
        let all = self.trace.devices.iter_enumerated();
        all.filter_map(move |(id, d)| (is_known && id != device && d.gpu == gpu).then_some(id))
    }
}

struct Sweep<'a> {
    schedule: &'a Schedule<'a>,
    activity: &'a Activity<'a>,
    sums: Sums<'a>,
    others: BusyTime,
}

pub fn of(
    schedule: &Schedule,
    activity: &Activity,
    devices: &Devices,
    device: DeviceId,
    steps: &Steps,
    stretches: Option<&mut Stretches>,
) -> Ledger {
    let (trace, period) = (devices.trace, steps.period());
    let mut sweep = Sweep {
        schedule,
        activity,
        sums: Sums {
            steps,
            slow_from_ns: steps.slow_from_ns(),
            lines: Vec::new(),
            stretches,
        },
        others: devices.busy(devices.shared_with(device), &period, |_| true),
    };
    // Where uses overlap, the first of these counts.
    let mut until_ns = [Use::Compute, Use::Communication, Use::Copies].map(|u| (u, i64::MIN));
    let all = schedule.finishes.graph.collectives();
    // Among many ranks' rows each is a miss of the cache, and a short loop lets those overlap.
    let rows = devices.ops(device).iter().map(|&id| (id, &trace.ops[id]));
    let rows = Vec::from_iter(rows.map(|(id, op)| (id, op.start_ns..op.end_ns, op.work)));
    let used_by = |work| use_of_work(trace, &trace.works[work]);
    let own = (rows.iter()).filter(|row| used_by(row.2) == Use::Communication);
    let waits = own.flat_map(|row| all.served_by(row.0).filter_map(|part| part.waiting()));
    let waiting = BusyTime::new(waits.collect());
    let mut now_ns = period.start;
    for next in rows.iter().map(Some).chain([None]) {
        let start_ns = next.map_or(period.end, |(_, span, _)| span.start.min(period.end));
        for (used, end_ns) in until_ns {
            let end_ns = end_ns.min(start_ns).max(now_ns);
            if used == Use::Communication && now_ns < end_ns {
                for wait in waiting.spans_in(now_ns..end_ns) {
                    sweep.sums.add(used, now_ns..wait.start);
                    now_ns = wait.end;
                    sweep.sums.add(Use::Idle(Idle::Straggler), wait);
                }
            }
            sweep.sums.add(used, now_ns..end_ns);
            now_ns = end_ns;
        }
        if now_ns < start_ns {
            sweep.idle(now_ns..start_ns, next.map(|row| row.0));
            now_ns = start_ns;
        }
        if let Some((_, span, work)) = next {
            let used = used_by(*work);
            for (_, end_ns) in until_ns.iter_mut().filter(|entry| entry.0 == used) {
                *end_ns = span.end.max(*end_ns);
            }
        }
    }
    let mut lines = sweep.sums.lines;
    lines.sort_by_key(|&(_, [usual_ns, slow_ns])| Reverse(usual_ns + slow_ns));
    Ledger {
        device,
        lines: (lines.iter().map(|&(used, ns)| (used, ns[0] + ns[1]))).collect(),
        in_slow_steps: lines.iter().map(|&(_, ns)| ns[1]).collect(),
    }
}

impl Sweep<'_> {
    /// The device ran nothing of ours in `gap`, and then `next`.
    fn idle(&mut self, gap: Range<i64>, next: Option<OpId>) {
        let theirs: Vec<_> = self.others.spans_in(gap.clone()).collect();
        let mut now_ns = gap.start;
        for span in theirs {
            self.explain(now_ns..span.start, next);
            now_ns = span.end;
            self.sums.add(Use::OtherProcess, span);
        }
        self.explain(now_ns..gap.end, next);
    }

    fn explain(&mut self, gap: Range<i64>, next: Option<OpId>) {
        let Schedule { finishes, observed } = self.schedule;
        let trace = finishes.trace;
        if gap.end - gap.start <= LATENCY_NS {
            return self.sums.add(Use::Idle(Idle::LaunchBound), gap);
        }
        let Some(id) = next else {
            return self.on_host(self.sums.steps.thread, gap, MOST_THREADS);
        };
        let op = &trace.ops[id];
        let mut now_ns = gap.start;
        let mut upto = |time_ns: i64| {
            let start_ns = now_ns;
            now_ns = time_ns.clamp(now_ns, gap.end);
            start_ns..now_ns
        };
        let mut ready_ns = i64::MIN;
        if let Some(call) = op.call.map(|call| &trace.calls[trace.outermost(call)]) {
            ready_ns = call.end_ns;
            self.on_host(call.thread, upto(call.end_ns), MOST_THREADS);
        }
        if let Some(last) = finishes.followed(id) {
            let cause = match trace.work(last).kind {
                WorkKind::HostFunction => Cause::HostFunction,
                _ => Cause::EventWait,
            };
            ready_ns = ready_ns.max(trace.ops[last].end_ns);
            self.sums
                .add(Use::Idle(Idle::Stall(cause)), upto(trace.ops[last].end_ns));
        }
        let latency = upto(ready_ns.max(gap.start) + LATENCY_NS);
        self.sums.add(Use::Idle(Idle::LaunchBound), latency);
        let rest = match observed.behind_blind_wait.contains(&id) {
            true => Use::Idle(Idle::Stall(Cause::ValueWait)),
            false => Use::Unexplained,
        };
        self.sums.add(rest, upto(gap.end));
    }

    fn on_host(&mut self, thread: ThreadId, span: Range<i64>, depth: usize) {
        let mut pieces = Vec::new();
        self.activity.pieces(thread, span, &mut pieces);
        for Piece { span, doing } in pieces {
            match doing {
                Doing::Own { cause, stack, .. } => {
                    self.sums
                        .add_at(Use::Idle(cause), span, Some((thread, stack)));
                }
                Doing::WaitingFor(other) if depth > 0 => self.on_host(other, span, depth - 1),
                Doing::WaitingFor(_) => self.sums.add(Use::Unexplained, span),
            }
        }
    }
}
