//! NVTX: the ranges, marks and names that a program gives itself.
//!
//! Each library that uses NVTX has tables of functions of its own, and lets us fill them in. That
//! needs no back end, and works before CUDA starts. The numbers here are those of `nvtxTypes.h`.

mod extension;
mod message;
mod names;
mod payloads;
mod ranges;
mod room;
mod schemas;

use crate::guard::shield;
use message::{Ascii, Attributes, Label, Message, Resource, Wide};
use ranges::NO_LEVEL;
use std::ffi::{c_int, c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use streamscope_format::{Argument, SliceKind};

const CALLBACKS_TABLE: u32 = 1;
const CORE: c_int = 1;
const CUDA: c_int = 2;
const CUDA_RUNTIME: c_int = 4;
const CORE_WITH_DOMAINS: c_int = 5;

/// A domain's handle is the id of its name, which makes the default domain's null.
type Domain = usize;

/// `NvtxExportTableCallbacks`, which leads to a library's tables of functions.
#[repr(C)]
pub struct Callbacks {
    struct_bytes: usize,
    get_module: unsafe extern "C" fn(c_int, *mut *const *mut *const (), *mut c_uint) -> c_int,
}

static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// To be called before anything inside the window is recorded on this thread.
#[inline]
pub fn catch_up() {
    if IS_IN_USE.load(Relaxed) {
        ranges::catch_up();
    }
}

/// Begins a range that a framework marks in a way of its own, and gives the key that ends it.
pub fn start_slice(kind: SliceKind, name: &str, stack: u32) -> u64 {
    IS_IN_USE.store(true, Relaxed);
    ranges::start_slice(kind, Label::new(name), stack)
}

pub fn end_slice(key: u64) {
    ranges::end(key, Vec::new());
}

pub fn mark_named(name: &str) {
    ranges::mark(0, Label::new(name), Vec::new());
}

/// NVTX calls this on its first use in a library, when `NVTX_INJECTION64_PATH` names ours.
///
/// # Safety
/// `get_table` is NVTX's `nvtxGetExportTable`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(
    get_table: unsafe extern "C" fn(u32) -> *const Callbacks,
) -> c_int {
    // SAFETY: the caller's promise.
    let Some(callbacks) = (unsafe { get_table(CALLBACKS_TABLE).as_ref() }) else {
        return 0;
    };
    if callbacks.struct_bytes < size_of::<Callbacks>() {
        return 0;
    }
    IS_IN_USE.store(true, Relaxed);
    macro_rules! fill {
        ($module:expr, $($id:literal => $function:expr),* $(,)?) => {
            // SAFETY: each function has the signature that NVTX declares for its number.
            unsafe { callbacks.fill($module, &[$(($id, $function as *const ())),*]) }
        };
    }
    fill!(CORE,
        1 => mark::<Attributes>, 2 => mark::<Ascii>, 3 => mark::<Wide>,
        4 => start::<Attributes>, 5 => start::<Ascii>, 6 => start::<Wide>, 7 => end,
        8 => push::<Attributes>, 9 => push::<Ascii>, 10 => push::<Wide>, 11 => pop,
        14 => name_thread::<Ascii>, 15 => name_thread::<Wide>,
    );
    fill!(CORE_WITH_DOMAINS,
        1 => mark_in::<Attributes>, 2 => start_in::<Attributes>, 3 => end_in,
        4 => push_in::<Attributes>, 5 => pop_in, 6 => name_resource,
        10 => register::<Ascii>, 11 => register::<Wide>,
        12 => create_domain::<Ascii>, 13 => create_domain::<Wide>,
    );
    fill!(CUDA, 5 => name_stream::<Ascii>, 6 => name_stream::<Wide>);
    fill!(CUDA_RUNTIME, 3 => name_stream::<Ascii>, 4 => name_stream::<Wide>);
    1
}

