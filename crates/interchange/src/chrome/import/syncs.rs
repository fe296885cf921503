//! Event records, waits and host syncs, from which stalls and the critical path follow.

use super::collect::{Recording, Sync, SyncKind};
use crate::imported::Correlations;
use rustc_hash::FxHashMap;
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
