//! The strip that shows the whole run, and where in it the view is.

use super::columns::Columns;
use super::{DrawList, Font, Scale, Scene, Shape, View};
use crate::index::{Annotations, Kind, Model, Timeline, Usage};
use ecolor::Color32;
use emath::{Align, Rangef, Rect, pos2};
use streamscope_analysis::Analysis;
use streamscope_trace::Trace;
use streamscope_trace::units::duration;

const BINS: usize = 960;

/// How busy threads and streams were through the run, from 0 to 1.
#[derive(Debug)]
pub struct Overview {
    pub whole: View,
    title: &'static str,
    pub length_ns: i64,
    host: Vec<f32>,
    device: Vec<f32>,
}

impl Overview {
    pub fn new(trace: &Trace, timeline: &Timeline) -> Self {
        let model = Model {
            trace,
            timeline,
            analysis: &Analysis::default(),
            annotations: &Annotations::default(),
            usage: &Usage::default(),
            prediction: None,
        };
        // An excerpt also has the calls, from long before, that made its streams and buffers.
        let windows = trace.excerpt.iter().flat_map(|excerpt| &excerpt.windows);
        let from_ns = windows.map(|window| window.start).min().unwrap_or(i64::MIN);
        let start_ns = from_ns.clamp(timeline.start_ns, timeline.end_ns - 1);
        let whole = View::around(start_ns..timeline.end_ns, 0.015);
        let [host, device] = [true, false].map(|of_threads| {
            let mut columns = Columns::new(whole, BINS);
            let lanes = timeline
                .lanes
                .iter()
                .filter(|l| l.is_thread() == of_threads);
            for track in lanes.filter_map(|lane| lane.main_track()) {
                let (extents, merge_ns) = (model.extents(track.role), columns.merge_ns() / 3);
                // A hair of coverage, so that the shortest span still shows.
                track.rows[0].walk(whole.times(), merge_ns, extents, |piece| {
                    let mut piece = *piece;
                    piece.busy_ns = piece.busy_ns.max(1.0);
                    columns.add(&piece, Color32::WHITE);
                });
            }
            let peak = columns.coverage().fold(1.0, f32::max);
            columns.coverage().map(|busy| busy / peak).collect()
        });
        Self {
            whole,
            title: match &trace.excerpt {
                Some(excerpt) if excerpt.windows.first().is_some_and(|w| w.start > 0) => {
                    "Part of the run"
                }
                _ => "Whole run",
            },
            length_ns: timeline.end_ns - start_ns,
            host,
            device,
        }
    }
}

impl Scene<'_> {
    pub fn overview_scale(&self) -> Scale {
        Scale::new(self.overview.whole, self.layout.plot_xs)
    }

    pub(super) fn draw_overview(&self, list: &mut DrawList) {
        let (layout, palette) = (self.layout, self.palette);
        let (rect, scale) = (
            layout.plot(layout.overview.y_range()),
            self.overview_scale(),
        );
        list.clip(layout.overview);
        list.fill(layout.overview, 0.0, palette.panel);
        let at = pos2(layout.whole.left() + 10.0, rect.center().y);
        let label = format!(
            "{}, {}",
            self.overview.title,
            duration(self.overview.length_ns)
        );
        list.text(at, Align::Min, label, Font::Sans(12.0), palette.weak);

        list.clip(rect);
        let rows = [
            (&self.overview.host, Kind::RuntimeCall, 9.0, 15.0),
            (&self.overview.device, Kind::Kernel, 17.0, 26.0),
        ];
        for (bins, kind, top, bottom) in rows {
            let color = palette.fill(kind.into());
            let shade = |&busy: &f32| match busy > 0.0 {
                true => color.gamma_multiply(0.4 + 0.1 * (busy * 6.0).round()),
                false => Color32::TRANSPARENT,
            };
            // Where there are fewer pixels than bins, each takes the busiest of its own.
            let count = ((rect.width() * self.pixels_per_point) as usize).clamp(1, BINS);
            let columns = (0..count).map(|column| {
                let own = &bins[column * BINS / count..(column + 1) * BINS / count];
                shade(&own.iter().copied().fold(0.0, f32::max))
            });
            list.shapes.push(Shape::Strip {
                rect: layout.plot(Rangef::new(rect.top() + top, rect.top() + bottom)),
                columns: columns.collect(),
            });
        }

        let times = self.scale.view.times();
        let (left, right) = (scale.x(*times.start()), scale.x(*times.end()));
        let xs = Rangef::new(left, right).intersection(rect.x_range());
        let xs = xs.expand(((5.0 - xs.span()) / 2.0).max(0.0));
        if xs.span() < rect.width() - 1.0 {
            let window = Rect::from_x_y_ranges(xs, rect.y_range().shrink(1.0));
            list.fill(window, 3.0, palette.accent.gamma_multiply(0.16));
            list.outline(window, 3.0, 1.0, palette.accent);
        }
        for (x, marker) in self.distinct_markers(scale, |_| 0) {
            let (top, color) = (rect.top() + 2.0, palette.marker(marker));
            let corners = [(-3.5, 0.0), (3.5, 0.0), (0.0, 6.0)];
            list.polygon(corners.map(|(dx, dy)| pos2(x + dx, top + dy)), color);
        }
    }
}
