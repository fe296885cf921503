//! Hooks for short sleeps. A thread that takes one after another, with no lock in between, is
//! polling something in memory, and may be ordered by that.

use super::originals::{self, Time, hooks};
use super::signals;
use super::thread::with_thread;
use crate::clock;
use libc::clockid_t;
use std::ffi::c_int;

/// A longer sleep is no poll.
const NAP_NS: i64 = 10_500_000;

fn sleeps(length_ns: i64) {
    if signals::is_safe() {
        with_thread(|thread| thread.sleeps(length_ns <= NAP_NS));
    }
}

/// # Safety
/// The time is null or live.
unsafe fn nanoseconds(time: Time) -> i64 {
    // SAFETY: the caller's promise.
    let time = unsafe { time.as_ref() };
    time.map_or(0, |it| {
        it.tv_sec
            .saturating_mul(1_000_000_000)
            .saturating_add(it.tv_nsec)
    })
}

hooks! { NAPS, original:
    fn sched_yield() -> c_int {
        sleeps(0);
        original()
    }

    fn usleep(microseconds: u32) -> c_int {
        sleeps(i64::from(microseconds) * 1000);
        original()
    }

    fn nanosleep(length: Time, left: usize) -> c_int {
        sleeps(nanoseconds(length));
        original()
    }

    fn clock_nanosleep(id: clockid_t, flags: c_int, time: Time, left: usize) -> c_int {
        let since_ns = if flags & libc::TIMER_ABSTIME != 0 { clock::read(id) } else { 0 };
        sleeps(nanoseconds(time).saturating_sub(since_ns));
        original()
    }
}
