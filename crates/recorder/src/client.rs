//! What the Python module calls. It loads this library only in a program that is being recorded.

use crate::config::config;
use crate::ffi::c_array;
use crate::guard::shield;
use crate::{back_end, journal, nvtx, python, window};
use std::borrow::Cow;
use std::time::Duration;
use streamscope_format::{NoticeKind, SliceKind};

/// A kernel may be meant never to end.
const KERNELS_PATIENCE: Duration = Duration::from_secs(10);
const WRITE_PATIENCE: Duration = Duration::from_secs(30);

/// # Safety
/// `start` has `length` bytes.
unsafe fn text<'a>(start: *const u8, length: usize) -> Cow<'a, str> {
    // SAFETY: the caller's promise.
    String::from_utf8_lossy(unsafe { c_array(start, length) })
}

/// Gives the key that ends the range.
///
/// # Safety
/// `name` has `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn streamscope_range_start(name: *const u8, length: usize) -> u64 {
    // SAFETY: the caller's promise.
    let name = unsafe { text(name, length) };
    let start = || nvtx::start_slice(SliceKind::Range, &name, python::capture().unwrap_or(0));
    shield(start).unwrap_or(0)
}

#[unsafe(no_mangle)]
pub extern "C" fn streamscope_range_end(key: u64) {
    shield(|| nvtx::end_slice(key));
}

/// # Safety
/// `name` has `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn streamscope_mark(name: *const u8, length: usize) {
    // SAFETY: the caller's promise.
    shield(|| nvtx::mark_named(&unsafe { text(name, length) }));
}

/// As `cudaProfilerStart` and `cudaProfilerStop`, but it does not start CUDA.
#[unsafe(no_mangle)]
pub extern "C" fn streamscope_window(is_open: bool) {
    shield(|| {
        if !config().profiler_api {
            let text = "the program's `streamscope.start()` and `stop()` had no effect: to record \
                only between them, pass `--capture-range cudaProfilerApi`";
            journal::notice(NoticeKind::Limitation, text);
        }
        window::profiler_switched(is_open);
    });
}

/// Returns when the file has all calls so far, and what their kernels touched.
#[unsafe(no_mangle)]
pub extern "C" fn streamscope_flush() {
    shield(|| {
        if let Some(back_end) = back_end::get() {
            back_end.await_kernels(KERNELS_PATIENCE);
            back_end::collect_now(WRITE_PATIENCE);
        }
        journal::write_now(WRITE_PATIENCE);
    });
}
