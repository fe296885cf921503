//! Under `check`, the order that the program's threads give each other, and their long waits.
//!
//! Hooks on the C library's primitives and Python's pass a vector clock from thread to thread,
//! which counts CUDA calls alone. A thread writes what it has heard of others when it next calls
//! CUDA. So the records follow the number of calls, however many locks are taken.

mod channels;
mod contact;
mod install;
mod interpreter;
mod knowledge;
mod meetings;
mod mutexes;
mod naps;
mod originals;
mod runtime;
mod signals;
mod sites;
mod table;
mod thread;
mod waits;

pub use contact::write;
pub use waits::look_on;

use crate::clock;
use crate::config::config;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use thread::{Thread, with_shielded};

/// The thread makes a call of its own, which is in no other.
pub fn call_begins() {
    static WATCHED_SINCE_NS: OnceLock<i64> = OnceLock::new();
    if !config().watches_locks || !install::catch_up() {
        return;
    }
    let since_ns = *WATCHED_SINCE_NS.get_or_init(clock::now_ns);
    with_shielded(|thread| {
        if !thread.uses_cuda() {
            signals::note_thread();
            thread.assume_all_until(if thread.is_unknown {
                clock::now_ns()
            } else {
                since_ns
            });
        }
        thread.watched.moves_on();
        thread.stop_napping();
        thread.write_news();
        thread.watched.is_in_call.store(true, Relaxed);
    });
}

pub fn call_ends() {
    if_watched(|thread| {
        thread.watched.is_in_call.store(false, Relaxed);
        thread.advance();
    });
}

pub fn host_function_runs(begins: bool) {
    if_watched(|thread| {
        thread.watched.moves_on();
        thread.watched.is_in_host_function.store(begins, Relaxed);
        thread.advance();
    });
}

/// The process has exported or imported something, so its order with others matters.
pub fn begin_sharing() {
    channels::IS_SHARING.store(true, Relaxed);
}

fn if_watched(body: impl FnOnce(&mut Thread)) {
    if signals::is_prepared() {
        with_shielded(body);
    }
}
