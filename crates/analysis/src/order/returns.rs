//! What a copy or memset has done by the time that its call returns (M1 to M11).

use streamscope_trace::{Memory, OpId, SourceOrder, Trace, Transfer, WorkKind};

/// What the host knows once such a call has returned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct AtReturn {
    pub earlier_work_done: bool,
    pub done: bool,
    /// Done on today's drivers, which is not promised.
    pub done_in_practice: bool,
    /// It goes through a staging buffer, which may or may not hold the call back.
    pub is_staged: bool,
}

impl AtReturn {
    pub fn may_block(self) -> bool {
        self != Self::default()
    }
}

pub fn at_return(trace: &Trace, op: OpId) -> AtReturn {
    match trace.work(op).kind {
        WorkKind::Copy(ref copy) if copy.synchronous => AtReturn {
            earlier_work_done: copy.source == Memory::Pageable,
            done: copy.sync_memops || copy.source == Memory::Pinned || copy.destination.is_host(),
            done_in_practice: [copy.source, copy.destination].contains(&Memory::Managed),
            is_staged: false,
        },
        WorkKind::Copy(ref copy) => AtReturn {
            done_in_practice: copy.destination == Memory::Pageable || is_async_on_host(copy),
            is_staged: copy.source == Memory::Pageable,
            ..AtReturn::default()
        },
        WorkKind::Memset {
            memory, completes, ..
        } => AtReturn {
            done: completes,
            done_in_practice: memory == Memory::Managed && !has_async_call(trace, op),
            ..AtReturn::default()
        },
        _ => AtReturn::default(),
    }
}

fn has_async_call(trace: &Trace, op: OpId) -> bool {
    (trace.ops[op].call).is_none_or(|call| trace.class_of(&trace.calls[call]).is_async)
}

/// Such a copy is complete when its call returns, but only today's drivers wait for the stream.
pub fn is_async_on_host(copy: &Transfer) -> bool {
    let is_on_host = copy.source.is_host() && copy.destination.is_host();
    is_on_host && !copy.synchronous && copy.source_order != SourceOrder::StrictStream
}

/// The source may be read as soon as the call is made, whatever the stream is doing.
pub fn reads_source_early(copy: &Transfer) -> bool {
    match copy.source_order {
        SourceOrder::Stream => !copy.synchronous && copy.source == Memory::Pageable,
        SourceOrder::DuringCall | SourceOrder::Any => true,
        SourceOrder::StrictStream => false,
    }
}

pub fn frees_source_at_return(copy: &Transfer) -> bool {
    match copy.source_order {
        SourceOrder::Stream => copy.source == Memory::Pageable,
        SourceOrder::DuringCall => true,
        SourceOrder::Any | SourceOrder::StrictStream => false,
    }
}

/// `cudaMemcpyPeer` is serialised against the work of both devices.
pub fn is_serialising(kind: &WorkKind) -> bool {
    matches!(kind, WorkKind::Copy(copy) if copy.synchronous && copy.peers.is_some())
}
