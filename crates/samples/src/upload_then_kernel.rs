//! An upload on one stream is not ordered before a kernel on another. That holds even for the
//! synchronous copy from pageable memory, which returns once the bytes are staged, before they land.

use crate::Variant;
use crate::setup::{Gpu, HostBuffer, threads};
use cudarc::driver::result::{self, stream::StreamKind};
use cudarc::driver::{DevicePtr, PushKernelArg};
use streamscope_kernels::samples::TWICE;

const ELEMENTS: usize = 256 << 10;

pub fn run(gpu: &Gpu, variant: Variant) -> anyhow::Result<bool> {
    let twice = gpu.module.load_function(TWICE)?;
    let upload = gpu.context.new_stream()?;
    let compute = if variant == Variant::Blocking {
        let blocking = result::stream::create(StreamKind::Default)?;
        // SAFETY: the stream lives as long as the context.
        unsafe { gpu.context.wrap_borrowed_stream(blocking) }
    } else {
        gpu.context.new_stream()?
    };
    let host = match variant {
        Variant::Pageable | Variant::Blocking => HostBuffer::pageable(ELEMENTS, 21),
        _ => HostBuffer::pinned(ELEMENTS, 21)?,
    };
    let mut input = compute.alloc_zeros::<i32>(ELEMENTS)?;
    let mut output = compute.alloc_zeros::<i32>(ELEMENTS)?;
    compute.synchronize()?;

    if matches!(variant, Variant::Broken | Variant::Fixed) {
        upload.memcpy_htod(&host[..], &mut input)?;
    } else {
        // SAFETY: both buffers have the same length.
        unsafe { result::memcpy_htod_sync(input.device_ptr(&compute).0, &host) }?;
    }
    if variant == Variant::Fixed {
        compute.wait(&upload.record_event(None)?)?;
    }
    let grid = threads(ELEMENTS);
    let mut twice = compute.launch_builder(&twice);
    // SAFETY: the arguments match the kernel's, and each buffer has an element per thread.
    unsafe { twice.arg(&input).arg(&mut output).launch(grid) }?;

    let doubled = compute.clone_dtoh(&output)?;
    gpu.context.synchronize()?;
    Ok(doubled.iter().all(|&value| value == 42))
}
