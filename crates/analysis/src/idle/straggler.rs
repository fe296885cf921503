//! What a rank that others wait for does more of than they do, and the step without that wait.
//!
//! Ranks leave a collective together. So whatever makes one late for the next shows as a difference
//! between its time and that of a rank which waited, line by line.

use super::activity::{Activity, Doing, Evidence, common};
use super::ledger::{Devices, use_of};
use super::lines::{Lines, Path, hottest};
use super::predict::{Change, Predictor};
use super::{Idle, Opportunity, Use};
use crate::collectives::{Collectives, Part};
use crate::stats::BusyTime;
use crate::timed::has_times;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::cmp::Reverse;
use std::ops::Range;
use streamscope_trace::{DeviceId, NameId, StackId, ThreadId, ThreadState};

/// In hundredths of a step: a shorter wait is jitter, and a smaller gain is not worth a word.
const LEAST_WAIT_PERCENT: i64 = 1;
const LEAST_GAIN_PERCENT: i64 = 2;
/// A line explains the waits if it has this many hundredths of them, and likewise a rank.
const TELLING_PERCENT: i64 = 25;

/// Who comes late, and why.
#[derive(Debug, Clone)]
pub struct Late {
    /// The one that is waited for longest comes first.
    pub devices: Vec<DeviceId>,
    /// What they do at the opportunity's line. The trace may not show it.
    pub doing: Option<Use>,
}

/// A line, or in a trace without stacks a name.
type Place = (Option<Path>, Option<NameId>);

/// How much more time the late ranks spend in one place.
#[derive(Default)]
struct Excess {
    ns: i64,
    line: Option<StackId>,
    uses: Vec<(Use, i64)>,
    /// Of the late ranks alone.
    stacks: IndexMap<StackId, i64, FxBuildHasher>,
    sampled_ns: i64,
    asleep_ns: i64,
}

type Profile = IndexMap<Place, Excess, FxBuildHasher>;

struct Comparison<'a> {
    predictor: &'a Predictor<'a>,
    activity: &'a Activity<'a>,
    devices: &'a Devices<'a>,
    lines: Lines<'a>,
    on_host: Profile,
    on_device: Profile,
    /// How much longer the late GPUs ran nothing.
    idle_ns: i64,
}

