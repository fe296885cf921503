//! Host functions that were ready, and had to wait for the one thread that runs them all (F2).

use super::MIN_WAIT_NS;
use super::cause::Cause;
use super::ledger::{Charge, Ledger};
use crate::Subject;
use crate::timed::{Finishes, Observed};
use streamscope_trace::{OpId, Timing, WorkKind};

/// How many of the functions that ran during a wait are searched for the longest.
const MAX_CANDIDATES: usize = 16;

/// Returns those that were still waiting at the end, each with the one that was running.
pub(super) fn charge(
    finishes: &Finishes,
    ledger: &mut Ledger,
    observed: &mut Observed,
) -> Vec<[OpId; 2]> {
    let trace = finishes.trace;
    let functions: Vec<_> = (trace.ops.iter_enumerated())
        .filter(|(_, op)| trace.works[op.work].kind == WorkKind::HostFunction)
        .collect();
    let mut started: Vec<_> = (functions.iter())
        .filter(|(_, op)| op.timing != Timing::Untimed)
        .map(|&(id, op)| (trace.process_of(op.stream), op.start_ns, id))
        .collect();
    started.sort_unstable();

    let mut stuck = Vec::new();
    for (id, op) in functions {
        let after = finishes.before(id);
        let Some(call) = op.call.filter(|_| after.untimed.is_none()) else {
            continue;
        };
        let ready_ns = after.end_ns.max(trace.calls[call].end_ns);
        let process = trace.process_of(op.stream);
        let never_started = op.timing == Timing::Untimed;
        let start_ns = if never_started { i64::MAX } else { op.start_ns };
        let before = started.partition_point(|other| (other.0, other.1) < (process, start_ns));
        let in_the_way = (started[..before].iter().rev().take(MAX_CANDIDATES))
            .take_while(|other| other.0 == process)
            .map(|other| (other.2, &trace.ops[other.2]))
            .take_while(|(_, other)| other.end_ns > ready_ns && other.end_ns <= start_ns);
        let Some((last_id, last)) = in_the_way.clone().next() else {
            continue;
        };
        if never_started && last.timing != Timing::Running {
            continue;
        }
        if never_started {
            stuck.push([id, last_id]);
        }
        observed.queued_behind.insert(id, last_id);
        let longest =
            in_the_way.max_by_key(|(_, other)| other.end_ns - other.start_ns.max(ready_ns));
        if last.end_ns - ready_ns >= MIN_WAIT_NS {
            ledger.add(Charge {
                cause: Cause::HostFunction,
                waiter: Subject::Op(id),
                call: trace.outermost(call),
                stack: op.stack,
                span: ready_ns..last.end_ns,
                culprit: longest.map(|(id, _)| id),
                submitted: Some(id),
            });
        }
    }
    stuck
}
