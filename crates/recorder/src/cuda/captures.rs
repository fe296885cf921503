//! Tells captured calls from executed ones.

use super::handles::StreamHandle;
use crate::driver::cu;
use crate::ffi::c_array;
use cupti_sys::*;
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

/// While it is zero, as it nearly always is, no call needs to ask whether it was captured. A
/// capture that fails stays counted, which only costs that question.
static CAPTURES: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static SUBMITTED_TO: Cell<Option<StreamHandle>> = const { Cell::new(None) };
}

pub fn begin() {
    CAPTURES.fetch_add(1, SeqCst);
}

pub fn end() {
    let _ = CAPTURES.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

pub fn is_any_under_way() -> bool {
    CAPTURES.load(SeqCst) != 0
}

/// The nodes that the stream's next work will depend on, if the stream is capturing.
pub fn frontier(stream: StreamHandle) -> Option<Vec<CUgraphNode>> {
    if !is_any_under_way() || stream.is_legacy() {
        return None;
    }
    let (mut status, mut nodes, mut edges, mut count) = (0, std::ptr::null(), std::ptr::null(), 0);
    // SAFETY: the outputs are locals, and the array lasts until the stream's next call.
    unsafe {
        cu!(cuStreamGetCaptureInfo_v3(
            stream.raw(),
            &mut status,
            null_mut(),
            null_mut(),
            &mut nodes,
            &mut edges,
            &mut count
        ))
        .ok()?;
        (status != CU_STREAM_CAPTURE_STATUS_NONE).then(|| c_array(nodes, count).to_vec())
    }
}

pub fn is_capturing(stream: StreamHandle) -> bool {
    frontier(stream).is_some()
}

#[inline]
pub fn note_submission(stream: StreamHandle) {
    if is_any_under_way() {
        SUBMITTED_TO.set(Some(stream));
    }
}

/// The stream that the returning call put work into, if any stream was capturing then.
#[inline]
pub fn take_submission() -> Option<StreamHandle> {
    SUBMITTED_TO.take()
}

/// Another stream's capture would otherwise be broken by our allocating.
pub fn ignoring_them<R>(body: impl FnOnce() -> R) -> R {
    let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the pointer is to a local.
    let mut exchange = || unsafe { cu!(cuThreadExchangeStreamCaptureMode(&mut mode)) };
    let _ = exchange();
    let result = body();
    let _ = exchange();
    result
}
