//! Saves the trace at `os._exit`, which is how every forked child of `multiprocessing` ends.

use super::imports::Library;
use crate::endings;
use crate::python::api;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};

static RECORDED_PID: AtomicU32 = AtomicU32::new(0);

pub fn attach() {
    if let Some(api) = api::get()
        && RECORDED_PID.swap(std::process::id(), SeqCst) == 0
        && let Some(interpreter) = Library::holding(api.Py_GetVersion as usize)
    {
        // SAFETY: the signatures agree.
        unsafe { interpreter.redirect(c"_exit", exit as *const () as usize, &AtomicUsize::new(0)) };
    }
}

extern "C" fn exit(code: c_int) -> ! {
    // `subprocess` comes here in a child of `vfork`, which shares our memory and runs no fork handlers.
    if RECORDED_PID.load(SeqCst) == std::process::id() {
        endings::at_exit(code, std::ptr::null_mut());
    }
    // SAFETY: it is the call that the interpreter meant to make.
    unsafe { libc::_exit(code) }
}
