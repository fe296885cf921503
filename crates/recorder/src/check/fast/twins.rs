//! Second copies of the program's modules, which stay unpatched.
//!
//! The Sanitizer API patches a module for all its launches. And loading one waits for the device,
//! for ever if a kernel there waits for the program. So a twin is loaded in the call in which the
//! program's own module was, which has had to wait already.

use super::super::library::as_own_work;
use super::dependence::{self, Kernel};
use crate::cuda::captures;
use crate::driver::{ask, cu};
use crate::ffi::c_array;
use crate::per_thread::per_thread;
use crate::{guard, journal};
use cupti_sys::*;
use rustc_hash::FxHashMap;
use sanitizer_sys::Sanitizer_ResourceModuleData;
use std::ffi::CString;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use streamscope_format::NoticeKind;

/// Of all modules together. Twins are never unloaded, since that would wait too.
const MAX_BYTES: usize = 2 << 30;
/// Of one module. The program may need all of the device's memory.
const MAX_VARIABLE_BYTES: u64 = 16 << 20;
/// Those that a program can set and that bear on a launch.
const ATTRIBUTES: [CUfunction_attribute; 7] = [
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
    CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
    CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
    CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
    CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
    CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
    CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
];

/// A module of the program. Handles are kept as numbers, since they belong to no thread.
struct Module {
    context: usize,
    handle: usize,
    cubin: Box<[u8]>,
    /// Those of its twin, by name.
    functions: FxHashMap<Box<str>, usize>,
}

per_thread! { fn with_unloaded: Vec<Module> = Vec::new(); }

/// Those that have a twin, by handle.
fn modules() -> MutexGuard<'static, FxHashMap<usize, Arc<Module>>> {
    static MODULES: LazyLock<Mutex<FxHashMap<usize, Arc<Module>>>> = LazyLock::new(Mutex::default);
    guard::lock(&MODULES)
}

/// # Safety
/// `loaded` is the Sanitizer API's, for a module that is being loaded.
pub unsafe fn note(loaded: &Sanitizer_ResourceModuleData) {
    static BYTES: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the caller's promise.
    let cubin = unsafe { c_array(loaded.pCubin.cast(), loaded.cubinSize) };
    let obstacle = if !dependence::is_understood(cubin) {
        "--fast reads machine code for sm_75 to sm_90 only, so other kernels are measured at each launch"
    } else if dependence::variable_bytes(cubin) > MAX_VARIABLE_BYTES {
        "--fast keeps no copy of a module with large variables, so its kernels are measured at each launch"
    } else if BYTES.fetch_add(cubin.len(), Relaxed) > MAX_BYTES {
        "the program loads more code than --fast keeps copies of, so the last kernels are measured at each launch"
    } else {
        return with_unloaded(|unloaded| {
            unloaded.push(Module {
                context: loaded.context as usize,
                handle: loaded.module as usize,
                cubin: cubin.into(),
                functions: FxHashMap::default(),
            })
        });
    };
    journal::notice(NoticeKind::Limitation, obstacle);
}

/// Loads the twins of the modules that this thread's call has loaded.
pub fn load() {
    for module in with_unloaded(std::mem::take) {
        // SAFETY: the driver checks the context, the image is a whole cubin, and the thread's
        // stack of contexts is left as it was.
        let load = || unsafe {
            cu!(cuCtxPushCurrent_v2(module.context as CUcontext)).ok()?;
            let twin = ask!(|out| cuModuleLoadData(out, module.cubin.as_ptr().cast()));
            // Asking for a function loads it, which may wait too.
            let functions = twin.iter().flat_map(|&twin| {
                dependence::functions_of(&module.cubin)
                    .into_iter()
                    .filter_map(move |name| {
                        let symbol = CString::new(name).ok()?;
                        let function = ask!(|out| cuModuleGetFunction(out, twin, symbol.as_ptr()))?;
                        Some((name.into(), function as usize))
                    })
            });
            let functions = functions.collect();
            ask!(|out| cuCtxPopCurrent_v2(out));
            Some(functions)
        };
        if let Some(functions) = as_own_work(|| captures::ignoring_them(load)) {
            modules().insert(
                module.handle,
                Arc::new(Module {
                    functions,
                    ..module
                }),
            );
        }
    }
}

/// A kernel has started, so it is too late for those that are not loaded.
pub fn give_up() {
    with_unloaded(Vec::clear);
}

pub(super) fn forget(module: CUmodule) {
    with_unloaded(|unloaded| unloaded.retain(|it| it.handle != module as usize));
    modules().remove(&(module as usize));
}

pub(super) fn forget_context(context: CUcontext) {
    with_unloaded(|unloaded| unloaded.retain(|it| it.context != context as usize));
    modules().retain(|_, module| module.context != context as usize);
}

/// A kernel of the program, and its unpatched copy.
pub struct Twin {
    module: Arc<Module>,
    name: Box<str>,
    original: usize,
    function: usize,
}

impl Twin {
    /// `handle` is a `CUfunction` or a `CUkernel`, which the current context is about to launch.
    pub(super) fn of(handle: CUfunction, name: &str) -> Option<Self> {
        // SAFETY: the driver checks each handle's kind, and all outputs are locals.
        let find = || unsafe {
            let original = match ask!(|out| cuFuncGetName(out, handle)) {
                Some(_) => handle,
                None => ask!(|out| cuKernelGetFunction(out, handle.cast()))?,
            };
            let module = ask!(|out| cuFuncGetModule(out, original));
            // Those questions have had the driver load the module, if it had not yet.
            load();
            let module = modules().get(&(module? as usize))?.clone();
            let function = *module.functions.get(name)?;
            Some(Self {
                module,
                name: name.into(),
                original: original as usize,
                function,
            })
        };
        captures::ignoring_them(find)
    }

    pub(super) fn module(&self) -> usize {
        self.module.handle
    }

    pub(super) fn function(&self) -> CUfunction {
        self.function as CUfunction
    }

    pub(super) fn code(&self) -> Option<Kernel> {
        dependence::of_kernel(&self.module.cubin, &self.name)
    }

    /// Gives the copy what the program has set for the original.
    pub(super) fn follow_attributes(&self) -> Option<()> {
        let functions = [self.original, self.function].map(|function| function as CUfunction);
        // SAFETY: both functions live as long as the program's module.
        ATTRIBUTES.into_iter().try_for_each(|attribute| unsafe {
            match functions.map(|function| ask!(|out| cuFuncGetAttribute(out, attribute, function)))
            {
                [Some(wanted), has] if has != Some(wanted) => {
                    cu!(cuFuncSetAttribute(self.function(), attribute, wanted)).ok()
                }
                _ => Some(()),
            }
        })
    }
}
