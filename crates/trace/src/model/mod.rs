//! The tables of a trace.
//!
//! A trace has tens of millions of [`Call`]s and [`Op`]s, so those are small fixed rows, and what
//! repeats between them is interned. Handles and addresses that CUDA reuses are resolved to ids
//! that are not. Times are nanoseconds from the start of the run.

mod host;
mod ids;
mod memory;
mod places;
mod run;
mod stacks;
mod work;

pub use host::*;
pub use ids::*;
pub use memory::*;
pub use places::*;
pub use run::*;
pub use stacks::*;
pub use streamscope_format::{
    Condition, Ending, Framework, Memory, NoticeKind, Region, SourceOrder, StreamKind,
};
pub use work::*;

#[derive(Debug, Clone, Default)]
pub struct Trace {
    pub run: Run,
    pub losses: Losses,

    pub processes: Table<ProcessId, Process>,
    pub threads: Table<ThreadId, Thread>,
    pub devices: Table<DeviceId, Device>,
    pub contexts: Table<ContextId, Context>,
    pub streams: Table<StreamId, Stream>,
    pub events: Table<EventId, Event>,
    pub allocations: Table<AllocationId, Allocation>,

    /// By start time; a call comes before those nested in it.
    pub calls: Table<CallId, Call>,
    /// In submission order, which is the order of their calls.
    pub ops: Table<OpId, Op>,
    /// In submission order.
    pub graph_launches: Vec<GraphLaunch>,
    /// By time.
    pub host_events: Vec<HostEvent>,
    /// By start time.
    pub ranges: Table<RangeId, Range>,

    pub names: Interned<NameId, Box<str>>,
    pub works: Interned<WorkId, Work>,
    pub accesses: Interned<AccessesId, Box<[Access]>>,
    pub stacks: Stacks,
}

impl Trace {
    pub fn name(&self, id: NameId) -> &str {
        &self.names[id]
    }

    pub fn work(&self, op: OpId) -> &Work {
        &self.works[self.ops[op].work]
    }

    pub fn accesses_of(&self, op: OpId) -> &[Access] {
        self.ops[op].accesses.map_or(&[], |id| &self.accesses[id])
    }

    pub fn process_of(&self, stream: StreamId) -> ProcessId {
        self.contexts[self.streams[stream].context].process
    }

    /// The call that the program itself made: `call`, or the outermost one around it.
    pub fn outermost(&self, call: CallId) -> CallId {
        let inner = &self.calls[call];
        if inner.depth == 0 {
            return call;
        }
        let is_outermost = |other: &Call| other.depth == 0 && other.thread == inner.thread;
        self.calls[..call].rposition(is_outermost).unwrap_or(call)
    }

    /// The graph launch that `op` is a node of.
    pub fn graph_launch_of(&self, op: OpId) -> Option<&GraphLaunch> {
        let started = self
            .graph_launches
            .partition_point(|launch| launch.first_op <= op);
        self.graph_launches[..started]
            .last()
            .filter(|launch| launch.ops().contains(&op.index()))
    }

    /// As a user would say it: `stream 13`, `the legacy stream`, `stream 14 (upload)`.
    pub fn stream_label(&self, id: StreamId) -> String {
        let stream = &self.streams[id];
        match (&stream.name, stream.kind) {
            (Some(name), _) => format!("stream {} ({name})", stream.number),
            (None, StreamKind::Legacy) => "the legacy stream".into(),
            (None, StreamKind::PerThread) => format!("per-thread stream {}", stream.number),
            (None, _) => format!("stream {}", stream.number),
        }
    }

    /// When the last thing in the trace ended.
    pub fn end_ns(&self) -> i64 {
        let calls = self.calls.iter().map(|call| call.end_ns);
        let ops = self.ops.iter().map(|op| op.end_ns);
        let ranges = self.ranges.iter().map(|range| range.end_ns);
        calls.chain(ops).chain(ranges).max().unwrap_or(0)
    }
}
