//! The part of the run that the user asked to record.

use crate::config::config;
use crate::{clock, guard, journal};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use streamscope_format::{GapReason, Record};

static IS_WHOLE_RUN: LazyLock<bool> = LazyLock::new(|| {
    let config = config();
    config.start_at_ns.is_none()
        && config.duration_ns.is_none()
        && !config.profiler_api
        && config.nvtx_range.is_none()
});
static STATE: Mutex<State> = Mutex::new(State {
    triggers: 0,
    first_opened_ns: None,
    closed_at_ns: None,
});
static IS_PROFILING: AtomicBool = AtomicBool::new(false);
static LATEST_CORRELATION: AtomicI64 = AtomicI64::new(-1);
/// As [`streamscope_format::settings::WINDOW_SIGN`] describes it.
#[unsafe(no_mangle)]
static STREAMSCOPE_WINDOW: [AtomicI64; 2] = [const { AtomicI64::new(0) }; 2];

struct State {
    /// Open NVTX ranges of the chosen name, plus one between `cudaProfilerStart` and `Stop`.
    triggers: u32,
    first_opened_ns: Option<i64>,
    closed_at_ns: Option<i64>,
}

#[inline]
pub fn is_open() -> bool {
    *IS_WHOLE_RUN || update(0)
}

pub fn profiler_switched(is_on: bool) {
    if config().profiler_api && IS_PROFILING.swap(is_on, Relaxed) != is_on {
        update(if is_on { 1 } else { -1 });
    }
}

/// Tells of an NVTX range that begins or ends.
pub fn range_switched(name: &str, begins: bool) {
    if config().nvtx_range.as_deref() == Some(name) {
        update(if begins { 1 } else { -1 });
    }
}

/// Tells of a recorded call, whose device work is wanted even if it runs after the window.
#[inline]
pub fn keep_spans_of(correlation: i64) {
    if !*IS_WHOLE_RUN {
        LATEST_CORRELATION.fetch_max(correlation, Relaxed);
    }
}

pub fn wants_span(correlation: i64) -> bool {
    *IS_WHOLE_RUN || correlation <= LATEST_CORRELATION.load(Relaxed) || update(0)
}

fn update(trigger_change: i32) -> bool {
    let (config, mut state) = (config(), guard::lock(&STATE));
    let now_ns = clock::now_ns();
    state.triggers = state.triggers.saturating_add_signed(trigger_change);
    let is_triggered = state.triggers > 0 || !(config.profiler_api || config.nvtx_range.is_some());
    let mut is_open = is_triggered && config.start_at_ns.is_none_or(|start_ns| now_ns >= start_ns);
    let is_first = state.first_opened_ns.is_none();
    if is_open {
        let by_clock = config.start_at_ns.filter(|_| state.triggers == 0);
        let opened_ns = *state
            .first_opened_ns
            .get_or_insert(by_clock.unwrap_or(now_ns));
        is_open = config
            .duration_ns
            .is_none_or(|duration_ns| now_ns - opened_ns < duration_ns);
    }
    let [pid, open_until_ns] = &STREAMSCOPE_WINDOW;
    let span = state.first_opened_ns.zip(config.duration_ns);
    let end_ns = span.map_or(i64::MAX, |(from_ns, length_ns)| {
        from_ns.saturating_add(length_ns)
    });
    let until_ns = if is_open { end_ns } else { 0 };
    if open_until_ns.swap(until_ns, Relaxed) != until_ns {
        pid.store(std::process::id().into(), Relaxed);
    }
    let gap = |start_ns, end_ns| {
        journal::define(Record::Gap {
            reason: GapReason::Window,
            start_ns,
            end_ns,
        })
    };
    match (is_open, state.closed_at_ns) {
        (true, Some(start_ns)) => {
            gap(start_ns, now_ns);
            state.closed_at_ns = None;
        }
        (false, None) => gap(
            *state.closed_at_ns.insert(if is_first { 0 } else { now_ns }),
            i64::MAX,
        ),
        _ => {}
    }
    is_open
}
