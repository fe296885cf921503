//! Holds work that writes pinned memory back for a moment, so that the CPU looks before it is done.
//!
//! A program that polls then has to look twice, which tells it from one that reads too early. The
//! stream waits for a word that we raise: when the program has looked, when it makes a call that
//! may wait, and in any case soon.

use super::budget::HOLDING;
use crate::cuda::captures;
use crate::driver::{ask, cu};
use crate::{back_end, clock, guard};
use cupti_sys::{CU_STREAM_WAIT_VALUE_GEQ, CUstream};
use std::sync::atomic::{AtomicU32, Ordering::Release};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

/// How long the CPU has to look, and how far later holds can put that off.
const PATIENCE_NS: i64 = 25_000_000;
const LONGEST_NS: i64 = 100_000_000;
const LOCK_PATIENCE: Duration = Duration::from_millis(100);
const DEVICEMAP_AND_PORTABLE: u32 = 3;

struct Holds {
    is_stopped: bool,
    /// By context id, the address of its word.
    words: Vec<(u32, usize)>,
    /// What the words have been raised to. Streams wait for one more.
    round: u32,
    /// When the first hold of this round was made.
    since_ns: Option<i64>,
    latest_ns: i64,
}

static HOLDS: Mutex<Holds> = Mutex::new(Holds {
    is_stopped: false,
    words: Vec::new(),
    round: 0,
    since_ns: None,
    latest_ns: 0,
});

fn holds() -> MutexGuard<'static, Holds> {
    guard::lock(&HOLDS)
}

impl Holds {
    fn word_of(&self, context: u32) -> Option<usize> {
        self.words
            .iter()
            .find(|(id, _)| *id == context)
            .map(|&(_, word)| word)
    }

    fn raise(&mut self) {
        self.since_ns = None;
        self.round = self.round.wrapping_add(1);
        for &(_, word) in &self.words {
            // SAFETY: a word is forgotten before its context frees it.
            unsafe { AtomicU32::from_ptr(word as *mut u32) }.store(self.round, Release);
        }
    }
}

/// Holds what is submitted next to a stream of the current context, whose id is `context`.
///
/// The lock is not held over a call, which may wait for an earlier hold to end.
pub fn hold(stream: CUstream, context: u32) -> Option<()> {
    // Only the collector can be relied on to end a hold.
    if !HOLDING.allows() || !back_end::is_collecting() || holds().is_stopped {
        return None;
    }
    if holds().word_of(context).is_none() {
        // SAFETY: the output is a local.
        let allocate = || unsafe {
            ask!(|out| cuMemHostAlloc(out, super::tripwire::padded(1), DEVICEMAP_AND_PORTABLE))
        };
        let word = captures::ignoring_them(allocate)?;
        let mut holds = holds();
        holds.words.push((context, word as usize));
        holds.raise();
    }
    let (word, round) = {
        let mut holds = holds();
        let word = holds.word_of(context).filter(|_| !holds.is_stopped)?;
        holds.latest_ns = clock::now_ns();
        holds.since_ns = holds.since_ns.or(Some(holds.latest_ns));
        (word, holds.round.wrapping_add(1))
    };
    // SAFETY: the program is submitting to the stream, and the word lives as long as its context.
    unsafe {
        cu!(cuStreamWaitValue32_v2(
            stream,
            word as u64,
            round,
            CU_STREAM_WAIT_VALUE_GEQ
        ))
    }
    .ok()
}

pub fn release() {
    let mut holds = holds();
    if holds.since_ns.is_some() {
        holds.raise();
    }
}

/// Called every few milliseconds, until [`stop`]. The CPU is known to have looked after `seen_ns`.
pub fn tick(seen_ns: i64) {
    let (mut holds, now_ns) = (holds(), clock::now_ns());
    if let Some(since_ns) = holds.since_ns
        && (seen_ns > holds.latest_ns
            || now_ns >= (holds.latest_ns + PATIENCE_NS).min(since_ns + LONGEST_NS))
    {
        HOLDING.charge(now_ns - since_ns);
        holds.raise();
    }
}

/// Ends all holds for good. A signal handler may call it, whatever it has interrupted.
pub fn stop() {
    clock::wait_until(LOCK_PATIENCE, || {
        let stop = |mut holds: MutexGuard<Holds>| {
            holds.is_stopped = true;
            holds.raise();
        };
        HOLDS.try_lock().map(stop).is_ok()
    });
}

/// A context is about to free its memory. The others' words are left to them.
pub fn forget_words() {
    let mut holds = holds();
    holds.raise();
    holds.words.clear();
}
