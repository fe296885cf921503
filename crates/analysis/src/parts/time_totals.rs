//! The steps, ledgers, stalls and critical path of all parts together.

use super::seen::{SeenStall, StallKey};
use super::sums::PartSums;
use crate::idle::{Ledger, Pace, Use, slow_steps};
use crate::steps::{Source, Steps};
use crate::waits::{Category, Waits};
use indexmap::IndexMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem::discriminant;
use streamscope_trace::{DeviceId, KnownSteps, ProcessId, Trace};

/// By how many hundredths of its time the GPU may be more or less busy in a stretch that is typical.
const MOST_UNLIKE_PERCENT: i64 = 5;

/// The steps of one process, and how a trace is told of them.
#[derive(Clone)]
pub struct RunSteps {
    pub steps: Steps,
    known: KnownSteps,
}

/// By the time lost, largest first.
pub type Stalls = IndexMap<StallKey, SeenStall>;

impl RunSteps {
    /// These positions, if that leaves any.
    pub fn keep(self, kept: std::ops::Range<usize>) -> Option<Self> {
        Some(Self {
            steps: self.steps.keep(kept)?,
            ..self
        })
    }

    pub fn to_known(&self) -> KnownSteps {
        KnownSteps {
            first_number: self.steps.first_number,
            host_ns: self.steps.host_ns.clone(),
            ..self.known.clone()
        }
    }

    pub fn are_real(&self) -> bool {
        self.steps.source != Source::Whole
    }
}

/// All steps of each process, warm-up included, by process.
pub fn steps(parts: &[PartSums]) -> Vec<RunSteps> {
    let mut by_process = BTreeMap::<ProcessId, Vec<_>>::new();
    for part in parts {
        for (known, steps) in &part.steps {
            (by_process.entry(steps.process).or_default()).push((known, steps, part.ops));
        }
    }
    by_process
        .into_values()
        .filter_map(|found| join(&found))
        .collect()
}

/// Each comes with how many operations its part has. Parts may find different loops, such as one of
/// start-up, and the one with the most operations counts.
fn join(found: &[(&KnownSteps, &Steps, u64)]) -> Option<RunSteps> {
    let kind = |steps: &Steps| (discriminant(&steps.source), steps.thread);
    let mut ops = IndexMap::<_, u64>::new();
    for &(_, steps, count) in found {
        *ops.entry((steps.source != Source::Whole, kind(steps)))
            .or_default() += count;
    }
    let all_ops: u64 = ops.values().sum();
    let real = ops
        .iter()
        .filter(|(key, count)| key.0 && **count >= all_ops / 8);
    let Some((&(_, chosen), _)) = real.max_by_key(|(_, count)| **count) else {
        let (&(known, first, _), &(_, last, _)) = (found.first()?, found.last()?);
        let ends = |first: &[i64], last: &[i64]| vec![first[0], last[last.len() - 1].max(first[0])];
        return Some(RunSteps {
            steps: Steps {
                source: Source::Whole,
                first_number: 0,
                host_ns: ends(&first.host_ns, &last.host_ns),
                done_ns: ends(&first.done_ns, &last.done_ns),
                ..first.clone()
            },
            known: KnownSteps {
                marked_by: None,
                ..known.clone()
            },
        });
    };
    let mut alike = found.iter().filter(|(_, steps, _)| kind(steps) == chosen);
    let (known, mut all) =
        (alike.next()).map(|&(known, steps, _)| (known.clone(), steps.clone()))?;
    for (_, steps, _) in alike {
        // The earlier part may have ended its last step with its range, and not with the next.
        let kept = all.host_ns.partition_point(|&ns| ns <= steps.host_ns[0]);
        all.host_ns.truncate(kept);
        all.done_ns.truncate(kept);
        let repeated = usize::from(all.host_ns.last() == steps.host_ns.first());
        let latest_ns = all.done_ns.last().copied().unwrap_or(i64::MIN);
        all.host_ns.extend(&steps.host_ns[repeated..]);
        (all.done_ns).extend(
            steps.done_ns[repeated..]
                .iter()
                .map(|&ns| ns.max(latest_ns)),
        );
    }
    Some(RunSteps { steps: all, known })
}

/// Only a part in which the steps begin can tell by itself what is start-up.
pub fn stalls(parts: &[PartSums], steady_from_ns: i64) -> Stalls {
    let mut all = Stalls::new();
    for part in parts {
        for (key, mut seen) in part.stalls.iter().cloned() {
            if part.part.own.end <= steady_from_ns {
                seen.start_up_ns = seen.lost_ns;
            } else if part.part.own.start >= steady_from_ns {
                seen.start_up_ns = 0;
            }
            (all.entry(key).and_modify(|known| known.add(seen.clone()))).or_insert(seen);
        }
    }
    all.sort_by_key(|_, seen| Reverse(seen.lost_ns));
    all
}

