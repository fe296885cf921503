//! Event records, waits and host syncs, from which stalls and the critical path follow.

use super::calls::correlation;
use super::database::Row;
use super::places::STREAM_COLUMNS;
use super::{Importer, Result};
use crate::imported::Correlations;
use rustc_hash::{FxHashMap, FxHashSet};
use streamscope_trace::*;

/// Both tables are read as the call, the event and its record, then the stream.
const STREAM_AT: usize = 3;
/// What a row has where it has no stream or no event.
const NONE: u32 = u32::MAX;

/// A stream's wait for an event whose record is not in the file.
pub struct BlindWait {
    pub call: CallId,
    pub stream: StreamId,
}

/// Each record is an event of its own, so that a wait needs only to find the right one.
#[derive(Default)]
struct Records {
    /// By the number that newer versions give each record.
    numbered: FxHashMap<(ProcessId, u32), EventId>,
    /// By the file's event, in the order of their calls.
    of_event: FxHashMap<(ProcessId, u32), Vec<(CallId, EventId)>>,
}

impl Records {
    fn awaited(&self, process: ProcessId, call: CallId, row: &Row) -> Option<EventId> {
        if let Some(number) = row.get(2).filter(|&number| number != NONE) {
            return self.numbered.get(&(process, number)).copied();
        }
        let all = self.of_event.get(&(process, row.get(1)?))?;
        let before = all.partition_point(|&(recorder, _)| recorder < call);
        Some(all[..before].last()?.1)
    }
}

impl Importer<'_> {
    fn call_of(&mut self, row: &Row, calls: &Correlations) -> Option<(ProcessId, CallId)> {
        let process = self.places.process(&mut self.trace, row.get(STREAM_AT));
        Some((process, calls.call(correlation(process, row.get(0)))?))
    }

    pub(super) fn read_syncs(&mut self, calls: &Correlations) -> Result<Vec<BlindWait>> {
        let (file, mut records) = (self.file, Records::default());
        let columns = format!("correlationId eventId eventSyncId {STREAM_COLUMNS}");
        file.each("CUPTI_ACTIVITY_KIND_CUDA_EVENT", &columns, |row| {
            let Some((process, call)) = self.call_of(row, calls) else {
                return;
            };
            let stream = self.places.stream(&mut self.trace, row, STREAM_AT);
            let event = self.trace.add_event(process);
            let work = self.trace.add_work(None, WorkKind::RecordEvent(event));
            self.trace.add_op(call, stream, work);
            (records.numbered).extend(row.get(2).map(|number| ((process, number), event)));
            let of_event = records
                .of_event
                .entry((process, row.get(1).unwrap_or(NONE)));
            of_event.or_default().push((call, event));
        })?;
        (records.of_event.values_mut()).for_each(|all| all.sort_unstable());

        let (mut blind_waits, mut stated) = (Vec::new(), FxHashSet::default());
        // A row's own type is not to be trusted: 2025.3 calls some stream syncs event waits.
        file.each("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", &columns, |row| {
            let Some((process, call)) = self.call_of(row, calls) else {
                return;
            };
            let (trace, places) = (&mut self.trace, &mut self.places);
            if trace.calls[call].outcome != Outcome::SUCCESS || !stated.insert(call) {
                return;
            }
            let name = trace.name(trace.calls[call].name);
            let [is_wait, is_of_event] = ["WaitEvent", "Event"].map(|word| name.contains(word));
            let has_stream = row
                .get(STREAM_AT + 4)
                .is_some_and(|number: u32| number != NONE);
            let class = trace.class_of(&trace.calls[call]).kind;
            let (event, polled) = (records.awaited(process, call, row), class == CallKind::Poll);
            let kind = match class {
                CallKind::SyncContext => {
                    HostEventKind::SyncContext(places.context(trace, row, STREAM_AT))
                }
                CallKind::SyncEvent | CallKind::Poll if is_of_event => match event {
                    Some(event) => HostEventKind::SyncEvent { event, polled },
                    None => return,
                },
                CallKind::SyncStream | CallKind::Poll if has_stream => {
                    let stream = places.stream(trace, row, STREAM_AT);
                    HostEventKind::SyncStream { stream, polled }
                }
                _ if is_wait && has_stream => {
                    let stream = places.stream(trace, row, STREAM_AT);
                    if let Some(event) = event {
                        let work = trace.add_work(None, WorkKind::WaitEvent(event));
                        trace.add_op(call, stream, work);
                    } else if records.of_event.is_empty() {
                        blind_waits.push(BlindWait { call, stream });
                    }
                    return;
                }
                _ => return,
            };
            trace.add_host_event(call, kind);
        })?;
        add_device_syncs(&mut self.trace, &stated);
        Ok(blind_waits)
    }
}

/// A sync of the device may have no row, and needs none in a process that has one context.
fn add_device_syncs(trace: &mut Builder, stated: &FxHashSet<CallId>) {
    let mut contexts: Table<ProcessId, Vec<_>> = vec![Vec::new(); trace.processes.len()].into();
    for (id, context) in trace.contexts.iter_enumerated() {
        contexts[context.process].push(id);
    }
    for id in trace.calls.keys() {
        let call = trace.calls[id];
        if trace.class_of(&call).kind == CallKind::SyncContext
            && (call.depth, call.outcome) == (0, Outcome::SUCCESS)
            && !stated.contains(&id)
            && let [only] = contexts[trace.threads[call.thread].process][..]
        {
            trace.add_host_event(id, HostEventKind::SyncContext(only));
        }
    }
}
