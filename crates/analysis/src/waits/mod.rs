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
use crate::timed::{Finishes, Observed};
use ledger::Ledger;
use std::ops::Range;
use streamscope_trace::{OpId, Trace};

/// Shorter waits are within the error of device timestamps and the cost of an ordinary call.
const MIN_WAIT_NS: i64 = 20_000;

pub fn find(trace: &Trace, graph: &Graph) -> Waits {
    let finishes = Finishes::of(trace, graph);
    let (ledger, observed, stuck_host_functions) = charge(&finishes);
    let device_busy_ns = ledger.device_busy_ns();
    let (stalls, waits) = ledger.finish();
    Waits {
        stalls,
        waits,
        critical_path: critical_path::follow(&finishes, &observed),
        stuck_host_functions,
        device_busy_ns,
    }
}

/// The waits of this run that are no edges of the graph.
pub(crate) fn observe(finishes: &Finishes) -> Observed {
    charge(finishes).1
}

fn charge<'t>(finishes: &Finishes<'t>) -> (Ledger<'t>, Observed, Vec<[OpId; 2]>) {
    let (mut ledger, mut observed) = (Ledger::new(finishes.trace), Observed::new(finishes.trace));
    blocked::charge(finishes, &mut ledger, &mut observed);
    held::charge(finishes, &mut ledger, &mut observed);
    let stuck = host_functions::charge(finishes, &mut ledger, &mut observed);
    observed.complete(finishes.trace);
    (ledger, observed, stuck)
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