/// NVTX calls this on the first use of each of its extensions in a library.
///
/// # Safety
/// `module` is NVTX's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtxExtension(module: &extension::Module) -> c_int {
    IS_IN_USE.store(true, Relaxed);
    // SAFETY: the caller's promise.
    unsafe { module.fill() };
    1
}

impl Callbacks {
    /// # Safety
    /// Each function has the signature of the module's entry with its number.
    unsafe fn fill(&self, module: c_int, functions: &[(usize, *const ())]) {
        let (mut table, mut length) = (std::ptr::null(), 0);
        // SAFETY: NVTX gives an array of pointers to the places where it keeps its functions.
        unsafe {
            if (self.get_module)(module, &mut table, &mut length) != 0 {
                let places = crate::ffi::c_array(table, length as usize);
                for &(id, function) in functions {
                    if let Some(place) = places.get(id).and_then(|place| place.as_mut()) {
                        *place = function;
                    }
                }
            }
        }
    }
}

fn with_event<R>(
    domain: Domain,
    message: impl Message,
    body: fn(u32, Label, Vec<Argument>) -> R,
) -> Option<R> {
    shield(|| {
        let mut contents = payloads::read(domain as u32, message.payloads());
        contents.arguments.extend(message.plain_arguments());
        body(
            domain as u32,
            contents.message.unwrap_or_else(|| message.label()),
            contents.arguments,
        )
    })
}

extern "C" fn mark<M: Message>(message: M) {
    mark_in(0, message);
}

extern "C" fn mark_in<M: Message>(domain: Domain, message: M) {
    with_event(domain, message, ranges::mark);
}

extern "C" fn start<M: Message>(message: M) -> u64 {
    start_in(0, message)
}

extern "C" fn start_in<M: Message>(domain: Domain, message: M) -> u64 {
    with_event(domain, message, ranges::start).unwrap_or(0)
}

extern "C" fn end(key: u64) {
    shield(|| ranges::end(key, Vec::new()));
}

extern "C" fn end_in(_: Domain, key: u64) {
    end(key);
}

extern "C" fn push<M: Message>(message: M) -> c_int {
    push_in(0, message)
}

extern "C" fn push_in<M: Message>(domain: Domain, message: M) -> c_int {
    with_event(domain, message, ranges::push).unwrap_or(NO_LEVEL)
}

extern "C" fn pop() -> c_int {
    pop_in(0)
}

extern "C" fn pop_in(domain: Domain) -> c_int {
    shield(|| ranges::pop(domain as u32, Vec::new())).unwrap_or(NO_LEVEL)
}

extern "C" fn register<M: Message>(_: Domain, message: M) -> usize {
    shield(|| message.label()).map_or(0, Label::to_handle)
}

extern "C" fn create_domain<M: Message>(message: M) -> Domain {
    shield(|| message.label().name as Domain).unwrap_or(0)
}

extern "C" fn name_thread<M: Message>(os_id: u32, message: M) {
    shield(|| names::name_thread(os_id, &message.text()));
}

extern "C" fn name_stream<M: Message>(stream: *mut c_void, message: M) {
    shield(|| names::name_stream(stream.cast(), message.label()));
}

/// The handle that it gives is only ever passed to a function that we leave empty.
extern "C" fn name_resource(_: Domain, resource: Option<&Resource>) -> usize {
    const NATIVE_THREAD: i32 = 0x1_0003;
    const POSIX_THREAD: i32 = 0x1_0004;
    const DRIVER_STREAM: i32 = 0x4_0003;
    const RUNTIME_STREAM: i32 = 0x5_0001;
    if let Some(resource) = resource {
        match resource.kind {
            NATIVE_THREAD | POSIX_THREAD => {
                name_thread(resource.identifier as u32, &resource.message)
            }
            DRIVER_STREAM | RUNTIME_STREAM => {
                name_stream(resource.identifier as *mut c_void, &resource.message)
            }
            _ => {}
        }
    }
    1
}
