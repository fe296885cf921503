//! The buffers that CUPTI writes activity records into.
//!
//! It keeps one per launching thread, and one more for each kernel that never ends. So the first
//! are large, which keeps a busy thread from asking often, and the rest small, to serve many threads.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;

const LARGE_BYTES: usize = 512 << 10;
const SMALL_BYTES: usize = 16 << 10;
const MAX_LARGE: usize = 64;
/// Past this, CUPTI is refused a buffer and counts the records that it drops.
const MAX_SMALL: usize = 2048;
const MAX_SPARE: usize = 16;

/// A buffer that CUPTI has, and how much of it we have read meanwhile.
pub struct Lent {
    pub bytes: NonNull<[u8]>,
    /// The offset of the last record that we have looked at.
    pub last_seen: Option<usize>,
    /// The offsets of records seen before their work had finished.
    pub unfinished: Vec<usize>,
}

/// The buffers that CUPTI has, and those ready for it.
pub struct Pool {
    pub lent: Vec<Lent>,
    /// All are large.
    spare: Vec<NonNull<u8>>,
}

// SAFETY: the pool owns the memory, which belongs to no thread.
unsafe impl Send for Pool {}

fn layout(bytes: usize) -> Layout {
    Layout::array::<u64>(bytes / size_of::<u64>()).expect("the size is small")
}

impl Pool {
    pub const fn new() -> Self {
        Self {
            lent: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// It is all zeroes, so that the end of the records shows before CUPTI tells us their length.
    pub fn lend(&mut self) -> Option<NonNull<[u8]>> {
        let allocate = |bytes| {
            // SAFETY: the layout is not empty.
            NonNull::new(unsafe { alloc_zeroed(layout(bytes)) })
        };
        let is_large = |lent: &&Lent| lent.bytes.len() == LARGE_BYTES;
        let large_lent = self.lent.iter().filter(is_large).count();
        let (start, length) = if large_lent < MAX_LARGE {
            let start = self.spare.pop().or_else(|| allocate(LARGE_BYTES))?;
            (start, LARGE_BYTES)
        } else if self.lent.len() - large_lent < MAX_SMALL {
            (allocate(SMALL_BYTES)?, SMALL_BYTES)
        } else {
            return None;
        };
        let bytes = NonNull::slice_from_raw_parts(start, length);
        self.lent.push(Lent {
            bytes,
            last_seen: None,
            unfinished: Vec::new(),
        });
        Some(bytes)
    }

    pub fn take_back(&mut self, start: *mut u8) -> Option<Lent> {
        let position = self
            .lent
            .iter()
            .position(|lent| lent.bytes.as_ptr().cast() == start)?;
        Some(self.lent.swap_remove(position))
    }

    pub fn recycle(&mut self, Lent { bytes, .. }: Lent, used: usize) {
        let start = bytes.cast::<u8>();
        // SAFETY: the buffer was allocated with this layout, and CUPTI is done with it.
        unsafe {
            if bytes.len() == LARGE_BYTES && self.spare.len() < MAX_SPARE {
                start.write_bytes(0, used.min(LARGE_BYTES));
                self.spare.push(start);
            } else {
                dealloc(start.as_ptr(), layout(bytes.len()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_of_threads_are_served_within_the_limit_of_memory() {
        let mut pool = Pool::new();
        let buffers: Vec<_> = std::iter::from_fn(|| pool.lend()).collect();
        assert!(buffers.len() > 2000);
        assert_eq!(
            buffers.iter().map(|bytes| bytes.len()).sum::<usize>(),
            64 << 20
        );

        for mut bytes in [buffers[0], buffers[2000]] {
            // SAFETY: the buffer is ours until it is taken back.
            unsafe { bytes.as_mut()[..100].fill(1) };
            let lent = pool.take_back(bytes.as_ptr().cast()).unwrap();
            pool.recycle(lent, 100);
            let next = pool.lend().unwrap();
            // SAFETY: as above.
            assert!(unsafe { next.as_ref() } == vec![0; bytes.len()]);
            assert!(pool.lend().is_none());
        }
    }
}
