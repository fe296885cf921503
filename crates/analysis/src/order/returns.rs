//! What a copy or memset has done by the time that its call returns.

use streamscope_trace::{CallId, Memory, OpId, SourceOrder, Trace, Transfer, WorkKind};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct AtReturn {
    pub earlier_work_done: bool,
    pub done: bool,
    /// Done on today's drivers, which is not promised.
    pub done_in_practice: bool,
}

pub fn at_return(trace: &Trace, op: OpId) -> AtReturn {
    match trace.work(op).kind {
        WorkKind::Copy(ref copy) if copy.synchronous => AtReturn {
            earlier_work_done: copy.source == Memory::Pageable,
            done: copy.sync_memops || copy.source == Memory::Pinned || copy.destination.is_host(),
            done_in_practice: [copy.source, copy.destination].contains(&Memory::Managed),
        },
        WorkKind::Copy(ref copy) => AtReturn {
            done_in_practice: copy.destination == Memory::Pageable || is_async_on_host(copy),
            ..AtReturn::default()
        },
        WorkKind::Memset {
            memory, completes, ..
        } => AtReturn {
            earlier_work_done: false,
            done: completes,
            done_in_practice: memory == Memory::Managed && !has_async_call(trace, op),
        },
        _ => AtReturn::default(),
    }
}

fn has_async_call(trace: &Trace, op: OpId) -> bool {
    let name = |call: CallId| trace.name(trace.calls[call].name);
    trace.ops[op]
        .call
        .map(name)
        .is_none_or(|name| name.contains("Async"))
}

/// Such a copy is complete when its call returns, but only today's drivers wait for the stream.
pub fn is_async_on_host(copy: &Transfer) -> bool {
    !copy.synchronous && copy.source.is_host() && copy.destination.is_host()
}

/// The source may be read as soon as the call is made, whatever the stream is doing.
pub fn reads_source_early(copy: &Transfer) -> bool {
    let is_staged = !copy.synchronous && copy.source == Memory::Pageable;
    is_staged || copy.source_order != SourceOrder::Stream
}

pub fn frees_source_at_return(copy: &Transfer) -> bool {
    match copy.source_order {
        SourceOrder::Stream => copy.source == Memory::Pageable,
        SourceOrder::DuringCall => true,
        SourceOrder::Any => false,
    }
}

/// `cudaMemcpyPeer` is serialised against the work of both devices.
pub fn is_serialising(kind: &WorkKind) -> bool {
    matches!(kind, WorkKind::Copy(copy) if copy.synchronous && copy.peers.is_some())
}
