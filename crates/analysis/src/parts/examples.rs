//! Finds windows that are small, and still show each finding and stall.

use super::hazard_totals::Findings;
use super::plan::{Choice, Plan};
use super::seen::{FindingKey, StallKey, Told};
use super::time_totals::Stalls;
use crate::Analysis;
use crate::hazards::Severity;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use streamscope_trace::load::Closeup;
use streamscope_trace::{HostId, Trace};

/// An example is first loaded with this fraction of a part around it, and then with ever more.
const FIRST_MARGIN: u64 = 1024;
const GROWTH: u64 = 8;

/// The times of one finding or stall, and how much is loaded around them.
pub struct Example<'a> {
    of: Wanted<'a>,
    times: Range<i64>,
    /// A further moment that it needs, which may be long before.
    earlier_ns: Option<i64>,
    /// By host and pid, if it involves no other process.
    process: Option<(HostId, u32)>,
    margin_rows: u64,
    /// It is loaded whatever that takes.
    is_vital: bool,
}

enum Wanted<'a> {
    Finding(&'a FindingKey, Told),
    Stall(&'a StallKey),
}

/// The more important first.
pub fn of<'a>(plan: &Plan, findings: &'a Findings, stalls: &'a Stalls) -> Vec<Example<'a>> {
    let margin_rows = (plan.part_rows / FIRST_MARGIN).max(1);
    let processes = plan.recording.processes() as u64;
    let findings = findings.iter().map(|(key, seen)| Example {
        of: Wanted::Finding(key, seen.told),
        times: seen.times.clone(),
        earlier_ns: None,
        process: None,
        margin_rows,
        is_vital: seen.severity > Severity::Note,
    });
    let stalls = stalls.iter().map(|(key, seen)| Example {
        of: Wanted::Stall(key),
        times: seen.times.clone(),
        earlier_ns: seen.culprit_ns,
        process: Some(seen.process).filter(|_| processes > 1),
        margin_rows: (margin_rows * processes).min(plan.lead_in_rows()).max(1),
        is_vital: false,
    });
    findings.chain(stalls).collect()
}

impl Choice {
    /// Adds the examples for which there is room.
    pub fn with(&self, plan: &Plan, examples: &[Example]) -> Self {
        let (mut choice, mut covered) = (self.clone(), rangemap::RangeSet::new());
        covered.extend(self.windows.iter().filter(|w| !w.is_empty()).cloned());
        let mut rows: u64 = covered.iter().map(|w| plan.recording.rows_in(w)).sum();
        for example in examples {
            let (margin, mut times) = (example.margin_rows, example.times.clone());
            // What lies between a wait and its culprit may link the two.
            let earlier =
                (example.earlier_ns.filter(|&ns| ns < times.start)).map(|ns| ns..times.start);
            if let Some(earlier) = earlier.filter(|e| {
                plan.recording.rows_in(e) <= plan.part_rows / 4 || margin > plan.lead_in_rows()
            }) {
                times.start = earlier.start;
            }
            let window = plan.widen(&times, [margin; 2]);
            let more: u64 = covered
                .gaps(&window)
                .map(|gap| plan.recording.rows_in(&gap))
                .sum();
            let shares = example
                .process
                .map_or(1, |_| plan.recording.processes() as u64);
            if !example.is_vital && rows + more / shares > plan.most_rows {
                continue;
            }
            rows += more / shares;
            // The first half of the margin is there only to be waited for.
            choice.own.push(plan.widen(&times, [margin / 2; 2]));
            if let Some((host, pid)) = example.process {
                let times = window;
                choice.closeups.push(Closeup { host, pid, times });
            } else {
                covered.insert(window.clone());
                choice.windows.push(window);
            }
        }
        choice
    }
}

/// Gives more room to each example that the analysis lacks. False if none can use it.
pub fn widen_missing(
    plan: &Plan,
    examples: &mut [Example],
    trace: &Trace,
    analysis: &Analysis,
) -> bool {
    let findings = analysis.hazards.findings.iter();
    let findings = FxHashMap::from_iter(findings.map(|f| (FindingKey::of(trace, f), Told::of(f))));
    let stalls = FxHashSet::from_iter(analysis.waits.stalls.iter().map(|s| StallKey::of(trace, s)));
    let mut has_grown = false;
    for example in examples {
        let is_shown = match example.of {
            Wanted::Finding(key, told) => findings.get(key) == Some(&told),
            Wanted::Stall(key) => stalls.contains(key),
        };
        // With a part on either side, it has all that its own part had.
        let most_rows = if example.is_vital {
            plan.part_rows
        } else {
            plan.lead_in_rows()
        };
        if !is_shown && example.margin_rows < most_rows {
            example.margin_rows *= GROWTH;
            has_grown = true;
        }
    }
    has_grown
}
