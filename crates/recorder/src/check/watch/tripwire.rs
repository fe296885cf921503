//! Tells from the page table which parts of a pinned allocation the CPU has used.
//!
//! The driver pins shared memory, whose pages can be taken out of the page table and keep their
//! contents. The next access, by any thread or system call, has the kernel put the page back with
//! no signal and no error, and `/proc/self/pagemap` then shows it. The GPU has tables of its own.
//!
//! The kernel puts back neighbouring pages too, as far as the mapping reaches. So the allocation is
//! cut into cells, which alternate in a harmless piece of advice and so are mappings of their own.

use super::budget::WATCHING;
use super::pages::page_bytes;
use crate::{clock, guard};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MAX_CELLS: u64 = 256;
/// An eighth of the mappings that Linux allows a process by default.
const MAX_CELLS_IN_ALL: usize = 8192;
/// Two sightings tell polling from a single access, and more tell nothing new.
const SIGHTINGS: u8 = 3;
/// About what the program pays to get a page back.
const FAULT_NS: i64 = 500;

static CELLS_IN_ALL: AtomicUsize = AtomicUsize::new(0);

/// The cells of one allocation.
pub struct Tripwire {
    pages: Range<u64>,
    cell_bytes: u64,
    /// For each cell, how often it is still to be reported. At 0 it is not set.
    cells: Vec<u8>,
    /// A second mapping, through which we read without tripping the first.
    alias: u64,
    /// No cell that is set was used between its setting and this time, unless it was reported.
    looked_ns: i64,
}

/// The size for an allocation that is to have a tripwire: whole pages, and enough for two cells.
pub fn padded(bytes: usize) -> usize {
    let page = page_bytes() as usize;
    match bytes {
        0 => 0,
        _ => bytes
            .max(2 * page)
            .checked_next_multiple_of(page)
            .unwrap_or(bytes),
    }
}

fn advise(pages: Range<u64>, advice: i32) -> Option<()> {
    // SAFETY: on shared memory, which the alias proves this to be, no advice of ours loses a byte.
    (unsafe { libc::madvise(pages.start as _, (pages.end - pages.start) as usize, advice) } == 0)
        .then_some(())
}

/// Whether each page is in the page table.
fn presence(pages: Range<u64>) -> Option<Vec<bool>> {
    const ENTRY_BYTES: u64 = 8;
    let offset_of = |address| address / page_bytes() * ENTRY_BYTES;
    let mut entries = vec![0; (offset_of(pages.end) - offset_of(pages.start)) as usize];
    guard::uncancellable(|| {
        File::open("/proc/self/pagemap")?.read_exact_at(&mut entries, offset_of(pages.start))
    })
    .ok()?;
    Some(
        entries
            .as_chunks()
            .0
            .iter()
            .map(|&entry| u64::from_ne_bytes(entry) >> 63 == 1)
            .collect(),
    )
}

impl Tripwire {
    /// # Safety
    /// The pages are one allocation of the driver's, of a [`padded`] size, which outlives every use of the result.
    pub unsafe fn new(pages: Range<u64>) -> Option<Self> {
        let (bytes, page) = (pages.end - pages.start, page_bytes());
        let cell_bytes = (bytes / page).div_ceil(MAX_CELLS) * page;
        // An even count makes the last cell differ from the first of the next allocation.
        let count = (bytes / cell_bytes / 2 * 2) as usize;
        // Elsewhere the GPU may walk the CPU's page table.
        if !cfg!(target_arch = "x86_64")
            || count == 0
            || CELLS_IN_ALL.load(Relaxed) + count > MAX_CELLS_IN_ALL
        {
            return None;
        }
        // SAFETY: with no old size nothing is unmapped. It fails for private and for device memory.
        let alias =
            unsafe { libc::mremap(pages.start as _, 0, bytes as usize, libc::MREMAP_MAYMOVE) };
        if alias == libc::MAP_FAILED {
            return None;
        }
        CELLS_IN_ALL.fetch_add(count, Relaxed);
        let tripwire = Self {
            pages,
            cell_bytes,
            cells: vec![0; count],
            alias: alias as u64,
            looked_ns: 0,
        };
        for cell in 0..count {
            advise(
                tripwire.bytes_of(cell..cell + 1),
                [libc::MADV_RANDOM, libc::MADV_SEQUENTIAL][cell % 2],
            )?;
        }
        advise(tripwire.bytes_of(0..1), libc::MADV_DONTNEED)?;
        presence(tripwire.bytes_of(0..1)).map(|_| tripwire)
    }

    pub fn alias_of(&self, address: u64) -> u64 {
        self.alias + (address - self.pages.start)
    }

    fn bytes_of(&self, cells: Range<usize>) -> Range<u64> {
        let start_of = |cell: usize| match cell == self.cells.len() {
            true => self.pages.end,
            false => self.pages.start + cell as u64 * self.cell_bytes,
        };
        start_of(cells.start)..start_of(cells.end)
    }

