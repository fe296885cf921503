//! Chooses what a small copy of some steps or of some time must hold to keep its findings.

use super::hazard_totals::{self, Findings};
use super::plan::{Memory, Part, Plan};
use super::seen::{FindingKey, Told};
use super::{Error, sums, time_totals};
use crate::order::{Graph, submitted_ns};
use crate::steps::Focus;
use rustc_hash::FxHashMap;
use std::ops::Range;
use streamscope_trace::load::Recording;
use streamscope_trace::{ALWAYS, Timing, Trace};

/// What to pass to [`Recording::cut`].
pub struct Cut {
    pub window: Range<i64>,
    pub trace: Trace,
}

/// The steps or the period of `focus`, the work that was still queued when that began, and whatever
/// else its findings involve.
pub fn choose(
    recording: &Recording,
    focus: &Focus,
    memory: Memory,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<Cut, Error> {
    let plan = Plan::new(recording, memory);
    // Numbering the steps takes the whole run, which a period of a big one is not worth.
    let is_by_steps = focus.steps.is_some() || focus.range.is_some();
    let all = match is_by_steps || plan.fits() {
        true => time_totals::steps(&sums::of_parts(&plan, &ALWAYS, focus, progress)?),
        false => Vec::new(),
    };
    let most_steps = all.iter().filter(|run| run.are_real());
    let most_steps = most_steps
        .map(|run| run.steps.first_number + run.steps.count())
        .max();
    let steps = super::in_focus(all.into_iter().filter(|run| run.are_real()), focus);
    let own = match (super::hull(&steps), focus.period.clone()) {
        (Some(times), _) if is_by_steps => times,
        (None, _) if is_by_steps => return Err(Error::NoSuchStep(most_steps.unwrap_or(0))),
        (_, period) => period.unwrap_or(ALWAYS),
    };
    let wanted = hazard_totals::findings(&sums::of_parts(&plan, &own, focus, &|_| {})?);
    let times = wanted.values().map(|seen| &seen.times);
    let mut window = times.fold(own.clone(), |a, b| a.start.min(b.start)..a.end.max(b.end));
    window.start = window.start.min(queued_since_ns(&plan, own.start)?);

    let mut margin_rows = 8;
    loop {
        let part = Part {
            window: window.clone(),
            own: own.clone(),
        };
        let mut trace = sums::load_as_timed(recording, &(&part).into())?;
        if window == ALWAYS || margin_rows > 4 * plan.most_rows || has_only(&trace, &wanted) {
            let excerpt = trace.excerpt.get_or_insert_default();
            excerpt.steps = steps.iter().map(|run| run.to_known()).collect();
            return Ok(Cut { window, trace });
        }
        window = plan.widen(&window, [margin_rows, margin_rows / 4]);
        margin_rows *= 4;
    }
}

/// When the oldest work was submitted that had not ended by `time_ns`, unless that is long before.
fn queued_since_ns(plan: &Plan, time_ns: i64) -> Result<i64, Error> {
    let before = plan
        .widen(&(time_ns..time_ns), [plan.lead_in_rows(), 0])
        .start..time_ns;
    let trace = plan.recording.load(&[before])?;
    let mut ops = trace.ops.iter_enumerated();
    let queued = ops.find(|(_, op)| op.timing == Timing::Timed && op.end_ns > time_ns);
    Ok(queued.map_or(time_ns, |(op, _)| submitted_ns(&trace, op)))
}

/// Whether the trace tells of these findings as fully as the run does, and of no others.
fn has_only(trace: &Trace, wanted: &Findings) -> bool {
    let found = crate::hazards::find(trace, &Graph::of(trace)).findings;
    let found = FxHashMap::from_iter(
        found
            .iter()
            .map(|f| (FindingKey::of(trace, f), Told::of(f))),
    );
    found.len() == wanted.len()
        && (wanted.iter()).all(|(key, seen)| found.get(key) == Some(&seen.told))
}
