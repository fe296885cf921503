//! Analyses a run that does not fit in memory, part by part and on all cores.
//!
//! Each part of the [`plan`] is an ordinary trace, analysed as usual and reduced to its [`sums`].
//! Those are added up in [`hazard_totals`] and [`time_totals`]. One more trace, the digest, then
//! holds [`examples`] of all that was found, a typical stretch and the end of the run. Its analysis
//! gets the totals, and so can be worded and drawn like any other.

pub mod cut;
mod examples;
mod hazard_totals;
mod memory_totals;
mod plan;
mod seen;
mod sums;
mod time_totals;

pub use plan::Memory;

use crate::collectives::{self, Collectives};
use crate::hazards::Limit;
use crate::idle::Question;
use crate::steps::Focus;
use crate::{Analysis, analyse_with};
use plan::{Choice, Plan};
use std::ops::Range;
use streamscope_trace::load::{LoadError, Recording};
use streamscope_trace::{ALWAYS, GapCause, KnownSteps, Trace, WholeRun};
use sums::PartSums;
use time_totals::RunSteps;

/// The typical stretch is this fraction of a part, unless one step is more.
const TYPICAL: u64 = 3;

/// Why a part of a run cannot be given.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Load(#[from] LoadError),
    /// The run has this many.
    #[error("there is no such step")]
    NoSuchStep(usize),
}

