//! The headings of processes and devices, and the names and utilisation of lanes.

use super::layout::Band;
use super::{DrawList, Entry, Font, Scene};
use crate::index::{Kind, LaneId, process_title};
use emath::{Align, Pos2, Rect, pos2, vec2};

const TITLE: Font = Font::Sans(13.0);
const NOTE: Font = Font::Sans(11.0);
const SHARE: Font = Font::Mono(10.0);

/// Where in a lane's header a click pins it.
pub fn pin_button(header: Rect) -> Rect {
    let center = pos2(header.left() + 11.0, title_y(header));
    Rect::from_center_size(center, vec2(18.0, 18.0))
}

fn has_two_lines(header: Rect) -> bool {
    header.height() >= 34.0
}

fn title_y(header: Rect) -> f32 {
    let middle = header.center().y.min(header.top() + 30.0);
    (middle - if has_two_lines(header) { 7.0 } else { 0.0 }).round()
}

impl Scene<'_> {
    pub(super) fn draw_headers(&self, list: &mut DrawList) {
        let (layout, palette) = (self.layout, self.palette);
        list.clip(layout.body);
        list.fill(layout.header(layout.body.y_range()), 0.0, palette.panel);
        let ys = layout.body.y_range();
        list.vertical_rule(layout.plot_xs.min - 1.0, ys, palette.border);
        for (band, visible) in layout.visible_bands() {
            list.clip(Rect::from_x_y_ranges(layout.body.x_range(), visible));
            match band.entry {
                Entry::Lane(lane) => self.draw_lane_header(band, lane, list),
                Entry::Group(group) => {
                    self.draw_heading(band, &self.model.timeline.groups[group].title, list);
                }
                Entry::Process(process) => {
                    let trace = &self.model.trace;
                    let title = process_title(trace, &trace.processes[process]);
                    self.draw_heading(band, &title, list);
                }
            }
            list.horizontal_rule(layout.body.x_range(), band.ys.max - 1.0, palette.border);
        }
        list.clip(layout.body);

        if layout.scrolling.top() > layout.body.top() {
            let y = layout.scrolling.top() - 1.0;
            list.horizontal_rule(layout.body.x_range(), y, palette.accent);
        }
    }

    fn draw_heading(&self, band: &Band, title: &str, list: &mut DrawList) {
        let (layout, palette) = (self.layout, self.palette);
        let rect = Rect::from_x_y_ranges(layout.body.x_range(), band.ys);
        let (fill, color) = match band.entry {
            Entry::Process(_) => (palette.border, palette.text),
            _ => (palette.raised, palette.weak),
        };
        list.fill(rect, 0.0, fill);
        let at = pos2(rect.left() + 11.0, rect.center().y - 0.5);
        self.draw_chevron(at, band.collapsed, list);
        let right = match band.collapsed {
            true => layout.plot_xs.min,
            false => rect.right(),
        };
        let font = Font::Sans(12.0);
        let title = font.fit(title, right - at.x - 16.0);
        list.text(at + vec2(11.0, 0.0), Align::Min, title, font, color);
    }

    fn draw_chevron(&self, at: Pos2, collapsed: bool, list: &mut DrawList) {
        let corners = [(-3.5, -1.5), (0.0, 2.0), (3.5, -1.5)];
        let turn = |(x, y)| at + if collapsed { vec2(y, x) } else { vec2(x, y) };
        list.line(corners.map(turn).into(), 1.3, self.palette.weak, false);
    }

    fn draw_lane_header(&self, band: &Band, id: LaneId, list: &mut DrawList) {
        let (lane, palette) = (&self.model.timeline.lanes[id], self.palette);
        let rect = self.layout.header(band.ys);
        let is_hovered = self.emphasis.hovered_header == Some(band.entry);
        if is_hovered {
            list.fill(rect.with_max_x(rect.right() - 1.0), 0.0, palette.raised);
        }
        let (left, right, y) = (rect.left() + 22.0, rect.right() - 9.0, title_y(rect));
        let pin = pin_button(rect).center();
        if band.pinned || is_hovered {
            let color = if band.pinned {
                palette.accent
            } else {
                palette.weak
            };
            let head = Rect::from_center_size(pin - vec2(0.0, 2.5), vec2(7.0, 7.0));
            list.fill(head, 3.5, color);
            list.line(vec![pin, pin + vec2(0.0, 6.5)], 1.3, color, false);
        } else if band.collapsed {
            self.draw_chevron(pin, true, list);
        }

        let mut room = right - left;
        if let Some(share) = self.busy_share(id) {
            let label = match share * 100.0 {
                0.0 => "0%".into(),
                ..1.0 => "<1%".into(),
                percent => format!("{percent:.0}%"),
            };
            list.text(pos2(right, y - 1.0), Align::Max, label, SHARE, palette.weak);
            let bar = Rect::from_min_size(pos2(right - 24.0, y + 7.0), vec2(24.0, 2.0));
            let kind = if lane.is_thread {
                Kind::RuntimeCall
            } else {
                Kind::Kernel
            };
            list.fill(bar, 0.0, palette.border);
            let filled = bar.with_max_x(bar.left() + bar.width() * share as f32);
            list.fill(filled, 0.0, palette.fill(kind.into()));
            room -= 30.0;
        }
        let title = TITLE.fit(&lane.title, room);
        let (note_at, note_room) = match has_two_lines(rect) {
            true => (pos2(left, y + 15.0), right - left),
            false => {
                let taken = TITLE.width(&title) + 4.0;
                (pos2(left + taken, y + 1.0), room - taken)
            }
        };
        list.text(pos2(left, y), Align::Min, title, TITLE, palette.text);
        if note_room > 44.0 {
            let note = NOTE.fit(&lane.note, note_room);
            list.text(note_at, Align::Min, note, NOTE, palette.weak);
        }
    }

    /// The share of the view in which a stream ran something, or a thread was in a CUDA call.
    pub fn busy_share(&self, lane: LaneId) -> Option<f64> {
        let (timeline, times) = (self.model.timeline, self.scale.view.times());
        let track = timeline.lanes[lane].main_track()?;
        let times = *times.start().max(&timeline.start_ns)..*times.end().min(&timeline.end_ns);
        (!times.is_empty()).then(|| {
            let busy_ns = track.covered_ns(times.clone(), self.model.extents(track.role));
            busy_ns as f64 / (times.end - times.start) as f64
        })
    }
}
