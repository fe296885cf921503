//! Puts each table in the order that it promises. A table that is in order costs one pass.

use crate::model::renumber::{IdChange, Renumber, Renumbering};
use crate::*;
use std::cmp::Reverse;

impl Builder {
    /// Ids of calls, operations and slices change if their rows move.
    ///
    /// Rows that tie keep the order in which they were added, so a call is to be added before
    /// those nested in it, and a stream's operations in the order in which they ran.
    pub fn sort(&mut self) {
        let trace = &mut self.0;
        sort_calls(trace);
        sort_ops(trace);
        sort_host_events(trace);
        sort_slices(trace);
        trace.graph_launches.sort_by_key(|launch| launch.first_op);
        trace.counters.sort_by_key(|reading| reading.time_ns);
        trace.samples.sort_by_key(|sample| sample.time_ns);
        trace.losses.gaps.sort_by_key(|gap| gap.start_ns);
    }
}

/// Sorts rows by a key for each, and gives their new positions. Keys move with the positions, since
/// looking them up would miss the cache.
fn sort_by_keys<Row: Copy, Id: From<usize> + Copy>(
    rows: &mut Vec<Row>,
    keys: Vec<impl Ord + Copy>,
) -> Table<Id, Id> {
    let mut keyed = Vec::from_iter(keys.into_iter().zip(0u32..));
    keyed.sort_by_key(|&(key, _)| key);
    let order = Vec::from_iter(keyed.iter().map(|&(_, old)| old));
    drop(keyed);
    *rows = order.iter().map(|&old| rows[old as usize]).collect();
    let mut positions = vec![Id::from(0); rows.len()];
    for (new, old) in order.into_iter().enumerate() {
        positions[old as usize] = new.into();
    }
    positions.into()
}

fn sort_calls(trace: &mut Trace) {
    if !trace.calls.raw.is_sorted_by_key(|call| call.start_ns) {
        let keys = trace.calls.iter().map(|call| call.start_ns).collect();
        let calls = IdChange::Table(sort_by_keys(&mut trace.calls.raw, keys));
        trace.renumber(&Renumbering {
            calls,
            ..Renumbering::default()
        });
    }
}

/// An operation whose call is not in the trace was submitted by the time that it started, and
/// before the one that ran next on its stream.
fn sort_ops(trace: &mut Trace) {
    if (trace.ops.raw).is_sorted_by(|a, b| a.call.is_some() && a.call <= b.call) {
        return;
    }
    for (id, op) in trace.ops.iter_enumerated().rev() {
        if op.call.is_some() && op.timing != Timing::Untimed {
            trace.streams[op.stream].first_called = Some(id);
        }
    }
    if trace.ops.iter().all(|op| op.call.is_some()) {
        let keys = trace.ops.iter().map(|op| op.call).collect();
        return move_ops(trace, keys);
    }
    let mut next_ns: Table<StreamId, i64> = vec![i64::MAX; trace.streams.len()].into();
    let mut keys = Vec::from_iter(trace.ops.iter().rev().map(|op| {
        let next_ns = &mut next_ns[op.stream];
        let called_ns = op.call.map(|call| trace.calls[call].start_ns);
        let submitted_ns = called_ns.unwrap_or(op.start_ns.min(*next_ns));
        *next_ns = submitted_ns.min(*next_ns);
        (submitted_ns, op.call)
    }));
    keys.reverse();
    if !keys.is_sorted() {
        move_ops(trace, keys);
    }
}

fn move_ops(trace: &mut Trace, keys: Vec<impl Ord + Copy>) {
    let ops = IdChange::Table(sort_by_keys(&mut trace.ops.raw, keys));
    trace.renumber(&Renumbering {
        ops,
        ..Renumbering::default()
    });
}

/// Among events of one time, one that has no call stays behind the event before it.
fn sort_host_events(trace: &mut Trace) {
    let keys = || {
        trace.host_events.iter().scan(None, |call, event| {
            *call = event.call.or(*call);
            Some((event.time_ns, *call))
        })
    };
    if !keys().is_sorted() {
        let keys = keys().collect();
        sort_by_keys::<_, usize>(&mut trace.host_events, keys);
    }
}

fn sort_slices(trace: &mut Trace) {
    let slices = &mut trace.slices;
    let key = |slice: &Slice| (slice.start_ns, Reverse(slice.end_ns));
    if !slices.raw.is_sorted_by_key(key) {
        let keys = slices.iter().map(key).collect();
        let positions = IdChange::Table(sort_by_keys(&mut slices.raw, keys));
        slices.renumber(&Renumbering {
            slices: positions,
            ..Renumbering::default()
        });
    }
    let mut open: Table<ThreadId, Vec<(SliceId, i64)>> = vec![vec![]; trace.threads.len()].into();
    for (id, slice) in slices.iter_mut_enumerated() {
        let open = &mut open[slice.thread];
        // Whatever later slice these would hold, this one holds too.
        open.truncate(open.partition_point(|&(_, end_ns)| end_ns >= slice.end_ns));
        slice.parent = open.last().map(|&(parent, _)| parent);
        if slice.end_ns > slice.start_ns {
            open.push((id, slice.end_ns));
        }
    }
}
