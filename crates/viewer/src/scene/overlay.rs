//! What is drawn over the lanes for a selection: outlines, arrows, labels and the order's zones.

use super::{DrawList, Font, Scene, text_on};
use crate::index::{Item, LaneId};
use crate::inspect::{Anchor, Arrow, ArrowKind};
use ecolor::Color32;
use emath::{Align, Pos2, Rangef, Rect, Vec2, pos2, vec2};
use streamscope_analysis::order::Relation;

const FONT: Font = Font::Mono(10.5);

/// Labels that keep clear of one another and of what they point at.
struct Callouts {
    area: Rect,
    taken: Vec<Rect>,
}

impl Callouts {
    /// Draws `text` at the free place nearest to `at`.
    fn draw(&mut self, text: &str, at: Pos2, color: Color32, list: &mut DrawList) {
        let text = FONT.fit(text, (self.area.width() - 30.0).min(460.0));
        let size = vec2(FONT.width(&text) + 12.0, 17.0);
        let rect = self.take_place(at, size);
        list.fill(rect, 4.0, color);
        list.text(rect.center(), Align::Center, text, FONT, text_on(color));
    }

    /// Above or below `at` if there is room, and else to the side.
    fn take_place(&mut self, at: Pos2, size: Vec2) -> Rect {
        let inner = self.area.shrink2(size / 2.0 + vec2(3.0, 1.0));
        let place = |shift: Vec2| {
            let center = (at + shift).min(inner.max).max(inner.min);
            Rect::from_center_size(center.round(), size)
        };
        // 0, 1, -1, 2, -2 and so on.
        let outwards = |steps: u8| {
            std::iter::once(0.0).chain((1..=steps).map(f32::from).flat_map(|step| [step, -step]))
        };
        let shifts = outwards(30).flat_map(|x| outwards(5).map(move |y| vec2(x * 20.0, y * 10.0)));
        let is_free = |rect: &Rect| self.taken.iter().all(|other| !other.intersects(*rect));
        let rect = shifts.map(place).find(is_free).unwrap_or(place(Vec2::ZERO));
        self.taken.push(rect);
        rect
    }
}

