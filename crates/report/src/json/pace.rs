//! The fields on steps, the ledger and opportunities.

use super::{Site, site};
use crate::Report;
use serde::Serialize;
use streamscope_analysis::idle::Pace;
use streamscope_analysis::steps::Source;

/// The part of the report that is about the steady state.
#[derive(Serialize, Default)]
pub struct Fields<'a> {
    steps: Option<Steps>,
    ledger: Vec<Line>,
    opportunities: Vec<Opportunity<'a>>,
    together: Option<Together>,
    #[serde(skip_serializing_if = "Option::is_none")]
    what_if: Option<WhatIf>,
}

#[derive(Serialize)]
struct Steps {
    count: usize,
    mean_ns: i64,
    start_up_ns: i64,
    start_up_compilation_ns: i64,
    first: usize,
    source: &'static str,
    median_ns: i64,
    min_ns: Option<i64>,
    max_ns: Option<i64>,
    unrecorded_ns: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_timing_ns: Option<i64>,
    slow: Option<Slow>,
}

#[derive(Serialize)]
struct Slow {
    count: usize,
    mean_ns: i64,
    category: &'static str,
    extra_ns: i64,
}

#[derive(Serialize)]
struct Line {
    device: u32,
    pid: u32,
    rank: Option<u32>,
    category: &'static str,
    ns: i64,
}

#[derive(Serialize)]
struct Opportunity<'a> {
    cause: &'static str,
    predicted_step_ns: i64,
    thread_ns: i64,
    device_idle_ns: i64,
    fix: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    ranks: Option<Vec<super::ranks::Place>>,
    #[serde(flatten)]
    site: Site<'a>,
}

#[derive(Serialize)]
struct Together {
    count: usize,
    predicted_step_ns: i64,
}

#[derive(Serialize)]
struct WhatIf {
    predicted_step_ns: i64,
}

pub fn fields<'a>(report: &'a Report) -> Fields<'a> {
    let (trace, Some(pace)) = (report.trace, report.pace()) else {
        return Fields::default();
    };
    let lines = pace.ledgers.iter().flat_map(|ledger| {
        let device = &trace.devices[ledger.device];
        ledger.lines.iter().map(|&(used, ns)| Line {
            device: device.ordinal,
            pid: trace.processes[device.process].pid,
            rank: trace.processes[device.process].rank,
            category: used.id(),
            ns,
        })
    });
    let opportunities = report.opportunities().map(|(one, words)| Opportunity {
        cause: one.cause.id(),
        predicted_step_ns: one.predicted_step_ns,
        thread_ns: one.thread_ns,
        device_idle_ns: one.idle_ns,
        fix: words.fix,
        ranks: (one.late.as_ref()).map(|late| {
            Vec::from_iter(
                late.devices
                    .iter()
                    .map(|&id| super::ranks::place(trace, id)),
            )
        }),
        site: Site {
            stack: site(report, one.shared).stack,
            ..site(report, one.line)
        },
    });
    Fields {
        steps: Some(steps(pace)),
        ledger: lines.collect(),
        opportunities: opportunities.collect(),
        together: pace.together.map(|(count, predicted_step_ns)| Together {
            count,
            predicted_step_ns,
        }),
        what_if: pace.answer.as_ref().map(|answer| WhatIf {
            predicted_step_ns: answer.predicted_step_ns,
        }),
    }
}

fn steps(pace: &Pace) -> Steps {
    let steps = &pace.steps;
    Steps {
        count: steps.count(),
        mean_ns: steps.mean_ns(),
        start_up_ns: steps.host_ns[0],
        start_up_compilation_ns: pace.start_up_compilation_ns,
        first: steps.first_number,
        source: match steps.source {
            Source::Range(_) => "range",
            Source::Optimizer => "optimizer",
            Source::Repetition => "repetition",
            Source::Whole => "whole",
        },
        median_ns: steps.median_ns(),
        min_ns: steps.lengths_ns().min(),
        max_ns: steps.lengths_ns().max(),
        unrecorded_ns: pace.unrecorded_step_ns,
        node_timing_ns: Some(pace.node_timing_ns).filter(|&ns| ns > 0),
        slow: pace.slow_steps.map(|slow| Slow {
            count: slow.count,
            mean_ns: slow.mean_ns,
            category: slow.because.0.id(),
            extra_ns: slow.because.1,
        }),
    }
}
