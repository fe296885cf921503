//! Whether the process is ending, and how. All of it is safe in a signal handler.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use streamscope_format::Ending;

static IS_ENDING: AtomicBool = AtomicBool::new(false);
/// An exit code, or a signal's number negated: a handler cannot take locks to say more.
static ENDING: AtomicI64 = AtomicI64::new(NOT_ENDED);
const NOT_ENDED: i64 = i64::MIN;

pub fn is_ending() -> bool {
    IS_ENDING.load(SeqCst)
}

/// How the process ends, once the device's last records have been collected.
pub fn ending() -> Option<Ending> {
    match ENDING.load(SeqCst) {
        NOT_ENDED => None,
        signal @ ..0 => Some(Ending::Signal(-signal as i32)),
        code => Some(Ending::Exit(Some(code as i32))),
    }
}

pub fn begin_ending() {
    IS_ENDING.store(true, SeqCst);
}

/// `ending` is an exit code, or a signal's number negated.
pub fn end_with(ending: i64) {
    ENDING.store(ending, SeqCst);
}
