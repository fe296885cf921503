//! Calls that returned an error.

use super::tally::Site;
use super::{Finding, Rule, Severity, Verdict};
use crate::Subject;
use rustc_hash::FxHashMap;
use streamscope_trace::{CallId, CallKind, Outcome, ProcessId, ThreadId, Trace};

/// The runtime is unloading, which calls from destructors at exit run into.
const UNLOADING: Outcome = Outcome(4);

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
        let kind = trace.class_of(call).kind;
        let is_repeat = last_failure.insert(call.thread, outcome) == Some(outcome)
            && kind == CallKind::LastError;
        if !is_sticky(outcome) && (is_repeat || kind == CallKind::Probe) {
            continue;
        }
        if !trace.owns(call.start_ns) {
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

fn failure(trace: &Trace, call: CallId) -> Finding {
    let is_sticky = is_sticky(trace.calls[call].outcome);
    let severity = if is_sticky {
        Severity::Error
    } else {
        Severity::Note
    };
    let verdict = Verdict::FailedCall { call, is_sticky };
    Finding {
        count: 0,
        ..Finding::misuse(
            Rule::FailedCall,
            severity,
            vec![Subject::Call(call)],
            verdict,
        )
    }
}
