//! A host-to-host copy is not asynchronous: the call waits for its stream's earlier work, and then
//! the CPU copies. The fix says so, with a plain copy on either side of an explicit wait.

use crate::setup::{Gpu, HostBuffer, threads};
use cudarc::driver::{PushKernelArg, sys::cuMemcpyAsync};
use streamscope_kernels::samples::SLOW_TWICE;

const ELEMENTS: usize = 256 << 10;
const BYTES: usize = ELEMENTS * size_of::<i32>();
/// About 100 ms.
const CYCLES: i64 = 180_000_000;

pub fn run(gpu: &Gpu, fixed: bool) -> anyhow::Result<bool> {
    let slow_twice = gpu.module.load_function(SLOW_TWICE)?;
    let stream = gpu.context.new_stream()?;
    let (source, mut result) = (vec![21; ELEMENTS], vec![-1; ELEMENTS]);
    let mut staged_in = HostBuffer::pinned(ELEMENTS, -1)?;
    let mut staged_out = HostBuffer::pinned(ELEMENTS, -1)?;
    let mut input = stream.alloc_zeros::<i32>(ELEMENTS)?;
    let mut output = stream.alloc_zeros::<i32>(ELEMENTS)?;

    if fixed {
        staged_in.copy_from_slice(&source);
    } else {
        let (to, from) = (staged_in.as_mut_ptr() as u64, source.as_ptr() as u64);
        // SAFETY: both buffers have this size, and outlive the stream's work.
        unsafe { cuMemcpyAsync(to, from, BYTES, stream.cu_stream()) }.result()?;
    }
    stream.memcpy_htod(&staged_in[..], &mut input)?;
    let grid = threads(ELEMENTS);
    let mut kernel = stream.launch_builder(&slow_twice);
    kernel.arg(&input).arg(&mut output).arg(&CYCLES);
    // SAFETY: the arguments match the kernel's, and each buffer has an element per thread.
    unsafe { kernel.launch(grid) }?;
    stream.memcpy_dtoh(&output, &mut staged_out[..])?;
    if fixed {
        stream.synchronize()?;
        result.copy_from_slice(&staged_out);
    } else {
        let (to, from) = (result.as_mut_ptr() as u64, staged_out.as_ptr() as u64);
        // SAFETY: as for the first copy.
        unsafe { cuMemcpyAsync(to, from, BYTES, stream.cu_stream()) }.result()?;
        stream.synchronize()?;
    }
    Ok(result.iter().all(|&value| value == 42))
}
