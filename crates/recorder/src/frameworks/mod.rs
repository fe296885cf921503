//! Hooks into Python's frameworks, for what they do without calling CUDA.

mod blocks;
mod collector;
mod contents;
mod cupy;
mod functions;
mod hard_exit;
mod imports;
mod module_names;
mod nest;
mod operators;
mod rmm;
pub mod shortage;
mod targets;
mod torch;

pub use imports::Library;

use crate::config::config;
use crate::python::api;
use crate::{python, stacks};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use streamscope_format::BackEnd;

/// Hooks the interpreter and the frameworks that are loaded by now.
///
/// A framework may be imported long after CUDA started. But it must allocate from CUDA before it
/// has a block to hand out, so calling this before each allocation is early enough.
pub fn attach() {
    static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
    let loads = stacks::loads();
    if LOADS_SEEN.load(Relaxed) != loads && LOADS_SEEN.swap(loads, Relaxed) != loads {
        python::attach();
        hard_exit::attach();
        torch::attach();
        cupy::attach();
        rmm::attach();
        if config().back_end == BackEnd::Cupti && !config().is_light {
            operators::attach();
            request_slices();
        }
    }
}

/// To be called before anything inside the window is recorded on this thread.
#[inline]
pub fn catch_up() {
    blocks::catch_up();
    nest::catch_up();
    operators::catch_up();
}

fn request_slices() {
    static IS_REQUESTED: AtomicBool = AtomicBool::new(false);
    extern "C-unwind" fn install(_: *mut c_void) -> c_int {
        // SAFETY: a pending call has the GIL.
        api::get()
            .filter(|api| api.is_running())
            .map_or(0, |api| unsafe {
                functions::install(operators::attach);
                collector::install(api)
            })
    }
    if let Some(api) = api::get().filter(|_| python::is_understood())
        && !IS_REQUESTED.swap(true, Relaxed)
        && !api.call_soon(install)
    {
        IS_REQUESTED.store(false, Relaxed);
    }
}
