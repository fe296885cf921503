//! Gets the last records out when the process exits or crashes.
//!
//! Other endings (`SIGKILL`, `SIGTERM`, `_exit`, `exec`) lose one period of the writer at most. We
//! leave signals like `SIGTERM` alone because programs act on finding a handler there: some then
//! install none of their own, and some call it where they would have ended the process.

use crate::back_end::{self, BackEnd};
use crate::{guard, heap, journal, phase};
use std::ffi::{c_int, c_void};
use std::time::Duration;

const CRASH_SIGNALS: [c_int; 5] = [
    libc::SIGABRT,
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
];
const EXIT_PATIENCE: Duration = Duration::from_secs(10);
const SIGNAL_PATIENCE: Duration = Duration::from_millis(700);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub fn watch() {
    watch_exit();
    for signal in CRASH_SIGNALS {
        // SAFETY: the structs are locals, and the handler is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            if action.sa_sigaction == libc::SIG_DFL {
                action.sa_sigaction = die_by as *const () as usize;
                action.sa_flags = libc::SA_ONSTACK | libc::SA_RESTART;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

/// Exit handlers run last to first, so calling this again puts ours before the driver's newer ones.
pub fn watch_exit() {
    // SAFETY: the library is never unloaded.
    unsafe { on_exit(at_exit, std::ptr::null_mut()) };
}

fn finish(ending: i64, patience: Duration) {
    if !guard::is_disabled() {
        phase::begin_ending();
        back_end::collect_now(patience);
        phase::end_with(ending);
        journal::write_now(patience);
    }
}

/// Whether this thread got here from a signal handler that interrupted CUDA or us, whose locks it
/// may therefore hold for ever.
fn is_interrupted() -> bool {
    guard::shield(journal::is_in_call).unwrap_or(true)
}

fn exit_patience() -> Duration {
    if is_interrupted() {
        SIGNAL_PATIENCE
    } else {
        EXIT_PATIENCE
    }
}

pub extern "C" fn at_exit(code: c_int, _: *mut c_void) {
    if guard::is_disabled() || is_interrupted() {
        heap::stop_freeing();
        back_end::get().into_iter().for_each(BackEnd::exits_oddly);
    }
    if !phase::is_ending() {
        finish((code & 0xff).into(), exit_patience());
    }
}

/// Runs after every exit handler, for the calls of static destructors and surviving threads.
#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = on_unload;

extern "C" fn on_unload() {
    if phase::is_ending() && !guard::is_disabled() {
        journal::write_now(exit_patience());
    }
}

/// Saves the trace, and has the signal take its default action when its handler returns.
pub extern "C" fn die_by(signal: c_int) {
    heap::stop_freeing();
    finish((-signal).into(), SIGNAL_PATIENCE);
    // SAFETY: both are async-signal-safe.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