    fn cells_of(&self, bytes: &Range<u64>) -> Range<usize> {
        let cell_of = |address| {
            (((address - self.pages.start) / self.cell_bytes) as usize).min(self.cells.len() - 1)
        };
        cell_of(bytes.start)..cell_of(bytes.end - 1) + 1
    }

    fn drop_pages(&self, cells: Range<usize>) -> Option<()> {
        let pages = self.bytes_of(cells);
        WATCHING.charge(((pages.end - pages.start) / page_bytes()) as i64 * FAULT_NS);
        advise(pages, libc::MADV_DONTNEED)
    }

    /// Sets the cells that hold these bytes. It follows a [`Self::look`].
    pub fn set(&mut self, bytes: &Range<u64>) {
        let cells = self.cells_of(bytes);
        if !self.cells[cells.clone()].contains(&0) || self.drop_pages(cells.clone()).is_some() {
            self.cells[cells].fill(SIGHTINGS);
        }
    }

    /// Unsets the cells that hold none of these bytes.
    pub fn keep_only(&mut self, ranges: impl Iterator<Item = Range<u64>>) {
        let mut kept = vec![0; self.cells.len()];
        for cells in ranges.map(|bytes| self.cells_of(&bytes)) {
            kept[cells.clone()].copy_from_slice(&self.cells[cells]);
        }
        self.cells = kept;
    }

    /// The time of the last look, and the cells used since, which are set again.
    pub fn look(&mut self) -> (i64, Vec<Range<u64>>) {
        let since_ns = std::mem::replace(&mut self.looked_ns, clock::now_ns());
        (since_ns, self.take_used().unwrap_or_default())
    }

    fn take_used(&mut self) -> Option<Vec<Range<u64>>> {
        let is_set = |left: &u8| *left > 0;
        let cells = self.cells.iter().position(is_set)?..self.cells.iter().rposition(is_set)? + 1;
        let (all, page) = (self.bytes_of(cells.clone()), page_bytes());
        let present = presence(all.clone())?;
        let mut used = Vec::new();
        for cell in cells {
            let bytes = self.bytes_of(cell..cell + 1);
            let [first, end] =
                [bytes.start, bytes.end].map(|address| ((address - all.start) / page) as usize);
            if is_set(&self.cells[cell]) && present[first..end].contains(&true) {
                let left = self.cells[cell] - 1;
                self.cells[cell] = if left > 0 && self.drop_pages(cell..cell + 1).is_some() {
                    left
                } else {
                    0
                };
                used.push(bytes);
            }
        }
        Some(used)
    }
}

impl Drop for Tripwire {
    fn drop(&mut self) {
        CELLS_IN_ALL.fetch_sub(self.cells.len(), Relaxed);
        advise(self.pages.clone(), libc::MADV_NORMAL);
        // SAFETY: the alias is ours alone.
        unsafe {
            libc::munmap(
                self.alias as _,
                (self.pages.end - self.pages.start) as usize,
            )
        };
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    const PAGE: u64 = 4096;

    fn mapped(pages: u64, sharing: i32) -> Range<u64> {
        let (access, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            sharing | libc::MAP_ANONYMOUS,
        );
        // SAFETY: the mapping is new, and never unmapped.
        unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                (pages * PAGE) as usize,
                access,
                flags,
                -1,
                0,
            );
            start.write_bytes(7, (pages * PAGE) as usize);
            start as u64..start as u64 + pages * PAGE
        }
    }

    fn load(address: u64) -> u8 {
        // SAFETY: the tests pass addresses of their mappings.
        unsafe { (address as *const u8).read_volatile() }
    }

    #[test]
    fn only_the_cell_that_was_used_trips_and_no_byte_is_lost() {
        let both = mapped(9, libc::MAP_SHARED);
        let page = |index| both.start + index * PAGE;
        // SAFETY: they stand for two allocations side by side.
        let [mut first, mut second] = [page(0)..page(7), page(7)..page(9)]
            .map(|pages| unsafe { Tripwire::new(pages) }.unwrap());
        first.set(&(page(0)..page(7)));
        second.set(&(page(7)..page(9)));
        assert_eq!(
            [
                load(page(2) + 5),
                load(page(7)),
                load(first.alias_of(page(4)))
            ],
            [7; 3]
        );
        // SAFETY: it writes one byte of the mapping.
        assert_eq!(unsafe { libc::getrandom(page(0) as _, 1, 0) }, 1);
        assert_eq!(first.look().1, [page(0)..page(1), page(2)..page(3)]);
        assert_eq!(second.look().1.first(), Some(&(page(7)..page(8))));
        assert_eq!(first.look().1, []);
    }

    #[test]
    fn private_memory_gets_none() {
        let pages = mapped(2, libc::MAP_PRIVATE);
        // SAFETY: the mapping stays.
        assert!(unsafe { Tripwire::new(pages.clone()) }.is_none());
        assert_eq!(load(pages.start), 7);
    }
}
