//! A lock-free first test of whether a word may be a pointer. The reader of the trace makes the
//! exact one.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

const ZONE_BITS: u32 = 32;
const ZONES: u32 = 1 << 16;
const FIRST_MAPPABLE: u64 = 1 << 16;

/// One bit per 4 GiB of address space that has ever held CUDA memory.
static USED: [AtomicU64; ZONES as usize / 64] = [const { AtomicU64::new(0) }; ZONES as usize / 64];
static LOWEST: AtomicU32 = AtomicU32::new(ZONES);
static HIGHEST: AtomicU32 = AtomicU32::new(0);

#[inline]
fn zone_of(address: u64) -> u32 {
    (address >> ZONE_BITS) as u32
}

pub fn note_range(address: u64, bytes: u64) {
    for zone in zone_of(address)..=zone_of(address.saturating_add(bytes)).min(ZONES - 1) {
        USED[zone as usize / 64].fetch_or(1 << (zone % 64), Relaxed);
        LOWEST.fetch_min(zone, Relaxed);
        HIGHEST.fetch_max(zone, Relaxed);
    }
}

/// From the lowest used zone to the highest.
#[derive(Clone, Copy)]
pub struct Zones {
    lowest: u32,
    reach: u32,
}

impl Zones {
    #[inline]
    pub fn now() -> Self {
        let lowest = LOWEST.load(Relaxed);
        let reach = HIGHEST.load(Relaxed).saturating_sub(lowest);
        Self { lowest, reach }
    }

    #[inline]
    fn span(self, word: u64) -> bool {
        zone_of(word).wrapping_sub(self.lowest) <= self.reach
    }

    #[inline]
    pub fn may_hold(self, word: u64) -> bool {
        let zone = zone_of(word);
        let is_used = |bits: &AtomicU64| bits.load(Relaxed) >> (zone % 64) & 1 == 1;
        self.span(word)
            && word >= FIRST_MAPPABLE
            && USED.get(zone as usize / 64).is_some_and(is_used)
    }

    /// Arguments run to kilobytes of counts and padding, which vector instructions turn away in groups.
    #[inline(always)]
    pub fn for_each_pointer(self, words: &[[u8; 8]], mut visit: impl FnMut(u64)) {
        const GROUP: usize = 8;
        for group in words.chunks(GROUP) {
            let is_spanned = |any, &word| any | self.span(u64::from_ne_bytes(word));
            if let Some(whole) = group.first_chunk::<GROUP>()
                && !whole.iter().fold(false, is_spanned)
            {
                continue;
            }
            for word in group.iter().map(|&word| u64::from_ne_bytes(word)) {
                if self.may_hold(word) {
                    visit(word);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_near_an_allocation_may_be_pointers() {
        let pointers_among = |words: &[u64]| {
            let words: Vec<_> = words.iter().map(|word| word.to_ne_bytes()).collect();
            let mut pointers = Vec::new();
            Zones::now().for_each_pointer(&words, |word| pointers.push(word));
            pointers
        };
        assert_eq!(pointers_among(&[0, 0x7123_0000_0000, u64::MAX]), []);
        note_range(0x7123_ffff_0000, 1 << 20);
        for (position, length) in (1..26).flat_map(|length| (0..length).map(move |at| (at, length)))
        {
            let mut words = vec![7; length];
            words[position] = 0x7124_0000_0100;
            assert_eq!(pointers_among(&words), [words[position]]);
        }
        note_range(0x40_0000, 64);
        let near = [0x1_0000, 0x7123_0000_0000, 0x7124_ffff_ffff];
        let far = [0, 42, 0x5000_0000_0000, 0x7125_0000_0000, u64::MAX];
        assert_eq!(pointers_among(&[&far[..], &near, &far].concat()), near);
    }
}
