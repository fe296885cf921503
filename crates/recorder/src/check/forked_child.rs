//! Keeps the Sanitizer API's exit handlers from running in a forked child.
//!
//! They submit work through a channel that the child shares with its parent, after which the parent
//! spins for ever in its own exit (seen with 13.4; `endings.fork.check` reproduces it). A handler
//! cannot be unregistered, so the child's private copy of the library's code becomes returns.

use crate::stacks;
use std::ops::Range;
use std::sync::OnceLock;

#[cfg(target_arch = "x86_64")]
const RETURN: u32 = 0xc3c3_c3c3;
#[cfg(not(target_arch = "x86_64"))]
const RETURN: u32 = 0xd65f_03c0;

static CODE: OnceLock<Range<usize>> = OnceLock::new();

/// `function` is the address of any function of the library.
pub(super) fn remember_library(function: usize) {
    if let Some(code) = stacks::code_around(function) {
        CODE.get_or_init(|| code);
    }
}

/// For a forked child that is exiting, and so has no more use for the library.
pub fn silence_library() {
    let Some(code) = CODE.get() else { return };
    let page = super::watch::padded(1);
    let start = code.start / page * page;
    // SAFETY: the mapping is private, the child has one thread, and that thread is not in the library.
    unsafe {
        if libc::mprotect(
            start as _,
            code.end - start,
            libc::PROT_READ | libc::PROT_WRITE,
        ) == 0
        {
            std::slice::from_raw_parts_mut(code.start as *mut u32, code.len() / size_of::<u32>())
                .fill(RETURN);
            libc::mprotect(
                start as _,
                code.end - start,
                libc::PROT_READ | libc::PROT_EXEC,
            );
        }
    }
}
