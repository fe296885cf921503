//! The ruler, its grid, and a measured range.

use super::{DrawList, Font, Scale, Scene, text_on};
use emath::{Align, Rangef, Rect, pos2, vec2};
use streamscope_trace::units::duration;

const FONT: Font = Font::Mono(10.5);
const LEAST_TICK_SPACING: f32 = 92.0;

/// Zoomed in, ticks count from a round `base_ns`, so that their labels stay short.
pub struct Ruler {
    /// With times counted from the ruler's origin.
    scale: Scale,
    base_ns: i64,
    step_ns: i64,
    ticks_ns: Vec<i64>,
}

impl Ruler {
    pub fn new(scale: Scale, origin_ns: i64) -> Self {
        let mut view = scale.view;
        view.start_ns -= origin_ns as f64;
        let scale = Scale::new(view, scale.xs);
        let least_ns = scale.ns_in(LEAST_TICK_SPACING);
        let mut steps = (0..18).flat_map(|power| [1, 2, 5].map(|n| n * 10i64.pow(power)));
        let step_ns = (steps.find(|&step| step as f64 >= least_ns)).unwrap_or(i64::MAX / 8);
        let times = scale.view.times();
        let mut units = [1_000, 1_000_000].into_iter();
        let unit_ns = units.find(|&unit| unit as f64 >= scale.view.span_ns);
        let ticks = times.start().div_euclid(step_ns)..=times.end().div_euclid(step_ns);
        Self {
            scale,
            base_ns: unit_ns.map_or(0, |unit| times.start().max(&0) / unit * unit),
            step_ns,
            ticks_ns: ticks.map(|tick| tick.saturating_mul(step_ns)).collect(),
        }
    }

    fn label(&self, tick_ns: i64) -> String {
        let sign = if self.base_ns > 0 { "+" } else { "" };
        format!("{sign}{}", exact_time(tick_ns - self.base_ns))
    }
}

/// With every digit that it needs, in groups of three: `1.204 35 s`.
pub fn exact_time(ns: i64) -> String {
    let units = [(9, "s"), (6, "ms"), (3, "µs")];
    let magnitude = ns.unsigned_abs();
    let unit = units.into_iter().find(|&(d, _)| magnitude >= 10u64.pow(d));
    let Some((digits, unit)) = unit else {
        return if ns == 0 {
            "0".into()
        } else {
            format!("{ns} ns")
        };
    };
    let (size, width) = (10u64.pow(digits), digits as usize);
    let mut text = format!("{}{}", if ns < 0 { "-" } else { "" }, magnitude / size);
    let fraction = format!("{:0width$}", magnitude % size);
    for (place, digit) in fraction.trim_end_matches('0').chars().enumerate() {
        text.extend((place % 3 == 0).then_some(if place == 0 { '.' } else { ' ' }));
        text.push(digit);
    }
    format!("{text} {unit}")
}

impl Scene<'_> {
    pub(super) fn draw_grid(&self, ruler: &Ruler, list: &mut DrawList) {
        let ys = self.layout.body.y_range();
        list.clip(self.layout.plot(ys));
        for &tick_ns in &ruler.ticks_ns {
            list.vertical_rule(ruler.scale.x(tick_ns), ys, self.palette.grid);
        }
    }

    pub(super) fn draw_ruler(&self, ruler: &Ruler, list: &mut DrawList) {
        let (layout, palette) = (self.layout, self.palette);
        let (rect, y) = (layout.ruler, layout.ruler.center().y);
        list.clip(layout.whole);
        list.fill(rect.union(layout.flags), 0.0, palette.panel);
        for y in [rect.top(), layout.flags.bottom() - 1.0] {
            list.horizontal_rule(rect.x_range(), y, palette.border);
        }
        if ruler.base_ns > 0 {
            let (at, base) = (pos2(layout.plot_xs.min - 8.0, y), exact_time(ruler.base_ns));
            list.text(at, Align::Max, base, FONT, palette.text);
        }
        list.clip(layout.plot(rect.y_range()));
        let view = ruler.scale.view;
        let spacing = (ruler.step_ns as f64 / self.scale.ns_in(1.0)) as f32;
        for &tick_ns in &ruler.ticks_ns {
            let x = self.scale.xs.min
                + ((tick_ns as f64 - view.start_ns) / self.scale.ns_in(1.0)) as f32;
            let short = Rangef::new(rect.bottom() - 3.0, rect.bottom());
            for fifth in 1..5 {
                list.vertical_rule(x + spacing * fifth as f32 / 5.0, short, palette.border);
            }
            let tall = Rangef::new(rect.top() + 5.0, rect.bottom());
            list.vertical_rule(x, tall, palette.faded(palette.weak, 0.6));
            let label = ruler.label(tick_ns);
            if x >= layout.plot_xs.min - 1.0 && x + 5.0 + FONT.width(&label) <= rect.right() {
                list.text(pos2(x + 5.0, y), Align::Min, label, FONT, palette.weak);
            }
        }
    }

    pub(super) fn draw_measurement(&self, list: &mut DrawList) {
        let Some(range) = &self.emphasis.measured else {
            return;
        };
        let (layout, accent) = (self.layout, self.palette.accent);
        let xs = Rangef::new(self.scale.x(range.start), self.scale.x(range.end));
        let ys = Rangef::new(layout.ruler.top(), layout.body.bottom());
        list.clip(layout.plot(ys));
        list.fill(
            Rect::from_x_y_ranges(xs, ys),
            0.0,
            accent.gamma_multiply(0.11),
        );
        list.vertical_rule(xs.min, ys, accent);
        list.vertical_rule(xs.max, ys, accent);
        let label = duration(range.end - range.start);
        let center = xs.intersection(layout.plot_xs).center();
        let size = vec2(FONT.width(&label) + 14.0, 17.0);
        let pill = Rect::from_center_size(pos2(center, layout.ruler.center().y), size);
        list.fill(pill, 8.0, accent);
        list.text(pill.center(), Align::Center, label, FONT, text_on(accent));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::View;

    fn labels(start_ns: f64, span_ns: f64) -> (String, Vec<String>) {
        let scale = Scale::new(View { start_ns, span_ns }, Rangef::new(0.0, 400.0));
        let ruler = Ruler::new(scale, 0);
        let labels = ruler.ticks_ns.iter().map(|&tick| ruler.label(tick));
        (exact_time(ruler.base_ns), labels.collect())
    }

    #[test]
    fn ticks_are_round_and_count_from_a_base_when_zoomed_in() {
        assert_eq!(labels(0.0, 2e9).1, ["0", "500 ms", "1 s", "1.5 s", "2 s"]);
        let (base, ticks) = labels(3_600_123_456_700.0, 20.0);
        assert_eq!(base, "3600.123 456 s");
        assert_eq!(ticks[..2], ["+700 ns", "+705 ns"]);
        assert_eq!(labels(-3e3, 8e3).1[..3], ["-4 µs", "-2 µs", "0"]);
    }
}
