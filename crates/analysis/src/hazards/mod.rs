//! Which operations conflict without being ordered, and which calls break a rule.
//!
//! [`detect`] walks the graph with the accesses that may still be under way in a [`shadow`].
//! [`judge`] grades each unordered overlap, [`tally`] keeps one per pair of sites, and only those
//! get a cause and a fix from [`explain`] and [`remedy`].
//! [`crossing`] does the same for shared memory, and [`hand_offs`] for what only the clock orders.
//!
//! Any other rule has a file of its own, and here a [`Rule`], a [`Verdict`] and a line in [`find`].

mod collectives;
mod conflict;
mod conflicts;
mod coverage;
mod cpu;
mod crossing;
mod deadlocks;
mod detect;
mod explain;
mod explanation;
mod failures;
mod finding;
mod gaps;
mod hand_offs;
mod host_functions;
mod judge;
mod lives;
pub(crate) mod overlap;
mod owners;
mod remedy;
mod scope;
mod shadow;
mod syncs;
mod tally;
#[cfg(test)]
mod tests;

pub use conflict::{Caveat, Conflict, Luck, Party, Pattern};
pub use coverage::{Checked, Coverage, Limit, Loss};
pub use deadlocks::{Deadlock, Link};
pub use explanation::*;
pub use finding::*;
pub use host_functions::Hang;
pub(crate) use syncs::SubmittingStacks;
pub(crate) use tally::Site;

use crate::authorship::is_wholly_foreign;
use crate::order::Graph;
use std::cmp::Reverse;
use streamscope_trace::{CallId, OpId, Trace};

macro_rules! rules {
    ($($name:ident = $id:literal,)*) => {
        /// What a finding cites. Each id has a section of that name in `docs/rules.md`.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Rule {
            $($name),*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn id(self) -> &'static str {
                match self {
                    $(Self::$name => $id),*
                }
            }
        }
    };
}

rules! {
    UnorderedAccess = "unordered-access",
    UnorderedHostAccess = "unordered-host-access",
    SourceReadEarly = "source-read-early",
    UseBeforeAlloc = "use-before-alloc",
    UseAfterFree = "use-after-free",
    RecycledBlock = "recycled-block",
    DriverDependentOrder = "driver-dependent-order",
    ClockDependentOrder = "clock-dependent-order",
    PossibleOverlap = "possible-overlap",
    UnrecordedEvent = "unrecorded-event",
    CallInHostFunction = "call-in-host-function",
    Deadlock = "deadlock",
    HostFunctionStarvation = "host-function-starvation",
    StuckHostFunction = "stuck-host-function",
    CollectiveMismatch = "collective-mismatch",
    StuckCollective = "stuck-collective",
    FailedCall = "failed-call",
    RedundantSync = "redundant-sync",
}

/// What a rule found, with all that it takes to word it.
#[derive(Debug, Clone)]
pub enum Verdict {
    Conflict(Box<Explanation>),
    UnrecordedEvent {
        wait: OpId,
        first_record: Option<OpId>,
    },
    CallInHostFunction {
        function: OpId,
        call: CallId,
    },
    Deadlock(Deadlock),
    Hang(Hang),
    CollectiveMismatch(crate::collectives::Mismatch),
    StuckCollective(crate::collectives::Stuck),
    FailedCall {
        call: CallId,
        is_sticky: bool,
    },
    RedundantSync(CallId),
    RedundantWait(OpId),
}

pub fn find(trace: &Trace, graph: &Graph) -> Hazards {
    let mut findings = failures::find(trace);
    findings.extend(collectives::find(trace, graph.collectives()));
    let mut unseen = coverage::Unseen::default();
    let searched: Vec<_> = (scope::all(trace).into_iter())
        .filter(|scope| trace.capabilities(scope.process).addresses && !scope.ops.is_empty())
        .map(|scope| detect::Searched {
            gaps: gaps::Gaps::of(trace, scope.process),
            runs: host_functions::Runs::of(trace, &scope),
            scope,
        })
        .collect();
    let (conflicts, syncs) = conflicts::find(trace, graph, &searched, &mut unseen);
    let deadlocks = deadlocks::find(trace, graph);
    findings.extend(conflicts);
    let submitting = syncs::SubmittingStacks::new(trace);
    for (detect::Searched { scope, gaps, runs }, syncs) in searched.iter().zip(syncs) {
        findings.extend(syncs.findings(trace, graph, &submitting));
        findings.extend(runs.calls_inside(trace, gaps));
        let is_explained = |hang: &Finding| {
            (deadlocks.iter()).any(|it| it.at_fault.iter().any(|at| hang.at_fault.contains(at)))
        };
        findings
            .extend(host_functions::hang(trace, scope, graph, gaps).filter(|it| !is_explained(it)));
    }
    findings.extend(deadlocks);
    let mut findings = tally::merge_by_sites(trace, findings);
    for finding in &mut findings {
        let mut stacks = finding.at_fault.iter().map(|subject| subject.stack(trace));
        finding.in_library |= stacks.all(|stack| is_wholly_foreign(trace, stack));
        finding.in_library &= finding.severity == Severity::Note;
    }
    collectives::drop_notes_on_nccl(trace, &mut findings);
    findings.sort_by_key(|f| (Reverse(f.severity), f.in_library, first_seen_ns(trace, f)));
    Hazards {
        findings,
        coverage: coverage::of(trace, graph, &unseen),
    }
}

fn first_seen_ns(trace: &Trace, finding: &Finding) -> Option<i64> {
    Some(finding.at_fault.last()?.time_ns(trace))
}