fn largest_first<Key: std::hash::Hash + Eq>(
    times: impl Iterator<Item = (Key, i64)>,
) -> Vec<(Key, i64)> {
    let mut sums = IndexMap::<Key, i64>::new();
    times.for_each(|(key, ns)| *sums.entry(key).or_default() += ns);
    sums.sort_by_key(|_, ns| Reverse(*ns));
    sums.into_iter().collect()
}

/// Leaves the trace's examples of `totals` with the sums of the whole run. Gives the new position
/// of each stall that it had.
pub fn apply_stalls(totals: &Stalls, trace: &Trace, waits: &mut Waits) -> Vec<Option<u32>> {
    let mut positions = vec![None; waits.stalls.len()];
    let examples = std::mem::take(&mut waits.stalls).into_iter().enumerate();
    let mut examples = Vec::from_iter(examples.filter_map(|(old, mut stall)| {
        let (rank, _, seen) = totals.get_full(&StallKey::of(trace, &stall))?;
        seen.apply(&mut stall);
        Some((rank, old, stall))
    }));
    examples.sort_by_key(|&(rank, ..)| rank);
    for (new, (_, old, mut stall)) in (0..).zip(examples) {
        (positions[old], stall.longest.stall) = (Some(new), new);
        waits.stalls.push(stall);
    }
    waits.waits.retain_mut(|wait| {
        positions[wait.stall as usize]
            .map(|new| wait.stall = new)
            .is_some()
    });
    positions
}

pub fn apply_path(parts: &[PartSums], steady_from_ns: i64, trace: &mut Trace, waits: &mut Waits) {
    let is_steady = |part: &&PartSums| part.part.own.end > steady_from_ns;
    let path = &mut waits.critical_path;
    path.categories = largest_first(parts.iter().flat_map(|part| {
        let used = move |category| {
            if is_steady(&part) {
                category
            } else {
                Category::StartUp
            }
        };
        (part.path.categories.iter()).map(move |&(category, ns)| (used(category), ns))
    }));
    let steady = || parts.iter().filter(is_steady).map(|part| &part.path);
    let mut interned = |(name, ns): &(String, i64)| (trace.names.intern_ref(name), *ns);
    path.works = largest_first(steady().flat_map(|path| &path.works).map(&mut interned));
    path.calls = largest_first(steady().flat_map(|path| &path.calls).map(&mut interned));
    // The path of the trace leaps over its gaps.
    let windows = trace.excerpt.iter().flat_map(|excerpt| &excerpt.windows);
    let is_inside =
        |start_ns, end_ns| (windows.clone()).any(|w| w.start <= start_ns && end_ns <= w.end);
    path.steps
        .retain(|step| is_inside(step.start_ns, step.end_ns));
    waits.device_busy_ns = parts.iter().map(|part| part.device_busy_ns).sum();
}

fn scale(ns: i64, to: i64, from: i64) -> i64 {
    (i128::from(ns) * i128::from(to) / i128::from(from.max(1))) as i64
}

/// The time of one use, in ordinary steps and in slow ones.
fn line(sums: &mut Vec<(Use, [i64; 2])>, used: Use) -> &mut [i64; 2] {
    let position = sums
        .iter()
        .position(|sum| sum.0 == used)
        .unwrap_or_else(|| {
            sums.push((used, [0; 2]));
            sums.len() - 1
        });
    &mut sums[position].1
}

