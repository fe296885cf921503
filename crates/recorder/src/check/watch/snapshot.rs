//! A copy of watched bytes, which shows afterwards that they were changed.

use super::unseen::Unseen;
use crate::{clock, ffi};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A larger range is sampled in as many pieces as one system call takes.
const MAX_BYTES: u64 = 4 << 20;
const PIECES: u64 = 1024;
const PIECE_BYTES: u64 = MAX_BYTES / PIECES;
const MAX_BYTES_IN_ALL: u64 = 128 << 20;

static BYTES_IN_ALL: AtomicU64 = AtomicU64::new(0);

/// Some bytes as they were at one time.
pub struct Snapshot {
    range: Range<u64>,
    /// Where the range is read, which may be a second mapping of it.
    source: u64,
    bytes: Vec<u8>,
    taken_ns: i64,
}

/// Bytes that were changed after `since_ns`.
#[derive(Debug, PartialEq)]
pub struct Change {
    /// The first and the last, since either may turn out to be a kernel's doing.
    pub addresses: [u64; 2],
    pub since_ns: i64,
}

impl Snapshot {
    pub fn take(range: Range<u64>, source: u64) -> Option<Self> {
        if BYTES_IN_ALL.load(Relaxed) > MAX_BYTES_IN_ALL {
            Unseen::OverBudget.note();
            return None;
        }
        if range.end - range.start > MAX_BYTES {
            Unseen::Sampled.note();
        }
        let mut snapshot = Self {
            range,
            source,
            bytes: Vec::new(),
            taken_ns: clock::now_ns(),
        };
        snapshot.bytes = snapshot.read()?;
        BYTES_IN_ALL.fetch_add(snapshot.bytes.len() as u64, Relaxed);
        Some(snapshot)
    }

    /// How far into the range the byte at this position of the copy lies.
    fn offset_of(&self, position: u64) -> u64 {
        let skipped = (self.range.end - self.range.start).saturating_sub(MAX_BYTES);
        position + skipped * (position / PIECE_BYTES) / (PIECES - 1)
    }

    /// A load could fault: the program may protect its memory.
    fn read(&self) -> Option<Vec<u8>> {
        let length = self.range.end - self.range.start;
        let (count, bytes) = if length > MAX_BYTES {
            (PIECES, PIECE_BYTES)
        } else {
            (1, length)
        };
        let piece = |index| {
            (
                (self.source + self.offset_of(index * bytes)) as usize,
                bytes as usize,
            )
        };
        let copy = ffi::read_own_memory(&(0..count).map(piece).collect::<Vec<_>>());
        if copy.is_none() {
            Unseen::Unreadable.note();
        }
        copy
    }

    /// Takes the copy anew, and tells how it differs in the bytes that count.
    pub fn renew(&mut self, counts: impl Fn(u64) -> bool) -> Option<Change> {
        let now_ns = clock::now_ns();
        let fresh = self.read()?;
        let since_ns = std::mem::replace(&mut self.taken_ns, now_ns);
        let old = std::mem::replace(&mut self.bytes, fresh);
        if old == self.bytes {
            return None;
        }
        let mut changed = (0..old.len())
            .filter(|&position| old[position] != self.bytes[position])
            .map(|position| self.range.start + self.offset_of(position as u64))
            .filter(|&address| counts(address));
        let first = changed.next()?;
        Some(Change {
            addresses: [first, changed.next_back().unwrap_or(first)],
            since_ns,
        })
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        BYTES_IN_ALL.fetch_sub(self.bytes.len() as u64, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The offsets that are reported after those in `written` have changed.
    fn reported(length: u64, written: &[u64], ignored: u64) -> Option<[u64; 2]> {
        let mut memory = vec![0u8; length as usize];
        let start = memory.as_mut_ptr() as u64;
        let mut snapshot = Snapshot::take(start..start + length, start).unwrap();
        written
            .iter()
            .for_each(|&offset| memory[offset as usize] = 1);
        std::hint::black_box(&memory);
        let change = snapshot.renew(|address| address != start + ignored);
        assert_eq!(snapshot.renew(|_| true), None);
        change.map(|change| change.addresses.map(|address| address - start))
    }

    #[test]
    fn the_first_and_last_changes_that_count_are_told() {
        assert_eq!(
            reported(10_000, &[3, 5000, 9000, 9999], 9999),
            Some([3, 9000])
        );
        assert_eq!(reported(10_000, &[7], 7), None);
    }

    #[test]
    fn samples_reach_both_ends() {
        let length = 3 * MAX_BYTES + 5;
        assert_eq!(reported(length, &[0, length - 1], 1), Some([0, length - 1]));
    }
}
