//! When the window is open, from the flags, the program's triggers and the launcher's switch.

use crate::config::Config;
use std::ops::Range;
use streamscope_format::switch::Position;
use streamscope_format::{GapReason, Record};

/// What decides whether the window is open.
pub struct State {
    start_at_ns: Option<i64>,
    duration_ns: Option<i64>,
    needs_trigger: bool,
    /// Open NVTX ranges of the chosen name, plus one between `cudaProfilerStart` and `Stop`.
    triggers: u32,
    /// Once the switch has been thrown, it alone opens and closes the window.
    position: Position,
    /// The duration counts from here.
    opened_ns: Option<i64>,
    closed_at_ns: Option<i64>,
    has_been_open: bool,
}

const UNTOUCHED: Position = Position(0);

impl State {
    pub fn new(config: &Config, position: Option<Position>) -> Self {
        let needs_trigger = config.profiler_api || config.nvtx_range.is_some();
        let mut state = Self::of(config.start_at_ns, config.duration_ns, needs_trigger);
        state.obey(position);
        state
    }

    fn of(start_at_ns: Option<i64>, duration_ns: Option<i64>, needs_trigger: bool) -> Self {
        Self {
            start_at_ns,
            duration_ns,
            needs_trigger,
            triggers: 0,
            position: UNTOUCHED,
            opened_ns: None,
            closed_at_ns: None,
            has_been_open: false,
        }
    }

    pub fn is_whole_run(&self) -> bool {
        self.position == UNTOUCHED
            && !self.needs_trigger
            && self.start_at_ns.or(self.duration_ns).is_none()
    }

    pub fn trigger(&mut self, begins: bool) {
        self.triggers = (self.triggers).saturating_add_signed(if begins { 1 } else { -1 });
    }

    /// Each request to start has the whole duration.
    pub fn obey(&mut self, position: Option<Position>) {
        if let Some(position) = position.filter(|&new| new != self.position) {
            (self.position, self.opened_ns) = (position, None);
        }
    }

    fn end_ns(&self) -> i64 {
        let span = self.opened_ns.zip(self.duration_ns);
        span.map_or(i64::MAX, |(from_ns, length_ns)| {
            from_ns.saturating_add(length_ns)
        })
    }

    /// No trigger can open it any more.
    pub fn is_spent(&self, now_ns: i64) -> bool {
        self.position != UNTOUCHED || now_ns >= self.end_ns()
    }

    fn is_asked_for(&self, time_ns: i64) -> bool {
        if self.position != UNTOUCHED {
            return self.position.is_on();
        }
        (self.triggers > 0 || !self.needs_trigger) && self.start_at_ns <= Some(time_ns)
    }

    /// Whether the clock alone will open it then.
    pub fn opens_in(&self, times_ns: Range<i64>) -> bool {
        !self.is_asked_for(times_ns.start) && self.is_asked_for(times_ns.end)
    }

    /// Whether it will have been open by `time_ns` and not run out, with the switch at `position`.
    pub fn is_due(&self, position: Option<Position>, time_ns: i64) -> bool {
        match position.filter(|&new| new != self.position) {
            Some(thrown) => thrown.is_on() || self.closed_at_ns.is_none(),
            None => self.is_asked_for(time_ns) && (self.opened_ns.is_none() || self.is_open()),
        }
    }

    fn is_open(&self) -> bool {
        self.closed_at_ns.is_none()
    }

    /// Until when it is open, or 0, and the record of a gap that has just begun or ended.
    pub fn advance(&mut self, now_ns: i64) -> (i64, Option<Record>) {
        let is_asked_for = self.is_asked_for(now_ns);
        if is_asked_for {
            let is_by_clock = self.triggers == 0 && self.position == UNTOUCHED;
            let by_clock = self.start_at_ns.filter(|_| is_by_clock);
            self.opened_ns.get_or_insert(by_clock.unwrap_or(now_ns));
        }
        let is_open = is_asked_for && now_ns < self.end_ns();
        let gap = match (is_open, self.closed_at_ns) {
            (true, Some(_)) => self.closed_at_ns.take().zip(Some(now_ns)),
            (false, None) => {
                let start_ns = if self.has_been_open { now_ns } else { 0 };
                Some((*self.closed_at_ns.insert(start_ns), i64::MAX))
            }
            _ => None,
        };
        self.has_been_open |= is_open;
        let gap = gap.map(|(start_ns, end_ns)| Record::Gap {
            reason: GapReason::Window,
            start_ns,
            end_ns,
        });
        (if is_open { self.end_ns() } else { 0 }, gap)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gap(start_ns: i64, end_ns: i64) -> Option<Record> {
        Some(Record::Gap {
            reason: GapReason::Window,
            start_ns,
            end_ns,
        })
    }

    #[test]
    fn each_request_to_start_has_the_whole_duration() {
        let mut state = State::of(None, Some(10), false);
        state.obey(Some(Position(1)));
        assert_eq!(state.advance(5), (0, gap(0, i64::MAX)));
        assert!(!state.is_due(Some(Position(1)), 99) && state.is_due(Some(Position(2)), 6));
        state.obey(Some(Position(2)));
        assert_eq!(state.advance(20), (30, gap(0, 20)));
        assert_eq!(state.advance(31), (0, gap(31, i64::MAX)));
        assert!(!state.is_due(Some(Position(2)), 32));
        state.obey(Some(Position(4)));
        assert_eq!(state.advance(50), (60, gap(31, 50)));
    }

    #[test]
    fn a_request_goes_before_a_trigger() {
        let mut state = State::of(None, None, true);
        state.obey(Some(Position(2)));
        assert_eq!(state.advance(1), (i64::MAX, None));
        state.obey(Some(Position(3)));
        state.trigger(true);
        assert_eq!(state.advance(2), (0, gap(2, i64::MAX)));
    }

    #[test]
    fn a_delay_is_seen_coming_and_its_duration_counts_from_the_time_asked_for() {
        let mut state = State::of(Some(100), Some(10), false);
        assert_eq!(state.advance(5).0, 0);
        assert!(!state.opens_in(5..50) && state.opens_in(60..105));
        assert!(!state.is_due(None, 50) && state.is_due(None, 105));
        assert_eq!(state.advance(104), (110, gap(0, 104)));
    }
}
