//! The registers and shared memory of kernels, from their activity records. Asking the driver
//! instead could make it load a kernel inside our callback.

use crate::ffi::c_text;
use crate::{guard, journal};
use cupti_sys::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::sync::Mutex;
use streamscope_format::{BlockNeeds, Record};

/// Past this many, what is known is forgotten, and written again when it is next met.
const MAX_KNOWN: usize = 100_000;

/// CUPTI shares one name among the records of a kernel. With its address go the launch's threads
/// and dynamic shared bytes.
type Launch = (usize, u32, u32);

static WRITTEN: Mutex<FxHashMap<Launch, BlockNeeds>> =
    Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

/// Writes what a kernel needs, unless that is known.
///
/// # Safety
/// `record` points to a whole activity record of finished work.
pub unsafe fn note(record: *const CUpti_Activity) {
    // SAFETY: the kind tells the layout, and these fields have kept their place since CUDA 12.0.
    let kernel = unsafe {
        if (*record).kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL {
            return;
        }
        &*record.cast::<CUpti_ActivityKernel9>()
    };
    let axes = [kernel.blockX, kernel.blockY, kernel.blockZ].into_iter();
    let block = BlockNeeds {
        threads: axes.fold(1, i32::saturating_mul) as u32,
        dynamic_shared_bytes: kernel.dynamicSharedMemory as u32,
        static_shared_bytes: kernel.staticSharedMemory as u32,
        registers_per_thread: kernel.registersPerThread.into(),
    };
    let launch = (
        kernel.name as usize,
        block.threads,
        block.dynamic_shared_bytes,
    );
    let mut written = guard::lock(&WRITTEN);
    if kernel.name.is_null() || written.get(&launch) == Some(&block) {
        return;
    }
    if written.len() >= MAX_KNOWN {
        written.clear();
    }
    written.insert(launch, block);
    drop(written);
    // SAFETY: the name lasts as long as the record.
    let name = journal::intern(&unsafe { c_text(kernel.name) });
    journal::define(Record::KernelNeeds { name, block });
}
