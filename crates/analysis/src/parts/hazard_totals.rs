//! The findings and the coverage of all parts together.

use super::seen::{FindingKey, SeenFinding};
use super::sums::PartSums;
use crate::hazards::{Checked, Coverage, Hazards, Limit, Rule};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::mem::discriminant;
use streamscope_trace::Trace;

/// In the order of a report.
pub type Findings = IndexMap<FindingKey, SeenFinding>;

pub fn findings(parts: &[PartSums]) -> Findings {
    let (mut all, mut parts_with) = (Findings::new(), FxHashMap::<_, usize>::default());
    for (key, seen) in parts.iter().flat_map(|part| &part.findings) {
        *parts_with.entry(key).or_default() += 1;
        (all.entry(key.clone()))
            .and_modify(|known| known.add(seen.clone()))
            .or_insert_with(|| seen.clone());
    }
    // A sync is redundant only if it never achieves anything.
    all.retain(|key, seen| {
        key.rule != Rule::RedundantSync
            || parts_with[key] >= parts.iter().filter(|part| part.uses(seen.stack)).count()
    });
    all.sort_by_key(|_, seen| (Reverse(seen.severity), seen.in_library, seen.times.end));
    all
}

/// A run that hung may go on for many parts after its last operation. Only the digest has both.
pub fn is_of_ending(rule: Rule) -> bool {
    use Rule::{HostFunctionStarvation, StuckCollective, StuckHostFunction};
    matches!(
        rule,
        HostFunctionStarvation | StuckCollective | StuckHostFunction
    )
}

/// Leaves the trace's examples of `totals`, with the counts of the whole run.
pub fn apply(totals: &Findings, parts: &[PartSums], trace: &mut Trace, hazards: &mut Hazards) {
    let examples = std::mem::take(&mut hazards.findings).into_iter();
    let mut examples = Vec::from_iter(examples.filter_map(|mut finding| {
        let total = totals.get_full(&FindingKey::of(trace, &finding));
        total.inspect(|(.., seen)| seen.apply(&mut finding));
        let is_kept =
            total.is_some() || is_of_ending(finding.rule) || finding.rule == Rule::Deadlock;
        is_kept.then(|| {
            (
                Reverse(finding.severity),
                total.map(|total| total.0),
                finding,
            )
        })
    }));
    examples.sort_by_key(|&(severity, position, _)| (severity, position));
    hazards.findings = examples.into_iter().map(|(.., finding)| finding).collect();
    add_up_coverage(parts, trace, &mut hazards.coverage);
}

/// The number in a limit, if it counts what happened and so adds up over parts.
fn count_of(limit: &mut Limit) -> Option<&mut u64> {
    match limit {
        Limit::UnmeasuredKernels(count)
        | Limit::PolledOperations(count)
        | Limit::GrazedOperations(count)
        | Limit::BoundedKernels(count)
        | Limit::PairsNotJudged(count)
        | Limit::ArrayCopies(count)
        | Limit::UntimedOperations(count)
        | Limit::BlindWaits(count)
        | Limit::TalkingKernels(count)
        | Limit::ProgrammaticDependencies(count) => Some(count),
        _ => None,
    }
}

fn add_up_coverage(parts: &[PartSums], trace: &mut Trace, coverage: &mut Coverage) {
    let sum = |of: fn(&Coverage) -> u64| parts.iter().map(|part| of(&part.coverage)).sum();
    coverage.kernels = sum(|coverage| coverage.kernels);
    coverage.kernels_exact = sum(|coverage| coverage.kernels_exact);
    coverage.pairs_not_judged = sum(|coverage| coverage.pairs_not_judged);
    coverage
        .limits
        .retain_mut(|limit| count_of(limit).is_none());
    for part in parts {
        if coverage.checked == Checked::Nothing {
            coverage.checked = part.coverage.checked;
        }
        for loss in &part.coverage.losses {
            if !coverage
                .losses
                .iter()
                .any(|known| discriminant(known) == discriminant(loss))
            {
                coverage.losses.push(*loss);
            }
        }
        for mut limit in part.coverage.limits.iter().cloned() {
            let mut intern = |texts: &[String]| {
                texts
                    .iter()
                    .map(|text| trace.names.intern_ref(text))
                    .collect()
            };
            match &mut limit {
                Limit::UnmodelledCalls(names) => *names = intern(&part.unmodelled_calls),
                Limit::OpaqueOperations(names) => *names = intern(&part.opaque_ops),
                _ => {}
            }
            let mut known = coverage.limits.iter_mut();
            match (
                known.find(|known| discriminant(*known) == discriminant(&limit)),
                limit,
            ) {
                (None, limit) => coverage.limits.push(limit),
                (Some(Limit::UnmodelledCalls(names)), Limit::UnmodelledCalls(more))
                | (Some(Limit::OpaqueOperations(names)), Limit::OpaqueOperations(more)) => {
                    names.extend(more)
                }
                (Some(known), mut limit) => {
                    if let (Some(count), Some(more)) = (count_of(known), count_of(&mut limit)) {
                        *count += *more;
                    }
                }
            }
        }
    }
}
