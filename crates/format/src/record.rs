//! What a section holds.
//!
//! Ids belong to their source. Each kind counts up from 1, 0 means none, and a definition comes
//! before its first use. Times are nanoseconds of the host's `CLOCK_MONOTONIC`.

use crate::wire::Wire;
use crate::{Access, Argument, Call, Contact, Mode, Sequence, SliceKind, ThreadState};

/// One fact. A new kind goes at the end, since its position is its tag.
#[derive(Debug, Clone, PartialEq, Wire)]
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
        /// The same in every process that uses this GPU, whatever its ordinal there.
        #[wire(added)]
        uuid: Option<[u8; 16]>,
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
    /// A slice, such as an NVTX range. `key` pairs it with its end, which may be on another thread.
    RangeBegin {
        key: u64,
        name: u32,
        domain: u32,
        time_ns: i64,
        #[wire(added)]
        kind: SliceKind,
        #[wire(added)]
        arguments: Vec<Argument>,
        #[wire(added)]
        stack: u32,
        #[wire(added)]
        sequence: Option<Sequence>,
    },
    RangeEnd {
        key: u64,
        time_ns: i64,
        /// They join those of its beginning.
        #[wire(added)]
        arguments: Vec<Argument>,
    },
    /// A range of no length.
    Mark {
        name: u32,
        domain: u32,
        time_ns: i64,
        #[wire(added)]
        arguments: Vec<Argument>,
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
    /// The CPU used pinned memory that device work may be using.
    CpuAccess {
        address: u64,
        mode: Mode,
        stack: u32,
        time_ns: i64,
        /// It used at least one of so many. 0 means 1.
        #[wire(added)]
        bytes: u32,
        /// 0 for an access that the section's thread was trapped in. Any other was only noticed
        /// there: some thread made it at most so long before, and a read may have been a write.
        #[wire(added)]
        window_ns: i64,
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

    /// The value that a quantity of the process has from now on.
    Counter {
        name: u32,
        value: f64,
        time_ns: i64,
    },
    /// Where `thread` was. It may be in the section of whichever thread looked.
    Sample {
        thread: u32,
        stack: u32,
        state: ThreadState,
        time_ns: i64,
        #[wire(added)]
        holds_gil: bool,
    },
    /// Each launch of a graph has one device span, and its nodes have none.
    TimesWholeGraphs,

    /// The process's hand-offs and lock waits are recorded.
    LocksWatched,
    Contact(Contact),

    /// Follows the [`Record::Device`] of this ordinal.
    Multiprocessors {
        ordinal: u32,
        each: crate::Multiprocessors,
    },
    /// What launches of the kernel with this mangled name take, from now on.
    KernelNeeds {
        name: u32,
        block: crate::BlockNeeds,
    },
    /// Written by the launcher, for every GPU of its host that is in use.
    GpuState(Box<crate::GpuState>),
    /// The file was cut from a longer one, for this part of the process's life.
    Excerpt(Excerpt),
}

/// What was asked for when a file was cut. What else it holds is there to explain that.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Excerpt {
    pub start_ns: i64,
    pub end_ns: i64,
    /// When `thread` began each step, and ended the last. A few steps no longer show that they repeat.
    pub steps_ns: Vec<i64>,
    pub first_step: u64,
    /// The system's id.
    pub thread: u32,
    pub marked_by: StepMark,
}

/// What tells one step from the next.
#[derive(Debug, Clone, PartialEq, Eq, Wire)]
pub enum StepMark {
    #[wire(unknown)]
    Repetition,
    Optimizer,
    Range(String),
}

/// When work ran on the device.
#[derive(Debug, Clone, Copy, PartialEq, Wire)]
pub struct DeviceSpan {
    pub kind: SpanKind,
    /// A [`Node::span_key`], or 0 outside graphs.
    pub node: u64,
    /// One call may have several spans, and one span may cover a whole batch.
    pub correlation: i64,
    pub start_ns: i64,
    pub end_ns: i64,
}

