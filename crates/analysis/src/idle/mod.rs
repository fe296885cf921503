//! Why the GPU was idle in the steps, and what each fix would gain.
//!
//! [`activity`] says what a thread was doing at any moment. The [`ledger`] asks that of the thread
//! that fed the GPU next. [`opportunities`] groups the same pieces by cause and line, and has
//! [`predict`] replay the graph without each group.

mod activity;
mod forecast;
mod ledger;
mod lines;
mod node_timing;
mod opportunities;
mod pinning;
mod predict;
mod straggler;
mod stretches;
mod study;
#[cfg(test)]
mod tests;
mod what_if;

pub use forecast::{Forecast, Moved, Original, Target, Wish};
pub use ledger::use_of;
pub use lines::Hot;
pub use straggler::Late;
pub use stretches::Stretch;
pub use study::Study;
pub use what_if::{Answer, Meaning, Question};

use crate::Launchers;
use crate::collectives::Ranks;
use crate::steps::{Focus, Steps};
use crate::timed::{Schedule, has_times};
use crate::waits::{Cause, Waits};
use activity::Activity;
use ledger::Devices;
use predict::{Change, Predictor};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use streamscope_trace::{DeviceId, NameId, OpId, StackId};

/// What the thread that would feed the GPU next was doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Idle {
    DataLoading,
    HostCode,
    GarbageCollection,
    Gil,
    HostWait,
    Compilation,
    LaunchBound,
    /// In a collective that another rank had not reached.
    Straggler,
    Stall(Cause),
}

/// A line of a ledger.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Compute,
    /// While no kernel computes.
    Communication,
    /// And memsets, while no kernel runs.
    Copies,
    /// Another process of the trace had work on the same GPU.
    OtherProcess,
    Idle(Idle),
    /// Work was ready, as far as the trace shows, and did not start.
    Unexplained,
}

impl Idle {
    /// Each has a section of that name in `docs/idle.md` or `docs/stalls.md`.
    pub fn id(self) -> &'static str {
        match self {
            Self::DataLoading => "data-loading",
            Self::HostCode => "host-code",
            Self::GarbageCollection => "garbage-collection",
            Self::Gil => "gil",
            Self::HostWait => "host-wait",
            Self::Compilation => "compilation",
            Self::LaunchBound => "launch-bound",
            Self::Straggler => "straggler",
            Self::Stall(cause) => cause.id(),
        }
    }
}

impl Use {
    pub fn id(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Communication => "communication",
            Self::Copies => "copies",
            Self::OtherProcess => "other-process",
            Self::Idle(cause) => cause.id(),
            Self::Unexplained => "unexplained",
        }
    }

    pub fn is_own_work(self) -> bool {
        matches!(self, Self::Compute | Self::Communication | Self::Copies)
    }
}

/// Where the time of one GPU went during the steps of one process.
#[derive(Debug, Clone)]
pub struct Ledger {
    pub device: DeviceId,
    /// Largest first. They sum to the length of the steps.
    pub lines: Vec<(Use, i64)>,
    /// The part of each line that lies in slow steps.
    pub in_slow_steps: Vec<i64>,
}

impl Ledger {
    pub fn sum_ns(&self, filter: impl Fn(Use) -> bool) -> i64 {
        let lines = self.lines.iter().filter(|line| filter(line.0));
        lines.map(|line| line.1).sum()
    }
}

/// One cause at one line. Times are for a mean step.
#[derive(Debug, Clone)]
pub struct Opportunity {
    pub cause: Idle,
    /// It ends in the line to change.
    pub line: Option<StackId>,
    /// The share of its time that is at that line. Some causes are mended on all lines at once.
    pub at_line: f64,
    /// The frames that most of its time shares.
    pub shared: Option<StackId>,
    /// The operator, range or call that stands for the line in a trace without stacks.
    pub inside: Option<NameId>,
    pub hot: Option<Hot>,
    /// An index into [`Waits::stalls`], if the cause is a stall's.
    pub stall: Option<u32>,
    /// Otherwise host code has the line of the call that follows it.
    pub is_sampled: bool,
    /// The thread mostly slept.
    pub is_waiting: bool,
    pub thread_ns: i64,
    /// The part of that in which the GPU ran nothing.
    pub idle_ns: i64,
    pub predicted_step_ns: i64,
    /// What was replayed, so that it can be drawn.
    change: Change,
    /// For a straggler. The line and `thread_ns` are then the late rank's, and `idle_ns` is the wait.
    pub late: Option<Late>,
}

/// The steps that differ from the median one.
#[derive(Debug, Clone, Copy)]
pub struct SlowSteps {
    pub count: usize,
    pub mean_ns: i64,
    /// The line of the ledger that grows most in such a step, and by how much.
    pub because: (Use, i64),
}

/// What sets the pace of a run.
#[derive(Debug, Clone)]
pub struct Pace {
    /// Those of the process that computes most, of those that are not late. The rest speaks of them, unless it says otherwise.
    pub steps: Steps,
    /// The user chose them, so what comes before need not be start-up.
    pub is_focused: bool,
    /// Of every GPU of every process in focus. The first is that process's busiest.
    pub ledgers: Vec<Ledger>,
    pub slow_steps: Option<SlowSteps>,
    pub start_up_compilation_ns: i64,
    /// The mean step without the recorder's own cost.
    pub unrecorded_step_ns: i64,
    /// The part of that cost which comes of timing each node of a graph.
    pub node_timing_ns: i64,
    /// The greatest gain first.
    pub opportunities: Vec<Opportunity>,
    /// How many of the first were tried together, and the step that they give.
    pub together: Option<(usize, i64)>,
    /// Time in a mean step by the name of a kernel or copy, largest first.
    pub works: Vec<(NameId, i64)>,
    /// The same by the operator that launched them.
    pub operators: Vec<(NameId, i64)>,
    pub answer: Option<Answer>,
}

