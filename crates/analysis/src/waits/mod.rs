//! Why calls blocked and operations waited: a stall is the edge that arrived last.
//!
//! [`blocked`] charges the calls, and [`held`] and [`host_functions`] the operations. Their waits
//! are summed in a [`ledger`], and the critical path follows the same edges backwards.

mod blocked;
mod cause;
mod critical_path;
mod held;
mod hidden_sync;
mod host_functions;
mod ledger;
mod pending;
mod stall;
#[cfg(test)]
pub(crate) mod tests;

pub use cause::Cause;
pub use stall::*;

use crate::order::Graph;
use crate::steps::{Focus, Phases};
use crate::timed::{Finishes, Observed, Schedule};
use ledger::Ledger;
use std::ops::Range;
use streamscope_trace::{OpId, Trace};

/// Shorter waits are within the error of device timestamps and the cost of an ordinary call.
const MIN_WAIT_NS: i64 = 20_000;

/// Takes the whole run for its steady state.
pub fn find(trace: &Trace, graph: &Graph) -> Waits {
    find_in(trace, graph, &Phases::new(trace, &Focus::default(), &[])).0
}

pub(crate) fn find_in<'t>(
    trace: &'t Trace,
    graph: &'t Graph,
    phases: &Phases,
) -> (Waits, Schedule<'t>) {
    let finishes = Finishes::of(trace, graph);
    let (mut ledger, mut observed) = (Ledger::new(trace, phases.clone()), Observed::new(trace));
    blocked::charge(&finishes, &mut ledger, &mut observed);
    held::charge(&finishes, &mut ledger, &mut observed);
    let stuck_host_functions = host_functions::charge(&finishes, &mut ledger, &mut observed);
    observed.complete(trace, graph);
    let device_busy_ns = ledger.device_busy_ns();
    let (stalls, waits) = ledger.finish();
    let waits = Waits {
        stalls,
        waits,
        critical_path: critical_path::follow(&finishes, &observed, phases),
        stuck_host_functions,
        device_busy_ns,
    };
    (waits, Schedule { finishes, observed })
}

impl<'t> Schedule<'t> {
    pub fn of(trace: &'t Trace, graph: &'t Graph) -> Self {
        find_in(trace, graph, &Phases::new(trace, &Focus::default(), &[])).1
    }
}

/// Of `last` and the `limit` operations that led up to it, the one that ran longest in `span`.
fn longest_in(
    finishes: &Finishes,
    last: Option<OpId>,
    span: &Range<i64>,
    limit: usize,
) -> Option<OpId> {
    let ops = &finishes.trace.ops;
    std::iter::successors(last, |&op| finishes.followed(op))
        .take(limit)
        .take_while(|&op| ops[op].end_ns > span.start)
        .max_by_key(|&op| ops[op].end_ns.min(span.end) - ops[op].start_ns.max(span.start))
}
