//! Zooming and panning.

use crate::scene::View;

const FLIGHT_SECONDS: f32 = 0.28;

/// The stretch of time in view, and its glide to another.
pub struct Camera {
    pub view: View,
    whole: View,
    flight: Option<Flight>,
}

struct Flight {
    from: View,
    to: View,
    progress: f32,
}

impl Camera {
    pub fn new(whole: View) -> Self {
        Self {
            view: whole,
            whole,
            flight: None,
        }
    }

    /// For another load of the run, in which each time is `shift_ns` later.
    pub fn set_whole(&mut self, whole: View, shift_ns: i64) {
        let is_at_whole = self.destination() == self.whole;
        self.whole = whole;
        let flight = self
            .flight
            .iter_mut()
            .flat_map(|f| [&mut f.from, &mut f.to]);
        (flight.chain([&mut self.view])).for_each(|view| view.start_ns += shift_ns as f64);
        if is_at_whole && self.flight.is_none() {
            self.view = whole;
        }
    }

    /// Some of the run always stays in view.
    fn limited(&self, view: View) -> View {
        let span_ns = (view.span_ns).clamp(View::MIN_SPAN_NS, self.whole.span_ns * 1.5);
        let start_ns = view.start_ns + (view.span_ns - span_ns) / 2.0;
        let (first, last) = (self.whole.start_ns, self.whole.end_ns());
        View {
            start_ns: start_ns.clamp(first - span_ns / 2.0, last - span_ns / 2.0),
            span_ns,
        }
    }

    pub fn jump_to(&mut self, view: View) {
        (self.view, self.flight) = (self.limited(view), None);
    }

    pub fn fly_to(&mut self, view: View) {
        self.flight = Some(Flight {
            from: self.view,
            to: self.limited(view),
            progress: 0.0,
        });
    }

    pub fn show_whole(&mut self) {
        self.fly_to(self.whole);
    }

    /// By a share of the view's width.
    pub fn pan(&mut self, share: f32) {
        let start_ns = self.view.start_ns + self.view.span_ns * f64::from(share);
        self.jump_to(View {
            start_ns,
            ..self.view
        });
    }

    /// The time at `pivot`, a share of the view's width, stays where it is.
    pub fn zoom(&mut self, factor: f32, pivot: f32) {
        let span_ns = self.view.span_ns / f64::from(factor);
        let span_ns = self
            .limited(View {
                span_ns,
                ..self.view
            })
            .span_ns;
        let start_ns = self.view.start_ns + (self.view.span_ns - span_ns) * f64::from(pivot);
        self.jump_to(View { start_ns, span_ns });
    }

    pub fn destination(&self) -> View {
        self.flight.as_ref().map_or(self.view, |flight| flight.to)
    }

    pub fn is_flying(&self) -> bool {
        self.flight.is_some()
    }

    pub fn advance(&mut self, seconds: f32) {
        let Some(Flight { from, to, progress }) = &mut self.flight else {
            return;
        };
        *progress += seconds / FLIGHT_SECONDS;
        if *progress >= 1.0 {
            (self.view, self.flight) = (*to, None);
            return;
        }
        // The zoom changes at an even rate, about the one time that both views have in one place.
        let eased = f64::from(emath::easing::cubic_in_out(*progress));
        let ratio = to.span_ns / from.span_ns;
        let span_ns = from.span_ns * ratio.powf(eased);
        let moved = match (ratio - 1.0).abs() < 1e-3 {
            true => eased,
            false => (span_ns - from.span_ns) / (to.span_ns - from.span_ns),
        };
        let start_ns = from.start_ns + (to.start_ns - from.start_ns) * moved;
        self.view = View { start_ns, span_ns };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zooming_from_an_hour_to_nanoseconds_keeps_the_time_under_the_pointer() {
        let mut camera = Camera::new(View::around(0..3_600_000_000_000, 0.0));
        (0..200).for_each(|_| camera.zoom(1.2, 0.75));
        assert_eq!(camera.view.span_ns, View::MIN_SPAN_NS);
        let under_pointer = camera.view.start_ns + 0.75 * camera.view.span_ns;
        assert!((under_pointer - 2.7e12).abs() < 0.1, "{under_pointer}");
    }
}
