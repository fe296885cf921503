//! Events, syncs, stream memory operations, and work that only keeps its place in a stream.

use super::invocation::{Invocation, decoders};
use crate::cuda::handles;
use crate::ffi::c_array;
use crate::{journal, window};
use cupti_sys::*;
use streamscope_format::{Action, Condition, Work};

fn value_work(is_wait: bool, address: u64, value: u64, bytes: u8, flags: u32) -> Work {
    let condition = match flags & !CU_STREAM_WAIT_VALUE_FLUSH {
        CU_STREAM_WAIT_VALUE_EQ => Condition::Equal,
        CU_STREAM_WAIT_VALUE_AND => Condition::And,
        CU_STREAM_WAIT_VALUE_NOR => Condition::Nor,
        _ => Condition::AtLeast,
    };
    if is_wait {
        Work::WaitValue {
            address,
            value,
            bytes,
            condition,
        }
    } else {
        Work::WriteValue {
            address,
            value,
            bytes,
        }
    }
}

/// # Safety
/// `first` is null or points to `count` operations.
pub(super) unsafe fn value_works(first: *const CUstreamBatchMemOpParams, count: u32) -> Vec<Work> {
    // SAFETY: `operation` tells which member is live, and waits and writes are laid out alike.
    let decode = |operation: &CUstreamBatchMemOpParams| unsafe {
        let is_wait = matches!(
            operation.operation,
            CU_STREAM_MEM_OP_WAIT_VALUE_32 | CU_STREAM_MEM_OP_WAIT_VALUE_64
        );
        let operands = &operation.waitValue;
        match operation.operation {
            CU_STREAM_MEM_OP_WAIT_VALUE_32 | CU_STREAM_MEM_OP_WRITE_VALUE_32 => value_work(
                is_wait,
                operands.address,
                operands.__bindgen_anon_1.value.into(),
                4,
                operands.flags,
            ),
            CU_STREAM_MEM_OP_WAIT_VALUE_64 | CU_STREAM_MEM_OP_WRITE_VALUE_64 => value_work(
                is_wait,
                operands.address,
                operands.__bindgen_anon_1.value64,
                8,
                operands.flags,
            ),
            CU_STREAM_MEM_OP_BARRIER | CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES => Work::Empty,
            _ => opaque("stream memory operation"),
        }
    };
    // SAFETY: the caller's promise.
    unsafe { c_array(first, count as usize) }
        .iter()
        .map(decode)
        .collect()
}

pub(super) fn opaque(name: &str) -> Work {
    Work::Opaque {
        name: journal::intern(name),
    }
}

pub(super) fn sync_current_context(call: &Invocation) -> Option<Action> {
    Some(Action::SyncContext {
        context: handles::context_id(call.synchronised_context())?,
    })
}

pub(super) fn switch_profiler<const IS_ON: bool>(_: &Invocation) -> Option<Action> {
    window::profiler_switched(IS_ON);
    None
}

decoders! {
    fn create_event(_call, p: cuEventCreate_params) {
        Some(Action::CreateEvent { event: *p.phEvent as u64, shared: false })
    }

    fn destroy_event(_call, p: cuEventQuery_params) {
        Some(Action::DestroyEvent { event: p.hEvent as u64 })
    }

    fn record_event(call, p: cuEventRecord_params) {
        call.enqueue(p.hStream, Work::RecordEvent { event: p.hEvent as u64 })
    }

    fn wait_event(call, p: cuStreamWaitEvent_params) {
        call.enqueue(p.hStream, Work::WaitEvent { event: p.hEvent as u64 })
    }

    fn context_event<const IS_GREEN: bool, const IS_RECORD: bool>(_call, p: cuCtxRecordEvent_params) {
        let context = if IS_GREEN { handles::green_context_id(p.hCtx.cast())? } else { handles::context_id(p.hCtx)? };
        let event = p.hEvent as u64;
        Some(if IS_RECORD { Action::ContextRecordEvent { context, event } } else { Action::ContextWaitEvent { context, event } })
    }

    fn sync_stream<const POLLED: bool>(call, p: cuStreamQuery_params) {
        Some(Action::SyncStream { stream: call.stream(p.hStream).resolve()?.id, polled: POLLED })
    }

    fn sync_event<const POLLED: bool>(_call, p: cuEventQuery_params) {
        Some(Action::SyncEvent { event: p.hEvent as u64, polled: POLLED })
    }

    fn elapsed_time(_call, p: cuEventElapsedTime_params) {
        Some(Action::ElapsedTime { start: p.hStart as u64, end: p.hEnd as u64 })
    }

    fn sync_context(call, p: cuCtxSynchronize_v2_params) {
        let context = if p.ctx.is_null() { call.synchronised_context() } else { p.ctx };
        Some(Action::SyncContext { context: handles::context_id(context)? })
    }

    fn value_32<const IS_WAIT: bool>(call, p: cuStreamWaitValue32_params) {
        call.enqueue(p.stream, value_work(IS_WAIT, p.addr, p.value.into(), 4, p.flags))
    }

    fn value_64<const IS_WAIT: bool>(call, p: cuStreamWaitValue64_params) {
        call.enqueue(p.stream, value_work(IS_WAIT, p.addr, p.value, 8, p.flags))
    }

    fn value_batch(call, p: cuStreamBatchMemOp_params) {
        call.enqueue_batch(p.stream, value_works(p.paramArray, p.count), true)
    }

    fn semaphores(call, p: cuWaitExternalSemaphoresAsync_params) {
        call.enqueue(p.stream, opaque("external semaphore"))
    }

    fn decompress(call, p: cuMemBatchDecompressAsync_params) {
        call.enqueue(p.stream, opaque("decompression"))
    }

    fn prefetch(call, p: cuMemPrefetchAsync_params) {
        call.enqueue(p.hStream, Work::Empty)
    }

    fn prefetch_to_location(call, p: cuMemPrefetchAsync_v2_params) {
        call.enqueue(p.hStream, Work::Empty)
    }

    fn prefetch_batch(call, p: cuMemPrefetchBatchAsync_params) {
        call.enqueue(p.hStream, Work::Empty)
    }

    fn attach_memory(call, p: cuStreamQuery_params) {
        call.enqueue(p.hStream, Work::Empty)
    }
}
