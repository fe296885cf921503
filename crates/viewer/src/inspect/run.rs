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

pub fn run_sheet(model: Model, length_ns: i64) -> Sheet {
    let trace = model.trace;
    let mut sheet = run_heading(trace);
    let ending = ending(trace).map_or(String::new(), |it| format!(", then {}", ending_phrase(it)));
    sheet.fact("lasted", duration(length_ns) + &ending);
    let whole = trace
        .excerpt
        .as_ref()
        .and_then(|excerpt| excerpt.whole.as_ref());
    let own = (trace.calls.len() as u64, trace.ops.len() as u64);
    let (calls, ops) = whole.map_or(own, |whole| (whole.calls, whole.ops));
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
