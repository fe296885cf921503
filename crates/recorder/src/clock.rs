//! The clocks that records are stamped with.

pub fn read(clock: libc::clockid_t) -> i64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// Shared by all processes of a host, and never stepped.
#[inline]
pub fn now_ns() -> i64 {
    read(libc::CLOCK_MONOTONIC)
}

pub fn unix_ns() -> i64 {
    read(libc::CLOCK_REALTIME)
}

/// Unlike `sleep`, it is no point at which the program's `pthread_cancel` could unwind through us.
#[cold]
#[inline(never)]
pub fn nap() {
    let length = libc::timespec {
        tv_sec: 0,
        tv_nsec: 50_000,
    };
    // SAFETY: the pointer is to a local.
    unsafe {
        libc::syscall(
            libc::SYS_nanosleep,
            &length,
            std::ptr::null_mut::<libc::timespec>(),
        )
    };
}

/// Polls until `is_done` or the time is up, and says which. Safe in a signal handler.
pub fn wait_until(limit: std::time::Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let deadline_ns = now_ns() + limit.as_nanos() as i64;
    while !is_done() {
        if now_ns() > deadline_ns {
            return false;
        }
        nap();
    }
    true
}
