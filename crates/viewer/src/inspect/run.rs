//! The run as a whole in words.

use super::Sheet;
use crate::index::Model;
use streamscope_report::{ending, ending_phrase, phrases};
use streamscope_trace::Trace;
use streamscope_trace::units::duration;

pub fn run_heading(trace: &Trace) -> Sheet {
    let command = trace.run.command.join(" ");
    Sheet::new(
        "run",
        if command.is_empty() {
            "trace"
        } else {
            &command
        },
    )
}

pub fn run_sheet(model: Model) -> Sheet {
    let (trace, timeline) = (model.trace, model.timeline);
    let mut sheet = run_heading(trace);
    let ending = ending(trace).map_or(String::new(), |it| format!(", then {}", ending_phrase(it)));
    sheet.fact(
        "used CUDA for",
        duration(timeline.end_ns - timeline.start_ns) + &ending,
    );
    let (calls, ops) = (trace.calls.len(), trace.ops.len());
    sheet.fact(
        "recorded",
        format!("{calls} calls, {ops} stream operations"),
    );

    let categories = model.analysis.waits.critical_path.categories.iter();
    let part = |&(part, ns)| format!("{} {}", phrases::category(part), duration(ns));
    let path: Vec<_> = categories.map(part).collect();
    if !path.is_empty() {
        sheet.fact("critical path", path.join(", "));
    }
    let coverage = &model.analysis.hazards.coverage;
    if trace.any(|capabilities| capabilities.measured_accesses) {
        let (exact, kernels) = (coverage.kernels_exact, coverage.kernels);
        sheet.fact("measured exactly", format!("{exact} of {kernels} launches"));
    }
    for limit in &model.annotations.words.limits {
        sheet.fact("not seen", limit);
    }
    for notice in trace.run.notices.iter().take(20) {
        sheet.fact("recorder", &notice.text);
    }
    sheet
}
