//! The device code behind `check`, and the memory that it shares with the host.
//!
//! `footprint/layout.h` describes the layout, and `footprint/build.sh` rebuilds the images.

#[repr(align(8))]
struct Aligned<Bytes: ?Sized>(Bytes);

macro_rules! image {
    ($path:literal) => {{
        const IMAGE: &Aligned<[u8]> = &Aligned(*include_bytes!($path));
        &IMAGE.0
    }};
}

/// For the Sanitizer API to splice into the program's kernels.
pub const PATCH: &[u8] = image!("../footprint/patch.fatbin");
/// A module with the kernels `collect` and `read_clock`.
pub const COLLECT: &[u8] = image!("../footprint/collect.fatbin");

pub const WORKSPACE_ALIGNMENT: u64 = 16 << 20;
pub const MARKS_OFFSET: u64 = 16 << 20;
pub const SLOTS: usize = 1 << 16;
pub const PAGE_ELEMENTS: usize = 1 << 13;
pub const RING_CELLS: usize = 1 << 19;

/// Indexes of [`Slot::high`], and values of [`Cell::mode`].
pub mod mode {
    pub const READ: usize = 0;
    pub const WRITE: usize = 1;
    pub const ATOMIC: usize = 2;
    pub const TENSOR_LOAD: usize = 3;
    pub const COUNT: usize = 4;
}

/// Values of [`Cell::kind`].
pub mod kind {
    pub const NONE: u32 = 0;
    pub const RUN: u32 = 1;
    /// The page's bitmap follows.
    pub const BITMAP: u32 = 2;
    /// The kernel's [`super::Slot`] follows.
    pub const DONE: u32 = 3;
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Slot {
    pub start_ns: u64,
    pub end_ns: u64,
    pub inverted_low: [u64; mode::COUNT],
    pub high: [u64; mode::COUNT],
    pub is_system_scoped: u32,
    pub blocks_done: u32,
    pub grid_id: u64,
    pub heap_inverted_low: u64,
    pub heap_high: u64,
    pub padding: [u64; 2],
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Cell {
    pub kind: u32,
    pub slot: u16,
    pub mode: u16,
    pub page: u64,
    pub first: u32,
    pub end: u32,
    pub element_bytes: u64,
}

#[repr(C)]
pub struct Ring {
    pub cells: [Cell; RING_CELLS],
    pub cells_consumed: u64,
    pub clock_ns: u64,
}

const _: () = assert!(size_of::<Slot>() == 128 && size_of::<Cell>() == 32);
