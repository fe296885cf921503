//! NVTX ranges, carried over to the device work that they launched.

use super::is_range;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use streamscope_trace::{SliceId, StreamId, Table, ThreadId, Timing, Trace};

/// What one range launched into one stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProjectedRange {
    pub range: SliceId,
    pub stream: StreamId,
    /// The start of the first operation.
    pub start_ns: i64,
    /// The end of the last.
    pub end_ns: i64,
    pub operations: u64,
    /// The sum of their durations, which leaves out the gaps between them.
    pub work_ns: i64,
}

/// A range has launched the timed operations whose calls began inside it, on its thread, those of
/// nested ranges included. Operators and modules are left to [`crate::Launchers`]. The result is
/// sorted by range, then by stream.
pub fn project_ranges(trace: &Trace) -> Vec<ProjectedRange> {
    if trace.slices.is_empty() {
        return Vec::new();
    }
    let mut threads: Table<ThreadId, OpenRanges> =
        trace.threads.iter().map(|_| Default::default()).collect();
    let mut projected = Vec::new();
    let mut ranges = trace.slices.iter_enumerated().peekable();
    for op in trace.ops.iter().filter(|op| op.timing != Timing::Untimed) {
        let Some(call) = op.call.map(|call| &trace.calls[call]) else {
            continue;
        };
        while let Some((id, range)) = ranges.next_if(|(_, r)| r.start_ns <= call.start_ns) {
            if range.end_ns > call.start_ns && is_range(range.kind) {
                let open = &mut threads[range.thread];
                open.close_until(call.start_ns, &mut projected);
                open.launched.insert(id, Launched::default());
                open.ends.push(Reverse((range.end_ns, Reverse(id))));
            }
        }
        let open = &mut threads[call.thread];
        open.close_until(call.start_ns, &mut projected);
        if let Some(mut innermost) = open.launched.last_entry() {
            let launched = innermost.get_mut();
            launched.add(
                op.stream,
                (op.start_ns, op.end_ns, 1, op.end_ns - op.start_ns),
            );
        }
    }
    for open in &mut threads {
        open.close_until(i64::MAX, &mut projected);
    }
    projected.sort_unstable_by_key(|part| (part.range, part.stream));
    projected
}

/// An operation is added only to the range that began last, and handed outwards when that one
/// closes, so that deep nesting costs nothing per operation.
#[derive(Default)]
struct OpenRanges {
    launched: BTreeMap<SliceId, Launched>,
    ends: BinaryHeap<Reverse<(i64, Reverse<SliceId>)>>,
}

/// The first start, last end, number and duration of the operations on each stream.
#[derive(Default)]
struct Launched(FxHashMap<StreamId, (i64, i64, u64, i64)>);

impl Launched {
    fn add(&mut self, stream: StreamId, (start_ns, end_ns, count, ns): (i64, i64, u64, i64)) {
        let all = self.0.entry(stream).or_insert((start_ns, end_ns, 0, 0));
        *all = (
            all.0.min(start_ns),
            all.1.max(end_ns),
            all.2 + count,
            all.3 + ns,
        );
    }

    fn add_all(&mut self, other: &Self) {
        for (&stream, &extent) in &other.0 {
            self.add(stream, extent);
        }
    }
}

impl OpenRanges {
    fn close_until(&mut self, time_ns: i64, projected: &mut Vec<ProjectedRange>) {
        while let Some(&Reverse((end_ns, Reverse(range)))) = self.ends.peek()
            && end_ns <= time_ns
        {
            self.ends.pop();
            let mut launched = self.launched.remove(&range).unwrap_or_default();
            if let Some((_, outer)) = self.launched.range_mut(..range).next_back() {
                outer.add_all(&launched);
            }
            // Start/end ranges need not nest: some that began inside this one may outlast it.
            for (_, outlasting) in self.launched.range(range..) {
                launched.add_all(outlasting);
            }
            let parts = launched.0.into_iter();
            projected.extend(parts.map(|(stream, extent)| ProjectedRange {
                range,
                stream,
                start_ns: extent.0,
                end_ns: extent.1,
                operations: extent.2,
                work_ns: extent.3,
            }));
        }
    }
}
