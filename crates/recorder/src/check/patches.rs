//! Splices the patch into each module that the program loads.

use super::library::{as_own_work, library, status_text, version};
use super::machine_code::{self, Facts, ModuleFacts};
use crate::ffi::c_array;
use crate::{guard, journal};
use cupti_sys::{CUcontext, CUmodule, Version, call};
use rustc_hash::{FxHashMap, FxHashSet};
use sanitizer_sys::*;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard};
use streamscope_format::NoticeKind;
use streamscope_kernels::footprint::PATCH;

const REQUIRED: [(Sanitizer_InstructionId, &CStr); 4] = [
    (SANITIZER_INSTRUCTION_BLOCK_ENTER, c"on_block"),
    (SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, c"on_access"),
    (SANITIZER_INSTRUCTION_DEVICE_SIDE_MALLOC, c"on_malloc"),
    (SANITIZER_INSTRUCTION_DEVICE_ALIGNED_MALLOC, c"on_malloc"),
];
/// Older libraries do not know these.
const SINCE_HOPPER: [(Sanitizer_InstructionId, &CStr); 4] = [
    (
        SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED,
        c"on_bulk_load",
    ),
    (
        SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL,
        c"on_bulk_store",
    ),
    (
        SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_GLOBAL,
        c"on_bulk_reduction",
    ),
    (SANITIZER_INSTRUCTION_TMA_LOAD, c"on_tensor_load"),
];

static SEES_TENSOR_LOADS: AtomicBool = AtomicBool::new(true);

#[derive(Default)]
struct Patched {
    contexts: FxHashSet<usize>,
    modules: FxHashMap<usize, ModuleFacts>,
}

fn patched() -> MutexGuard<'static, Patched> {
    static PATCHED: LazyLock<Mutex<Patched>> = LazyLock::new(Mutex::default);
    guard::lock(&PATCHED)
}

pub fn sees_tensor_loads() -> bool {
    SEES_TENSOR_LOADS.load(Relaxed)
}

/// None if the kernel's module is not patched.
pub fn facts_of(module: CUmodule, kernel: &str) -> Option<Facts> {
    Some(patched().modules.get(&(module as usize))?.of(kernel))
}

/// # Safety
/// `loaded` is the Sanitizer API's, for a module that is being loaded.
pub unsafe fn patch(loaded: &Sanitizer_ResourceModuleData) {
    // SAFETY: the caller's promise.
    match unsafe { splice(loaded.context, loaded.module) } {
        Ok(()) => {
            // SAFETY: the caller's promise.
            let facts = machine_code::facts_of_module(unsafe {
                c_array(loaded.pCubin.cast(), loaded.cubinSize)
            });
            if !facts.is_decoded() {
                let text = "some machine code is of an architecture that this version cannot decode: \
                    its reads of `__constant__` variables are bounds, and its textures, surfaces and stores through tensor maps are not seen";
                journal::notice(NoticeKind::Limitation, text);
            }
            if facts.launches_from_device {
                let text =
                    "some kernels can launch others from the device, and those are not measured";
                journal::notice(NoticeKind::Limitation, text);
            }
            patched().modules.insert(loaded.module as usize, facts);
        }
        Err(status) => {
            let text = format!(
                "a module could not be patched ({}), so its kernels are not measured",
                status_text(status)
            );
            journal::notice(NoticeKind::Limitation, text);
        }
    }
}

/// # Safety
/// The module is being loaded into the context.
unsafe fn splice(context: CUcontext, module: CUmodule) -> Result<(), SanitizerResult> {
    let sanitizer = library().ok_or(SANITIZER_ERROR_NOT_INITIALIZED)?;
    // Held throughout, since the library does not say that patching is safe from two threads.
    static SPLICING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = guard::lock(&SPLICING);
    // SAFETY: the caller's promise; the image and the names are static.
    unsafe {
        if !patched().contexts.contains(&(context as usize)) {
            as_own_work(|| {
                call!(
                    sanitizer,
                    sanitizerAddPatches(PATCH.as_ptr().cast(), context)
                )
            })?;
            patched().contexts.insert(context as usize);
        }
        let request = |(instruction, function): (_, &CStr)| {
            call!(
                sanitizer,
                sanitizerPatchInstructions(instruction, module, function.as_ptr())
            )
        };
        REQUIRED.into_iter().try_for_each(request)?;
        // From then on, the patch is also told how many bytes are filled with zeroes.
        let on_async_copy = if version() >= Version::new(13, 5) {
            c"on_padded_async_copy"
        } else {
            c"on_async_copy"
        };
        request((SANITIZER_INSTRUCTION_MEMCPY_ASYNC, on_async_copy))?;
        if SINCE_HOPPER.into_iter().try_for_each(request).is_err() {
            SEES_TENSOR_LOADS.store(false, Relaxed);
            let text = "this Sanitizer API cannot see tensor-map loads, which fast GEMMs and attention use from Hopper on: \
                run `pip install 'nvidia-cuda-sanitizer-api>=13.5'`";
            journal::notice(NoticeKind::Limitation, text);
        }
        call!(sanitizer, sanitizerPatchModule(module))
    }
}

pub fn forget_module(module: CUmodule) {
    patched().modules.remove(&(module as usize));
}

pub fn forget_context(context: CUcontext) {
    patched().contexts.remove(&(context as usize));
}
