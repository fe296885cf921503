//! Times the copies that the CPU makes, which have no device span.

use crate::*;
use rustc_hash::FxHashMap;

fn is_host_copy(work: &Work) -> bool {
    matches!(&work.kind, WorkKind::Copy(copy) if copy.source.is_host() && copy.destination.is_host())
}

/// Such a copy waits in its call for the stream's earlier work, and ends as the call does.
pub fn time_host_copies(trace: &mut Trace) {
    if !trace.works.iter().any(|(_, work)| is_host_copy(work)) {
        return;
    }
    let mut stream_done: Table<StreamId, i64> = vec![0; trace.streams.len()].into();
    let mut legacy_done: Table<ContextId, i64> = vec![0; trace.contexts.len()].into();
    let mut blocking_done = legacy_done.clone();
    let mut event_done = FxHashMap::default();

    for id in trace.ops.keys() {
        let mut op = trace.ops[id];
        let Stream { context, kind, .. } = trace.streams[op.stream];
        let mut done_ns = stream_done[op.stream].max(match kind {
            StreamKind::Legacy => blocking_done[context],
            StreamKind::Blocking | StreamKind::PerThread => legacy_done[context],
            StreamKind::NonBlocking => 0,
        });
        let work = &trace.works[op.work];
        if op.timing == Timing::Untimed
            && is_host_copy(work)
            && trace.graph_launch_of(id).is_none()
            && op
                .call
                .is_some_and(|call| trace.calls[call].outcome == Outcome::SUCCESS)
        {
            op.start_ns = done_ns.clamp(op.start_ns, op.end_ns);
            op.timing = Timing::Timed;
            trace.ops[id] = op;
        }
        match work.kind {
            WorkKind::RecordEvent(event) => drop(event_done.insert(event, done_ns)),
            WorkKind::WaitEvent(event) => {
                done_ns = done_ns.max(event_done.get(&event).copied().unwrap_or(0));
            }
            _ if op.timing != Timing::Untimed => done_ns = done_ns.max(op.end_ns),
            _ => {}
        }
        stream_done[op.stream] = done_ns;
        match kind {
            StreamKind::Legacy => legacy_done[context] = done_ns,
            StreamKind::Blocking | StreamKind::PerThread => {
                blocking_done[context] = blocking_done[context].max(done_ns);
            }
            StreamKind::NonBlocking => {}
        }
    }
}
