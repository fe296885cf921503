//! Holds an upload from pageable memory back after its call has returned.
//!
//! Such a call may return once the source is in a staging buffer (M1, M6), but the driver keeps it
//! waiting while its stream is held. So we stage the bytes ourselves, and leave the call none to copy.

use super::call::Callback;
use crate::cuda::captures;
use crate::cuda::handles::StreamHandle;
use crate::driver::{ask, cu};
use cupti_sys::cuMemcpy_params;
use streamscope_format::{Action, Memory, Work};

/// Their parameters begin alike.
const LINEAR: [&str; 4] = [
    "cuMemcpy",
    "cuMemcpyAsync",
    "cuMemcpyHtoD_v2",
    "cuMemcpyHtoDAsync_v2",
];
const MOST_BYTES: u64 = 1 << 30;

/// Pinned memory with the source's bytes. It is never freed, as that would wait for the device.
pub struct Staged(u64);

/// None for any other kind of work.
///
/// # Safety
/// The callback's parameters are those of the entry point `name`.
pub unsafe fn stage(
    name: &str,
    action: &Action,
    stream: StreamHandle,
    callback: &Callback,
) -> Option<Staged> {
    let Action::Enqueue {
        work: Work::Copy(copy),
        ..
    } = action
    else {
        return None;
    };
    let is_upload =
        (copy.source.memory, copy.destination.memory) == (Memory::Pageable, Memory::Device);
    if !is_upload || copy.sync_memops || copy.bytes > MOST_BYTES || !LINEAR.contains(&name) {
        return None;
    }
    // SAFETY: the caller's promise. The driver is about to read the same bytes.
    unsafe {
        let call = &*callback.parameters.cast::<cuMemcpy_params>();
        if copy.synchronous {
            cu!(cuStreamSynchronize(stream.raw())).ok()?;
        }
        let staged =
            captures::ignoring_them(|| ask!(|out| cuMemHostAlloc(out, call.ByteCount, 0)))?;
        staged
            .cast::<u8>()
            .copy_from(call.src as *const u8, call.ByteCount);
        Some(Staged(staged as u64))
    }
}

impl Staged {
    /// # Safety
    /// The callback is the one that it was staged for.
    pub unsafe fn take_over(self, stream: StreamHandle, callback: &Callback) {
        // SAFETY: the caller's promise.
        unsafe {
            let call = &mut *callback.parameters.cast::<cuMemcpy_params>();
            if cu!(cuMemcpyAsync(
                call.dst,
                self.0,
                call.ByteCount,
                stream.raw()
            ))
            .is_ok()
            {
                call.ByteCount = 0;
            }
        }
    }
}
