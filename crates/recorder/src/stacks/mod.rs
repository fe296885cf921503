//! Where in the program a call was made.

mod modules;
mod native;

pub use modules::{data_around, loaded_named, loads, own_library, unloads};

use crate::journal;

/// The calling thread's stack, as an id of the trace: its Python frames, or else its native ones.
#[inline]
pub fn capture() -> u32 {
    crate::python::capture().unwrap_or_else(native::capture)
}

/// A stack of one frame, at the entry of a function.
pub fn of_function(address: usize) -> u32 {
    journal::intern_stack(0, modules::locate(address, modules::unloads()).frame)
}
