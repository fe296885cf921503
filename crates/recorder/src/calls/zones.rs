//! A lock-free first test of whether a word may be a pointer. The reader of the trace makes the
//! exact one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const ZONE_BITS: u32 = 32;
const ZONES: u64 = 1 << 16;
const FIRST_MAPPABLE: u64 = 1 << 16;

/// One bit per 4 GiB of address space that has ever held CUDA memory.
static USED: [AtomicU64; ZONES as usize / 64] = [const { AtomicU64::new(0) }; ZONES as usize / 64];
static LOWEST: AtomicU64 = AtomicU64::new(u64::MAX);
static HIGHEST: AtomicU64 = AtomicU64::new(0);

pub(super) fn note_range(address: u64, bytes: u64) {
    for zone in address >> ZONE_BITS..=(address.saturating_add(bytes) >> ZONE_BITS).min(ZONES - 1) {
        USED[zone as usize / 64].fetch_or(1 << (zone % 64), Relaxed);
        LOWEST.fetch_min((zone << ZONE_BITS).max(FIRST_MAPPABLE), Relaxed);
        HIGHEST.fetch_max(((zone + 1) << ZONE_BITS) - 1, Relaxed);
    }
}

/// The test, for the memory that is known by now.
#[inline]
pub fn pointer_test() -> impl Fn(u64) -> bool + Copy {
    // Arguments run to kilobytes of counts and padding, which one well-predicted branch turns away.
    let lowest = LOWEST.load(Relaxed);
    let reach = HIGHEST.load(Relaxed).saturating_sub(lowest);
    move |word| {
        let zone = word >> ZONE_BITS;
        let is_used = |bits: &AtomicU64| bits.load(Relaxed) >> (zone % 64) & 1 == 1;
        word.wrapping_sub(lowest) <= reach && USED.get(zone as usize / 64).is_some_and(is_used)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_near_an_allocation_may_be_pointers() {
        assert!(
            ![0, 0x7123_0000_0000, u64::MAX]
                .into_iter()
                .any(pointer_test())
        );
        note_range(0x7123_ffff_0000, 1 << 20);
        note_range(0x40_0000, 64);
        let near = [0x1_0000, 0x7123_0000_0000, 0x7124_ffff_ffff];
        let far = [0, 42, 0x5000_0000_0000, 0x7125_0000_0000, u64::MAX];
        assert!(near.into_iter().all(pointer_test()));
        assert!(!far.into_iter().any(pointer_test()));
    }
}
