//! Calls that returned an error.

use super::error_names::error_name;
use super::tally::Site;
use super::words::participant;
use super::{Finding, FindingKind, Severity, rules};
use crate::Subject;
use rustc_hash::FxHashMap;
use streamscope_trace::{CallId, Outcome, ProcessId, ThreadId, Trace};

/// The runtime is unloading, which calls from destructors at exit run into.
const UNLOADING: Outcome = Outcome(4);

/// Calls whose failure is an answer, and that libraries use as questions.
const PROBES: [&str; 9] = [
    "cuCtxGetDevice",
    "cuGetExportTable",
    "cuGetProcAddress",
    "cuLibraryGet",
    "cuMemGetAddressRange",
    "cuModuleGet",
    "cuPointerGetAttribute",
    "cudaGetDriverEntryPoint",
    "cudaPointerGetAttributes",
];

/// The context is unusable afterwards, and every later call returns the same error.
fn is_sticky(Outcome(code): Outcome) -> bool {
    matches!(
        code,
        214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911
    )
}

pub fn find(trace: &Trace) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    let mut positions: FxHashMap<(ProcessId, Outcome, Option<Site>), usize> = FxHashMap::default();
    let mut last_failure: FxHashMap<ThreadId, Outcome> = FxHashMap::default();
    for (id, call) in trace.calls.iter_enumerated() {
        let outcome = call.outcome;
        if [
            Outcome::SUCCESS,
            Outcome::NOT_READY,
            Outcome::UNFINISHED,
            UNLOADING,
        ]
        .contains(&outcome)
            || call.depth > 0
        {
            continue;
        }
        let name = trace.name(call.name);
        let is_repeat = last_failure.insert(call.thread, outcome) == Some(outcome)
            && name.contains("LastError");
        let is_probe = PROBES.iter().any(|probe| name.starts_with(probe));
        if !is_sticky(outcome) && (is_repeat || is_probe) {
            continue;
        }
        let site = (!is_sticky(outcome)).then(|| Site::of(trace, call.stack, Subject::Call(id)));
        let key = (trace.threads[call.thread].process, outcome, site);
        let position = *positions.entry(key).or_insert_with(|| {
            findings.push(failure(trace, id));
            findings.len() - 1
        });
        findings[position].count += 1;
    }
    findings
}

fn failure(trace: &Trace, id: CallId) -> Finding {
    let call = &trace.calls[id];
    let error = error_name(call.api, call.outcome);
    let message = format!("`{}` failed with {error}", trace.name(call.name));
    let (severity, label, fix) = if is_sticky(call.outcome) {
        (
            Severity::Error,
            "is the first to see the fault; the context is unusable from here on",
            "look for the fault in the device work before this call; `compute-sanitizer` can name the instruction",
        )
    } else {
        (
            Severity::Note,
            "does nothing, and leaves no lasting error",
            "check the result of this call, unless the failure is expected",
        )
    };
    let operations = vec![participant(trace, Subject::Call(id), label.into())];
    Finding {
        count: 0,
        ..Finding::new(
            FindingKind::ApiMisuse,
            rules::FAILED_CALL,
            severity,
            message,
            operations,
            fix.into(),
        )
    }
}
