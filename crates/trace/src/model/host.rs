//! What host threads did.

use super::{
    AllocationId, Api, CallId, ContextId, EventId, Mode, NameId, OpId, Primitive, Sharing, StackId,
    StreamId, ThreadId, WaitEnd,
};

/// A call of the runtime or the driver.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call {
    pub start_ns: i64,
    /// For an unfinished call, the last time it was seen.
    pub end_ns: i64,
    pub name: NameId,
    pub thread: ThreadId,
    /// A nested call has the stack of the outermost one.
    pub stack: Option<StackId>,
    pub outcome: Outcome,
    pub api: Api,
    pub depth: u8,
}

const _: () = assert!(size_of::<Call>() == 32);
renumber!(Call: start_ns, end_ns, name, thread, stack);

/// A `cudaError_t` or `CUresult`, which agree on their numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Outcome(pub u16);

impl Outcome {
    pub const SUCCESS: Self = Self(0);
    pub const NOT_READY: Self = Self(600);
    /// The trace ends before the call does.
    pub const UNFINISHED: Self = Self(u16::MAX);
}

/// Something on a host thread that bears on order or memory, and is no stream operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HostEvent {
    /// For the work of a call, when that call began.
    pub time_ns: i64,
    pub thread: ThreadId,
    /// The innermost call. A sync whose call is unfinished has ordered nothing yet.
    pub call: Option<CallId>,
    pub stack: Option<StackId>,
    pub kind: HostEventKind,
}

renumber!(HostEvent: time_ns, thread, call, stack, kind);

/// What a [`HostEvent`] did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HostEventKind {
    /// `polled` is a query that succeeded.
    SyncStream {
        stream: StreamId,
        polled: bool,
    },
    /// A successful `cuEventElapsedTime` is a poll of each of its events.
    SyncEvent {
        event: EventId,
        polled: bool,
    },
    SyncContext(ContextId),
    ContextRecordEvent {
        context: ContextId,
        event: EventId,
    },
    ContextWaitEvent {
        context: ContextId,
        event: EventId,
    },
    DestroyContext(ContextId),
    /// By the driver at once, or by a framework. Stream-ordered ones are operations.
    Alloc(AllocationId),
    Free(AllocationId),
    /// To at least one of `bytes`. Unless `window_ns` is 0, it was only noticed at the event: some
    /// thread made it at most so long before, and a read may have been a write.
    CpuAccess {
        address: u64,
        bytes: u32,
        mode: Mode,
        window_ns: i64,
    },
    /// On the thread that runs the function.
    HostFunctionBegin(OpId),
    HostFunctionEnd(OpId),
    LoadModule,
    /// The call may have ordered or touched anything.
    Unmodelled,
    /// The thread passes on all that it has done and learnt. By [`Primitive::Assumed`], every
    /// thread of its host does.
    Release {
        channel: u64,
        by: Primitive,
    },
    /// The thread follows each earlier release of the channel on its host.
    Acquire {
        channel: u64,
        by: Primitive,
    },
    /// A long wait began. `holder` is the thread that it needed, with where that one took the lock
    /// or gave the signal.
    LockWait {
        by: Primitive,
        end: WaitEnd,
        lasted_ns: i64,
        holder: Option<ThreadId>,
        holder_stack: Option<StackId>,
    },
    /// The allocations of one key are the same bytes, from their starts on.
    ShareMemory {
        allocation: AllocationId,
        key: u64,
        role: Sharing,
    },
    /// The events of one key are one event.
    ShareEvent {
        event: EventId,
        key: u64,
        role: Sharing,
    },
}

renumber!(HostEventKind {
    Self::SyncStream { stream, .. } => [stream],
    Self::SyncEvent { event, .. } => [event],
    Self::SyncContext(context) | Self::DestroyContext(context) => [context],
    Self::ContextRecordEvent { context, event } => [context, event],
    Self::ContextWaitEvent { context, event } => [context, event],
    Self::Alloc(allocation) | Self::Free(allocation) => [allocation],
    Self::HostFunctionBegin(op) | Self::HostFunctionEnd(op) => [op],
    Self::CpuAccess { .. } | Self::LoadModule | Self::Unmodelled => [],
    Self::Release { .. } | Self::Acquire { .. } => [],
    Self::LockWait { holder, holder_stack, .. } => [holder, holder_stack],
    Self::ShareMemory { allocation, .. } => [allocation],
    Self::ShareEvent { event, .. } => [event],
});
