//! Devices and contexts.

use crate::device::{self, IS_GUESTS_CALL};
use crate::state::{
    CONTEXT_STACK, Context, DEVICES, Handle, current_context, primary_context, state,
};
use crate::tools;
use cupti_sys::*;
use std::ffi::c_void;

fn with_stack<R>(body: impl FnOnce(&mut Vec<Handle>) -> R) -> R {
    CONTEXT_STACK.with(|stack| body(&mut stack.borrow_mut()))
}

/// What was allocated in it goes with it.
unsafe fn end(context: Handle) {
    device::wait(&device::all_ends());
    tools::announce_context(context, false);
    state()
        .memory
        .0
        .retain(|_, allocation| allocation.attribute(CU_POINTER_ATTRIBUTE_CONTEXT) != context);
}

entry_points! {
    fn cuInit() { tools::inject() }
    fn cuDriverGetVersion(version: *mut i32) { *version = 13000 }
    fn cuDeviceGetCount(count: *mut i32) { *count = DEVICES as i32 }
    fn cuDeviceGet(device: *mut i32, ordinal: i32) { *device = ordinal }
    fn cuDeviceGetName(name: *mut [u8; 9]) { *name = *b"Mock GPU\0" }
    fn cuDeviceGetUuid | cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: i32) { *uuid = [device as u8 + 1; 16] }
    fn cuDeviceGetAttribute(value: *mut i32, attribute: CUdevice_attribute) {
        *value = match attribute {
            CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => 132,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => 9,
            CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR => 2048,
            CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR => 64 << 10,
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR => 228 << 10,
            CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR => 32,
            _ => 0,
        }
    }
    fn cuDeviceTotalMem_v2(bytes: *mut usize) { *bytes = 1 << 30 }

    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32) {
        *context = primary_context(device);
        if IS_GUESTS_CALL.get() {
            tools::announce_context(*context, true)
        }
    }
    fn cuDevicePrimaryCtxRelease_v2() {}
    fn cuDevicePrimaryCtxReset_v2(device: i32) { end(primary_context(device)) }
    fn cuCtxCreate_v4(context: *mut Handle, _options: *const c_void, flags: u32, device: i32) {
        *context = state().contexts.add(Context { device, flags });
        with_stack(|stack| stack.push(*context));
        tools::announce_context(*context, true)
    }
    fn cuCtxDestroy_v2(context: Handle) {
        end(context);
        with_stack(|stack| stack.retain(|&other| other != context));
        state().contexts.remove(context)?
    }
    fn cuGreenCtxCreate(green: *mut Handle, _resources: Handle, device: i32) {
        let mut state = state();
        let context = state.contexts.add(Context { device, flags: 0 });
        *green = state.greens.add(context)
    }
    fn cuCtxFromGreenCtx(context: *mut Handle, green: Handle) { *context = *state().greens.get(green)? }

    fn cuCtxGetCurrent(context: *mut Handle) { *context = current_context() }
    fn cuCtxSetCurrent(context: Handle) { with_stack(|stack| { stack.pop(); stack.push(context) }) }
    fn cuCtxPushCurrent_v2(context: Handle) {
        state().contexts.get(context)?;
        with_stack(|stack| stack.push(context))
    }
    fn cuCtxPopCurrent_v2(context: *mut Handle) {
        let popped = with_stack(Vec::pop).ok_or(CUDA_ERROR_INVALID_CONTEXT)?;
        context.as_mut().into_iter().for_each(|context| *context = popped)
    }
    fn cuCtxGetDevice(device: *mut i32) { *device = state().contexts.get(current_context())?.device }
    fn cuCtxGetFlags(flags: *mut u32) { *flags = state().contexts.get(current_context())?.flags }
    fn cuCtxSynchronize | cuCtxSynchronize_v2() { device::wait(&device::all_ends()) }
}
