//! Our allocator: the program's own, except that it frees nothing after a crash, or `exit` in a signal handler.
//!
//! glibc aborts on a damaged heap with the crashed thread's arena still locked. Our threads have
//! arenas of their own, but would wait for ever to free or grow a block that came from that one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_CRASHED: AtomicBool = AtomicBool::new(false);

#[global_allocator]
static HEAP: Heap = Heap;

struct Heap;

pub fn stop_freeing() {
    HAS_CRASHED.store(true, Relaxed);
}

// SAFETY: every block is `System`'s, and each method passes its caller's promises on.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !HAS_CRASHED.load(Relaxed) {
            // SAFETY: as above.
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above. Both blocks hold the bytes that are copied.
        unsafe {
            if !HAS_CRASHED.load(Relaxed) {
                return System.realloc(block, layout, bytes);
            }
            let moved = System.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(bytes));
            }
            moved
        }
    }
}