/// What the device ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Wire)]
pub enum SpanKind {
    #[wire(unknown)]
    Kernel,
    Copy,
    Memset,
    /// One launch of a graph, from its first node to its last.
    Graph,
}

/// What one kernel really touched. It replaces what its arguments suggest.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Footprint {
    /// As in [`DeviceSpan`].
    pub node: u64,
    pub correlation: i64,
    pub accesses: Vec<Access>,
    /// Some were volatile or of system scope, so the kernel may be talking to the CPU.
    #[wire(added)]
    pub is_system_scoped: bool,
    /// The kernel ran unpatched, and this is an earlier launch's, moved to its pointers.
    #[wire(added)]
    pub is_reused: bool,
}

/// A traced process image, and the clock of its host.
#[derive(Debug, Clone, PartialEq, Wire)]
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

/// NVIDIA's interface through which a process is watched: by `record`, or by `check`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Wire)]
pub enum BackEnd {
    #[wire(unknown)]
    Cupti,
    Sanitizer,
}

/// One level of a stack. Both kinds may alternate in one stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub enum Frame {
    /// `address` lies inside the instruction, in the address space of the module's file.
    #[wire(unknown)]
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

/// One life of a stream.
#[derive(Debug, Clone, Copy, PartialEq, Wire)]
pub struct Stream {
    /// Never reused, unlike the handle.
    pub id: u32,
    pub context: u32,
    pub kind: StreamKind,
    pub priority: i32,
    /// The number that other tools show for it.
    pub number: u32,
}

/// How a stream is ordered with its context's legacy stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub enum StreamKind {
    Legacy,
    PerThread,
    Blocking,
    NonBlocking,
}

/// Whose caching allocator a block is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub enum Framework {
    PyTorch,
    CuPy,
    Rmm,
}

impl Framework {
    pub fn name(self) -> &'static str {
        match self {
            Self::PyTorch => "PyTorch",
            Self::CuPy => "CuPy",
            Self::Rmm => "RMM",
        }
    }
}

/// Why the recorder left calls out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Wire)]
pub enum GapReason {
    /// The user asked for a window, and this lies outside it.
    Window,
    /// Records came faster than they could be written.
    #[wire(unknown)]
    Overflow,
    SizeLimit,
    WriteFailed,
    /// They were left out of a copy, which keeps what outlasts them and each event's last record.
    Excerpt,
}

/// What a remark of the recorder is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub enum NoticeKind {
    /// Which library, of which version, serves the process.
    Library,
    /// Nothing could be recorded. The text has the cause and the remedy.
    Failure,
    /// Something is missing from the trace, or another tool was turned away.
    #[wire(unknown)]
    Limitation,
}

/// How a process or a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Wire)]
pub enum Ending {
    /// The code is unknown to a process that only sees its exit handlers run.
    #[wire(unknown)]
    Exit(Option<i32>),
    Signal(i32),
    Exec,
    Timeout,
    Interrupted,
    /// The run went on, and this file is a copy of it so far.
    Saved(Trigger),
}

/// Why a run was saved before its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Wire)]
pub enum Trigger {
    #[wire(unknown)]
    Request,
    /// A process had given the GPU no work, and the GPU had finished none, for so long.
    Hang {
        pid: u32,
        stalled_ns: i64,
    },
    SlowStep {
        step_ns: i64,
        usual_ns: i64,
    },
    /// This process failed, and the program went on.
    Crash {
        pid: u32,
    },
}

/// The functions and lines that one address of a module stands for.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct AddressSymbols {
    pub address: u64,
    /// Innermost first, when calls were inlined.
    pub frames: Vec<Symbol>,
}

/// A function and a place in it. What is unknown is empty or 0.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Symbol {
    pub function: String,
    pub file: String,
    pub line: u32,
}
