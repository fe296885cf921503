//! The findings on collectives that ranks call differently, or wait in for good.

use super::{Finding, FindingKind, Rule, Severity, Verdict};
use crate::Subject;
use crate::collectives::{Caller, Collectives, Inside, Mismatch, Stuck, Whereabouts, stuck};
use std::cell::LazyCell;
use streamscope_trace::Trace;

/// The lines of more ranks than this are not shown.
const MOST_AT_FAULT: usize = 4;

impl Mismatch {
    /// One rank of each side.
    pub fn at_fault(&self) -> impl Iterator<Item = Caller> {
        (self.sides.iter().take(MOST_AT_FAULT)).map(|(_, callers)| callers[0])
    }
}

impl Stuck {
    /// Where the ranks at the root are, then the calls that are waited in, from the root outwards.
    pub fn at_fault(&self) -> impl Iterator<Item = Caller> {
        let absent = self.waits.iter().rev().flat_map(|wait| &wait.absent);
        let roots = absent.filter(|absent| !matches!(absent.whereabouts, Whereabouts::Waiting(_)));
        let waiting = self
            .waits
            .iter()
            .rev()
            .filter_map(|wait| wait.waiting.first().copied());
        (roots.map(|absent| absent.rank).take(1)).chain(waiting.take(MOST_AT_FAULT))
    }
}

pub fn find(trace: &Trace, all: &Collectives) -> impl Iterator<Item = Finding> {
    let (mismatches, stuck) = stuck::find(trace, all);
    let mismatches = mismatches.into_iter().map(|mismatch| {
        let at_fault = mismatch.at_fault().map(|caller| caller.subject).collect();
        let verdict = Verdict::CollectiveMismatch(mismatch);
        Finding::misuse(Rule::CollectiveMismatch, Severity::Error, at_fault, verdict)
    });
    mismatches.chain(stuck.map(|stuck| {
        let at_fault = stuck.at_fault().map(|caller| caller.subject).collect();
        let (severity, verdict) = (stuck.severity, Verdict::StuckCollective(stuck));
        Finding {
            kind: FindingKind::ApiMisuse,
            ..Finding::misuse(Rule::StuckCollective, severity, at_fault, verdict)
        }
    }))
}

/// NCCL waits on its own events before it first records them, and nobody can act on that.
pub fn drop_notes_on_nccl(trace: &Trace, findings: &mut Vec<Finding>) {
    let inside = LazyCell::new(|| Inside::of(trace));
    let is_nccls = |subject: &Subject| {
        let call = match *subject {
            Subject::Op(op) => trace.ops[op].call,
            Subject::Call(call) => Some(call),
            Subject::HostEvent(_) => None,
        };
        let call = call.map(|call| &trace.calls[call]);
        call.is_some_and(|call| inside.has(trace.threads[call.thread].process, call.start_ns))
    };
    findings.retain(|finding| !(finding.in_library && finding.at_fault.iter().all(is_nccls)));
}
