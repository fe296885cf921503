//! The interval in view, and its mapping to the screen.

use emath::Rangef;
use std::ops::{Range, RangeInclusive};

/// An `f64` resolves a hundredth of a nanosecond a day into a run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct View {
    pub start_ns: f64,
    pub span_ns: f64,
}

impl View {
    pub const MIN_SPAN_NS: f64 = 20.0;

    /// Shows `times`, with `margin` times their length on each side.
    pub fn around(times: Range<i64>, margin: f64) -> Self {
        let (start, end) = (times.start as f64, times.end as f64);
        let span_ns = ((end - start) * (1.0 + 2.0 * margin)).max(Self::MIN_SPAN_NS);
        Self {
            start_ns: (start + end - span_ns) / 2.0,
            span_ns,
        }
    }

    /// Shows a step, and just enough of its neighbours to see where it ends.
    pub fn of_step(times: Range<i64>) -> Self {
        Self::around(times, 0.03)
    }

    pub fn end_ns(&self) -> f64 {
        self.start_ns + self.span_ns
    }

    pub fn times(&self) -> RangeInclusive<i64> {
        self.start_ns.floor() as i64..=self.end_ns().ceil() as i64
    }
}

/// Converts between times and horizontal positions.
#[derive(Debug, Clone, Copy)]
pub struct Scale {
    pub view: View,
    pub xs: Rangef,
    points_per_ns: f64,
}

impl Scale {
    pub fn new(view: View, xs: Rangef) -> Self {
        Self {
            view,
            xs,
            points_per_ns: f64::from(xs.span().max(1.0)) / view.span_ns,
        }
    }

    /// Far-off times stop a little outside the plot, where an `f32` is still exact.
    #[inline]
    pub fn x(&self, time_ns: i64) -> f32 {
        let offset = ((time_ns as f64 - self.view.start_ns) * self.points_per_ns) as f32;
        self.xs.min + offset.clamp(-64.0, self.xs.span().max(0.0) + 64.0)
    }

    pub fn time_ns(&self, x: f32) -> f64 {
        self.view.start_ns + self.ns_in(x - self.xs.min)
    }

    pub fn ns_in(&self, points: f32) -> f64 {
        f64::from(points) / self.points_per_ns
    }
}
