//! What each lock passes on to the next thread that takes it, in a table of fixed size.

use super::knowledge::Knowledge;
use crate::clock;
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const BUCKET_BITS: u32 = 12;
const WAYS: usize = 4;
const SPINS: usize = 200;

/// An address, or a channel.
pub type Key = u64;

/// The locks whose keys hash alike.
pub struct Bucket {
    /// Odd while a thread is in it, and 0 if it was never written.
    version: AtomicU32,
    slots: UnsafeCell<Slots>,
}

// SAFETY: `version` is a lock around `slots`.
unsafe impl Sync for Bucket {}

/// It begins as zeros, so that unused buckets take no memory.
pub struct Slots {
    used: usize,
    keys: [Key; WAYS],
    /// Stands for what the locks that were pushed out had to pass on.
    floor_ns: i64,
    passed_on: [MaybeUninit<Knowledge>; WAYS],
}

static BUCKETS: [Bucket; 1 << BUCKET_BITS] = [const { Bucket::new() }; 1 << BUCKET_BITS];

#[inline]
pub fn position_of(key: Key) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (Key::BITS - BUCKET_BITS)) as usize
}

impl Bucket {
    const fn new() -> Self {
        Self {
            version: AtomicU32::new(0),
            slots: UnsafeCell::new(Slots {
                used: 0,
                keys: [0; WAYS],
                floor_ns: 0,
                passed_on: [MaybeUninit::zeroed(); WAYS],
            }),
        }
    }

    #[inline]
    pub fn of(key: Key) -> &'static Self {
        &BUCKETS[position_of(key)]
    }

    /// The program's own lock makes a change to its slot visible to the next thread.
    #[inline]
    pub fn version(&self) -> u32 {
        self.version.load(Relaxed)
    }

    /// `body` says whether it changed anything. Returns the version that it left.
    pub fn with(&self, body: impl FnOnce(&mut Slots) -> bool) -> u32 {
        struct Leave<'a>(&'a AtomicU32, u32);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                self.0.store(self.1, Release);
            }
        }
        let mut tries = 0;
        let mut leave = loop {
            let version = self.version.fetch_or(1, Acquire);
            if version & 1 == 0 {
                break Leave(&self.version, version);
            }
            tries += 1;
            match tries < SPINS {
                true => std::hint::spin_loop(),
                false => clock::nap(),
            }
        };
        // SAFETY: this thread has the lock.
        if body(unsafe { &mut *self.slots.get() }) {
            leave.1 = leave.1.wrapping_add(2).max(2);
        }
        leave.1
    }
}

impl Slots {
    fn at(&mut self, way: usize) -> &mut Knowledge {
        // SAFETY: the ways in use have been written.
        unsafe { self.passed_on[..self.used][way].assume_init_mut() }
    }

    fn way_of(&self, key: Key) -> Option<usize> {
        self.keys[..self.used].iter().position(|&own| own == key)
    }

    /// What a lock passes on or, if it is not here, a floor for that.
    pub fn get(&mut self, key: Key) -> Result<&Knowledge, i64> {
        let way = self.way_of(key).ok_or(self.floor_ns)?;
        Ok(self.at(way))
    }

    pub fn get_or_add(&mut self, key: Key) -> &mut Knowledge {
        let way = self.way_of(key).unwrap_or_else(|| {
            let mut fresh = Knowledge::NONE;
            fresh.raise_floor(self.floor_ns);
            let way = self.vacate();
            self.keys[way] = key;
            self.passed_on[way].write(fresh);
            way
        });
        self.at(way)
    }

    fn vacate(&mut self) -> usize {
        if self.used < WAYS {
            self.used += 1;
            return self.used - 1;
        }
        let ages = (0..WAYS).map(|way| (self.at(way).latest_ns(), way));
        let (oldest_ns, way) = ages.min().unwrap_or_default();
        self.floor_ns = self.floor_ns.max(oldest_ns);
        way
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_that_is_pushed_out_leaves_a_floor() {
        let bucket = Bucket::new();
        let version = bucket.with(|slots| {
            for key in 1..=WAYS as Key + 2 {
                slots.get_or_add(key).raise_floor(10 * key as i64);
            }
            assert_eq!(slots.get(1).err(), Some(20));
            assert_eq!(slots.get(3).map(Knowledge::latest_ns), Ok(30));
            assert_eq!(slots.get_or_add(2).floor_ns, 20);
            true
        });
        assert_eq!([version, bucket.with(|_| false)], [2, 2]);
    }
}