/// `device` is that of the predictor's process which waits.
pub fn find(
    predictor: &Predictor,
    activity: &Activity,
    devices: &Devices,
    all: &Collectives,
    device: DeviceId,
    unrecorded_ns: i64,
) -> Option<Opportunity> {
    let trace = predictor.trace;
    let parts = predictor.ops.iter().flat_map(|&op| all.served_by(op));
    let mut parts = Vec::from_iter(parts.filter(|p| p.device == Some(device) && p.waited_ns > 0));
    parts.sort_by_key(|part| part.waiting().map(|span| span.end));
    let awaited = |part: &Part| all.part(part.waited_for?).device;
    let late = late_devices(
        parts
            .iter()
            .filter_map(|p| Some((awaited(p)?, p.waited_ns))),
    );
    let (change, waited_ns) = without_waits(all, &parts, &late);
    let least_ns = unrecorded_ns / 100 * LEAST_GAIN_PERCENT;
    if predictor.per_step(waited_ns) <= least_ns {
        return None;
    }

    // Each stretch up to a notable wait, and what follows the last, goes to the rank waited for.
    let notable = parts
        .iter()
        .filter(|part| part.waited_ns >= unrecorded_ns / 100 * LEAST_WAIT_PERCENT);
    let turns = notable.filter_map(|part| Some((awaited(part)?, part.waiting()?.end)));
    let mut turns = Vec::from_iter(turns.filter(|turn| late.contains(&turn.0)));
    turns.last_mut()?.1 = predictor.device.end;
    let mut comparison = Comparison::new(predictor, activity, devices);
    let (mut stretches, mut since_ns) = (Vec::new(), predictor.device.start);
    for (other, until_ns) in turns {
        let until_ns = until_ns.clamp(since_ns, predictor.device.end);
        stretches.push((other, std::mem::replace(&mut since_ns, until_ns)..until_ns));
    }
    comparison.add(device, -1, std::slice::from_ref(&predictor.device));
    for &other in &late {
        let own = stretches.iter().filter(|stretch| stretch.0 == other);
        let own = BusyTime::new(own.map(|stretch| stretch.1.clone()).collect());
        comparison.add(
            other,
            1,
            &Vec::from_iter(own.spans_in(predictor.device.clone())),
        );
    }

    let Comparison {
        mut lines,
        on_host,
        on_device,
        idle_ns,
        ..
    } = comparison;
    let is_on_device = on_device.values().map(|excess| excess.ns).sum::<i64>() > idle_ns;
    let profile = if is_on_device { on_device } else { on_host };
    let explained_ns: i64 = profile.values().map(|excess| excess.ns.max(0)).sum();
    let is_telling = |ns: i64| ns >= waited_ns / 100 * TELLING_PERCENT;
    let largest = profile.into_iter().max_by_key(|(_, excess)| excess.ns);
    // A larger batch adds a little to every line.
    let largest = largest
        .filter(|(_, excess)| is_telling(excess.ns) || is_on_device && is_telling(explained_ns));
    // Ranks that take turns on one GPU wait for each other with no fault of either.
    let is_shared = devices
        .shared_with(device)
        .any(|other| late.contains(&other));
    let least_step_ns = match (&largest, is_shared) {
        (None, true) => return None,
        (_, true) => unrecorded_ns - predictor.per_step(explained_ns),
        (_, false) => 0,
    };
    let predicted_step_ns = predictor.step_ns(&change).max(least_step_ns);
    let ((_, inside), excess) = largest.unwrap_or_default();
    let weights = Vec::from_iter(excess.stacks);
    (unrecorded_ns - predicted_step_ns > least_ns).then(|| Opportunity {
        cause: Idle::Straggler,
        line: excess.line,
        shared: lines.shared(&weights, 50).or(excess.line),
        inside,
        hot: hottest(trace, &weights, excess.line).filter(|_| excess.sampled_ns > 0),
        stall: None,
        is_sampled: excess.sampled_ns > 0,
        at_line: 1.0,
        is_waiting: 2 * excess.asleep_ns > excess.sampled_ns,
        thread_ns: predictor.per_step(excess.ns),
        idle_ns: predictor.per_step(waited_ns),
        predicted_step_ns,
        change,
        late: Some(Late {
            devices: late,
            doing: excess
                .uses
                .iter()
                .max_by_key(|entry| entry.1)
                .map(|entry| entry.0),
        }),
    })
}

fn late_devices(waits: impl Iterator<Item = (DeviceId, i64)>) -> Vec<DeviceId> {
    let mut sums: IndexMap<DeviceId, i64, FxBuildHasher> = IndexMap::default();
    waits.for_each(|(device, ns)| *sums.entry(device).or_default() += ns);
    sums.sort_by_key(|_, &ns| Reverse(ns));
    let least_ns = sums.first().map_or(0, |(_, ns)| ns / 100 * TELLING_PERCENT);
    sums.retain(|_, ns| *ns >= least_ns);
    sums.into_keys().collect()
}

/// Cuts the edges from the `late` ranks: each of `parts` then waits for the last of the others.
/// Also gives the time that this takes out of them.
fn without_waits(all: &Collectives, parts: &[&Part], late: &[DeviceId]) -> (Change, i64) {
    let (mut change, mut saved_ns) = (Change::default(), 0);
    let late = FxHashSet::from_iter(late.iter().copied());
    for part in parts {
        let Some(((op, span), waiting)) = part.op.zip(part.span.clone()).zip(part.waiting()) else {
            continue;
        };
        let others = all.parts_of(all.meeting(part)).iter();
        let punctual =
            others.filter(|other| other.device.is_some_and(|device| !late.contains(&device)));
        let arrivals = punctual.filter_map(|other| Some(other.span.as_ref()?.start));
        let met_ns = arrivals
            .filter(|&ns| ns <= waiting.end)
            .fold(span.start, i64::max);
        saved_ns += waiting.end - met_ns;
        change.ops.insert(
            op,
            1.0 - (waiting.end - met_ns) as f64 / (span.end - span.start) as f64,
        );
    }
    (change, saved_ns)
}

