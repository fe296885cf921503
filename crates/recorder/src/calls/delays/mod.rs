//! The delays of `provoke`. Nothing but delays is added, so CUDA allows every order that comes of them.
//!
//! A stream is delayed as `check` holds one: it waits for a word in host memory, which a thread of
//! ours raises in good time whatever the program does.

mod call;
mod graphs;
mod points;
mod random;
mod staging;
mod trial;
mod words;

pub(super) use call::Callback;

use crate::{clock, guard, journal};
use points::Counter;
use random::Dice;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;
use streamscope_format::NoticeKind;
use streamscope_format::schedule::{self, Schedule};
use trial::Running;

const TICK: Duration = Duration::from_micros(500);
/// A longer gap between two ticks was spent stopped, as in a debugger, and uses up no patience.
const LONGEST_TICK_NS: i64 = 50_000_000;

/// The schedule of this process.
pub struct Delays {
    trials: Vec<Running>,
    counter: Counter,
    dice: Option<Dice>,
}

static DELAYS: OnceLock<Delays> = OnceLock::new();

#[inline]
pub fn get() -> Option<&'static Delays> {
    DELAYS.get()
}

/// Takes up the launcher's schedule, if there is one.
pub fn start() {
    if let Some(folder) = std::env::var_os(schedule::FOLDER)
        && let Err(error) = start_from(folder.into())
    {
        let text = format!("nothing is delayed, as the schedule could not be taken up: {error}");
        journal::notice(NoticeKind::Failure, text);
    }
}

fn start_from(folder: PathBuf) -> std::io::Result<()> {
    let bytes = std::fs::read(folder.join(schedule::FILE))?;
    let schedule = Schedule::from_bytes(&bytes).ok_or(std::io::ErrorKind::InvalidData)?;
    let trials = schedule.trials.iter().enumerate();
    let trials = trials.map(|(index, trial)| Running::new(index, trial.clone(), folder.clone()));
    let delays = Delays {
        trials: trials.collect::<Result<_, _>>()?,
        dice: schedule.seed.map(Dice::new).transpose()?,
        counter: Counter::new(schedule),
    };
    // No stream is held unless the thread that lets it go is there.
    guard::spawn("sscope-delays", || DELAYS.wait().keep_time())?;
    DELAYS.get_or_init(|| delays);
    Ok(())
}

impl Delays {
    fn keep_time(&self) {
        let mut last_ns = clock::now_ns();
        loop {
            std::thread::sleep(TICK);
            let now_ns = clock::now_ns();
            let passed_ns = (now_ns - std::mem::replace(&mut last_ns, now_ns)).min(LONGEST_TICK_NS);
            self.trials.iter().for_each(|trial| trial.tick(passed_ns));
            self.dice.iter().for_each(|dice| dice.tick(now_ns));
        }
    }

    /// The call has been decoded, and the driver has yet to see it.
    ///
    /// # Safety
    /// The callback's parameters are those of its entry point.
    #[inline(never)]
    pub(super) unsafe fn enter(&self, callback: &Callback) {
        if let Some(dice) = &self.dice
            && callback.entry_point.on_entry.is_some()
        {
            return dice.roll(callback);
        }
        // SAFETY: the caller's promise.
        unsafe {
            graphs::splice(&self.trials, callback);
            for (trial, part) in self.counter.enter(callback.entry_point.name) {
                self.trials[trial].enter(part, callback);
            }
        }
    }

    /// The call is about to return, and has not been decoded again yet.
    #[inline(never)]
    pub(super) fn leave(&self, callback: &Callback) {
        graphs::restore(callback);
    }

    /// The call has been written down.
    #[inline(never)]
    pub(super) fn left(&self, callback: &Callback) {
        for (trial, part) in self.counter.leave(callback.entry_point.name) {
            self.trials[trial].leave(part, callback);
        }
    }
}
