//! One library that stands in for the CUDA driver, CUPTI and the Sanitizer API.
//!
//! A guest makes calls by name, or replays a capture from a real GPU. The mock loads the injected
//! library and gives it the callbacks that NVIDIA's would. Its questions are answered from
//! [`state`], which a call's effect or a capture has set. `docs/testing.md` shows how to use it.
//!
//! Like the libraries that it stands in for, it trusts every pointer that it is given, so single
//! unsafe operations are not marked.

#![cfg(target_os = "linux")]
#![allow(non_snake_case, unsafe_op_in_unsafe_fn, clippy::missing_safety_doc)]

/// Exports C functions that return a status. A body fails with `?`. Names joined by `|` share it.
macro_rules! exports {
    ($($(#[$meta:meta])* fn $($name:ident)|+ ($($arguments:tt)*) $body:block)*) => {
        $(exports!(@each [$($name)+] ($($arguments)*) $body);)*
    };
    (@each [$($name:ident)+] $arguments:tt $body:block) => {
        $(exports!(@one $name $arguments $body);)+
    };
    (@one $name:ident ($($argument:ident: $kind:ty),* $(,)?) $body:block) => {
        #[unsafe(no_mangle)]
        #[allow(clippy::redundant_closure_call)]
        pub unsafe extern "C" fn $name($($argument: $kind),*) -> u32 {
            (|| -> Result<(), u32> { $body; Ok(()) })().err().unwrap_or(0)
        }
    };
}

mod device;
mod driver;
mod guest;
mod patch;
mod replay;
pub mod script;
mod state;
mod tools;
mod work;

fn now_ns() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    (time.tv_sec * 1_000_000_000 + time.tv_nsec) as u64
}

unsafe fn items<'a, T>(first: *const T, count: usize) -> &'a [T] {
    if first.is_null() {
        &[]
    } else {
        std::slice::from_raw_parts(first, count)
    }
}
