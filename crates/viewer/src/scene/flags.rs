//! The markers of findings and stalls: a layer of its own, so that no zoom hides one.

use super::{DrawList, Font, Scale, Scene, text_on};
use crate::index::{Marker, Topic};
use emath::{Align, Rangef, Rect, pos2, vec2};
use std::collections::HashSet;

const FONT: Font = Font::Mono(10.0);
const MOST_FLAGS: usize = 16;
/// How far a flag may step aside for more important ones.
const MOST_SHIFT: f32 = 170.0;
/// Stalls come in crowds, whose flags would spread over times that have none.
const MOST_STALL_SHIFT: f32 = 64.0;

pub(super) struct Flag {
    pub rect: Rect,
    pub marker: Marker,
    label: String,
}

impl<'a> Scene<'a> {
    /// The markers in view, least important first. Of those that fall on one spot of one `layer`,
    /// the most important stands for all.
    pub(super) fn distinct_markers(
        &self,
        scale: Scale,
        layer: impl Fn(&Marker) -> usize,
    ) -> Vec<(f32, &'a Marker)> {
        let mut taken = HashSet::new();
        let markers = self.model.annotations.markers.iter();
        let mut distinct: Vec<_> = (markers.map(|marker| (scale.x(marker.time_ns), marker)))
            .filter(|&(x, marker)| {
                scale.xs.contains(x) && taken.insert(((x / 4.0) as i32, layer(marker)))
            })
            .collect();
        distinct.reverse();
        distinct
    }

    pub(super) fn flags(&self) -> Vec<Flag> {
        let area = self.layout.plot(self.layout.flags.y_range());
        let markers = self.model.annotations.markers.iter();
        let in_view = (markers.filter(|marker| marker.is_primary))
            .map(|marker| (self.scale.x(marker.time_ns), *marker))
            .filter(|&(x, _)| area.x_range().contains(x));
        let mut flags: Vec<Flag> = Vec::new();
        for (x, marker) in in_view.take(MOST_FLAGS) {
            let (label, most_shift) = match (marker.topic, marker.severity) {
                (Topic::Finding(index), Some(severity)) => {
                    (format!("{} {}", severity.id(), index + 1), MOST_SHIFT)
                }
                (Topic::Stall(index), _) => (format!("stall {}", index + 1), MOST_STALL_SHIFT),
                _ => continue,
            };
            let size = vec2(FONT.width(&label).ceil() + 10.0, 14.0);
            let own = (x - 1.0).min(area.right() - size.x);
            let beside = (flags.iter())
                .flat_map(|other| [other.rect.right() + 2.0, other.rect.left() - 2.0 - size.x]);
            let places = (std::iter::once(own).chain(beside))
                .filter(|left| (left - own).abs() <= most_shift)
                .map(|left| Rect::from_min_size(pos2(left, area.top() + 3.0), size))
                .filter(|&rect| area.contains_rect(rect))
                .filter(|&rect| flags.iter().all(|other| !other.rect.intersects(rect)));
            let distance = |rect: &Rect| (rect.left() - own).abs() as u32;
            if let Some(rect) = places.min_by_key(distance) {
                flags.push(Flag {
                    rect,
                    marker,
                    label,
                });
            }
        }
        flags
    }

    pub(super) fn draw_flags(&self, list: &mut DrawList) {
        let area = self.layout.flags;
        list.clip(self.layout.plot(area.y_range()));
        let stem = Rangef::new(area.top() + 10.0, area.bottom());
        for (x, marker) in self.distinct_markers(self.scale, |_| 0) {
            let color = self.palette.marker(marker);
            list.fill(Rect::from_x_y_ranges(x - 1.0..=x + 1.0, stem), 0.0, color);
        }
        for Flag {
            rect,
            marker,
            label,
        } in self.flags()
        {
            let color = self.palette.marker(&marker);
            list.fill(rect, 3.0, color);
            list.text(rect.center(), Align::Center, label, FONT, text_on(color));
        }
    }

    pub(super) fn draw_lane_markers(&self, list: &mut DrawList) {
        let layout = self.layout;
        list.clip(layout.plot(layout.body.y_range()));
        for (x, marker) in self.distinct_markers(self.scale, |marker| marker.lane) {
            let Some(band) = layout.band_of(self.model, marker.lane) else {
                continue;
            };
            if band.pinned || band.ys.min >= layout.scrolling.top() {
                let color = self.palette.marker(marker);
                let corners = [(-4.5, 0.0), (4.5, 0.0), (0.0, 7.0)];
                list.polygon(
                    corners.map(|(dx, dy)| pos2(x + dx, band.ys.min + dy)),
                    color,
                );
            }
        }
    }
}
