//! Keeps the hooks of functions that a signal handler may call from allocating or unwinding in one.

use std::sync::OnceLock;

/// Set in each thread whose thread-locals exist, since the first use of those allocates. The lowest
/// bit of its value says so, and the others are the signals that the thread blocks of its own.
static USUAL_MASK: OnceLock<libc::pthread_key_t> = OnceLock::new();

pub fn prepare() -> Option<()> {
    let mut key = 0;
    // SAFETY: the pointer is to a local.
    (unsafe { libc::pthread_key_create(&mut key, None) } == 0).then(|| _ = USUAL_MASK.set(key))
}

pub fn is_prepared() -> bool {
    USUAL_MASK.get().is_some()
}

/// Bit n is signal n.
fn blocked() -> usize {
    // SAFETY: the set is a local that begins with such bits, and the mask is only read.
    unsafe {
        let mut blocked: libc::sigset_t = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked);
        *(&raw const blocked).cast::<usize>() << 1
    }
}

#[inline]
fn usual() -> usize {
    // SAFETY: the key is ours.
    (USUAL_MASK.get()).map_or(0, |&key| unsafe { libc::pthread_getspecific(key) } as usize)
}

/// The thread has its thread-locals, and is in no handler.
pub fn note_thread() {
    if let Some(&key) = USUAL_MASK.get() {
        // SAFETY: the key is ours, and its value is never followed.
        unsafe { libc::pthread_setspecific(key, (blocked() | 1) as *const _) };
    }
}

/// A handler runs with its own signal blocked.
pub fn may_be_in_handler() -> bool {
    blocked() & !usual() != 0
}

/// Whether the thread's state can be reached, or made.
#[inline]
pub fn is_safe() -> bool {
    usual() != 0 || !may_be_in_handler()
}
