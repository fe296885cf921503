//! Keeps what watching costs the program to a share of its time.

use crate::clock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// Once its first allowance is spent, each budget earns a nanosecond in this many.
const SHARE: i64 = 50;

/// Starting to watch an operation's bytes.
pub static WATCHING: Budget = Budget::with_allowance_ms(1000);
/// Looks and guesses that only may find something.
pub static GUESSING: Budget = Budget::with_allowance_ms(300);
pub static TRAPPING: Budget = Budget::with_allowance_ms(500);
pub static HOLDING: Budget = Budget::with_allowance_ms(500);

/// A short program is watched in full, and a long one now and then.
pub struct Budget {
    allowance_ns: i64,
    /// When all that was spent has been earned.
    even_at_ns: AtomicI64,
}

impl Budget {
    const fn with_allowance_ms(allowance_ms: i64) -> Self {
        Self {
            allowance_ns: allowance_ms * 1_000_000,
            even_at_ns: AtomicI64::new(i64::MIN),
        }
    }

    pub fn allows(&self) -> bool {
        self.allows_at(clock::now_ns())
    }

    fn allows_at(&self, now_ns: i64) -> bool {
        self.even_at_ns.load(Relaxed) <= now_ns
    }

    pub fn charge(&self, spent_ns: i64) {
        self.charge_at(clock::now_ns(), spent_ns);
    }

    fn charge_at(&self, now_ns: i64, spent_ns: i64) {
        self.even_at_ns
            .fetch_max(now_ns - self.allowance_ns * SHARE, Relaxed);
        self.even_at_ns.fetch_add(spent_ns * SHARE, Relaxed);
    }

    /// Runs `body` and charges its time, unless nothing is left.
    pub fn spend<R>(&self, body: impl FnOnce() -> R) -> Option<R> {
        let start_ns = clock::now_ns();
        let result = self.allows_at(start_ns).then(body)?;
        self.charge(clock::now_ns() - start_ns);
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_spender_gets_the_allowance_and_then_its_share() {
        let (budget, mut spent_ms) = (Budget::with_allowance_ms(100), 0);
        for now_ns in (0..10_000).map(|ms| ms * 1_000_000) {
            if budget.allows_at(now_ns) {
                budget.charge_at(now_ns, 1_000_000);
                spent_ms += 1;
            }
        }
        assert_eq!(spent_ms, 100 + 10_000 / SHARE);
    }
}
