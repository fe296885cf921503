//! Which operations conflict without being ordered, and which calls break a rule.
//!
//! [`detect`] walks each process's order graph with the accesses that may still be under way in a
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
mod shadow;
mod syncs;
mod tally;
#[cfg(test)]
mod tests;
mod words;

pub use finding::*;
pub use rules::{RULES, Rule};

use crate::Subject;
use crate::order::{self, graph::Graph};
use std::cmp::Reverse;
use streamscope_trace::{Origin, Trace};

pub fn find(trace: &Trace) -> Hazards {
    let mut findings = failures::find(trace);
    let mut unseen = coverage::Unseen::default();
    if trace.run.origin != Origin::Import {
        for scope in order::scopes(trace).iter().filter(|s| !s.ops.is_empty()) {
            let graph = Graph::of(trace, scope);
            let gaps = gaps::Gaps::of(trace, scope.process);
            let runs = host_functions::Runs::of(trace, scope);
            let (tally, syncs) = detect::run(trace, scope, &graph, &gaps, &runs, &mut unseen);
            findings.extend(describe::all(trace, scope.process, &graph, tally));
            findings.extend(syncs.findings(trace, &graph));
            findings.extend(runs.calls_inside(trace, &gaps));
            findings.extend(host_functions::hang(trace, scope, &graph, &gaps));
        }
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