impl Scene<'_> {
    /// Where `item` is drawn, at least a few pixels wide. `None` if its lane is filtered out.
    pub fn rect_of(&self, item: Item) -> Option<Rect> {
        let (model, extent) = (self.model, self.model.extent(item));
        let lane = model.lane_of(item);
        let band = self.layout.band_of(model, lane)?;
        let slots = self.layout.slots(model, band, lane);
        let place = model.place_of(item).and_then(|(role, row)| {
            let slot = slots.iter().find(|slot| slot.role == role)?;
            Some((slot.ys(row), role.is_instant()))
        });
        let (ys, is_instant) =
            place.unwrap_or((Rangef::new(band.ys.min + 2.0, band.ys.max - 3.0), false));
        let rect = self.rect_between(extent.start_ns, extent.end_ns, ys);
        let least = if is_instant { ys.span() } else { 3.0 };
        Some(rect.expand2(vec2(((least - rect.width()) / 2.0).max(0.0), 0.0)))
    }

    pub(super) fn draw_order_zones(&self, lane: LaneId, ys: Rangef, list: &mut DrawList) {
        let Some(order) = self.emphasis.order else {
            return;
        };
        let ys = Rangef::new(ys.min, ys.max - 1.0);
        for (side, times) in order.zones(lane) {
            let rect = self.rect_between(times.start, times.end, ys);
            let color = self.palette.relation(side);
            let strength = if side == Relation::Unordered {
                0.2
            } else {
                0.11
            };
            list.fill(rect, 0.0, color.gamma_multiply(strength));
            if side == Relation::Unordered {
                list.vertical_rule(rect.left(), ys, color.gamma_multiply(0.7));
                list.vertical_rule(rect.right(), ys, color.gamma_multiply(0.7));
            }
        }
    }

    pub(super) fn draw_focus(&self, list: &mut DrawList) {
        let (palette, area) = (self.palette, self.layout.plot(self.layout.body.y_range()));
        list.clip(area);
        if let Some(rect) = self.emphasis.hovered.and_then(|item| self.rect_of(item)) {
            list.outline(rect.expand(1.0), 3.0, 1.0, palette.text);
        }
        let Some(focus) = self.emphasis.focus else {
            return;
        };
        let color = palette.topic(self.model, focus.topic);
        let marked = focus.marked.iter();
        let marked: Vec<_> = (marked.filter_map(|m| Some((self.rect_of(m.item)?, m)))).collect();
        if let (Some(times), Some((first, _))) = (&focus.conflict, marked.first()) {
            let at_fault = marked.iter().filter(|(_, marked)| marked.is_main);
            let both = at_fault.fold(*first, |all, (rect, _)| all.union(*rect));
            let rect = self.rect_between(times.start, times.end, both.y_range());
            list.fill(rect, 0.0, color.gamma_multiply(0.15));
        }
        for &(rect, marked) in &marked {
            // A halo on these would hide the rows beside them for the width of the view.
            if matches!(marked.item, Item::Step(_) | Item::Stretch(_)) {
                list.outline(rect.with_max_x(rect.right() - 1.0), 2.5, 1.5, color);
            } else if marked.is_main {
                list.outline(rect.expand(5.0), 7.0, 4.0, color.gamma_multiply(0.22));
                list.outline(rect.expand(2.0), 4.0, 2.0, color);
            } else {
                list.outline(rect.expand(1.0), 3.0, 1.0, color);
            }
        }

        let mut callouts = Callouts {
            area,
            taken: marked.iter().map(|(rect, _)| rect.expand(2.0)).collect(),
        };
        let mut captions = Vec::new();
        for arrow in &focus.arrows {
            let (color, caption) = match arrow.kind {
                ArrowKind::Submits => (palette.weak, None),
                ArrowKind::Orders => (palette.accent, None),
                ArrowKind::Releases => (palette.stall, None),
                ArrowKind::Missing => (color, Some("nothing orders these")),
            };
            let middle = self.draw_arrow(arrow, color, list);
            captions.extend(caption.zip(middle));
        }
        let middle_y =
            marked.iter().map(|(rect, _)| rect.center().y).sum::<f32>() / marked.len() as f32;
        for (rect, marked) in marked {
            if !marked.label.is_empty() && area.intersects(rect) {
                // On the side away from the others, where the arrows are not.
                let y = match rect.center().y < middle_y {
                    true => rect.top() - 12.0,
                    false => rect.bottom() + 12.0,
                };
                let at = pos2(rect.intersect(area).center().x, y);
                let color = if marked.is_main { color } else { palette.weak };
                callouts.draw(&marked.label, at, color, list);
            }
        }
        for (caption, at) in captions {
            if area.contains(at) {
                callouts.draw(caption, at, palette.text, list);
            }
        }
    }

    /// Returns the arrow's middle.
    fn draw_arrow(&self, arrow: &Arrow, color: Color32, list: &mut DrawList) -> Option<Pos2> {
        let (from, to) = (self.rect_of(arrow.from.item)?, self.rect_of(arrow.to.item)?);
        let band = |item| self.layout.band_of(self.model, self.model.lane_of(item));
        let (own, other) = (band(arrow.from.item)?, band(arrow.to.item)?);
        // Within one folded row there is nothing to point at.
        if own.collapsed && own.entry == other.entry {
            return None;
        }
        let x = |anchor: Anchor| self.scale.x(anchor.time_ns);
        // Each end leaves its span by the edge that faces the other. In one row, both by the top.
        let (leaves, arrives) = match to.center().y - from.center().y {
            ..-1.0 => (-1.0, 1.0),
            1.0.. => (1.0, -1.0),
            _ => (-1.0, -1.0),
        };
        let edge = |rect: Rect, side: f32| rect.center().y + side * (rect.height() / 2.0 + 1.0);
        let start = pos2(x(arrow.from), edge(from, leaves));
        let tip = pos2(x(arrow.to), edge(to, arrives));
        let bend = ((tip.y - start.y).abs() * 0.55).clamp(14.0, 90.0);
        let back = vec2(0.0, arrives * 6.0);
        let controls = [
            start,
            start + vec2(0.0, leaves * bend),
            tip + vec2(0.0, arrives * bend),
            tip + back,
        ];
        let points: Vec<_> = (0..=32)
            .map(|i| bezier(controls, i as f32 / 32.0))
            .collect();
        let (middle, is_missing) = (points[16], arrow.kind == ArrowKind::Missing);
        list.line(
            points,
            if is_missing { 2.0 } else { 1.4 },
            color,
            is_missing,
        );
        let side = vec2(4.0, 0.0);
        list.polygon(
            [tip, tip + back * 1.2 + side, tip + back * 1.2 - side],
            color,
        );
        list.fill(Rect::from_center_size(start, Vec2::splat(5.0)), 2.5, color);
        Some(middle)
    }
}

fn bezier([a, b, c, d]: [Pos2; 4], t: f32) -> Pos2 {
    let middle = b.lerp(c, t);
    (a.lerp(b, t).lerp(middle, t)).lerp(middle.lerp(c.lerp(d, t), t), t)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_for_one_spot_in_a_corner_do_not_cover_one_another() {
        let area = Rect::from_min_size(Pos2::ZERO, vec2(900.0, 400.0));
        let mut callouts = Callouts {
            area,
            taken: Vec::new(),
        };
        let rects = [(); 6].map(|()| callouts.take_place(area.right_top(), vec2(250.0, 17.0)));
        for (index, rect) in rects.iter().enumerate() {
            assert!(area.contains_rect(*rect));
            assert!(!rects[..index].iter().any(|other| other.intersects(*rect)));
        }
    }
}
