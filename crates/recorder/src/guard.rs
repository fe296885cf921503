//! Keeps our panics, our `errno` and our own CUDA calls away from the program.

use std::cell::Cell;
use std::ffi::{CString, c_int};
use std::io::Write;
use std::os::unix::thread::JoinHandleExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

static DISABLED: AtomicBool = AtomicBool::new(false);
static REPORT_BUG: OnceLock<fn(String)> = OnceLock::new();

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    /// Asking libc for it is a call, four times a launch.
    static ERRNO: Cell<*mut c_int> = const { Cell::new(std::ptr::null_mut()) };
}

/// `report_bug` is told of each panic that was caught.
pub fn install(report_bug: fn(String)) {
    // The library has a standard library of its own, so a Rust program's hook is untouched.
    if !cfg!(test) {
        std::panic::set_hook(Box::new(|_| ()));
    }
    REPORT_BUG.get_or_init(|| report_bug);
}

/// Runs recorder code on a thread of the program. Does nothing when that thread is in the
/// recorder already: the CUDA calls that we make ourselves come back as callbacks.
#[inline]
pub fn shield<R>(body: impl FnOnce() -> R) -> Option<R> {
    if INSIDE.get() {
        return None;
    }
    shield_nested(body)
}

/// As [`shield`], for notifications that matter even when our own calls cause them.
#[inline]
pub fn shield_nested<R>(body: impl FnOnce() -> R) -> Option<R> {
    if is_disabled() {
        return None;
    }
    let was_inside = INSIDE.replace(true);
    // SAFETY: the location is this thread's own and valid for as long as it runs.
    let (errno, saved) = unsafe {
        if ERRNO.get().is_null() {
            std::hint::cold_path();
            ERRNO.set(libc::__errno_location());
        }
        (ERRNO.get(), *ERRNO.get())
    };
    let result = catch_unwind(AssertUnwindSafe(body))
        .map_err(note_panic)
        .ok();
    // SAFETY: as above.
    unsafe { *errno = saved };
    INSIDE.set(was_inside);
    result
}

#[cold]
#[inline(never)]
fn note_panic(payload: Box<dyn std::any::Any + Send>) {
    let message = payload.downcast_ref::<String>().map(String::as_str);
    let message = message
        .or(payload.downcast_ref::<&str>().copied())
        .unwrap_or("unknown");
    let text = format!("the recorder met a bug of its own and may have lost records: {message}");
    let _ = catch_unwind(|| REPORT_BUG.get().map(|report| report(text)));
}

/// For a forked child, which has none of our threads and cannot use its parent's CUDA.
pub fn disable() {
    DISABLED.store(true, Relaxed);
}

#[inline]
pub fn is_disabled() -> bool {
    DISABLED.load(Relaxed)
}

/// Locks whether or not a caught panic poisoned the mutex.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a thread that none of the program's signals is delivered to.
pub fn spawn(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> std::io::Result<std::thread::Thread> {
    // SAFETY: the sets are locals, and the caller's mask is restored once the child has inherited ours.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = std::thread::Builder::new()
            .name(name.into())
            .spawn(move || shield(body));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        let spawned = spawned?;
        // `check` tells our threads from the program's by name, maybe before they have run.
        libc::pthread_setname_np(spawned.as_pthread_t(), CString::new(name)?.as_ptr());
        Ok(spawned.thread().clone())
    }
}

/// Opening or reading a file is a point at which the program's `pthread_cancel` could unwind through us.
pub fn uncancellable<R>(body: impl FnOnce() -> R) -> R {
    const DISABLED: c_int = 1;
    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
    }
    let mut before = 0;
    pthread_setcancelstate(DISABLED, &mut before);
    let result = body();
    pthread_setcancelstate(before, &mut 0);
    result
}

/// For what cannot be said in the trace.
pub fn tell_user(message: &str) {
    let _ = writeln!(std::io::stderr(), "streamscope: {message}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_stays_inside_and_errno_is_restored() {
        let errno = || std::io::Error::last_os_error().raw_os_error();
        let _ = std::fs::File::open("/no/such/file");
        let outcome = shield(|| {
            let _ = std::fs::create_dir("/");
            panic!("a bug")
        });
        assert_eq!((outcome, errno()), (None::<()>, Some(libc::ENOENT)));
    }

    #[test]
    fn reentry_is_refused_unless_asked_for() {
        assert_eq!(
            shield(|| (shield(|| 1), shield_nested(|| 2), shield(|| 3))),
            Some((None, Some(2), None))
        );
        assert_eq!(shield(|| 4), Some(4));
    }
}