/// The sum of the parts' ledgers. A step that no part had whole is taken to be like the others.
fn ledger(parts: &[PartSums], device: DeviceId, all: &Steps) -> Option<Ledger> {
    let slow_from_ns = all.slow_from_ns();
    let of_parts = parts.iter().filter_map(|part| {
        let ledger = part.ledgers.iter().find(|ledger| ledger.device == device)?;
        let (_, steps) = part
            .steps
            .iter()
            .find(|(_, steps)| steps.process == all.process)?;
        let warm_up = if part.part.own.start <= 0 {
            steps.warm_up()
        } else {
            0
        };
        let is_steady =
            (all.host_ns[0]..all.host_ns[all.count()]).contains(&steps.host_ns[warm_up]);
        // A part knows no step that is slow if all of them are.
        let is_slow = all.count() > 1 && steps.median_ns() > slow_from_ns;
        Some((ledger, is_steady, is_slow))
    });
    let has_steady = of_parts.clone().any(|(_, is_steady, _)| is_steady);
    let mut sums: Vec<(_, [i64; 2])> = Vec::new();
    for (ledger, _, is_slow) in of_parts.clone().filter(|part| part.1 || !has_steady) {
        for (&(used, ns), &slow_ns) in ledger.lines.iter().zip(&ledger.in_slow_steps) {
            let (sum, slow_ns) = (line(&mut sums, used), if is_slow { ns } else { slow_ns });
            *sum = [sum[0] + ns - slow_ns, sum[1] + slow_ns];
        }
    }
    let period_ns = all.period().end - all.period().start;
    let slow_ns: i64 = all.lengths_ns().filter(|&ns| ns > slow_from_ns).sum();
    for (kind, length_ns) in [period_ns - slow_ns, slow_ns].into_iter().enumerate() {
        let covered_ns: i64 = sums.iter().map(|(_, ns)| ns[kind]).sum();
        // A step that is far longer than any which was seen whole is like none of them.
        let like_ns = if covered_ns < length_ns / 2 {
            covered_ns
        } else {
            length_ns
        };
        (sums.iter_mut()).for_each(|(_, ns)| ns[kind] = scale(ns[kind], like_ns, covered_ns));
        let rest_ns = length_ns - sums.iter().map(|(_, ns)| ns[kind]).sum::<i64>();
        let largest = sums.iter().max_by_key(|(_, ns)| ns[kind]).map(|sum| sum.0);
        let used = largest
            .filter(|_| like_ns == length_ns)
            .unwrap_or(Use::Unexplained);
        line(&mut sums, used)[kind] += rest_ns;
    }
    sums.retain(|(_, ns)| *ns != [0; 2]);
    sums.sort_by_key(|(_, ns)| Reverse(ns[0] + ns[1]));
    let mut ledger = of_parts.clone().next()?.0.clone();
    ledger.lines = sums
        .iter()
        .map(|&(used, ns)| (used, ns[0] + ns[1]))
        .collect();
    ledger.in_slow_steps = sums.iter().map(|(_, ns)| ns[1]).collect();
    Some(ledger)
}

/// Gives a typical stretch's pace the steps and ledgers of the whole run, and its step's length.
pub fn apply_pace(parts: &[PartSums], steady: &[RunSteps], trace: &Trace, pace: &mut Pace) {
    let steps_of = |process| {
        steady
            .iter()
            .map(|run| &run.steps)
            .find(|s| s.process == process)
    };
    let main = pace.ledgers[0].device;
    let devices = [main]
        .into_iter()
        .chain(trace.devices.keys().filter(|&id| id != main));
    let ledgers = devices.filter_map(|id| ledger(parts, id, steps_of(trace.devices[id].process)?));
    let ledgers = Vec::from_iter(ledgers);
    let has_main = ledgers.first().is_some_and(|ledger| ledger.device == main);
    let Some(all) = steps_of(pace.steps.process).filter(|_| has_main) else {
        return;
    };
    let busy_percent = |l: &Ledger| scale(l.sum_ns(Use::is_own_work), 100, l.sum_ns(|_| true));
    let unlike = (busy_percent(&ledgers[0]) - busy_percent(&pace.ledgers[0])).abs();
    // Without steps, nothing else says that one stretch of a run is like the rest.
    if all.source == Source::Whole && unlike > MOST_UNLIKE_PERCENT {
        (pace.opportunities, pace.together) = (Vec::new(), None);
    }
    let (to, from) = (all.mean_ns(), pace.steps.mean_ns());
    let of_opportunities = (pace.opportunities.iter_mut()).flat_map(|one| {
        [
            &mut one.thread_ns,
            &mut one.idle_ns,
            &mut one.predicted_step_ns,
        ]
    });
    let per_step = (of_opportunities
        .chain([&mut pace.unrecorded_step_ns, &mut pace.node_timing_ns]))
    .chain(pace.together.iter_mut().map(|together| &mut together.1))
    .chain(
        pace.answer
            .iter_mut()
            .map(|answer| &mut answer.predicted_step_ns),
    )
    .chain((pace.works.iter_mut().chain(&mut pace.operators)).map(|work| &mut work.1));
    per_step.for_each(|ns| *ns = scale(*ns, to, from));
    pace.steps = Steps {
        source: pace.steps.source,
        ..all.clone()
    };
    pace.slow_steps = slow_steps(&pace.steps, &ledgers[0]);
    pace.start_up_compilation_ns = parts
        .iter()
        .map(|part| part.start_up_compilation_ns)
        .max()
        .unwrap_or(0);
    pace.ledgers = ledgers;
}
