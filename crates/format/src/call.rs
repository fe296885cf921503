//! A call of CUDA, and what it did.

use crate::wire::Wire;
use crate::{Memory, Node, Work};

/// A call of the runtime or the driver.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Call<A = Action> {
    pub api: Api,
    /// How many recorded calls are around this one.
    pub depth: u8,
    pub name: u32,
    /// Set on the outermost call only.
    pub stack: u32,
    /// A `cudaError_t` or `CUresult`.
    pub result: u32,
    /// What a driver call did. A failed call has none; one in progress has what it attempts.
    pub action: A,
    /// Shared by a runtime call, the driver calls in it and their device spans. It wraps at 2^32.
    pub correlation: i64,
    pub start_ns: i64,
    pub end_ns: i64,
}

impl<A> Call<A> {
    /// The same call, with its action in another form.
    #[inline]
    pub fn with_action<B>(&self, action: B) -> Call<B> {
        Call {
            api: self.api,
            depth: self.depth,
            name: self.name,
            stack: self.stack,
            result: self.result,
            action,
            correlation: self.correlation,
            start_ns: self.start_ns,
            end_ns: self.end_ns,
        }
    }
}

/// Which of CUDA's two interfaces a call belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub enum Api {
    Runtime,
    #[wire(unknown)]
    Driver,
}

/// What a driver call did.
///
/// Events are named by their handles, which the driver reuses. Calls on a capturing stream
/// execute nothing and have no action: their work arrives as the nodes of a graph.
#[derive(Debug, Clone, Default, PartialEq, Wire)]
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
    /// Also registering host memory, and making an array.
    Alloc {
        context: u32,
        address: u64,
        bytes: u64,
        memory: Memory,
        /// A second address by which devices reach this host memory, or 0.
        #[wire(added)]
        device_address: u64,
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
    #[wire(unknown)]
    Unmodelled,
    /// A mapping belongs to no context.
    Map {
        address: u64,
        bytes: u64,
        memory: Memory,
        /// The ordinal of the device whose memory it is.
        #[wire(added)]
        device: Option<u32>,
    },
    /// Ends each mapping in the range, and waits for nothing.
    Unmap {
        address: u64,
        bytes: u64,
    },
}

/// What replaces one node of an executable graph.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct NodeUpdate {
    pub position: u32,
    pub work: Work,
    pub stack: u32,
}
