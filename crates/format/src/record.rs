//! What a section holds.
//!
//! Ids belong to their source. Each kind counts up from 1, 0 means none, and a definition comes
//! before its first use. Times are nanoseconds of the host's `CLOCK_MONOTONIC`.

use crate::{Access, Memory, Mode, Node, Work};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// Written when the call returns, so a nested call comes before the one around it.
    Call(Call),
    /// It may be written before or after the call that it belongs to.
    DeviceSpan(DeviceSpan),
    Footprint(Footprint),

    /// The first record of each traced process image.
    Process(Process),
    /// It is repeated when the name changes.
    Thread {
        id: u32,
        os_id: u32,
        name: String,
    },
    String {
        id: u32,
        text: String,
    },
    Module {
        id: u32,
        path: String,
        build_id: Vec<u8>,
    },
    /// A node of the tree of stacks: `frame` was called from the stack `caller`.
    Stack {
        id: u32,
        caller: u32,
        frame: Frame,
    },
    Device {
        ordinal: u32,
        name: String,
    },
    /// A green context has its primary context as `parent`.
    Context {
        id: u32,
        device: u32,
        parent: u32,
    },
    Stream(Stream),
    StreamName {
        stream: u32,
        name: u32,
    },

    /// The call that the section's thread is in, as of this chunk's checkpoint. Nested calls come
    /// outermost first. A later chunk either repeats it or has the finished call.
    CallInProgress(Call),
    /// In the section of the thread that runs it.
    HostFunctionBegin {
        token: u64,
        time_ns: i64,
    },
    HostFunctionEnd {
        token: u64,
        time_ns: i64,
    },
    /// An NVTX range. `key` pairs it with its end, which may be on another thread.
    RangeBegin {
        key: u64,
        name: u32,
        domain: u32,
        time_ns: i64,
    },
    RangeEnd {
        key: u64,
        time_ns: i64,
    },
    Mark {
        name: u32,
        domain: u32,
        time_ns: i64,
    },
    /// A framework's caching allocator handed out a block.
    BlockAlloc {
        framework: Framework,
        address: u64,
        bytes: u64,
        stack: u32,
        time_ns: i64,
    },
    /// The block may now be handed out again.
    BlockFree {
        address: u64,
        stack: u32,
        time_ns: i64,
    },
    /// A `__device__` or `__constant__` variable.
    Variable {
        name: u32,
        address: u64,
        bytes: u64,
        time_ns: i64,
    },
    /// The section's thread touched a byte of pinned memory that device work may be using.
    CpuAccess {
        address: u64,
        mode: Mode,
        stack: u32,
        time_ns: i64,
    },

    /// Ends each chunk of a process: all that happened before this time has been written.
    Checkpoint {
        time_ns: i64,
    },
    /// Calls in this interval are missing. Outside a window, those that create or destroy
    /// something are still written. A later record with the same start replaces the end.
    Gap {
        reason: GapReason,
        start_ns: i64,
        end_ns: i64,
    },
    Dropped {
        device_spans: u64,
        other: u64,
    },
    Notice {
        kind: NoticeKind,
        text: String,
    },
    /// How the process image ended, when it had the chance to say.
    ProcessEnd {
        ending: Ending,
        time_ns: i64,
    },

    /// The launcher's first record.
    Run {
        command: Vec<String>,
        back_end: BackEnd,
    },
    RunEnd {
        ending: Ending,
        time_ns: i64,
    },
    /// Names for the native frames of every [`Record::Module`] with this path and build id.
    Symbols {
        path: String,
        build_id: Vec<u8>,
        addresses: Vec<AddressSymbols>,
    },
    /// Lines of a source file, numbered from 1.
    Source {
        path: String,
        lines: Vec<(u32, String)>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub api: Api,
    /// How many recorded calls are around this one.
    pub depth: u8,
    pub name: u32,
    /// Set on the outermost call only.
    pub stack: u32,
    /// A `cudaError_t` or `CUresult`.
    pub result: u32,
    /// What a driver call did. A failed call has none; one in progress has what it attempts.
    pub action: Action,
    /// Shared by a runtime call, the driver calls in it and their device spans. It wraps at 2^32.
    pub correlation: i64,
    pub start_ns: i64,
    pub end_ns: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Api {
    Runtime,
    Driver,
}

/// Events are named by their handles, which the driver reuses. Calls on a capturing stream
/// execute nothing and have no action: their work arrives as the nodes of a graph.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Action {
    #[default]
    None,
    Enqueue {
        stream: u32,
        work: Work,
    },
    /// Unless `in_order`, the members are unordered among themselves.
    EnqueueBatch {
        stream: u32,
        works: Vec<Work>,
        in_order: bool,
    },
    /// `polled` is a query that succeeded.
    SyncStream {
        stream: u32,
        polled: bool,
    },
    SyncEvent {
        event: u64,
        polled: bool,
    },
    SyncContext {
        context: u32,
    },
    ElapsedTime {
        start: u64,
        end: u64,
    },
    ContextRecordEvent {
        context: u32,
        event: u64,
    },
    ContextWaitEvent {
        context: u32,
        event: u64,
    },
    /// It comes again with `shared` when the event is exported to another process.
    CreateEvent {
        event: u64,
        shared: bool,
    },
    DestroyEvent {
        event: u64,
    },
    CreateStream {
        stream: u32,
    },
    DestroyStream {
        stream: u32,
    },
    /// Its streams, events and allocations end with it.
    DestroyContext {
        context: u32,
    },
    /// Also registering host memory and mapping device memory.
    Alloc {
        context: u32,
        address: u64,
        bytes: u64,
        memory: Memory,
    },
    Free {
        context: u32,
        address: u64,
    },
    /// Child graphs are flattened, and each node comes after those that it depends on.
    InstantiateGraph {
        executable: u32,
        nodes: Vec<Node>,
        auto_free: bool,
    },
    /// New work and site for the nodes at these positions, for later launches.
    UpdateGraph {
        executable: u32,
        nodes: Vec<NodeUpdate>,
    },
    LaunchGraph {
        executable: u32,
        stream: u32,
    },
    DestroyGraph {
        executable: u32,
    },
    LoadModule,
    /// The entry point may order or touch something, and the recorder does not know what.
    Unmodelled,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeUpdate {
    pub position: u32,
    pub work: Work,
    pub stack: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct DeviceSpan {
    pub kind: SpanKind,
    /// A [`Node::span_key`], or 0 outside graphs.
    pub node: u64,
    /// One call may have several spans, and one span may cover a whole batch.
    pub correlation: i64,
    pub start_ns: i64,
    pub end_ns: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SpanKind {
    Kernel,
    Copy,
    Memset,
}

/// What one kernel really touched. It replaces what its arguments suggest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    /// As in [`DeviceSpan`].
    pub node: u64,
    pub correlation: i64,
    pub accesses: Vec<Access>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub parent_pid: u32,
    pub host: String,
    pub command: Vec<String>,
    pub rank: Option<u32>,
    pub start_ns: i64,
    /// The wall clock at `start_ns`, which lines up the clocks of different hosts.
    pub unix_ns: i64,
    pub back_end: BackEnd,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum BackEnd {
    Cupti,
    Sanitizer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Frame {
    /// `address` lies inside the instruction, in the address space of the module's file.
    Native {
        module: u32,
        address: u64,
    },
    Python {
        function: u32,
        file: u32,
        line: u32,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    /// Never reused, unlike the handle.
    pub id: u32,
    pub context: u32,
    pub kind: StreamKind,
    pub priority: i32,
    /// The number that other tools show for it.
    pub number: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StreamKind {
    Legacy,
    PerThread,
    Blocking,
    NonBlocking,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Framework {
    PyTorch,
    CuPy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum GapReason {
    /// The user asked for a window, and this lies outside it.
    Window,
    /// Records came faster than they could be written.
    Overflow,
    SizeLimit,
    WriteFailed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum NoticeKind {
    /// Which library, of which version, serves the process.
    Library,
    /// Nothing could be recorded. The text has the cause and the remedy.
    Failure,
    /// Something is missing from the trace, or another tool was turned away.
    Limitation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The code is unknown to a process that only sees its exit handlers run.
    Exit(Option<i32>),
    Signal(i32),
    Exec,
    Timeout,
    Interrupted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AddressSymbols {
    pub address: u64,
    /// Innermost first, when calls were inlined.
    pub frames: Vec<Symbol>,
}

/// What is unknown is empty or 0.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Symbol {
    pub function: String,
    pub file: String,
    pub line: u32,
}
