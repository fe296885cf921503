//! Reads the fields of the interpreter's structures in place.

pub use streamscope_cpython::layout::*;

/// # Safety
/// A live `T` lies `offset` bytes into `object`.
#[inline]
pub unsafe fn field<T>(object: usize, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { ((object + offset) as *const T).read() }
}
