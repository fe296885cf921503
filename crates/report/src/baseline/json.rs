//! The report's field `baseline`.

use super::Comparison;
use crate::Report;
use serde::Serialize;

/// What is new since the baseline.
#[derive(Serialize)]
pub struct Fields<'a> {
    verdict: &'a str,
    why: Option<String>,
    step: Option<Step>,
    gpu: Option<&'a str>,
    baseline_gpu: Option<&'a str>,
    new_findings: Vec<usize>,
    new_opportunities: Vec<Opportunity>,
    changes: Vec<Change<'a>>,
    gone: &'a [String],
    caveats: &'a [String],
}

#[derive(Serialize)]
struct Step {
    outcome: &'static str,
    statistic: &'static str,
    baseline_ns: i64,
    ns: i64,
    noise_ns: i64,
}

#[derive(Serialize)]
struct Opportunity {
    index: usize,
    baseline_gain_ns: Option<i64>,
    gain_ns: i64,
}

#[derive(Serialize)]
struct Change<'a> {
    kind: &'static str,
    name: &'a str,
    baseline_ns: i64,
    ns: i64,
    baseline_count: Option<f64>,
    count: Option<f64>,
}

impl<'a> Fields<'a> {
    pub fn new(report: &Report, comparison: &'a Comparison) -> Self {
        let pace = comparison.pace().ok();
        let step = pace.map(|pace| pace.step).map(|step| Step {
            outcome: match step.change_ns() {
                _ if !step.is_real() => "unchanged",
                1.. => "slower",
                _ => "faster",
            },
            statistic: if step.is_of_medians { "median" } else { "mean" },
            baseline_ns: step.old_ns,
            ns: step.new_ns,
            noise_ns: step.noise_ns,
        });
        let findings = report.findings().iter().enumerate();
        let findings = findings.filter_map(|(index, own)| report.is_new(own).then_some(index));
        let opportunities = pace.iter().flat_map(|pace| &pace.opportunities);
        let opportunities = opportunities.map(|own| Opportunity {
            index: own.index,
            baseline_gain_ns: own.old_gain_ns,
            gain_ns: own.gain_ns,
        });
        let changes = comparison.changes.iter().map(|own| Change {
            kind: own.kind,
            name: &own.name,
            baseline_ns: own.old_ns,
            ns: own.new_ns,
            baseline_count: own.counts.map(|counts| counts[0]),
            count: own.counts.map(|counts| counts[1]),
        });
        Self {
            verdict: &comparison.verdict,
            why: comparison.why(),
            step,
            gpu: comparison.gpus[1].as_deref(),
            baseline_gpu: comparison.gpus[0].as_deref(),
            new_findings: findings.collect(),
            new_opportunities: opportunities.collect(),
            changes: changes.collect(),
            gone: &comparison.gone,
            caveats: &comparison.caveats,
        }
    }
}
