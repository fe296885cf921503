//! What a stream waited for, in a file that has no records of events, as most have none.
//!
//! The work behind a wait began after all that the event stood for had ended, and the event stood
//! only for work submitted before the latest record. Of such work the last to end is taken, which is
//! the true one whenever the wait held anything up.

use super::syncs::BlindWait;
use std::cmp::Reverse;
use streamscope_trace::*;

/// Only the busiest streams of a process are searched.
const MOST_STREAMS: usize = 64;

pub fn infer(trace: &mut Builder, waits: &[BlindWait]) {
    if waits.is_empty() {
        return;
    }
    // The call, start and end of each operation, in the order in which they ran.
    let mut ran: Table<StreamId, Vec<_>> = vec![Vec::new(); trace.streams.len()].into();
    for op in trace.ops.iter().filter(|op| op.timing == Timing::Timed) {
        ran[op.stream].extend(op.call.map(|call| (call, op.start_ns, op.end_ns)));
    }
    ran.iter_mut().for_each(|ops| ops.sort_unstable());
    let mut streams: Table<ProcessId, Vec<_>> = vec![Vec::new(); trace.processes.len()].into();
    let mut busiest = Vec::from_iter(trace.streams.keys());
    busiest.sort_by_key(|&stream| Reverse(ran[stream].len()));
    (busiest.into_iter()).for_each(|stream| streams[trace.process_of(stream)].push(stream));
    let mut records: Table<ProcessId, Vec<_>> = vec![Vec::new(); trace.processes.len()].into();
    for (id, call) in trace.calls.iter_enumerated() {
        if trace.name(call.name).contains("EventRecord") {
            records[trace.threads[call.thread].process].push(id);
        }
    }

    for &BlindWait { call, stream } in waits {
        let (process, own) = (trace.process_of(stream), &ran[stream]);
        let Some(&(_, began_ns, _)) = own.get(own.partition_point(|op| op.0 < call)) else {
            continue;
        };
        let records = &records[process];
        let record = records[..records.partition_point(|&id| id < call)].last();
        // Some versions leave the calls that record out as well.
        let record = record.copied().unwrap_or(call);
        let others = streams[process].iter().take(MOST_STREAMS);
        let candidates = others
            .filter(|&&other| other != stream)
            .filter_map(|&other| {
                let ops = &ran[other];
                let ended = ops.partition_point(|op| op.0 < record && op.2 <= began_ns);
                // The nodes of a graph share their call, and an event comes after them all.
                let whole = ops
                    .get(ended)
                    .map_or(ended, |next| ops.partition_point(|op| op.0 < next.0));
                let &(submitter, _, end_ns) = ops[..whole].last()?;
                Some((end_ns, submitter, other))
            });
        if let Some((end_ns, submitter, other)) = candidates.max() {
            let event = trace.add_event(process);
            let work = trace.add_work(None, WorkKind::RecordEvent(event));
            let record = trace.add_op(submitter, other, work);
            // It shares the call of the work that it follows, so its time keeps it behind that.
            (trace.ops[record].start_ns, trace.ops[record].end_ns) = (end_ns, end_ns);
            let work = trace.add_work(None, WorkKind::WaitEvent(event));
            trace.add_op(call, stream, work);
        }
    }
    let text = format!(
        "waits for an event whose record is not in the file: {}; each is taken to be for the work that ended last before it let go (`nsys profile --cuda-event-trace=true` has them)",
        waits.len()
    );
    trace.add_notice(NoticeKind::Limitation, text);
}
