//! Pages of the host's memory.

use std::ops::Range;

pub fn page_bytes() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// The pages that hold any of these bytes.
pub fn around(bytes: Range<u64>) -> Range<u64> {
    let page = page_bytes();
    bytes.start / page * page..bytes.end.next_multiple_of(page)
}

/// The pages that hold nothing else.
pub fn within(bytes: Range<u64>) -> Range<u64> {
    let page = page_bytes();
    bytes.start.next_multiple_of(page)..bytes.end / page * page
}

pub fn common(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

pub fn holds(region: streamscope_format::Region, address: u64) -> bool {
    (region.address..region.end()).contains(&address)
        && (address - region.address) % region.pitch.max(1) < region.width
}
