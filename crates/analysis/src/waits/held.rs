//! Operations that could not start, charged to the edge that arrived last.

use super::cause::Cause;
use super::ledger::{Charge, Ledger};
use super::{MIN_WAIT_NS, longest_in};
use crate::Subject;
use crate::order::{EdgeKind, Node, Role, Step};
use crate::timed::{Finishes, Observed, has_times};
use std::ops::Range;
use streamscope_trace::{OpId, StreamKind, Table, WorkKind};

/// How far back to look for the operation that took most of a wait. The waits of many streams
/// overlap, so this must be short to keep the cost linear.
const CHAIN: usize = 8;
/// How many records, waits and joins are passed between two operations that have times.
const MOST_STEPS: usize = 1024;

/// What lies between an operation and the last one with times that it followed.
#[derive(Default)]
struct Between {
    /// Why it waited for another stream, and the operation whose call is charged.
    hold: Option<(Cause, OpId)>,
    /// A wait for something that the trace does not show.
    blind: Option<OpId>,
}

pub(super) fn charge(finishes: &Finishes, ledger: &mut Ledger, observed: &mut Observed) {
    let trace = finishes.trace;
    let mut stream_free_ns: Table<_, _> = vec![i64::MIN; trace.streams.len()].into();
    for (node, step) in finishes.graph.nodes() {
        let Some(id) = step.op().filter(|&op| has_times(trace, op)) else {
            continue;
        };
        let (op, after) = (&trace.ops[id], finishes.before(id));
        let free_ns = stream_free_ns[op.stream];
        stream_free_ns[op.stream] = free_ns.max(op.end_ns);
        let Some(call) = op.call else {
            continue;
        };
        let since_ns = free_ns.max(trace.calls[call].end_ns);
        if op.start_ns < since_ns + MIN_WAIT_NS {
            continue;
        }
        let mut add = |cause, charged: OpId, span: Range<i64>, last: Option<OpId>| {
            if let Some(call) = trace.ops[charged].call.map(|call| trace.outermost(call)) {
                ledger.add(Charge {
                    cause,
                    waiter: Subject::Op(id),
                    call,
                    stack: trace.calls[call].stack,
                    culprit: longest_in(finishes, last, &span, CHAIN),
                    span,
                    submitted: Some(id),
                });
            }
        };
        let Between { hold, blind } = between(finishes, node, id);
        let ready_ns = after.end_ns.clamp(since_ns, op.start_ns);
        if let Some((cause, charged)) = hold.filter(|_| ready_ns >= since_ns + MIN_WAIT_NS) {
            add(cause, charged, since_ns..ready_ns, after.op);
        }
        if let Some(wait) = blind.filter(|_| op.start_ns >= ready_ns + MIN_WAIT_NS) {
            observed.behind_blind_wait.insert(id);
            let span = ready_ns..op.start_ns;
            match trace.work(wait).kind {
                WorkKind::WaitValue { .. } => add(Cause::ValueWait, wait, span, None),
                WorkKind::WaitEvent(_) => add(Cause::EventWait, wait, span, None),
                _ => {}
            }
        }
    }
}

/// Follows the edges that arrived last, backwards from `id` at `node`.
fn between(finishes: &Finishes, mut node: Node, id: OpId) -> Between {
    let (trace, graph) = (finishes.trace, finishes.graph);
    let (mut found, mut waiter) = (Between::default(), id);
    for _ in 0..MOST_STEPS {
        let Some(edge) = finishes.last_arrival(node) else {
            break;
        };
        let is_on_legacy = trace.streams[trace.ops[id].stream].kind == StreamKind::Legacy;
        found.hold = found.hold.or(match edge.kind {
            EdgeKind::Event => Some((Cause::EventWait, waiter)),
            EdgeKind::Value => Some((Cause::ValueWait, waiter)),
            EdgeKind::Legacy if is_on_legacy => Some((Cause::LegacyStream, waiter)),
            EdgeKind::Legacy => barrier(finishes, edge.from).map(|op| (Cause::LegacyStream, op)),
            EdgeKind::Stream | EdgeKind::Graph | EdgeKind::Host | EdgeKind::Lock => None,
        });
        node = edge.from;
        if let Step::Op { op, role, .. } = graph.step(node) {
            if has_times(trace, op) {
                break;
            }
            found.blind = found.blind.or((role == Role::Blind).then_some(op));
            waiter = op;
        }
    }
    found
}

/// The operation of the legacy stream that stands at `node`, preferably the one that ran last.
fn barrier(finishes: &Finishes, node: Node) -> Option<OpId> {
    let (ops, graph) = (&finishes.trace.ops, finishes.graph);
    let mut joined = std::iter::successors(Some(node), |&n| graph.predecessors(n).last().copied());
    let latest = joined.find_map(|node| graph.step(node).op())?;
    let ran_last = finishes.at(node).op;
    Some(
        ran_last
            .filter(|&op| ops[op].stream == ops[latest].stream)
            .unwrap_or(latest),
    )
}
