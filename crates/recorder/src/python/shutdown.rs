//! Keeps threads away from their frames while the interpreter ends.
//!
//! Finalisation frees the frames of daemon threads, which may be in a CUDA call without the GIL.
//! An `atexit` function runs just before that, and waits until none of them is reading.

use super::api::{self, Api, Method, Object};
use crate::{clock, guard};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(2);

static READERS: AtomicU32 = AtomicU32::new(0);
static IS_CLOSED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_FINALISER: Cell<bool> = const { Cell::new(false) };
}

/// While it lives, this thread's frames do too.
pub struct Reading(());

impl Reading {
    #[inline]
    pub fn begin(api: &Api) -> Option<Self> {
        READERS.fetch_add(1, SeqCst);
        let reading = Self(());
        ((!IS_CLOSED.load(SeqCst) || IS_FINALISER.get()) && api.is_running()).then_some(reading)
    }
}

impl Drop for Reading {
    #[inline]
    fn drop(&mut self) {
        READERS.fetch_sub(1, SeqCst);
    }
}

pub fn watch(api: &Api) {
    api.call_soon(register);
}

extern "C-unwind" fn register(_: *mut c_void) -> c_int {
    static CLOSE: Method = Method::new(c"streamscope_close", close);
    let Some(api) = api::get().filter(|api| api.is_running()) else {
        return 0;
    };
    // SAFETY: a pending call has the GIL. `N` hands our reference to the function over.
    unsafe {
        let mut result = (api.PyImport_ImportModule)(c"atexit".as_ptr());
        if !result.is_null() {
            let module = result;
            result = (api.PyObject_CallMethod)(
                module,
                c"register".as_ptr(),
                c"(N)".as_ptr(),
                api.function(&CLOSE),
            );
            (api.Py_DecRef)(module);
        }
        api.conclude(
            result,
            "the recorder could not register with Python's atexit",
        )
    }
}

unsafe extern "C" fn close(_: Object, _: Object, _: Object) -> Object {
    guard::shield(|| {
        IS_FINALISER.set(true);
        IS_CLOSED.store(true, SeqCst);
        clock::wait_until(PATIENCE, || READERS.load(SeqCst) == 0)
    });
    // SAFETY: Python calls us with the GIL.
    api::get().map_or(std::ptr::null_mut(), |api| unsafe { api.none() })
}
