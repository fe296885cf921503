//! Streams, events, host functions and values.

use crate::device::{self, Lane, Point};
use crate::state::{Handle, Stream, current_context, new_handle, state};
use crate::work::{record_of, submit, work};
use cupti_sys::*;
use std::ffi::c_void;

fn create(context: Handle, flags: u32, priority: i32) -> Handle {
    let mut state = state();
    let id = 13 + state.streams.0.len() as u64;
    state.streams.add(Stream {
        context,
        flags,
        priority,
        id,
    })
}

fn query(points: &[Point]) -> Result<(), CUresult> {
    device::is_done(points)
        .then_some(())
        .ok_or(CUDA_ERROR_NOT_READY)
}

unsafe fn use_values(
    stream: Handle,
    operations: *mut CUstreamBatchMemOpParams,
    count: u32,
) -> Result<(), CUresult> {
    let batch = CUDA_BATCH_MEM_OP_NODE_PARAMS {
        count,
        paramArray: operations,
        ..std::mem::zeroed()
    };
    submit(stream, work(CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, batch))
}

unsafe fn use_value(
    kind: CUstreamBatchMemOpType,
    stream: Handle,
    address: u64,
    value: u64,
    flags: u32,
) -> Result<(), CUresult> {
    use_values(
        stream,
        [kind.into(), address, value, flags.into(), 0, 0]
            .as_mut_ptr()
            .cast(),
        1,
    )
}

entry_points! {
    fn cuStreamCreate(stream: *mut Handle, flags: u32) { *stream = create(current_context(), flags, 0) }
    fn cuStreamCreateWithPriority(stream: *mut Handle, flags: u32, priority: i32) { *stream = create(current_context(), flags, priority) }
    fn cuGreenCtxStreamCreate(stream: *mut Handle, green: Handle, flags: u32, priority: i32) {
        let context = *state().greens.get(green)?;
        *stream = create(context, flags, priority)
    }
    fn cuStreamDestroy_v2(stream: Handle) { state().streams.remove(stream)? }
    fn cuStreamGetCtx(stream: Handle, context: *mut Handle) { *context = state().stream(stream)?.context }
    fn cuStreamGetFlags(stream: Handle, flags: *mut u32) { *flags = state().stream(stream)?.flags }
    fn cuStreamGetPriority(stream: Handle, priority: *mut i32) { *priority = state().stream(stream)?.priority }
    fn cuStreamGetId(stream: Handle, id: *mut u64) { *id = state().stream(stream)?.id }
    fn cuStreamSynchronize(stream: Handle) { device::wait(&Lane::of(stream).ends()) }
    fn cuStreamQuery(stream: Handle) { query(&Lane::of(stream).ends())? }

    fn cuEventCreate | cuIpcOpenEventHandle(event: *mut Handle) { *event = new_handle() }
    fn cuEventRecord | cuEventRecordWithFlags(event: Handle, stream: Handle) { submit(stream, work(CU_GRAPH_NODE_TYPE_EVENT_RECORD, event))? }
    fn cuStreamWaitEvent(stream: Handle, event: Handle) { submit(stream, work(CU_GRAPH_NODE_TYPE_WAIT_EVENT, event))? }
    fn cuEventSynchronize(event: Handle) { device::wait(&record_of(event)) }
    fn cuEventQuery(event: Handle) { query(&record_of(event))? }
    fn cuEventDestroy_v2() {}

    fn cuLaunchHostFunc | cuLaunchHostFunc_v2(stream: Handle, function: CUhostFn, data: *mut c_void) {
        submit(stream, work(CU_GRAPH_NODE_TYPE_HOST, CUDA_HOST_NODE_PARAMS { fn_: function, userData: data }))?
    }
    fn cuStreamAddCallback(stream: Handle, callback: CUstreamCallback, data: usize) {
        let callback = callback.ok_or(CUDA_ERROR_INVALID_VALUE)?;
        Lane::of(stream).submit(vec![], true, move || callback(stream as _, 0, data as _))
    }

    fn cuStreamWaitValue32_v2(stream: Handle, address: u64, value: u32, flags: u32) { use_value(CU_STREAM_MEM_OP_WAIT_VALUE_32, stream, address, value.into(), flags)? }
    fn cuStreamWaitValue64_v2(stream: Handle, address: u64, value: u64, flags: u32) { use_value(CU_STREAM_MEM_OP_WAIT_VALUE_64, stream, address, value, flags)? }
    fn cuStreamWriteValue32_v2(stream: Handle, address: u64, value: u32) { use_value(CU_STREAM_MEM_OP_WRITE_VALUE_32, stream, address, value.into(), 0)? }
    fn cuStreamWriteValue64_v2(stream: Handle, address: u64, value: u64) { use_value(CU_STREAM_MEM_OP_WRITE_VALUE_64, stream, address, value, 0)? }
    fn cuStreamBatchMemOp_v2(stream: Handle, count: u32, operations: *mut CUstreamBatchMemOpParams) { use_values(stream, operations, count)? }
}
