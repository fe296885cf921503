//! Keeps the Sanitizer API's exit handlers from running where they would hang (seen with 13.4 and 13.5).
//!
//! In a forked child they submit work through a channel that it shares with its parent, which then
//! spins for ever in its own exit. After `exit` from a signal handler, they wait for a lock that the
//! interrupted call holds.
//!
//! A handler cannot be unregistered, but its entry in the C library's list can be marked as used.
//! That list is not exported. It is found by an entry of our own, which also proves its layout.

use crate::{ffi, journal, stacks};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use streamscope_format::NoticeKind;

const USED: usize = 0;
/// The kind of entry that `__cxa_atexit` makes.
const OF_LIBRARY: usize = 4;
const WORD: usize = size_of::<usize>();

/// A block of glibc's list, the newest first.
#[repr(C)]
struct Block {
    next: *mut Block,
    count: usize,
    entries: [Entry; 32],
}

#[repr(C)]
struct Entry {
    kind: usize,
    function: usize,
    argument: usize,
    /// An address in the data of the library that registered it.
    owner: usize,
}

struct Handlers {
    /// The address of the variable that points to the first block.
    head: usize,
    owner: Range<usize>,
}

static HANDLERS: OnceLock<Handlers> = OnceLock::new();

unsafe extern "C" {
    fn __cxa_atexit(
        handler: extern "C" fn(*mut c_void),
        argument: *mut c_void,
        owner: *mut c_void,
    ) -> c_int;
}

/// `function` is the address of any function of the library.
pub fn remember_library(function: usize) {
    match find_head().zip(stacks::data_around(function)) {
        Some((head, owner)) => _ = HANDLERS.set(Handlers { head, owner }),
        None => journal::notice(
            NoticeKind::Limitation,
            "this C library's list of exit handlers is not known, so the Sanitizer API's may hang the program if a forked child or a signal handler calls `exit`",
        ),
    }
}

fn find_head() -> Option<usize> {
    // The optimiser drops the registration of a handler that it sees to be empty.
    extern "C" fn nothing(argument: *mut c_void) {
        std::hint::black_box(argument);
    }
    let marker = &raw const HANDLERS as usize;
    // SAFETY: the library is never unloaded.
    unsafe { __cxa_atexit(nothing, marker as _, std::ptr::null_mut()) };
    let has_marker = |address: usize| {
        let bytes = ffi::read_own_memory(&[(address, size_of::<Block>())])?;
        // SAFETY: there are enough bytes, and any are valid.
        let block = unsafe { bytes.as_ptr().cast::<Block>().read_unaligned() };
        let is_ours =
            |entry: &Entry| (entry.kind, entry.argument, entry.owner) == (OF_LIBRARY, marker, 0);
        block
            .entries
            .get(..block.count)?
            .iter()
            .any(is_ours)
            .then_some(())
    };
    // Unlike `__cxa_atexit`, no sanitizer's runtime replaces this function.
    let data = stacks::data_around(libc::gnu_get_libc_version as *const () as usize)?;
    let start = data.start.next_multiple_of(WORD);
    let words = ffi::read_own_memory(&[(start, data.end - start)])?;
    let mut words = words
        .as_chunks()
        .0
        .iter()
        .map(|&word| usize::from_ne_bytes(word));
    let index = words
        .position(|word| word != 0 && word.is_multiple_of(WORD) && has_marker(word).is_some())?;
    Some(start + index * WORD)
}

/// For an exit handler to call. It is safe in a signal handler.
pub fn cancel() {
    let Some(Handlers { head, owner }) = HANDLERS.get() else {
        return;
    };
    // SAFETY: the layout was proved, and only the thread that is exiting takes entries or frees blocks.
    unsafe {
        let mut next = (*head as *const *mut Block).read_volatile();
        while let Some(block) = next.as_mut() {
            for entry in block.entries.iter_mut().take(block.count) {
                if entry.kind == OF_LIBRARY && owner.contains(&entry.owner) {
                    entry.kind = USED;
                }
            }
            next = block.next;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_librarys_handlers_are_cancelled() {
        extern "C" fn leave(code: *mut c_void) {
            // SAFETY: it has no preconditions.
            unsafe { libc::_exit(code as c_int) }
        }
        let (head, mut status) = (find_head().unwrap(), 0);
        HANDLERS.get_or_init(|| Handlers {
            head,
            owner: 100..200,
        });
        // SAFETY: the child only exits.
        unsafe {
            if libc::fork() == 0 {
                __cxa_atexit(leave, 7 as _, 200 as _);
                // Enough for several blocks.
                (100..200).for_each(|owner| _ = __cxa_atexit(leave, 9 as _, owner as _));
                cancel();
                libc::exit(0);
            }
            libc::wait(&mut status);
        }
        assert_eq!(libc::WEXITSTATUS(status), 7);
    }
}
