//! What streams did.

use super::{
    AccessesId, AllocationId, CallId, Condition, ContextId, EventId, ExecutableId, Memory, NameId,
    OpId, SourceOrder, StackId, StreamId, WorkId,
};
use std::sync::Arc;

/// One piece of stream work, or one node of one graph launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Op {
    pub start_ns: i64,
    pub end_ns: i64,
    /// For a graph node, the stream that the graph was launched into.
    pub stream: StreamId,
    /// The innermost call that submitted it. Only an imported trace may lack it.
    pub call: Option<CallId>,
    /// Where it was submitted or, for a graph node, added or captured.
    pub stack: Option<StackId>,
    pub work: WorkId,
    pub accesses: Option<AccessesId>,
    pub timing: Timing,
    /// The accesses of a kernel come from its footprint, not from its arguments.
    pub measured: bool,
    /// Some of the measured accesses were volatile or of system scope.
    pub is_system_scoped: bool,
    /// It is unordered with the operation before it, which is of the same batch.
    pub joins_batch: bool,
}

const _: () = assert!(size_of::<Op>() == 40);
renumber!(Op: start_ns, end_ns, stream, call, stack, work, accesses);

/// What an operation's start and end mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    /// Start and end are when it ran.
    Timed,
    /// It began, and was still running at `end_ns`, where the trace ends.
    Running,
    /// It has no time of its own, never ran, or its span was lost. Start and end are its call's.
    Untimed,
}

/// What an operation does, shared by all that do the same.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Work {
    /// Short and readable: `consume`, `copy to device`, `record event`, a host function's name.
    pub name: NameId,
    pub kind: WorkKind,
}

renumber!(Work: name, kind);

/// The kinds of [`Work`], each with its parameters.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum WorkKind {
    Kernel(Kernel),
    Copy(Transfer),
    /// `completes` is set when the call is documented to return only once the memset is done.
    Memset {
        bytes: u64,
        memory: Memory,
        completes: bool,
    },
    /// Its user data, if not null, is an inferred write among the operation's accesses.
    HostFunction,
    RecordEvent(EventId),
    WaitEvent(EventId),
    WriteValue {
        address: u64,
        value: u64,
        bytes: u8,
    },
    WaitValue {
        address: u64,
        value: u64,
        bytes: u8,
        condition: Condition,
    },
    Alloc(AllocationId),
    Free(AllocationId),
    /// It keeps its place in the order and touches nothing.
    Empty,
    /// It may order or touch things in ways that cannot be seen.
    Opaque,
    /// A last node, which follows all the others of a graph that was timed as a whole and has their time.
    Graph,
}

renumber!(WorkKind {
    Self::Kernel(kernel) => [kernel.full_name, kernel.early_event],
    Self::Copy(copy) => [copy.peers],
    Self::RecordEvent(event) | Self::WaitEvent(event) => [event],
    Self::Alloc(allocation) | Self::Free(allocation) => [allocation],
    Self::Memset { .. } | Self::WriteValue { .. } | Self::WaitValue { .. } => [],
    Self::HostFunction | Self::Empty | Self::Opaque | Self::Graph => [],
});

impl WorkKind {
    /// What such work is called when it has no name of its own.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Kernel(_) => "kernel",
            Self::Copy(copy) => copy.label(),
            Self::Memset { .. } => "memset",
            Self::HostFunction => "host function",
            Self::RecordEvent(_) => "record event",
            Self::WaitEvent(_) => "wait for event",
            Self::WriteValue { .. } => "write value",
            Self::WaitValue { .. } => "wait for value",
            Self::Alloc(_) => "allocate",
            Self::Free(_) => "free",
            Self::Empty => "empty node",
            Self::Opaque => "unknown work",
            Self::Graph => "graph",
        }
    }
}

/// A kernel and the shape of its launch.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// Demangled, with template arguments and parameters.
    pub full_name: NameId,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// It may start before the kernel that it follows has finished.
    pub programmatic: bool,
    /// Recorded by a launch attribute. It does not mean that the kernel finished.
    pub early_event: Option<EventId>,
}

impl Kernel {
    /// Of a block.
    pub fn threads(&self) -> u32 {
        self.block.into_iter().fold(1, u32::saturating_mul)
    }
}

/// A copy. Its source is the read among the operation's accesses, its destination the write.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Transfer {
    pub bytes: u64,
    pub source: Memory,
    pub destination: Memory,
    /// The entry point has no `Async` in its name.
    pub synchronous: bool,
    /// A pointer or the context has the `SYNC_MEMOPS` attribute.
    pub sync_memops: bool,
    /// The source and destination contexts of a peer copy.
    pub peers: Option<[ContextId; 2]>,
    pub source_order: SourceOrder,
}

impl WorkKind {
    /// A copy or memset of no bytes, which the driver drops without a span.
    pub fn moves_nothing(&self) -> bool {
        matches!(
            self,
            Self::Copy(Transfer { bytes: 0, .. }) | Self::Memset { bytes: 0, .. }
        )
    }
}

impl Transfer {
    /// The name of such a copy in reports and on the timeline.
    pub fn label(&self) -> &'static str {
        match (self.source.is_host(), self.destination.is_host()) {
            (true, true) => "host-to-host copy",
            (true, false) => "upload",
            (false, true) => "download",
            (false, false) => "device-to-device copy",
        }
    }
}

/// The nodes of one launch are consecutive operations, each after those that it depends on.
#[derive(Debug, Clone)]
pub struct GraphLaunch {
    pub call: CallId,
    pub stream: StreamId,
    pub executable: ExecutableId,
    pub first_op: OpId,
    /// One per node, shared by the launches of the executable. Never empty.
    pub nodes: Arc<[NodeEdges]>,
}

renumber!(GraphLaunch: call, stream, executable, first_op);

impl GraphLaunch {
    /// Indexes into the trace's operations.
    pub fn ops(&self) -> std::ops::Range<usize> {
        self.first_op.index()..self.first_op.index() + self.nodes.len()
    }
}

/// What one node of a graph waits for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NodeEdges {
    /// Positions, within the launch, of the nodes that it depends on.
    pub after: Vec<u32>,
    /// One of those edges does not promise completion.
    pub programmatic: bool,
    /// It lies in a conditional node's body, so it may not have run, and CUPTI ties its spans to no launch.
    pub conditional: bool,
}