pub(crate) fn slow_steps(steps: &Steps, ledger: &Ledger) -> Option<SlowSteps> {
    let slow_from_ns = steps.slow_from_ns();
    let slow = steps.lengths_ns().filter(|&ns| ns > slow_from_ns);
    let count = Some(slow.clone().count() as i64).filter(|&count| count > 0)?;
    let usual = steps.count() as i64 - count;
    let lines = ledger.lines.iter().zip(&ledger.in_slow_steps);
    let growth =
        lines.map(|(&(used, ns), slow_ns)| (used, slow_ns / count - (ns - slow_ns) / usual));
    Some(SlowSteps {
        count: count as usize,
        mean_ns: slow.sum::<i64>() / count,
        because: growth.max_by_key(|&(_, ns)| ns)?,
    })
}

/// The device's time in a mean step by `name_of`, largest first.
fn largest(predictor: &Predictor, name_of: impl Fn(OpId) -> Option<NameId>) -> Vec<(NameId, i64)> {
    let (trace, mut sums) = (predictor.trace, FxHashMap::default());
    for &op in predictor.ops.iter().filter(|&&op| has_times(trace, op)) {
        if let Some(name) = name_of(op) {
            *sums.entry(name).or_default() += trace.ops[op].end_ns - trace.ops[op].start_ns;
        }
    }
    let sums = sums
        .into_iter()
        .map(|(name, ns)| (name, predictor.per_step(ns)));
    let mut sums = Vec::from_iter(sums);
    sums.sort_unstable_by_key(|&(name, ns)| (Reverse(ns), name));
    sums
}

fn ledgers(
    schedule: &Schedule,
    activity: &Activity,
    devices: &Devices,
    all_steps: &[Steps],
) -> Vec<Ledger> {
    let all = schedule.finishes.trace.devices.iter_enumerated();
    let ledgers = all.filter_map(|(id, device)| {
        let own = all_steps.binary_search_by_key(&device.process, |steps| steps.process);
        let own = own.ok().filter(|_| !devices.ops(id).is_empty())?;
        Some(ledger::of(
            schedule,
            activity,
            devices,
            id,
            &all_steps[own],
            None,
        ))
    });
    ledgers.collect()
}

/// What adds up over the parts of a run: the ledgers, and the longest compiling in start-up.
pub(crate) fn sums(schedule: &Schedule, waits: &Waits, all_steps: &[Steps]) -> (Vec<Ledger>, i64) {
    let trace = schedule.finishes.trace;
    let activity = Activity::of(trace, &schedule.observed, waits);
    let compiling_ns = (all_steps.iter())
        .map(|steps| activity.inside(steps.thread, Idle::Compilation, i64::MIN..steps.host_ns[0]));
    let ledgers = ledgers(schedule, &activity, &Devices::of(trace), all_steps);
    (ledgers, compiling_ns.max().unwrap_or(0))
}

pub(crate) fn explain(
    schedule: &Schedule,
    waits: &Waits,
    launchers: &Launchers,
    ranks: &Ranks,
    all_steps: Vec<Steps>,
    focus: &Focus,
    questions: &[Question],
) -> Option<Pace> {
    let trace = schedule.finishes.trace;
    if all_steps.is_empty() {
        return None;
    }
    let activity = Activity::of(trace, &schedule.observed, waits);
    let devices = Devices::of(trace);
    let mut ledgers = ledgers(schedule, &activity, &devices, &all_steps);
    let work_ns = |ledger: &Ledger| ledger.sum_ns(|u| matches!(u, Use::Compute | Use::Copies));
    let is_punctual = ranks.is_punctual();
    let busiest = (0..ledgers.len())
        .rev()
        .max_by_key(|&at| (is_punctual(ledgers[at].device), work_ns(&ledgers[at])))?;
    ledgers[..=busiest].rotate_right(1);
    let device = ledgers[0].device;
    let mut all_steps = all_steps.into_iter();
    let steps = all_steps.find(|steps| steps.process == trace.devices[device].process)?;

    let predictor = Predictor::new(schedule, &activity, &devices, &steps);
    let busy = devices.busy([device], &predictor.host, |_| true);
    let unrecorded_step_ns = predictor.step_ns(&Change::default());
    let all = schedule.finishes.graph.collectives();
    let late = straggler::find(
        &predictor,
        &activity,
        &devices,
        all,
        device,
        unrecorded_step_ns,
    );
    let ranked = opportunities::rank(
        &predictor,
        &activity,
        waits,
        &busy,
        unrecorded_step_ns,
        late,
    );
    let start_up = i64::MIN..steps.host_ns[0];
    Some(Pace {
        is_focused: focus.is_in_time() || trace.own_times().start > 0,
        slow_steps: slow_steps(&steps, &ledgers[0]),
        start_up_compilation_ns: activity.inside(steps.thread, Idle::Compilation, start_up),
        unrecorded_step_ns,
        node_timing_ns: predictor.node_timing_ns,
        opportunities: ranked.opportunities,
        together: ranked.together,
        answer: (!questions.is_empty()).then(|| what_if::answer(&predictor, &activity, questions)),
        works: largest(&predictor, |op| Some(trace.work(op).name)),
        operators: largest(&predictor, |op| {
            Some(trace.slices[launchers.of_op(trace, op).operator?].name)
        }),
        ledgers,
        steps,
    })
}
