//! What a guest can ask of the mock. `mock.h` declares it for C, and [`crate::script`] for Rust.

use crate::device::{self, IS_GUESTS_CALL, IS_PER_THREAD, Lane};
use crate::state::{Handle, Kernel, KernelBody, state};
use crate::tools::{self, Call, DRIVER_API, RUNTIME_API, activity};
use crate::{driver, items, patch, replay};
use cupti_sys::cuLaunchKernel_params;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use streamscope_kernels::footprint::mode;

thread_local! {
    static NEXT_STATUS: Cell<u32> = const { Cell::new(0) };
}

/// Makes a call, with its callbacks. `names` is an entry point, or a runtime call and the driver
/// call in it, as in `cudaMalloc/cuMemAlloc_v2`. One that the mock does not know has no effect, so
/// its outputs stay as the guest set them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mock_call(names: *const c_char, parameters: *mut c_void) -> u32 {
    static STARTED: Once = Once::new();
    let errno = *libc::__errno_location();
    STARTED.call_once(|| {
        tools::inject();
        let (mut context, status) = (0u64, NEXT_STATUS.take());
        call(
            "cuDevicePrimaryCtxRetain",
            [&raw mut context as u64, 0].as_mut_ptr().cast(),
        );
        NEXT_STATUS.set(status);
        *libc::__errno_location() = errno;
    });
    call(CStr::from_ptr(names).to_str().unwrap(), parameters)
}

unsafe fn call(names: &str, parameters: *mut c_void) -> u32 {
    static LAST_CORRELATION: AtomicU32 = AtomicU32::new(0);
    nested_call(
        names,
        parameters,
        LAST_CORRELATION.fetch_add(1, Relaxed) + 1,
    )
}

unsafe fn nested_call(names: &str, parameters: *mut c_void, correlation: u32) -> u32 {
    let (name, inner) = names.split_once('/').unwrap_or((names, ""));
    let domain = if name.starts_with("cuda") {
        RUNTIME_API
    } else {
        DRIVER_API
    };
    let call = Call::enter(domain, name, parameters, correlation);
    let status = if inner.is_empty() {
        take_effect(name, parameters)
    } else {
        nested_call(inner, parameters, correlation)
    };
    call.leave(status);
    status
}

unsafe fn take_effect(name: &str, parameters: *mut c_void) -> u32 {
    let plain = name.trim_end_matches("_ptsz").trim_end_matches("_ptds");
    let Some(effect) = driver::effect_of(plain).filter(|_| NEXT_STATUS.get() == 0) else {
        return NEXT_STATUS.take();
    };
    // A guest can then tell whether the recorder changed `errno`.
    let errno = *libc::__errno_location();
    IS_PER_THREAD.set(plain != name);
    IS_GUESTS_CALL.set(true);
    let status = effect(parameters);
    IS_GUESTS_CALL.set(false);
    IS_PER_THREAD.set(false);
    *libc::__errno_location() = errno;
    status
}

/// This thread's next call has no effect, and returns `status`.
#[unsafe(no_mangle)]
pub extern "C" fn mock_fail_next(status: u32) {
    NEXT_STATUS.set(status);
}

/// Defines a kernel whose parameters have these sizes, or are all words if `sizes` is null. Its
/// body, if any, runs on the stream's thread and may block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mock_kernel(
    name: *const c_char,
    count: usize,
    sizes: *const usize,
    body: Option<KernelBody>,
) -> Handle {
    let mut end = 0usize;
    let place = |index| {
        let size = items(sizes, count).get(index).copied().unwrap_or(8);
        end = end.next_multiple_of(size.min(8)) + size;
        [end - size, size]
    };
    state().kernels.add(Kernel {
        name: Box::leak(CStr::from_ptr(name).into()),
        is_function: true,
        layout: (0..count).map(place).collect::<Vec<_>>().leak(),
        body,
        is_recorders: false,
    })
}

/// Launches one block through the runtime. `arguments` are packed as in a struct.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mock_launch(
    kernel: Handle,
    stream: Handle,
    arguments: *mut c_void,
) -> u32 {
    let layout = state()
        .kernels
        .get(kernel)
        .expect("the kernel is defined")
        .layout;
    let mut pointers: Vec<_> = layout
        .iter()
        .map(|[offset, _]| arguments.byte_add(*offset))
        .collect();
    let mut parameters: cuLaunchKernel_params = std::mem::zeroed();
    (parameters.f, parameters.hStream, parameters.kernelParams) =
        (kernel as _, stream as _, pointers.as_mut_ptr());
    (
        parameters.gridDimX,
        parameters.gridDimY,
        parameters.gridDimZ,
    ) = (1, 1, 1);
    (
        parameters.blockDimX,
        parameters.blockDimY,
        parameters.blockDimZ,
    ) = (32, 1, 1);
    mock_call(
        c"cudaLaunchKernel/cuLaunchKernel".as_ptr(),
        (&raw mut parameters).cast(),
    )
}

/// The stream starts no more work until it is released, or until a call of the guest has to wait.
#[unsafe(no_mangle)]
pub extern "C" fn mock_hold(stream: Handle) {
    Lane::of(stream).set_held(true);
}

#[unsafe(no_mangle)]
pub extern "C" fn mock_release(stream: Handle) {
    Lane::of(stream).set_held(false);
}

/// Lets all work finish, as time would. No tool hears of it.
#[unsafe(no_mangle)]
pub extern "C" fn mock_finish() {
    IS_GUESTS_CALL.set(true);
    device::wait(&device::all_ends());
    IS_GUESTS_CALL.set(false);
}

/// For a kernel's body: reads into `bytes` or writes from them, and marks that as the patch would.
/// With null `bytes` it only marks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mock_access(address: u64, bytes: *mut u8, count: usize, how: u32) {
    patch::mark(address..address + count as u64, how);
    if bytes.is_null() {
        return;
    }
    if (how & !patch::SYSTEM_SCOPE) as usize == mode::READ {
        device::read(address, std::slice::from_raw_parts_mut(bytes, count));
    } else {
        device::write(address, items(bytes, count));
    }
}

/// CUPTI times no more work.
#[unsafe(no_mangle)]
pub extern "C" fn mock_drop_spans() {
    activity::disable();
}

/// Replays the text of a capture, in place of any other call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mock_replay(capture: *const c_char) {
    replay::play(CStr::from_ptr(capture).to_str().unwrap());
}

/// The machine code that modules loaded from now on are said to have. It must stay where it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mock_set_cubin(start: *const u8, bytes: usize) {
    *tools::sanitizer::CUBIN.lock().unwrap() = items(start, bytes);
}
