//! Views of what C hands us.

use std::ffi::{CStr, c_char};

/// # Safety
/// `text` is null or a C string that outlives the result.
pub unsafe fn c_text<'a>(text: *const c_char) -> std::borrow::Cow<'a, str> {
    if text.is_null() {
        return "".into();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy()
}

/// # Safety
/// `first` is null or points to `count` items that outlive the result.
pub unsafe fn c_array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    if first.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(first, count) }
}

/// The bytes of at most 1,024 pieces of this process, each a start and a length.
/// They are read through the kernel, which fails where a load would fault.
pub fn read_own_memory(pieces: &[(usize, usize)]) -> Option<Vec<u8>> {
    let piece = |&(start, length)| libc::iovec {
        iov_base: start as _,
        iov_len: length,
    };
    let pieces: Vec<_> = pieces.iter().map(piece).collect();
    let mut bytes = vec![0u8; pieces.iter().map(|piece| piece.iov_len).sum()];
    let target = libc::iovec {
        iov_base: bytes.as_mut_ptr().cast(),
        iov_len: bytes.len(),
    };
    // SAFETY: only `bytes` is written.
    let read = unsafe {
        libc::process_vm_readv(
            libc::getpid(),
            &target,
            1,
            pieces.as_ptr(),
            pieces.len() as _,
            0,
        )
    };
    (read == bytes.len() as isize).then_some(bytes)
}
