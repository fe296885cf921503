//! What is new in a run since an earlier one: findings, opportunities, and the time of a step.
//!
//! Times are those of one step of the steady state, so that runs of any length compare. Work counts
//! by its own duration, never by a span that holds gaps or waits in a queue.

mod noise;
mod sites;
mod streams;
#[cfg(test)]
mod tests;

pub use noise::Shift;
pub use streams::{Workload, pair_streams};

use crate::Analysis;
use crate::idle::{Opportunity, Pace, Use};
use crate::stats::runs_on_device;
use crate::steps::Source;
use sites::Identity;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use streamscope_trace::{NameId, OpId, Timing, Trace};

/// A change of fewer thousandths of a step explains nothing.
const LEAST_PERMILLE: i64 = 5;
/// An opportunity is listed from about this many hundredths of a step, so it may have had as many
/// in a run that does not list it.
const UNLISTED_PERCENT: i64 = 2;
/// Of a longer run, steps evenly spread over it stand for the work of all.
const MOST_STEPS: usize = 2000;

/// A trace and what was found in it.
pub type Run<'a> = (&'a Trace, &'a Analysis);

/// How a run differs from its baseline.
#[derive(Debug, Clone)]
pub struct Changes {
    /// Indexes into the run's findings, of those that the baseline lacks or has as less severe.
    pub new_findings: Vec<usize>,
    /// Indexes into the baseline's findings, of those that the run lacks.
    pub gone_findings: Vec<usize>,
    pub pace: Result<PaceChanges, Incomparable>,
}

/// Why the times of two runs cannot be compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Incomparable {
    /// That run has no work that ran at its own pace.
    Untimed { is_baseline: bool },
    /// That run has no steps, and the other has.
    Stepless { is_baseline: bool },
}

/// How a step differs.
#[derive(Debug, Clone)]
pub struct PaceChanges {
    pub step: Shift,
    /// A run has too few steps to tell its noise.
    pub is_noise_guessed: bool,
    /// The lines of the busiest GPU's ledger, old then new. The largest change comes first.
    pub ledger: Vec<(Use, [i64; 2])>,
    /// Those beyond their own noise, likewise.
    pub works: Vec<WorkChange>,
    pub operators: Vec<WorkChange>,
    /// Those that are new or gain more than they did, in the run's order.
    pub opportunities: Vec<OpportunityChange>,
    /// Indexes into the baseline's opportunities, of those that the run lacks.
    pub gone_opportunities: Vec<usize>,
}

/// The device's time in a step for the kernels or copies of one name, or of one operator.
#[derive(Debug, Clone, PartialEq)]
pub struct WorkChange {
    pub name: String,
    pub time: Shift,
    /// How many a step has, old then new.
    pub counts: [f64; 2],
}

/// An opportunity of the run, and what fixing it gains in a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OpportunityChange {
    pub index: usize,
    /// None if the baseline does not have it.
    pub old_gain_ns: Option<i64>,
    pub gain_ns: i64,
}

impl OpportunityChange {
    pub fn growth_ns(&self) -> i64 {
        self.gain_ns - self.old_gain_ns.unwrap_or(0)
    }
}

impl PaceChanges {
    /// Whether a step is slower beyond the noise, and by more than this share of the old one.
    pub fn is_slower_by(&self, share: f64) -> bool {
        let step = &self.step;
        step.is_real() && step.change_ns() as f64 > share * step.old_ns as f64
    }

    /// Whether an opportunity has grown by more than this share of the old step.
    pub fn has_opportunity_of(&self, share: f64) -> bool {
        let mut all = self.opportunities.iter();
        all.any(|own| own.growth_ns() as f64 > share * self.step.old_ns as f64)
    }
}

pub fn compare(old: Run, new: Run) -> Changes {
    fn identities<'a>((trace, analysis): Run<'a>) -> Vec<Identity<'a>> {
        let all = analysis.hazards.findings.iter();
        all.map(|own| Identity::of_finding(trace, own)).collect()
    }
    let pairs = sites::pair(&identities(old), &identities(new));
    let [olds, news] = [old, new].map(|(_, analysis)| &analysis.hazards.findings);
    let is_new = |&index: &usize| {
        pairs[index].is_none_or(|like: usize| olds[like].severity < news[index].severity)
    };
    Changes {
        new_findings: (0..news.len()).filter(is_new).collect(),
        gone_findings: unpaired(olds.len(), &pairs),
        pace: compare_pace(old, new),
    }
}

fn unpaired(count: usize, pairs: &[Option<usize>]) -> Vec<usize> {
    let mut is_paired = vec![false; count];
    pairs.iter().flatten().for_each(|&at| is_paired[at] = true);
    (0..count).filter(|&index| !is_paired[index]).collect()
}

fn compare_pace(old: Run, new: Run) -> Result<PaceChanges, Incomparable> {
    let untimed = |is_baseline| Incomparable::Untimed { is_baseline };
    let paces = [
        old.1.pace.as_ref().ok_or(untimed(true))?,
        new.1.pace.as_ref().ok_or(untimed(false))?,
    ];
    let [is_baseline, is_run] = paces.map(|pace| pace.steps.source == Source::Whole);
    if is_baseline != is_run {
        return Err(Incomparable::Stepless { is_baseline });
    }
    let lengths = paces.map(|pace| Vec::from_iter(pace.steps.lengths_ns()));
    let step = Shift::between(&lengths[0], &lengths[1]);
    let least_ns = step.old_ns.min(step.new_ns) * LEAST_PERMILLE / 1000;
    let changed = |name_of: fn(Run, OpId) -> Option<NameId>| {
        let olds = Series::all(old, paces[0], name_of);
        changed_works(olds, Series::all(new, paces[1], name_of), least_ns)
    };
    let (opportunities, gone_opportunities) = opportunities([old.0, new.0], paces, step);
    Ok(PaceChanges {
        step,
        is_noise_guessed: lengths.iter().any(|all| all.len() < noise::FEWEST_STEPS),
        ledger: ledger(paces, step.is_of_medians, least_ns),
        works: changed(|(trace, _), op| Some(trace.work(op).name)),
        operators: changed(|(trace, analysis), op| {
            Some(trace.slices[analysis.launchers.of_op(trace, op).operator?].name)
        }),
        opportunities,
        gone_opportunities,
    })
}

