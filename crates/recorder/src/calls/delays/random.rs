//! Delays streams at random, for a small share of the run.

use super::call::{Callback, attempted_action, stream_of};
use super::words::Words;
use crate::{clock, guard, phase};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

/// How many delays may be under way at once. Each has a word.
const WORDS: usize = 32;
const ONE_CALL_IN: u64 = 3;
/// Each power of two between these is as likely as any other, since races come with any slack.
const SHORTEST_NS: f64 = 100e3;
const LONGEST_NS: f64 = 200e6;
/// Delays may take this long from the start, so that a short program gets its share.
const HEAD_START_NS: i64 = 300_000_000;
/// After that, they take one part in so many of the time.
const SHARE: i64 = 25;

#[derive(Clone, Copy, Default)]
struct Slot {
    /// What its stream waits for.
    round: u32,
    until_ns: Option<i64>,
}

/// The choices follow from the seed and the number of the call.
pub struct Dice {
    seed: u64,
    calls: AtomicU64,
    /// When the delays so far are paid for. There are no more until then.
    paid_ns: AtomicI64,
    words: Words,
    slots: Mutex<[Slot; WORDS]>,
}

/// The SplitMix64 generator's so-manieth number.
fn draw(seed: u64, index: u64) -> u64 {
    let state = seed.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

impl Dice {
    pub fn new(seed: u64) -> std::io::Result<Self> {
        Ok(Self {
            seed,
            calls: AtomicU64::new(0),
            paid_ns: AtomicI64::new(i64::MIN),
            words: Words::new(WORDS)?,
            slots: Mutex::default(),
        })
    }

    pub fn roll(&self, callback: &Callback) {
        let number = draw(self.seed, self.calls.fetch_add(1, Relaxed) + 1);
        if number.is_multiple_of(ONE_CALL_IN) && clock::now_ns() >= self.paid_ns.load(Relaxed) {
            let fraction = (number >> 11) as f64 / (1u64 << 53) as f64;
            self.delay(
                (SHORTEST_NS * (LONGEST_NS / SHORTEST_NS).powf(fraction)) as i64,
                callback,
            );
        }
    }

    fn delay(&self, length_ns: i64, callback: &Callback) -> Option<()> {
        let stream = stream_of(&attempted_action()).filter(|_| !phase::is_ending())?;
        let words = self.words.on_device(callback.context)?;
        let (index, round) = {
            let (mut slots, now_ns) = (guard::lock(&self.slots), clock::now_ns());
            let index = slots.iter().position(|slot| slot.until_ns.is_none())?;
            let round = slots[index].round.wrapping_add(1);
            let until_ns = Some(now_ns + length_ns);
            slots[index] = Slot { round, until_ns };
            let paid_ns = self
                .paid_ns
                .load(Relaxed)
                .max(now_ns - HEAD_START_NS * SHARE);
            self.paid_ns.store(paid_ns + length_ns * SHARE, Relaxed);
            (index, round)
        };
        words.wait(stream, index, round)
    }

    pub fn tick(&self, now_ns: i64) {
        for (index, slot) in guard::lock(&self.slots).iter_mut().enumerate() {
            let is_over = |until_ns: &mut i64| now_ns >= *until_ns || phase::is_ending();
            if slot.until_ns.take_if(is_over).is_some() {
                self.words.set(index, slot.round);
            }
        }
    }
}
