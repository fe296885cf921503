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
pub const RING_CELLS: usize = 1 << 20;

/// Indexes of [`Slot::high`], and values of [`Cell::mode`].
pub mod mode {
    pub const READ: usize = 0;
    pub const WRITE: usize = 1;
    pub const ATOMIC: usize = 2;
    pub const TENSOR_LOAD: usize = 3;
    pub const STRONG_WRITE: usize = 4;
    pub const COUNT: usize = 5;
}

/// Values of [`Cell::kind`].
pub mod kind {
    pub const RUN: u16 = 1;
    /// The page's bitmap follows.
    pub const BITMAP: u16 = 2;
    /// The kernel's [`super::Slot`] follows.
    pub const DONE: u16 = 3;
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
}

/// The head of a message, or 16 bytes of its payload.
#[repr(C, align(16))]
#[derive(Debug, Clone, Copy, Default)]
pub struct Cell(pub [u64; 2]);

impl Cell {
    pub fn kind(self) -> u16 {
        self.0[1] as u16
    }

    pub fn slot(self) -> usize {
        self.0[0] as usize / size_of::<Slot>() % SLOTS
    }

    pub fn mode(self) -> usize {
        self.0[0] as usize & 7
    }

    pub fn element_bytes(self) -> u64 {
        1 << (self.0[0] >> 3 & 7)
    }

    pub fn page_start(self) -> u64 {
        (self.0[0] >> 24) * PAGE_ELEMENTS as u64 * self.element_bytes()
    }

    /// The addresses from the page's first touched byte to its last.
    pub fn touched(self) -> std::ops::Range<u64> {
        let address = |shift: u32| {
            self.page_start() + u64::from((self.0[1] >> shift) as u16) * self.element_bytes()
        };
        address(16)..address(32)
    }
}

#[repr(C)]
pub struct Ring {
    pub cells: [Cell; RING_CELLS],
    pub cells_consumed: u64,
    pub clock_ns: u64,
}

const _: () = assert!(size_of::<Slot>() == 128 && size_of::<Cell>() == 16);
