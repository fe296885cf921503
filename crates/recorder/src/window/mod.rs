//! The part of the run that the user asked to record.
//!
//! The recorder is *armed* from just before the window opens until a little after it has closed.
//! At other times it keeps only what a later window cannot be understood without.

mod state;
mod switch;

use crate::config::config;
use crate::{clock, guard, journal};
use state::State;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, OnceLock};

/// A window that opens at every step would otherwise pay for arming each time.
const LINGER_NS: i64 = 1_000_000_000;
/// Several of the writer's periods, so that a delay finds the recorder armed.
const WARNING_NS: i64 = 500_000_000;

static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
    let state = State::new(config(), switch::read());
    IS_BOUNDED.store(!state.is_whole_run(), Relaxed);
    Mutex::new(state)
});
static IS_BOUNDED: AtomicBool = AtomicBool::new(false);
/// It is closed, and the clock alone will not open it before the next [`tick`].
static STAYS_CLOSED: AtomicBool = AtomicBool::new(false);
static IS_PROFILING: AtomicBool = AtomicBool::new(false);
static LATEST_CORRELATION: AtomicI64 = AtomicI64::new(-1);
/// As [`streamscope_format::settings::WINDOW_SIGN`] describes it.
#[unsafe(no_mangle)]
static STREAMSCOPE_WINDOW: [AtomicI64; 2] = [const { AtomicI64::new(0) }; 2];

/// When there was last a reason to be armed. It is held while the back end is told.
static WANTED_NS: Mutex<i64> = Mutex::new(0);
static IS_ARMED: AtomicBool = AtomicBool::new(false);
static FOLLOWER: OnceLock<fn(bool)> = OnceLock::new();

#[inline]
pub fn is_open() -> bool {
    match STREAMSCOPE_WINDOW[1].load(Relaxed) {
        i64::MAX => true,
        0 => !STAYS_CLOSED.load(Relaxed) && update(|_| ()),
        until_ns => clock::now_ns() < until_ns || update(|_| ()),
    }
}

/// While it is not, hooks that cost the program time should be off.
#[inline]
pub fn is_armed() -> bool {
    IS_ARMED.load(Relaxed) || is_open()
}

/// `follow` is told whether the recorder is armed: now, before a window opens, and at each [`rest`].
pub fn set_follower(follow: fn(bool)) {
    let _one_at_a_time = guard::lock(&WANTED_NS);
    IS_ARMED.store(is_armed(), Relaxed);
    FOLLOWER.get_or_init(|| follow)(IS_ARMED.load(Relaxed));
}

fn arm() {
    let mut wanted_ns = guard::lock(&WANTED_NS);
    *wanted_ns = clock::now_ns();
    if !IS_ARMED.swap(true, Relaxed) {
        FOLLOWER.get().into_iter().for_each(|follow| follow(true));
    }
}

/// Disarms, unless a window is near. The back end calls it when it has all of the last one's work.
pub fn rest() {
    let wanted_ns = guard::lock(&WANTED_NS);
    let is_wanted = is_open() || clock::now_ns() - *wanted_ns < LINGER_NS;
    // A call that began in the window may yet submit work, which must be timed.
    if !is_wanted && !journal::has_call_in_progress() {
        IS_ARMED.store(false, Relaxed);
        FOLLOWER.get().into_iter().for_each(|follow| follow(false));
    }
}

/// Follows the clock and the launcher's switch. The writer calls it in each period.
pub fn tick() {
    let position = switch::read();
    let is_due = guard::lock(&STATE).is_due(position, clock::now_ns() + WARNING_NS);
    if is_due {
        arm();
    }
    update(|state| state.obey(position));
    switch::answer(position);
}

pub fn profiler_switched(is_on: bool) {
    if config().profiler_api && IS_PROFILING.swap(is_on, Relaxed) != is_on {
        trigger(is_on);
    }
}

/// Tells of an NVTX range that begins or ends.
pub fn range_switched(name: &str, begins: bool) {
    if config().nvtx_range.as_deref() == Some(name) {
        trigger(begins);
    }
}

fn trigger(begins: bool) {
    let is_spent = guard::lock(&STATE).is_spent(clock::now_ns());
    if !is_spent {
        arm();
    }
    update(|state| state.trigger(begins));
}

/// Tells of a recorded call, whose device work is wanted even if it runs after the window.
#[inline]
pub fn keep_spans_of(correlation: i64) {
    if IS_BOUNDED.load(Relaxed) {
        LATEST_CORRELATION.fetch_max(correlation, Relaxed);
    }
}

pub fn wants_span(correlation: i64) -> bool {
    !IS_BOUNDED.load(Relaxed) || correlation <= LATEST_CORRELATION.load(Relaxed) || is_open()
}

#[cold]
#[inline(never)]
fn update(change: impl FnOnce(&mut State)) -> bool {
    let mut state = guard::lock(&STATE);
    change(&mut state);
    let now_ns = clock::now_ns();
    let (until_ns, gap) = state.advance(now_ns);
    gap.into_iter().for_each(journal::define);
    let [pid, open_until_ns] = &STREAMSCOPE_WINDOW;
    if open_until_ns.swap(until_ns, Relaxed) != until_ns || until_ns != 0 {
        pid.store(std::process::id().into(), Relaxed);
    }
    // Without a writer there is no tick.
    let horizon_ns = match journal::is_started() {
        true => now_ns + WARNING_NS,
        false => i64::MAX,
    };
    STAYS_CLOSED.store(
        until_ns == 0 && !state.opens_in(now_ns..horizon_ns),
        Relaxed,
    );
    until_ns != 0
}
