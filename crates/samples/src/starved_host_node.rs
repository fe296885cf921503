//! Host functions share one thread, so one that waits for another keeps it from ever running, and
//! the program hangs. The fix leaves the waiting to CUDA, with an event.

use crate::setup::Gpu;
use anyhow::Context;
use cudarc::driver::result::stream::launch_host_function;
use cudarc::driver::sys::{CUgraphInstantiate_flags_enum, CUstreamCaptureMode};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

static IS_WAITING: OnceLock<()> = OnceLock::new();
static FLAG: OnceLock<()> = OnceLock::new();

extern "C" fn wait_for_flag(_: *mut c_void) {
    IS_WAITING.get_or_init(|| ());
    FLAG.wait();
}

extern "C" fn set_flag(_: *mut c_void) {
    FLAG.get_or_init(|| ());
}

pub fn run(gpu: &Gpu, fixed: bool) -> anyhow::Result<bool> {
    let (first, second) = (gpu.context.new_stream()?, gpu.context.new_stream()?);
    let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
    let no_flags = CUgraphInstantiate_flags_enum(0);
    first.begin_capture(mode)?;
    // SAFETY: the function ignores its argument.
    unsafe { launch_host_function(first.cu_stream(), wait_for_flag, null_mut()) }?;
    let waiter = first.end_capture(no_flags)?.context("no graph")?;
    second.begin_capture(mode)?;
    // SAFETY: as above.
    unsafe { launch_host_function(second.cu_stream(), set_flag, null_mut()) }?;
    let setter = second.end_capture(no_flags)?.context("no graph")?;

    if fixed {
        setter.launch()?;
        first.wait(&second.record_event(None)?)?;
        waiter.launch()?;
    } else {
        waiter.launch()?;
        // Without this the setter would sometimes come first, and hide the hang.
        IS_WAITING.wait();
        setter.launch()?;
    }
    println!("waiting");
    first.synchronize()?;
    Ok(true)
}
