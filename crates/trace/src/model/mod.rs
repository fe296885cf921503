//! The tables of a trace.
//!
//! A trace has tens of millions of [`Call`]s and [`Op`]s, so those are small fixed rows, and what
//! repeats between them is interned. Handles and addresses that CUDA reuses are resolved to ids
//! that are not. Times are nanoseconds from the start of the run.

#[macro_use]
pub(crate) mod renumber;

mod call_class;
mod capabilities;
mod excerpt;
mod gpus;
mod host;
mod ids;
mod memory;
mod places;
mod run;
mod stacks;
mod tracks;
mod work;

pub use call_class::*;
pub use capabilities::*;
pub use excerpt::*;
pub use gpus::*;
pub use host::*;
pub use ids::*;
pub use memory::*;
pub use places::*;
pub use run::*;
pub use stacks::*;
pub use streamscope_format::{
    Api, Condition, Ending, Framework, INPUT_SHAPES, Memory, NoticeKind, Region, SliceKind,
    SourceOrder, StreamKind, ThreadState, Trigger, out_of_memory, pooled_bytes_counter,
};
pub use streamscope_format::{Primitive, Sharing, WaitEnd};
pub use tracks::*;
pub use work::*;

/// All that is known of a run. A [`crate::Builder`] makes it.
#[derive(Debug, Clone, Default)]
pub struct Trace {
    pub run: Run,
    pub losses: Losses,
    /// Unless the trace is all that was recorded.
    pub excerpt: Option<Excerpt>,

    pub hosts: Table<HostId, Host>,
    pub gpus: Interned<GpuId, Gpu>,
    pub processes: Table<ProcessId, Process>,
    pub threads: Table<ThreadId, Thread>,
    pub devices: Table<DeviceId, Device>,
    pub contexts: Table<ContextId, Context>,
    pub streams: Table<StreamId, Stream>,
    pub events: Table<EventId, Event>,
    pub allocations: Table<AllocationId, Allocation>,
    pub kernel_needs: Vec<KernelNeeds>,

    /// By start time; a call comes before those nested in it.
    pub calls: Table<CallId, Call>,
    /// In submission order, which is the order of their calls.
    pub ops: Table<OpId, Op>,
    /// In submission order.
    pub graph_launches: Vec<GraphLaunch>,
    /// By time.
    pub host_events: Vec<HostEvent>,

    /// By start time, the longer first.
    pub slices: Table<SliceId, Slice>,
    /// By time.
    pub counters: Vec<Reading>,
    /// By time.
    pub samples: Vec<Sample>,

    pub names: Names,
    pub works: Interned<WorkId, Work>,
    pub accesses: Interned<AccessesId, Box<[Access]>>,
    pub arguments: Interned<ArgumentsId, Box<[Argument]>>,
    pub stacks: Stacks,
}

/// The tables that are not interned, for what is done to them all.
macro_rules! row_tables {
    ($($table:ident),*) => {
        renumber!(Trace: losses, $($table),*);

        impl Trace {
            /// `other` has this trace's ids already.
            pub(crate) fn take_rows_of(&mut self, other: Trace) {
                self.hosts.extend(other.hosts);
                self.losses.add(other.losses);
                $(self.$table.extend(other.$table);)*
            }
        }
    };
}

row_tables! {
    processes, threads, devices, contexts, streams, events, allocations, kernel_needs,
    calls, ops, graph_launches, host_events, slices, counters, samples
}

impl Trace {
    #[inline]
    pub fn name(&self, id: NameId) -> &str {
        &self.names[id]
    }

    #[inline]
    pub fn work(&self, op: OpId) -> &Work {
        &self.works[self.ops[op].work]
    }

    #[inline]
    pub fn accesses_of(&self, op: OpId) -> &[Access] {
        self.ops[op].accesses.map_or(&[], |id| &self.accesses[id])
    }

    pub fn arguments_of(&self, slice: SliceId) -> &[Argument] {
        self.slices[slice]
            .arguments
            .map_or(&[], |id| &self.arguments[id])
    }

    #[inline]
    pub fn class_of(&self, call: &Call) -> CallClass {
        self.names.class(call.name)
    }

    #[inline]
    pub fn process_of(&self, stream: StreamId) -> ProcessId {
        self.contexts[self.streams[stream].context].process
    }

    /// A process without a rank counts as rank 0.
    pub fn rank_of(&self, process: ProcessId) -> u32 {
        self.processes[process].rank.unwrap_or(0)
    }

    /// Whether `process` is of `rank`, or no rank is asked for.
    pub fn is_of_rank(&self, process: ProcessId, rank: Option<u32>) -> bool {
        rank.is_none_or(|rank| rank == self.rank_of(process))
    }

    /// Empty when unknown.
    pub fn host_name(&self, process: &Process) -> &str {
        &self.hosts[process.host].name
    }

    /// The call that the program itself made: `call`, or the outermost one around it.
    #[inline]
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

    /// Whether this is a node of a graph that was timed as a whole, and so has no span of its own.
    pub fn is_in_whole_graph(&self, op: OpId) -> bool {
        let last = self.graph_launch_of(op).map(|launch| launch.ops().end - 1);
        last.is_some_and(|last| {
            last != op.index() && self.work(last.into()).kind == WorkKind::Graph
        })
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
        let slices = self.slices.iter().map(|slice| slice.end_ns);
        let reading = self.counters.last().map(|reading| reading.time_ns);
        let sample = self.samples.last().map(|sample| sample.time_ns);
        let ends = calls.chain(ops).chain(slices).chain(reading).chain(sample);
        ends.max().unwrap_or(0)
    }
}
