//! Hears of the blocks of CuPy's memory pools, through a `cupy.cuda.MemoryHook`.

use super::imports::Library;
use super::{blocks, shortage};
use crate::python::api::{self, Api, Method, Object};
use crate::{guard, stacks};
use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use streamscope_format::Framework;

const SOURCE: &str = concat!(
    include_str!("cupy_hook.py"),
    "install(allocated, freed, try_later)\0"
);

static IS_REQUESTED: AtomicBool = AtomicBool::new(false);

pub fn attach() {
    if !IS_REQUESTED.load(Relaxed)
        && let Some(api) = api::get()
        && Library::named("/cupy/cuda/memory_hook.").is_some()
        && !IS_REQUESTED.swap(true, Relaxed)
        && !api.call_soon(install)
    {
        IS_REQUESTED.store(false, Relaxed);
    }
}

extern "C-unwind" fn install(_: *mut c_void) -> c_int {
    const FILE_INPUT: c_int = 257;
    static ALLOCATED: Method = Method::new(c"allocated", allocated);
    static FREED: Method = Method::new(c"freed", freed);
    static TRY_LATER: Method = Method::new(c"try_later", try_later);
    let Some(api) = api::get().filter(|api| api.is_running()) else {
        return 0;
    };
    // SAFETY: a pending call has the GIL. `N` hands our references to the functions over.
    unsafe {
        let globals = (api.Py_BuildValue)(
            c"{sNsNsN}".as_ptr(),
            c"allocated".as_ptr(),
            api.function(&ALLOCATED),
            c"freed".as_ptr(),
            api.function(&FREED),
            c"try_later".as_ptr(),
            api.function(&TRY_LATER),
        );
        let mut result = null_mut();
        if !globals.is_null() {
            result = (api.PyRun_StringFlags)(
                SOURCE.as_ptr().cast(),
                FILE_INPUT,
                globals,
                globals,
                null_mut(),
            );
            (api.Py_DecRef)(globals);
        }
        api.conclude(
            result,
            "CuPy's memory pool could not be hooked, so a block reused too early shows as a race",
        )
    }
}

/// Runs the body of a function that Python calls, and gives its result, `None`.
///
/// # Safety
/// The GIL is held.
unsafe fn called(body: impl FnOnce(&Api) -> Option<()>) -> Object {
    api::get().map_or(null_mut(), |api| {
        guard::shield(|| body(api));
        // SAFETY: the caller's promise.
        unsafe { api.none() }
    })
}

/// None for 0 too, which is the address of a failed allocation.
///
/// # Safety
/// The GIL is held, and `keywords` is null or a dict of integers.
unsafe fn number(api: &Api, keywords: Object, name: &CStr) -> Option<u64> {
    let present = |object: Object| (!object.is_null()).then_some(object);
    // SAFETY: the caller's promise.
    unsafe {
        let value = present((api.PyDict_GetItemString)(
            present(keywords)?,
            name.as_ptr(),
        ))?;
        Some((api.PyLong_AsUnsignedLongLongMask)(value)).filter(|&number| number != 0)
    }
}

unsafe extern "C" fn allocated(_: Object, _: Object, keywords: Object) -> Object {
    // SAFETY: CuPy calls its hooks with the GIL, and with integers by name.
    unsafe {
        called(|api| {
            let bytes = number(api, keywords, c"mem_size")?;
            match number(api, keywords, c"mem_ptr") {
                Some(address) => blocks::allocated(Framework::CuPy, address, bytes),
                None => shortage::record(Some(Framework::CuPy), bytes, stacks::capture()),
            }
            Some(())
        })
    }
}

unsafe extern "C" fn freed(_: Object, _: Object, keywords: Object) -> Object {
    // SAFETY: as in `allocated`.
    unsafe { called(|api| number(api, keywords, c"mem_ptr").map(blocks::freed)) }
}

/// CuPy is still being imported. That loads more libraries, after which `attach` runs again.
unsafe extern "C" fn try_later(_: Object, _: Object, _: Object) -> Object {
    IS_REQUESTED.store(false, Relaxed);
    // SAFETY: Python calls us with the GIL.
    unsafe { called(|_| None) }
}
