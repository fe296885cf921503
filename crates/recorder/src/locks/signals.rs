//! Keeps the hooks of functions that a signal handler may call from allocating or unwinding in one.

use super::thread::{self, Thread};
use std::sync::OnceLock;

/// Set in each thread whose thread-locals exist. The first use of those allocates.
static IS_KNOWN: OnceLock<libc::pthread_key_t> = OnceLock::new();

pub fn prepare() -> Option<()> {
    let mut key = 0;
    // SAFETY: the pointer is to a local.
    (unsafe { libc::pthread_key_create(&mut key, None) } == 0).then(|| _ = IS_KNOWN.set(key))
}

pub fn is_prepared() -> bool {
    IS_KNOWN.get().is_some()
}

pub fn note_thread() {
    if let Some(&key) = IS_KNOWN.get() {
        // SAFETY: the key is ours, and its value is never followed.
        unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    }
}

/// A handler runs with its own signal blocked.
pub fn may_be_in_handler() -> bool {
    // SAFETY: the set is a local, and the mask is only read.
    unsafe {
        let mut blocked = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
        (1..=libc::SIGRTMAX()).any(|signal| libc::sigismember(&blocked, signal) == 1)
    }
}

/// Whether the thread's state can be reached, or made.
#[inline]
pub fn is_safe() -> bool {
    // SAFETY: the key is ours.
    let is_known = |&key| !unsafe { libc::pthread_getspecific(key) }.is_null();
    IS_KNOWN.get().is_some_and(is_known) || !may_be_in_handler()
}

/// As [`thread::outside_calls`]. `body` asks [`may_be_in_handler`] before it writes a record.
#[inline]
pub fn with_thread(body: impl FnOnce(&mut Thread)) {
    if is_safe() {
        thread::outside_calls(body);
    }
}
