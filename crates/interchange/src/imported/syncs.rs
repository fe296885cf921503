//! Syncs that a file has only the calls of.

use rustc_hash::FxHashSet;
use streamscope_trace::*;

/// Where a file does not say what a sync is of, it is taken to be of the
/// stream or device that its thread used last, provided that the work there ended in time.
pub fn add_unstated_syncs(trace: &mut Builder) {
    let stated = trace.host_events.iter().filter_map(|event| event.call);
    let stated: FxHashSet<_> = stated.map(|call| trace.outermost(call)).collect();
    let mut submitted = trace
        .ops
        .iter()
        .filter_map(|op| Some((op.call?, op)))
        .peekable();
    let mut last_of_thread = vec![None; trace.threads.len()];
    let mut inferred = Vec::new();
    for (id, call) in trace.calls.iter_enumerated() {
        while let Some((by, op)) = submitted.next_if(|&(by, _)| by < id) {
            last_of_thread[trace.calls[by].thread.index()] = Some(op);
        }
        let Some(op) = last_of_thread[call.thread.index()] else {
            continue;
        };
        let kind = match trace.class_of(call).kind {
            CallKind::SyncContext => HostEventKind::SyncContext(trace.streams[op.stream].context),
            CallKind::SyncStream if op.end_ns <= call.end_ns => HostEventKind::SyncStream {
                stream: op.stream,
                polled: false,
            },
            _ => continue,
        };
        if call.depth == 0 && call.outcome == Outcome::SUCCESS && !stated.contains(&id) {
            inferred.push((id, kind));
        }
    }
    if !inferred.is_empty() {
        let text = format!(
            "syncs that do not name their stream or device: {}; each is taken to be of the one that its thread used last",
            inferred.len()
        );
        trace.add_notice(NoticeKind::Limitation, text);
    }
    for (call, kind) in inferred {
        trace.add_host_event(call, kind);
    }
}
