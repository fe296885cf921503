//! Limits what NVTX may record before CUDA starts.

use crate::journal;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use streamscope_format::NoticeKind;

/// Bounds the memory of a program that never starts CUDA, and so has no thread to write its records.
const MAX_EARLY_CALLS: u64 = 200_000;

/// Whether this call may be recorded.
pub fn has_room() -> bool {
    static EARLY_CALLS: AtomicU64 = AtomicU64::new(0);
    if journal::is_started() {
        return true;
    }
    let calls = EARLY_CALLS.fetch_add(1, Relaxed);
    if calls == MAX_EARLY_CALLS {
        let text = "some NVTX ranges from before CUDA started are missing, as there were too many";
        journal::notice(NoticeKind::Limitation, text);
    }
    calls < MAX_EARLY_CALLS
}
