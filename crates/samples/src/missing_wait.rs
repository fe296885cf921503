//! The second stream copies `left` with nothing to say that `produce` has written it. The output is
//! usually right, because the kernel is quick. An event after `produce` makes it always right.

use crate::setup::{Gpu, threads};
use cudarc::driver::PushKernelArg;
use streamscope_kernels::samples::{COMBINE, PRODUCE, SCALE};

const ELEMENTS: usize = 16 << 10;

pub fn run(gpu: &Gpu, fixed: bool) -> anyhow::Result<bool> {
    let produce = gpu.module.load_function(PRODUCE)?;
    let scale = gpu.module.load_function(SCALE)?;
    let combine = gpu.module.load_function(COMBINE)?;
    let (first, second) = (gpu.context.new_stream()?, gpu.context.new_stream()?);
    let mut left = first.alloc_zeros::<i32>(ELEMENTS)?;
    let mut right = first.alloc_zeros::<i32>(ELEMENTS)?;
    let mut copy = first.alloc_zeros::<i32>(ELEMENTS)?;
    let mut out = first.alloc_zeros::<i32>(ELEMENTS)?;
    first.synchronize()?;
    let grid = threads(ELEMENTS);

    let mut produce = first.launch_builder(&produce);
    // SAFETY: the arguments match the kernel's, and each buffer has an element per thread.
    unsafe { produce.arg(&mut left).arg(&mut right).launch(grid) }?;
    if fixed {
        second.wait(&first.record_event(None)?)?;
    }
    second.memcpy_dtod(&left, &mut copy)?;
    let copied = second.record_event(None)?;

    let mut scale = first.launch_builder(&scale);
    // SAFETY: as above.
    unsafe { scale.arg(&mut right).arg(&10).launch(grid) }?;
    copied.synchronize()?;
    let mut combine = first.launch_builder(&combine);
    // SAFETY: as above.
    unsafe { combine.arg(&copy).arg(&right).arg(&mut out).launch(grid) }?;

    let sums = first.clone_dtoh(&out)?;
    first.synchronize()?;
    Ok(sums.iter().all(|&sum| sum == 21))
}
