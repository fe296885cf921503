//! What the patch, the collecting kernel and the host share. `footprint/layout.h` is made from this.
//!
//! A workspace is device memory aligned to 16 MiB:
//!
//! ```text
//! 0        Slot[SLOTS]         one per kernel in flight
//! 8 MiB    Counters
//! 9 MiB    key[entries]        an open-addressed table of pages
//! 16 MiB   marks[entries]      one byte per element of that key's page
//! ```
//!
//! A page is 8,192 elements of one size, and its key is
//!
//! ```text
//! page << 24 | slot << 7 | in use << 6 | log2(element size) << 3 | mode
//! ```
//!
//! A launch's user data tells the patch all of this without a load:
//!
//! ```text
//! (slots of the launch - 1) << 48 | address of its first slot | 32 - log2(entries)
//! ```
//!
//! A kernel's slot is its grid id modulo that count, which is a power of two. All zeroes is the idle
//! state, which collecting restores.

use super::header::shared;

shared! {
    pub const WORKSPACE_ALIGNMENT: u64 = 16 << 20;
    pub const COUNTERS_OFFSET: u64 = (SLOTS * SLOT_BYTES) as u64;
    pub const KEYS_OFFSET: u64 = 9 << 20;
    pub const MARKS_OFFSET: u64 = 16 << 20;
    pub const SLOTS: usize = 1 << 16;
    pub const SLOT_BYTES: usize = size_of::<Slot>();
    pub const PAGE_BITS: u32 = 13;
    pub const PAGE_ELEMENTS: usize = 1 << PAGE_BITS;
    pub const KEY_PAGE_SHIFT: u32 = 24;
    pub const KEY_IN_USE: u64 = 64;
    pub const KEY_SCALE_SHIFT: u32 = 3;
    pub const KEY_SCALE_MASK: u64 = 7;
    pub const KEY_MODE_MASK: u64 = 7;
    pub const USER_DATA_SLOTS_SHIFT: u32 = 48;
    pub const CONTENTS_FIRST_SHIFT: u32 = 16;
    pub const CONTENTS_END_SHIFT: u32 = 32;
    pub const RING_CELLS: usize = 1 << 20;

    /// Indexes of [`Slot::high`], and values of [`Cell::mode`].
    pub mod mode {
        pub const READ: usize = 0;
        pub const WRITE: usize = 1;
        pub const ATOMIC: usize = 2;
        /// The marked byte is the first of a tensor that was loaded through a map.
        pub const TENSOR_LOAD: usize = 3;
        /// A volatile or release store.
        pub const STRONG_WRITE: usize = 4;
        pub const COUNT: usize = 5;
    }

    /// Values of [`Cell::kind`].
    pub mod kind {
        pub const RUN: u16 = 1;
        /// The page's bitmap follows.
        pub const BITMAP: u16 = 2;
        /// The kernel's [`super::Slot`] follows. Of the key, only the slot counts.
        pub const DONE: u16 = 3;
    }

    /// What is known of one kernel in flight, beside its pages.
    #[derive(Debug, Clone, Copy, Default)]
    pub struct Slot {
        pub start_ns: u64,
        pub end_ns: u64,
        /// Per mode, what found no room in the table. The low end is inverted so that zero means none.
        pub inverted_low: [u64; mode::COUNT],
        pub high: [u64; mode::COUNT],
        /// The kernel used accesses of system scope, so it may be talking to the CPU.
        pub is_system_scoped: u32,
        /// In the first slot of a batch: how many blocks of the collecting kernel are done.
        pub blocks_done: u32,
        pub grid_id: u64,
        /// Around the blocks that it got from the device's own `malloc`.
        pub heap_inverted_low: u64,
        pub heap_high: u64,
    }

    /// The device's view of the ring.
    pub struct Counters {
        pub cells_reserved: u64,
        /// A copy of the host's count, which is slow to read.
        pub cells_consumed: u64,
    }

    /// The head of a message, or 16 bytes of its payload. Neither word of a head is zero, so the
    /// host knows when both are there, with no fence.
    #[repr(align(16))]
    #[derive(Debug, Clone, Copy, Default)]
    pub struct Cell {
        pub key: u64,
        /// `one past the last touched element << 32 | the first << 16 | kind`
        pub contents: u64,
    }

    /// Mapped memory through which results reach the host. A message is a head and then its payload.
    pub struct Ring {
        pub cells: [Cell; RING_CELLS],
        pub cells_consumed: u64,
        pub clock_ns: u64,
    }
}

// The key has room for a slot's offset between its flags and its page.
const _: () = assert!(SLOT_BYTES as u64 == 2 * KEY_IN_USE && COUNTERS_OFFSET < 1 << KEY_PAGE_SHIFT);
