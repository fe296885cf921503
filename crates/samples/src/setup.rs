//! What every sample needs before it gets to its point.

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, CudaModule, LaunchConfig, result, sys};
use cudarc::nvrtc::Ptx;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::Arc;

/// A context, with the samples' kernels loaded.
pub struct Gpu {
    pub context: Arc<CudaContext>,
    pub module: Arc<CudaModule>,
}

impl Gpu {
    pub fn open() -> Result<Self> {
        // SAFETY: loading the driver runs nothing but its own initialisers.
        let has_driver = unsafe { sys::is_culib_present() };
        ensure!(has_driver, "the samples need an NVIDIA driver and a GPU");
        let context = CudaContext::new(0).context("cannot use the first GPU")?;
        // SAFETY: cudarc would add the very waits that the samples leave out. What then races is
        // plain integers, and each sample waits for its work before it frees anything.
        unsafe { context.disable_event_tracking() };
        let module = context.load_module(Ptx::from_src(streamscope_kernels::samples::PTX))?;
        Ok(Self { context, module })
    }
}

/// One thread for each element. The kernels do not check bounds.
pub fn threads(elements: usize) -> LaunchConfig {
    const BLOCK: usize = 256;
    assert!(elements.is_multiple_of(BLOCK));
    LaunchConfig {
        grid_dim: ((elements / BLOCK) as u32, 1, 1),
        block_dim: (BLOCK as u32, 1, 1),
        shared_mem_bytes: 0,
    }
}

/// Host memory. cudarc's own pinned slice waits for an event on every use.
pub enum HostBuffer {
    Pageable(Vec<i32>),
    Pinned(*mut [i32]),
}

impl HostBuffer {
    pub fn pageable(elements: usize, value: i32) -> Self {
        Self::Pageable(vec![value; elements])
    }

    pub fn pinned(elements: usize, value: i32) -> Result<Self> {
        // SAFETY: the allocation holds `elements` integers, and each is written here.
        unsafe {
            let start = result::malloc_host(elements * size_of::<i32>(), 0)?.cast::<i32>();
            (0..elements).for_each(|index| start.add(index).write(value));
            Ok(Self::Pinned(ptr::slice_from_raw_parts_mut(start, elements)))
        }
    }
}

impl Deref for HostBuffer {
    type Target = [i32];

    fn deref(&self) -> &[i32] {
        match self {
            Self::Pageable(values) => values,
            // SAFETY: we own the allocation, and it is initialised.
            Self::Pinned(values) => unsafe { &**values },
        }
    }
}

impl DerefMut for HostBuffer {
    fn deref_mut(&mut self) -> &mut [i32] {
        match self {
            Self::Pageable(values) => values,
            // SAFETY: we own the allocation, and it is initialised.
            Self::Pinned(values) => unsafe { &mut **values },
        }
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        if let Self::Pinned(values) = self {
            // SAFETY: it came from `malloc_host`. If freeing fails, it only leaks.
            let _ = unsafe { result::free_host(values.cast()) };
        }
    }
}
