//! Event records, waits and host syncs, from which stalls and the critical path follow.

use super::collect::{Recording, Sync, SyncKind};
use super::link::{Correlations, add_limitation};
use rustc_hash::{FxHashMap, FxHashSet};
use streamscope_trace::*;

/// Adds what the file's `cuda_sync` events say.
pub fn add_stated(trace: &mut Trace, syncs: &[Sync], correlations: &Correlations) {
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
        if trace.name(trace.calls[call].name).contains("Query") && !sync.polled {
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
                    add_op(
                        trace,
                        call,
                        stream,
                        "wait for event",
                        WorkKind::WaitEvent(event),
                    );
                    continue;
                }
                HostEventKind::SyncEvent { event, polled }
            }
        };
        trace.host_events.push(host_event(trace, call, kind));
    }
    if unknown_records > 0 {
        let text = format!(
            "waits for an event whose record is not in the file: {unknown_records}; they are not explained"
        );
        add_limitation(trace, text);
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
        trace: &mut Trace,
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
                let event = trace.events.push_and_get_key(Event {
                    process,
                    shared: false,
                    created_by: None,
                });
                // A stream that did nothing holds nothing up.
                if let Some(&stream) = stream {
                    add_op(
                        trace,
                        call,
                        stream,
                        "record event",
                        WorkKind::RecordEvent(event),
                    );
                }
                event
            }),
        )
    }
}

fn add_op(trace: &mut Trace, call: CallId, stream: StreamId, name: &str, kind: WorkKind) {
    let Call {
        start_ns,
        end_ns,
        stack,
        ..
    } = trace.calls[call];
    let name = trace.names.intern_ref(name);
    trace.ops.push(Op {
        start_ns,
        end_ns,
        stream,
        call: Some(call),
        stack,
        work: trace.works.intern(Work { name, kind }),
        accesses: None,
        timing: Timing::Untimed,
        measured: false,
        joins_batch: false,
    });
}

fn host_event(trace: &Trace, call: CallId, kind: HostEventKind) -> HostEvent {
    let Call {
        start_ns,
        thread,
        stack,
        ..
    } = trace.calls[call];
    HostEvent {
        time_ns: start_ns,
        thread,
        call: Some(call),
        stack,
        kind,
    }
}

/// PyTorch writes no `cuda_sync` events unless asked. Without one, a sync is taken to be of the
/// stream or device that its thread used last, provided that the work there ended in time.
pub fn add_unstated(trace: &mut Trace) {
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
        let kind = match trace.name(call.name).split('_').next() {
            Some("cudaDeviceSynchronize" | "cuCtxSynchronize") => {
                HostEventKind::SyncContext(trace.streams[op.stream].context)
            }
            Some("cudaStreamSynchronize" | "cuStreamSynchronize") if op.end_ns <= call.end_ns => {
                HostEventKind::SyncStream {
                    stream: op.stream,
                    polled: false,
                }
            }
            _ => continue,
        };
        if call.depth == 0 && call.outcome == Outcome::SUCCESS && !stated.contains(&id) {
            inferred.push(host_event(trace, id, kind));
        }
    }
    if !inferred.is_empty() {
        let text = format!(
            "syncs that do not name their stream or device: {}; each is taken to be of the one that its thread used last",
            inferred.len()
        );
        add_limitation(trace, text);
    }
    trace.host_events.append(&mut inferred);
    trace
        .host_events
        .sort_by_key(|event| (event.time_ns, event.call));
}
