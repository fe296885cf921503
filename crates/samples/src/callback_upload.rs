//! A pageable source is read at the call, not in stream order, so the upload misses what the
//! callback writes, and the call blocks behind the callback besides. Pinned memory mends both.

use crate::setup::{Gpu, HostBuffer};
use cudarc::driver::sys::{CUresult, CUstream, cuStreamAddCallback};
use std::ffi::c_void;
use std::time::Duration;

const ELEMENTS: usize = 1 << 20;

unsafe extern "C" fn fill(_: CUstream, _: CUresult, buffer: *mut c_void) {
    std::thread::sleep(Duration::from_secs(1));
    // SAFETY: `run` passes this many integers, and keeps them until the stream is done.
    unsafe { std::slice::from_raw_parts_mut(buffer.cast::<i32>(), ELEMENTS) }.fill(42);
}

pub fn run(gpu: &Gpu, fixed: bool) -> anyhow::Result<bool> {
    let stream = gpu.context.new_stream()?;
    let mut device = stream.alloc_zeros::<i32>(ELEMENTS)?;
    let mut host = if fixed {
        HostBuffer::pinned(ELEMENTS, -1)?
    } else {
        HostBuffer::pageable(ELEMENTS, -1)
    };

    let buffer = host.as_mut_ptr().cast();
    // SAFETY: the buffer outlives the callback, since the stream is synchronised below.
    unsafe { cuStreamAddCallback(stream.cu_stream(), Some(fill), buffer, 0) }.result()?;
    stream.memcpy_htod(&host[..], &mut device)?;
    stream.synchronize()?;

    let uploaded = stream.clone_dtoh(&device)?;
    stream.synchronize()?;
    Ok(uploaded.iter().all(|&value| value == 42))
}
