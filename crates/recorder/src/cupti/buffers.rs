//! The buffers that CUPTI writes activity records into.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;

/// CUPTI keeps one per launching thread, and one more for each kernel that never ends.
pub const BYTES: usize = 512 << 10;
/// Past this, CUPTI is refused a buffer and counts the records that it drops.
const MAX_LENT: usize = 128;
const MAX_SPARE: usize = 16;
// SAFETY: 8 is a power of two, and the size is small.
const LAYOUT: Layout = unsafe { Layout::from_size_align_unchecked(BYTES, 8) };

/// A buffer that CUPTI has, and how much of it we have read meanwhile.
pub struct Lent {
    pub bytes: NonNull<u8>,
    /// The offset of the last record that we have looked at.
    pub last_seen: Option<usize>,
    /// The offsets of records seen before their work had finished.
    pub unfinished: Vec<usize>,
}

pub struct Pool {
    pub lent: Vec<Lent>,
    spare: Vec<NonNull<u8>>,
}

// SAFETY: the pool owns the memory, which belongs to no thread.
unsafe impl Send for Pool {}

impl Pool {
    pub const fn new() -> Self {
        Self {
            lent: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// It is all zeroes, so that the end of the records shows before CUPTI tells us their length.
    pub fn lend(&mut self) -> Option<NonNull<u8>> {
        if self.lent.len() >= MAX_LENT {
            return None;
        }
        // SAFETY: the layout is not empty.
        let bytes = self
            .spare
            .pop()
            .or_else(|| NonNull::new(unsafe { alloc_zeroed(LAYOUT) }))?;
        self.lent.push(Lent {
            bytes,
            last_seen: None,
            unfinished: Vec::new(),
        });
        Some(bytes)
    }

    pub fn take_back(&mut self, bytes: *mut u8) -> Option<Lent> {
        let position = self
            .lent
            .iter()
            .position(|lent| lent.bytes.as_ptr() == bytes)?;
        Some(self.lent.swap_remove(position))
    }

    pub fn recycle(&mut self, Lent { bytes, .. }: Lent, used: usize) {
        // SAFETY: the buffer was allocated with this layout, and CUPTI is done with it.
        unsafe {
            if self.spare.len() < MAX_SPARE {
                bytes.write_bytes(0, used.min(BYTES));
                self.spare.push(bytes);
            } else {
                dealloc(bytes.as_ptr(), LAYOUT);
            }
        }
    }
}
