//! Counters, and the line that joins the ranks of a collective.

use super::{DrawList, Entry, Scene, Shape};
use crate::index::{Ink, Item, Series};
use emath::{Pos2, Rangef, Rect, Vec2, pos2};
use std::collections::HashMap;
use streamscope_analysis::idle::{Idle, Use};

/// Collectives that lie closer than this on average are not joined: the lines would hide the lanes.
const ROOM_PER_LINK: f32 = 60.0;
const MOST_LINKED_PARTS: usize = 4_000;

impl Scene<'_> {
    pub(super) fn draw_plot(&self, series: &Series, ys: Rangef, list: &mut DrawList) {
        const COLUMN: f32 = 2.0;
        let (scale, color) = (self.scale, self.palette.plot);
        let range = (series.scale.end - series.scale.start).max(f64::MIN_POSITIVE);
        let count = (scale.xs.span() / COLUMN).ceil();
        let x = |column: f32| scale.xs.min + scale.xs.span() * column / count;
        let heights = (0..count as u32).map(|column| {
            let [from, to] = [0.0, 1.0].map(|edge| scale.time_ns(x(column as f32 + edge)) as i64);
            let peak = series
                .peak(from..to)
                .filter(|_| from <= self.model.timeline.end_ns)?;
            Some(((peak - series.scale.start) / range) as f32)
        });
        let heights = Vec::from_iter(heights);
        let (mut points, mut column) = (Vec::new(), 0.0);
        for run in heights.chunk_by(|a, b| a == b) {
            let xs = [x(column), x(column + run.len() as f32)];
            points.extend(
                run[0]
                    .into_iter()
                    .flat_map(|h| xs.map(|x| pos2(x, ys.max - h * ys.span()))),
            );
            column += run.len() as f32;
        }
        let fill = color.gamma_multiply(0.28);
        list.shapes.push(Shape::Bars {
            rect: self.layout.plot(ys),
            bars: Vec::from_iter(heights.iter().map(|height| (height.unwrap_or(0.0), fill))),
        });
        if !points.is_empty() {
            list.line(points, 1.0, color, false);
        }
    }

    /// A line through the moments at which each rank's GPU reached a collective.
    pub(super) fn draw_collectives(&self, list: &mut DrawList) {
        let (model, layout, palette) = (self.model, self.layout, self.palette);
        if !model.timeline.has_several_processes() || layout.is_bare {
            return;
        }
        let collectives = &model.analysis.collectives;
        let selected = self.emphasis.focus.and_then(|focus| focus.meeting);
        let in_view = model.annotations.meetings_in(self.scale.view.times());
        let has_room = in_view.len() as f32 * ROOM_PER_LINK <= self.scale.xs.span()
            && in_view.len() * model.timeline.processes.len() <= MOST_LINKED_PARTS;
        let others = in_view
            .iter()
            .map(|&(_, index)| index)
            .filter(|&i| has_room && Some(i) != selected);
        let folded = layout.bands.iter().filter_map(|band| match band.entry {
            Entry::Process(process) if band.collapsed => Some((process, band.ys.center())),
            _ => None,
        });
        let folded: HashMap<_, _> = folded.collect();
        let late = palette.fill(Ink::of_use(Use::Idle(Idle::Straggler)));
        list.clip(layout.plot(layout.scrolling.y_range()));
        for index in others.chain(selected) {
            let meeting = &collectives.meetings[index];
            let arrivals = collectives.parts_of(meeting).iter().filter_map(|part| {
                let item = Item::Op(part.op?);
                let y = (folded.get(&part.process).copied())
                    .or_else(|| Some(self.rect_of(item)?.center().y))?;
                Some((pos2(self.scale.x(model.extent(item).start_ns), y), part.op))
            });
            let mut arrivals: Vec<(Pos2, _)> = arrivals.collect();
            arrivals.sort_by(|a, b| a.0.y.total_cmp(&b.0.y));
            if arrivals.len() < 2 {
                continue;
            }
            let (width, color) = match Some(index) == selected {
                true => (2.0, palette.text),
                false => (1.0, palette.text.gamma_multiply(0.55)),
            };
            list.line(
                arrivals.iter().map(|&(at, _)| at).collect(),
                width,
                color,
                false,
            );
            for (at, op) in arrivals
                .into_iter()
                .filter(|(at, _)| layout.body.contains(*at))
            {
                let is_last = meeting
                    .last
                    .is_some_and(|last| collectives.part(last).op == op);
                let size = Vec2::splat(if is_last { 10.0 } else { 4.0 });
                list.fill(Rect::from_center_size(at, size), 4.0, color);
                if is_last {
                    list.fill(
                        Rect::from_center_size(at, size - Vec2::splat(4.0)),
                        3.0,
                        late,
                    );
                }
            }
        }
    }
}
