//! Which operations conflict without being ordered, and which calls break a rule.
//!
//! [`detect`] walks the graph with the accesses that may still be under way in a
//! [`shadow`]. [`judge`] grades each unordered overlap, [`tally`] keeps one per pair of sites, and
//! only those are put into words by [`describe`] and [`remedy`].

mod conflict;
mod coverage;
mod describe;
mod detect;
mod error_names;
mod failures;
mod finding;
mod gaps;
mod host_functions;
mod judge;
mod lives;
mod overlap;
mod owners;
mod remedy;
mod rules;
mod scope;
mod shadow;
mod syncs;
mod tally;
#[cfg(test)]
mod tests;
mod words;

pub use finding::*;
pub use rules::{RULES, Rule};

use crate::Subject;
use crate::order::{self, Graph};
use std::cmp::Reverse;
use streamscope_trace::{Origin, Trace};

pub fn find(trace: &Trace, graph: &Graph) -> Hazards {
    let mut findings = failures::find(trace);
    let mut unseen = coverage::Unseen::default();
    let checked: Vec<_> = (scope::all(trace).into_iter())
        .filter(|scope| trace.run.origin != Origin::Import && !scope.ops.is_empty())
        .map(|scope| detect::Checked {
            gaps: gaps::Gaps::of(trace, scope.process),
            runs: host_functions::Runs::of(trace, &scope),
            scope,
        })
        .collect();
    let found = detect::run(trace, graph, &checked, &mut unseen);
    for (detect::Checked { scope, gaps, runs }, (tally, syncs)) in checked.iter().zip(found) {
        findings.extend(describe::all(trace, scope.process, graph, tally));
        findings.extend(syncs.findings(trace, graph));
        findings.extend(runs.calls_inside(trace, gaps));
        findings.extend(host_functions::hang(trace, scope, graph, gaps));
    }
    let mut findings = tally::merge_by_sites(trace, findings);
    findings.sort_by_key(|finding| (Reverse(finding.severity), first_seen_ns(trace, finding)));
    Hazards {
        findings,
        coverage: coverage::of(trace, &unseen),
    }
}

fn first_seen_ns(trace: &Trace, finding: &Finding) -> Option<i64> {
    Some(match finding.operations.last()?.subject {
        Subject::Op(op) => order::submitted_ns(trace, op),
        Subject::Call(call) => trace.calls[call].start_ns,
        Subject::HostEvent(index) => trace.host_events[index].time_ns,
    })
}