impl Excess {
    /// A late rank's time is positive.
    fn add(&mut self, used: Use, ns: i64, line: Option<StackId>, stack: Option<StackId>) {
        self.ns += ns;
        self.line = self.line.or(line);
        match self.uses.iter_mut().find(|entry| entry.0 == used) {
            Some(entry) => entry.1 += ns,
            None => self.uses.push((used, ns)),
        }
        if let Some(stack) = stack.filter(|_| ns > 0) {
            *self.stacks.entry(stack).or_default() += ns;
        }
    }
}

impl<'a> Comparison<'a> {
    fn new(predictor: &'a Predictor, activity: &'a Activity, devices: &'a Devices) -> Self {
        let trace = predictor.trace;
        let mut lines = Lines::new(&trace.stacks);
        let work = predictor.ops.iter().filter(|&&op| has_times(trace, op));
        work.for_each(|&op| lines.add_launch(trace.ops[op].stack));
        Self {
            predictor,
            activity,
            devices,
            lines,
            on_host: Profile::default(),
            on_device: Profile::default(),
            idle_ns: 0,
        }
    }

    /// Adds, or with a `sign` of -1 takes away, what a GPU and the threads that feed it did in
    /// `spans`, which are sorted.
    fn add(&mut self, device: DeviceId, sign: i64, spans: &[Range<i64>]) {
        let (trace, period) = (self.predictor.trace, &self.predictor.device);
        let inside = BusyTime::new(spans.to_vec());
        let mut threads = Vec::new();
        for &id in self.devices.ops(device) {
            let op = &trace.ops[id];
            if common(&(op.start_ns..op.end_ns), period).is_empty() {
                continue;
            }
            let thread = op.call.map(|call| trace.calls[call].thread);
            threads.extend(thread.filter(|thread| !threads.contains(thread)));
            let (used, ns) = (use_of(trace, id), inside.within(op.start_ns..op.end_ns));
            if used != Use::Communication {
                let line = self.lines.charged(op.stack);
                let place = (
                    line.map(|line| line.0),
                    line.is_none().then(|| trace.work(id).name),
                );
                let excess = self.on_device.entry(place).or_default();
                excess.add(used, sign * ns, line.map(|line| line.1), op.stack);
            }
        }
        let busy = self.devices.busy([device], period, |_| true);
        for span in spans {
            self.idle_ns += sign * (span.end - span.start - busy.within(span.clone()));
            for &thread in &threads {
                self.add_thread(thread, sign, span.clone());
            }
        }
    }

    fn add_thread(&mut self, thread: ThreadId, sign: i64, span: Range<i64>) {
        let mut pieces = Vec::new();
        self.activity.pieces(thread, span, &mut pieces);
        for piece in pieces {
            let Doing::Own {
                cause,
                stack,
                evidence,
            } = piece.doing
            else {
                continue;
            };
            if matches!(cause, Idle::Stall(_)) {
                continue;
            }
            let (line, ns) = (self.lines.charged(stack), piece.span.end - piece.span.start);
            let around = || self.activity.around(thread, &piece.span, evidence);
            // The collector interrupts any line.
            let place = match cause {
                Idle::GarbageCollection => (Some(Path::MAX), None),
                _ => (
                    line.map(|line| line.0),
                    line.is_none().then(around).flatten(),
                ),
            };
            let excess = self.on_host.entry(place).or_default();
            excess.add(Use::Idle(cause), sign * ns, line.map(|line| line.1), stack);
            if let (Evidence::Sample(state), 1) = (evidence, sign) {
                excess.sampled_ns += ns;
                excess.asleep_ns += ns * i64::from(state != ThreadState::Running);
            }
        }
    }
}