/// A trace of a few windows, and an analysis of it that has the counts and sums of the whole run.
/// `progress` hears the share done, from 0 to 1.
pub fn digest(
    recording: &Recording,
    focus: &Focus,
    questions: &[Question],
    memory: Memory,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<(Trace, Analysis), LoadError> {
    let plan = Plan::new(recording, memory);
    let all = sums::of_parts(&plan, &ALWAYS, focus, progress)?;
    let mut findings = hazard_totals::findings(&all);
    findings.retain(|key, _| !hazard_totals::is_of_ending(key.rule));
    let mut steady = in_focus(time_totals::steps(&all), focus);
    // Hazards are always those of the whole run.
    let mut focused = None;
    if focus.steps.is_some() || focus.period.is_some() {
        let period = focus.period.clone().filter(|_| focus.steps.is_none());
        let times = hull(&steady).or(period).unwrap_or(0..0);
        let parts = sums::of_parts(&plan, &(times.start.max(1)..times.end), focus, progress)?;
        if steady.is_empty() {
            steady = time_totals::steps(&parts);
        }
        focused = Some(parts);
    }
    let timed = focused.as_ref().unwrap_or(&all);
    let stepped = steady
        .iter()
        .filter(|run| run.are_real() && !focus.is_in_time());
    let steady_from_ns = stepped
        .map(|run| run.steps.host_ns[0])
        .min()
        .unwrap_or(i64::MIN);
    let stalls = time_totals::stalls(timed, steady_from_ns);

    let (typical, always) = typical_and_end(&plan, &steady);
    let mut examples = examples::of(&plan, &findings, &stalls);
    let quiet_ns = recording.time_of_last_ops(1).end;
    let of_ranks = Focus {
        rank: focus.rank,
        ..Focus::default()
    };
    let (mut trace, mut analysis) = loop {
        let mut trace = sums::load(recording, &always.with(&plan, &examples))?;
        trace.excerpt.get_or_insert_default().steps = typical.clone();
        // No operation is missing after the last, so who never called what can be told.
        (trace.losses.gaps).retain(|gap| gap.cause != GapCause::Excerpt || gap.start_ns < quiet_ns);
        let analysis = analyse_with(&trace, &of_ranks, questions);
        if !examples::widen_missing(&plan, &mut examples, &trace, &analysis) {
            break (trace, analysis);
        }
    };

    hazard_totals::apply(&findings, &all, &mut trace, &mut analysis.hazards);
    let positions = time_totals::apply_stalls(&stalls, &trace, &mut analysis.waits);
    time_totals::apply_path(timed, steady_from_ns, &mut trace, &mut analysis.waits);
    analysis.memory = memory_totals::of(timed, &mut trace);
    let real = steady
        .iter()
        .find(|run| run.are_real())
        .map(|run| &run.steps);
    (analysis.ranks).total(timed.iter().map(|part| &part.ranks), real);
    analysis.ranks.confirm(analysis.pace.as_ref());
    analysis.pace.take_if(|_| steady.is_empty());
    if let Some(pace) = &mut analysis.pace {
        pace.opportunities.retain_mut(|one| {
            let had_stall = one.stall.is_some();
            one.stall = one.stall.and_then(|old| positions[old as usize]);
            one.stall.is_some() == had_stall
        });
        pace.is_focused = focus.is_in_time();
        time_totals::apply_pace(timed, &steady, &trace, pace);
    }
    let shown = analysis.hazards.findings.len() + analysis.waits.stalls.len();
    trace.excerpt.get_or_insert_default().whole = Some(WholeRun {
        left_out: (findings.len() + stalls.len()).saturating_sub(shown),
        ..whole_run(&all, &analysis)
    });
    Ok((with_counters(trace), analysis))
}

/// Gives a recording the ranks and clocks that its first collectives tell of. Only from the start
/// of a run can those be matched by counting, whatever the clocks say.
pub fn line_up(recording: &mut Recording, memory: Memory) -> Result<(), LoadError> {
    const FIRST_SHARE: u64 = 16;
    const ENOUGH_COLLECTIVES: usize = 8;
    if !recording.lacks_ranks_or_clocks() {
        return Ok(());
    }
    let plan = Plan::new(recording, memory);
    let mut rows = (plan.part_rows / FIRST_SHARE).max(1);
    let mut trace = loop {
        let start = plan.widen(&(0..0), [0, rows]);
        let trace = recording.load(std::slice::from_ref(&start))?;
        let has_enough = Collectives::of(&trace).meetings.len() >= ENOUGH_COLLECTIVES;
        if has_enough || start == ALWAYS || rows >= plan.part_rows {
            break trace;
        }
        rows *= 4;
    };
    collectives::complete(&mut trace);
    recording.adopt(&trace);
    Ok(())
}

/// Calls `visit` with each part's number, its trace and its analysis without the pace. The parts
/// come side by side and in no order, and their own times tile the run.
pub fn for_each<E: From<LoadError> + Send>(
    recording: &Recording,
    memory: Memory,
    progress: &(dyn Fn(f64) + Sync),
    visit: impl Fn(usize, &Trace, &Analysis) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let plan = Plan::new(recording, memory);
    let visited = plan.map(&ALWAYS, progress, |number, part| {
        let trace = with_counters(sums::load_as_timed(recording, &part.into())?);
        visit(number, &trace, &crate::analyse_for_timeline(&trace))
    });
    visited.map(drop)
}

/// All that ran in `period`, with enough before and after it to explain that.
pub fn load_around(
    recording: &Recording,
    period: Range<i64>,
    memory: Memory,
) -> Result<Trace, LoadError> {
    let plan = Plan::new(recording, memory);
    let mut windows = recording.windows_for(period.clone());
    windows.push(plan.widen(&period, [plan.lead_in_rows(); 2]));
    let choice = Choice {
        windows,
        closeups: Vec::new(),
        own: vec![period],
    };
    sums::load(recording, &choice).map(with_counters)
}

fn with_counters(mut trace: Trace) -> Trace {
    crate::memory::add_counters(&mut trace);
    trace
}

/// The steps that `focus` picks. By default that is all but warm-up.
fn in_focus(all: impl IntoIterator<Item = RunSteps>, focus: &Focus) -> Vec<RunSteps> {
    let narrow = |run: RunSteps| {
        let position = |number: usize| number.saturating_sub(run.steps.first_number);
        let kept = match (&focus.steps, &focus.period) {
            (Some(numbers), _) => position(numbers.start)..position(numbers.end),
            (None, Some(_)) => 0..usize::MAX,
            (None, None) => run.steps.warm_up()..usize::MAX,
        };
        let (run, period) = (run.keep(kept)?, focus.period.clone().unwrap_or(ALWAYS));
        let first = run.steps.host_ns.partition_point(|&ns| ns < period.start);
        let end = run.steps.host_ns.partition_point(|&ns| ns <= period.end);
        run.keep(first..end.saturating_sub(1))
    };
    all.into_iter().filter_map(narrow).collect()
}

/// From the first call of any of these steps to the last.
fn hull(all: &[RunSteps]) -> Option<Range<i64>> {
    let each = (all.iter()).map(|run| run.steps.host_ns[0]..run.steps.host_ns[run.steps.count()]);
    each.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

/// The consecutive steps whose mean is closest to that of all, or the middle of a run without any.
fn typical_times(plan: &Plan, run: &RunSteps) -> Range<i64> {
    let (steps, wanted_rows) = (&run.steps, plan.part_rows / TYPICAL);
    let (all, recording) = (steps.extent(), plan.recording);
    if !run.are_real() {
        let middle_ns =
            recording.time_after(recording.rows_before(all.start) + recording.rows_in(&all) / 2);
        let times = plan.widen(&(middle_ns..middle_ns), [wanted_rows / 2; 2]);
        return times.start.max(all.start)..times.end.min(steps.host_ns[1]);
    }
    let step_rows = (recording.rows_in(&all) / steps.count() as u64).max(1);
    let count = ((wanted_rows / step_rows) as usize).clamp(1, steps.count());
    let error_ns = |&first: &usize| {
        (steps.done_ns[first + count] - steps.done_ns[first])
            .abs_diff(steps.mean_ns() * count as i64)
    };
    let first = (0..=steps.count() - count)
        .min_by_key(error_ns)
        .unwrap_or(0);
    steps.host_ns[first]..steps.host_ns[first + count]
}

/// The steps of a typical stretch, and the windows that every digest has.
fn typical_and_end(plan: &Plan, steady: &[RunSteps]) -> (Vec<KnownSteps>, Choice) {
    let (recording, lead_in_rows) = (plan.recording, plan.lead_in_rows());
    let (mut known, mut own) = (Vec::new(), Vec::new());
    if let Some(longest) = steady
        .iter()
        .rev()
        .max_by_key(|run| (run.are_real(), run.steps.count()))
    {
        let times = typical_times(plan, longest);
        for run in steady {
            // The same steps of each rank, though each begins them at another time.
            let host_ns = &run.steps.host_ns;
            let nearest = |time_ns: i64| {
                let next = host_ns
                    .partition_point(|&ns| ns < time_ns)
                    .min(host_ns.len() - 1);
                let is_nearer = next > 0 && time_ns - host_ns[next - 1] < host_ns[next] - time_ns;
                next - usize::from(is_nearer)
            };
            let steps = run.clone().keep(nearest(times.start)..nearest(times.end));
            let steps = steps.filter(RunSteps::are_real).map(|run| run.to_known());
            known.push(steps.unwrap_or_else(|| KnownSteps {
                marked_by: None,
                host_ns: vec![times.start, times.end.max(times.start)],
                ..run.to_known()
            }));
        }
        own.extend(
            known
                .iter()
                .map(|steps| steps.host_ns[0]..steps.host_ns[steps.host_ns.len() - 1]),
        );
        own = Vec::from_iter(
            own.into_iter()
                .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)),
        );
    }
    // A run that hung goes on with polls and samples long after its last operation.
    let last_ops = recording.time_of_last_ops((lead_in_rows / 4).max(1));
    match recording.rows_in(&(last_ops.start..i64::MAX)) <= plan.part_rows {
        true => own.push(last_ops.start..i64::MAX),
        false => own.extend([
            last_ops,
            plan.widen(&(i64::MAX..i64::MAX), [lead_in_rows, 0]),
        ]),
    }
    let windows = own.iter().map(|own| plan.context(own)).collect();
    (
        known,
        Choice {
            windows,
            closeups: Vec::new(),
            own,
        },
    )
}

fn whole_run(parts: &[PartSums], analysis: &Analysis) -> WholeRun {
    let mut limits = analysis.hazards.coverage.limits.iter();
    let untimed_ops = limits.find_map(|limit| match limit {
        Limit::UntimedOperations(count) => Some(*count),
        _ => None,
    });
    let streams = parts.iter().map(|part| part.used_streams.len()).max();
    let is_used = |&stream: &usize| {
        parts
            .iter()
            .any(|part| part.used_streams.get(stream) == Some(&true))
    };
    let overlaps_ns =
        (parts.iter().skip(1)).map(|sums| sums.part.own.start - sums.part.window.start.max(0));
    WholeRun {
        parts: parts.len(),
        overlap_ns: overlaps_ns.min().unwrap_or(0),
        calls: parts.iter().map(|part| part.calls).sum(),
        ops: parts.iter().map(|part| part.ops).sum(),
        untimed_ops: untimed_ops.unwrap_or(0),
        used_streams: (0..streams.unwrap_or(0)).filter(is_used).count() as u64,
        left_out: 0,
    }
}
