//! The driver's entry points that have an effect or an answer.
//!
//! To teach the mock another, add it to an `entry_points!` block with the parameters of its
//! `_params` struct; those at the end may be left out. The recorder can then call it, and so can a guest.

use std::ffi::c_void;

type Effect = unsafe fn(*mut c_void) -> u32;

/// As `exports!`, and `effect_of` finds each for a guest's call, whose parameters are in a struct.
macro_rules! entry_points {
    ($($(#[$meta:meta])* fn $($name:ident)|+ ($($arguments:tt)*) $body:block)*) => {
        exports!($(fn $($name)|+ ($($arguments)*) $body)*);
        entry_points!(@table $([$($name)+] ($($arguments)*))*);
    };
    (@table $([$($name:ident)+] $arguments:tt)*) => {
        pub(super) fn effect_of(name: &str) -> Option<super::Effect> {
            match name {
                $($(stringify!($name) => Some(entry_points!(@unpack $name $arguments)),)+)*
                _ => None,
            }
        }
    };
    (@unpack $name:ident ($($argument:ident: $kind:ty),* $(,)?)) => {
        |parameters| unsafe {
            #[repr(C)]
            struct Parameters { $($argument: $kind),* }
            let Parameters { $($argument),* } = parameters.cast::<Parameters>().read();
            $name($($argument),*)
        }
    };
}

mod contexts;
pub mod graphs;
mod kernels;
pub mod memory;
mod streams;

pub fn effect_of(name: &str) -> Option<Effect> {
    let parts = [
        kernels::effect_of,
        streams::effect_of,
        memory::effect_of,
        contexts::effect_of,
        graphs::effect_of,
    ];
    parts.into_iter().find_map(|part| part(name))
}
