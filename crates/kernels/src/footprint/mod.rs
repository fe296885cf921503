//! The device code behind `check`, and the memory that it shares with the host.
//!
//! `footprint/build.sh` rebuilds the images, after a change to their sources or to the layout.

mod header;
mod layout;

pub use layout::*;

#[repr(align(8))]
struct Aligned<Bytes: ?Sized>(Bytes);

macro_rules! image {
    ($path:literal) => {{
        const IMAGE: &Aligned<[u8]> = &Aligned(*include_bytes!($path));
        &IMAGE.0
    }};
}

/// For the Sanitizer API to splice into the program's kernels.
pub const PATCH: &[u8] = image!("../../footprint/patch.fatbin");
/// A module with the kernels `collect` and `read_clock`.
pub const COLLECT: &[u8] = image!("../../footprint/collect.fatbin");

impl Cell {
    pub fn kind(self) -> u16 {
        self.contents as u16
    }

    pub fn slot(self) -> usize {
        self.key as usize / SLOT_BYTES % SLOTS
    }

    pub fn mode(self) -> usize {
        (self.key & KEY_MODE_MASK) as usize
    }

    pub fn element_bytes(self) -> u64 {
        1 << (self.key >> KEY_SCALE_SHIFT & KEY_SCALE_MASK)
    }

    pub fn page_start(self) -> u64 {
        (self.key >> KEY_PAGE_SHIFT) * PAGE_ELEMENTS as u64 * self.element_bytes()
    }

    /// The addresses from the page's first touched byte to its last.
    pub fn touched(self) -> std::ops::Range<u64> {
        let address = |shift: u32| {
            self.page_start() + u64::from((self.contents >> shift) as u16) * self.element_bytes()
        };
        address(CONTENTS_FIRST_SHIFT)..address(CONTENTS_END_SHIFT)
    }
}