fn ledger(paces: [&Pace; 2], without_slow_steps: bool, least_ns: i64) -> Vec<(Use, [i64; 2])> {
    let mut lines: Vec<(Use, [i64; 2])> = Vec::new();
    for (side, pace) in paces.into_iter().enumerate() {
        let slow = pace.slow_steps.filter(|_| without_slow_steps);
        let count = pace.steps.count() - slow.map_or(0, |slow| slow.count);
        let ledger = &pace.ledgers[0];
        for (&(used, ns), &slow_ns) in ledger.lines.iter().zip(&ledger.in_slow_steps) {
            let at = lines.iter().position(|line| line.0 == used);
            let at = at.unwrap_or_else(|| {
                lines.push((used, [0; 2]));
                lines.len() - 1
            });
            lines[at].1[side] = (ns - slow.map_or(0, |_| slow_ns)) / count as i64;
        }
    }
    lines.retain(|&(_, [old_ns, new_ns])| (new_ns - old_ns).abs() > least_ns);
    lines.sort_by_key(|&(_, [old_ns, new_ns])| Reverse((new_ns - old_ns).abs()));
    lines
}

fn opportunities(
    traces: [&Trace; 2],
    paces: [&Pace; 2],
    step: Shift,
) -> (Vec<OpportunityChange>, Vec<usize>) {
    let [olds, news] = [0, 1].map(|side| {
        let all = paces[side].opportunities.iter();
        Vec::from_iter(all.map(|own| Identity::of_opportunity(traces[side], own)))
    });
    let gain_ns = |side: usize, index: usize| {
        let own: &Opportunity = &paces[side].opportunities[index];
        paces[side].unrecorded_step_ns - own.predicted_step_ns
    };
    let least_ns = step.noise_ns + step.old_ns.max(step.new_ns) * UNLISTED_PERCENT / 100;
    let pairs = sites::pair(&olds, &news);
    let changes = pairs.iter().enumerate();
    let changes = changes.map(|(index, like)| OpportunityChange {
        index,
        old_gain_ns: like.map(|like| gain_ns(0, like)),
        gain_ns: gain_ns(1, index),
    });
    let mut gone = unpaired(olds.len(), &pairs);
    gone.retain(|&index| gain_ns(0, index) > least_ns);
    let grown = changes.filter(|change| change.growth_ns() > least_ns);
    (grown.collect(), gone)
}

/// The work of one name in each step.
#[derive(Clone)]
struct Series {
    times_ns: Vec<i64>,
    count: u64,
}

impl Series {
    /// By name, with the series of a name that does not occur.
    fn all<'t>(
        run: Run<'t>,
        pace: &Pace,
        name_of: fn(Run, OpId) -> Option<NameId>,
    ) -> (BTreeMap<&'t str, Self>, Self) {
        let (trace, steps) = (run.0, &pace.steps);
        let held = steps.held_by(trace);
        let held = Vec::from_iter((0..steps.count()).filter(|&step| held[step]));
        // An odd stride does not fall in step with steps that alternate.
        let stride = held.len().div_ceil(MOST_STEPS) | 1;
        let taken = Vec::from_iter(held.into_iter().step_by(stride));
        let none = Self {
            times_ns: vec![0; taken.len()],
            count: 0,
        };
        let mut by_name = rustc_hash::FxHashMap::<NameId, Self>::default();
        for (id, op) in trace.ops.iter_enumerated() {
            if op.timing != Timing::Untimed
                && runs_on_device(&trace.works[op.work].kind)
                && let Some(step) = steps.position_of(trace, id)
                && let Ok(place) = taken.binary_search(&step)
                && let Some(name) = name_of(run, id)
            {
                let series = by_name.entry(name).or_insert_with(|| none.clone());
                series.times_ns[place] += op.end_ns - op.start_ns;
                series.count += 1;
            }
        }
        let all = by_name
            .into_iter()
            .map(|(name, own)| (trace.name(name), own));
        (all.collect(), none)
    }

    fn per_step(&self) -> f64 {
        self.count as f64 / self.times_ns.len() as f64
    }
}

fn changed_works(
    (olds, no_old): (BTreeMap<&str, Series>, Series),
    (news, no_new): (BTreeMap<&str, Series>, Series),
    least_ns: i64,
) -> Vec<WorkChange> {
    let gone = olds.keys().filter(|name| !news.contains_key(*name));
    let changes = news.keys().chain(gone).map(|name| {
        let old = olds.get(name).unwrap_or(&no_old);
        let new = news.get(name).unwrap_or(&no_new);
        WorkChange {
            name: name.to_string(),
            time: Shift::between(&old.times_ns, &new.times_ns),
            counts: [old.per_step(), new.per_step()],
        }
    });
    let matters = |own: &WorkChange| own.time.is_real() && own.time.change_ns().abs() > least_ns;
    let mut changes = Vec::from_iter(changes.filter(matters));
    changes.sort_by_key(|own| Reverse(own.time.change_ns().abs()));
    changes
}
