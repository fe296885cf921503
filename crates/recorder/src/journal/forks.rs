//! Keeps a forked child from writing its parent's records.

use super::notebook;
use super::shared::{Shared, is_started, shared};
use crate::guard;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::MutexGuard;

thread_local! {
    static HELD_OVER_FORK: Cell<Option<ManuallyDrop<MutexGuard<'static, Shared>>>> = const { Cell::new(None) };
}

/// A child forked after CUDA started cannot use CUDA, and must not write its parent's records.
/// One forked earlier may start a recording of its own, so our lock must not be held in it.
pub fn watch_forks() {
    extern "C" fn before() {
        if !is_started() {
            HELD_OVER_FORK.set(Some(ManuallyDrop::new(shared())));
        }
    }
    extern "C" fn in_parent() {
        drop(HELD_OVER_FORK.take().map(ManuallyDrop::into_inner));
    }
    extern "C" fn in_child() {
        if let Some(mut shared) = HELD_OVER_FORK.take().map(ManuallyDrop::into_inner) {
            std::mem::forget(std::mem::take(&mut shared.logs));
            notebook::abandon();
        }
        if is_started() {
            guard::disable();
        }
    }
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
