//! What a guest in Rust can ask of the mock. `guest.rs` describes each function.
//!
//! It goes through `libcuda.so.1`, as the recorder does, since the copy of this crate that is
//! linked into a test has a state of its own.

pub use crate::state::KernelBody;
use std::ffi::CString;

/// Makes a call that must succeed: `cu!("cuMemcpyAsync", to, from, 64, stream)`. Arguments are
/// words, so two 32-bit neighbours need [`pair`].
#[macro_export]
macro_rules! cu {
    ($names:expr $(, $argument:expr)* $(,)?) => {
        assert_eq!($crate::script::call($names, &[$($argument as u64),*]), 0, "{}", $names)
    };
}

/// As [`cu!`], for a call whose first parameter is its output, which this gives.
#[macro_export]
macro_rules! make {
    ($names:expr $(, $argument:expr)* $(,)?) => {{
        let mut made = 0u64;
        $crate::cu!($names, &raw mut made $(, $argument)*);
        made
    }};
}

macro_rules! mock {
    ($function:ident($($argument:expr),*)) => {{
        let name = text(stringify!($function));
        let mut function = crate::guest::$function as unsafe extern "C" fn($(mock!(@any $argument)),*) -> _;
        unsafe {
            let address = libc::dlsym(libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW), name.as_ptr());
            assert!(!address.is_null(), "this is not a guest of the mock");
            (&raw mut function).cast::<*mut libc::c_void>().write(address);
            function($($argument),*)
        }
    }};
    (@any $argument:expr) => { _ };
}

fn text(text: &str) -> CString {
    CString::new(text).unwrap()
}

/// Gives the call's status.
pub fn call(names: &str, arguments: &[u64]) -> u32 {
    let (names, mut words) = (text(names), [arguments, &[0; 16]].concat());
    mock!(mock_call(names.as_ptr(), words.as_mut_ptr().cast()))
}

pub fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

pub fn fail_next(status: u32) {
    mock!(mock_fail_next(status))
}

pub fn kernel(name: &str, sizes: &[usize], body: Option<KernelBody>) -> u64 {
    let name = text(name);
    mock!(mock_kernel(
        name.as_ptr(),
        sizes.len(),
        sizes.as_ptr(),
        body
    ))
}

pub fn launch(kernel: u64, stream: u64, arguments: &[u64]) {
    assert_eq!(
        mock!(mock_launch(
            kernel,
            stream,
            arguments.as_ptr().cast_mut().cast()
        )),
        0u32
    );
}

pub fn hold(stream: u64) {
    mock!(mock_hold(stream))
}

pub fn release(stream: u64) {
    mock!(mock_release(stream))
}

pub fn finish() {
    mock!(mock_finish())
}

/// `mode` is one of [`streamscope_kernels::footprint::mode`]. No bytes move.
pub fn mark(address: u64, bytes: usize, mode: usize) {
    mock!(mock_access(
        address,
        std::ptr::null_mut(),
        bytes,
        mode as u32
    ))
}

pub fn replay(capture: &str) {
    let capture = text(capture);
    mock!(mock_replay(capture.as_ptr()))
}

pub fn set_cubin(cubin: &'static [u8]) {
    mock!(mock_set_cubin(cubin.as_ptr(), cubin.len()))
}
