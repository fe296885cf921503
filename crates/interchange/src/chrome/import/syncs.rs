//! Event records, waits and host syncs, from which stalls and the critical path follow.

use super::collect::{Recording, Sync, SyncKind};
use super::link::Correlations;
use rustc_hash::{FxHashMap, FxHashSet};
use streamscope_trace::*;

/// Adds what the file's `cuda_sync` events say.
pub fn add_stated(trace: &mut Builder, syncs: &[Sync], correlations: &Correlations) {
    let streams = trace.streams.iter_enumerated().rev();
    let streams = streams.map(|(id, stream)| ((trace.process_of(id), stream.number), id));
    let mut records = Records {
        correlations,
        streams: streams.collect(),
        events: FxHashMap::default(),
    };
    let mut unknown_records = 0;
    for sync in syncs {
        let Some(call) = correlations.call(sync.correlation) else {
            continue;
        };
        // The profiler does not say whether a query found the work done.
        if trace.class_of(&trace.calls[call]).kind == CallKind::Poll && !sync.polled {
            continue;
        }
        let polled = sync.polled;
        let kind = match sync.kind {
            SyncKind::Stream(stream) => HostEventKind::SyncStream { stream, polled },
            SyncKind::Context(context) => HostEventKind::SyncContext(context),
            SyncKind::Event(recording) | SyncKind::StreamWait(_, recording) => {
                let Some(event) = records.event(trace, call, recording) else {
                    unknown_records += 1;
                    continue;
                };
                if let SyncKind::StreamWait(stream, _) = sync.kind {
                    let work = trace.add_work(None, WorkKind::WaitEvent(event));
                    trace.add_op(call, stream, work);
                    continue;
                }
                HostEventKind::SyncEvent { event, polled }
            }
        };
        trace.add_host_event(call, kind);
    }
    if unknown_records > 0 {
        let text = format!(
            "waits for an event whose record is not in the file: {unknown_records}; they are not explained"
        );
        trace.add_notice(NoticeKind::Limitation, text);
    }
}

/// The file says where an event was recorded only in the waits for it. Each such record becomes
/// an event of its own.
struct Records<'a> {
    correlations: &'a Correlations,
    streams: FxHashMap<(ProcessId, u32), StreamId>,
    events: FxHashMap<(CallId, u32), EventId>,
}

impl Records<'_> {
    fn event(
        &mut self,
        trace: &mut Builder,
        waiter: CallId,
        recording: Option<Recording>,
    ) -> Option<EventId> {
        let Recording {
            stream_number,
            correlation,
        } = recording?;
        let call = self.correlations.call(Some(correlation))?;
        let process = trace.threads[trace.calls[waiter].thread].process;
        let stream = self.streams.get(&(process, stream_number));
        Some(
            *self.events.entry((call, stream_number)).or_insert_with(|| {
                let event = trace.add_event(process);
                // A stream that did nothing holds nothing up.
                if let Some(&stream) = stream {
                    let work = trace.add_work(None, WorkKind::RecordEvent(event));
                    trace.add_op(call, stream, work);
                }
                event
            }),
        )
    }
}

/// PyTorch writes no `cuda_sync` events unless asked. Without one, a sync is taken to be of the
/// stream or device that its thread used last, provided that the work there ended in time.
pub fn add_unstated(trace: &mut Builder) {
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
