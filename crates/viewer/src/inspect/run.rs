//! The run as a whole in words, and what its trace lacks.

use super::Sheet;
use crate::index::Model;
use streamscope_report::phrases;
use streamscope_trace::units::{bytes, duration, printable};
use streamscope_trace::{Ending, NoticeKind, Origin, Trace};

/// What a reader must know before trusting the timeline.
pub fn caveats(trace: &Trace) -> Vec<String> {
    let (losses, mut caveats) = (&trace.losses, Vec::new());
    if losses.truncated {
        caveats.push("The trace is truncated: it stops before the run did.".into());
    }
    if losses.damaged_bytes > 0 {
        let damaged = bytes(losses.damaged_bytes);
        caveats.push(format!(
            "A damaged part of the file, {damaged}, was skipped."
        ));
    }
    if losses.dropped_records > 0 {
        let dropped = losses.dropped_records;
        caveats.push(format!("Records lost while recording: {dropped}."));
    }
    if trace.run.origin == Origin::Check {
        caveats.push("Recorded by `check`: accesses are measured, and timings distorted.".into());
    }
    let notices = trace.run.notices.iter();
    let failures = notices.filter(|notice| notice.kind == NoticeKind::Failure);
    caveats.extend(
        failures
            .take(3)
            .map(|notice| printable(&notice.text).into()),
    );
    caveats
}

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
    let ending = match trace.run.ending {
        Some(Ending::Exit(Some(code))) => format!(", then exited with code {code}"),
        Some(Ending::Signal(signal)) => format!(", then died of signal {signal}"),
        Some(Ending::Timeout) => ", then was stopped at its time limit".into(),
        Some(Ending::Interrupted) => ", then was interrupted".into(),
        Some(Ending::Exit(None) | Ending::Exec) | None => String::new(),
    };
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
    if trace.run.origin == Origin::Check {
        let (exact, kernels) = (coverage.kernels_exact, coverage.kernels);
        sheet.fact("measured exactly", format!("{exact} of {kernels} launches"));
    }
    if coverage.pairs_not_judged > 0 {
        let pairs = coverage.pairs_not_judged;
        sheet.fact(
            "not judged",
            format!("{pairs} unordered pairs with no known writer"),
        );
    }
    for limit in &coverage.limits {
        sheet.fact("not seen", limit);
    }
    for notice in trace.run.notices.iter().take(20) {
        sheet.fact("recorder", &notice.text);
    }
    sheet
}
