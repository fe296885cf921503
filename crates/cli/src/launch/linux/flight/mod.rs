//! The flight recorder of `--keep-last`.
//!
//! The program's processes and the sampler write their chunks as ever, but to a spool in memory.
//! The launcher moves those into a [`ring`], so that it outlives any crash of the program. What
//! leaves the ring is folded into a [`prologue`]. [`health`] and [`slow_steps`] say when to save.

mod health;
mod prologue;
mod ring;
mod slow_steps;

use super::memory_file::MemoryFile;
pub use health::is_running;

use health::Health;
use ring::Ring;
use slow_steps::SlowSteps;
use std::io::{self, Write};
use std::time::Duration;
use streamscope_format::{Chunks, Trigger};
use streamscope_sampler::now_ns;

const SECOND_NS: i64 = 1_000_000_000;
const DEFAULT_MAX_BYTES: u64 = 1 << 30;
/// The ring holds this much more than is asked for, since a slow step is noticed a little later.
const SPARE_NS: i64 = 3 * SECOND_NS;

/// What the user asked of the flight recorder.
#[derive(Clone, Copy)]
pub struct Plan {
    pub keep: Duration,
    pub max_bytes: Option<u64>,
    pub hang_after: Option<Duration>,
    pub slow_factor: f64,
}

/// The last part of a run, and what is known of how the run is going.
pub struct Flight {
    keep_ns: i64,
    spool: MemoryFile,
    /// The spool's bytes before this have been moved into the ring.
    read_bytes: u64,
    ring: Ring,
    health: Health,
    slow_steps: SlowSteps,
}

/// Why to save, and from when.
pub struct Occasion {
    pub trigger: Trigger,
    /// The time to keep counts back from here.
    pub since_ns: i64,
}

impl Flight {
    pub fn new(plan: Plan, spool: MemoryFile) -> Self {
        let usual_patience = (plan.keep / 2).clamp(Duration::from_secs(2), Duration::from_secs(10));
        let keep_ns = plan.keep.as_nanos() as i64;
        Self {
            keep_ns,
            spool,
            read_bytes: 0,
            ring: Ring::new(
                keep_ns + SPARE_NS,
                plan.max_bytes.unwrap_or(DEFAULT_MAX_BYTES),
            ),
            health: Health::new(plan.hang_after.unwrap_or(usual_patience).as_nanos() as i64),
            slow_steps: SlowSteps::new(plan.slow_factor),
        }
    }

    /// Moves the chunks that have been written into the ring.
    pub fn take_in(&mut self) -> io::Result<()> {
        let bytes = self.spool.read_from(self.read_bytes)?;
        let mut whole_bytes = bytes.len();
        for item in Chunks::new(&bytes) {
            match item {
                Ok(chunk) => {
                    let time_ns = self.health.read(&chunk).unwrap_or_else(now_ns);
                    self.ring.push(&chunk, time_ns, self.health.worked_ns());
                }
                Err(damage) if damage.is_tail => whole_bytes = damage.offset,
                Err(_) => {}
            }
        }
        self.read_bytes += whole_bytes as u64;
        self.ring.make_room(self.health.worked_ns());
        self.spool.release_before(self.read_bytes)
    }

    /// Each occasion is given once.
    pub fn occasion(&mut self) -> Option<Occasion> {
        let usual_step_ns = self.slow_steps.usual_ns();
        (self.health.occasion(usual_step_ns))
            .or_else(|| self.slow_steps.occasion(&self.ring, &self.health))
    }

    /// A program that hangs, idles or has ended is kept from before its last work.
    pub fn last_work_ns(&self) -> i64 {
        self.health.last_progress_ns().unwrap_or_else(now_ns)
    }

    /// Writes the chunks from the time to keep before `since_ns` on, and what they need.
    pub fn write(&self, since_ns: i64, file: &mut dyn Write) -> io::Result<()> {
        let mut place = self.ring.oldest();
        self.ring.advance(&mut place, since_ns - self.keep_ns);
        self.ring.write_from(&place, |_| true, file)
    }
}
