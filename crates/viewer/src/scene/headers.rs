//! The headings of processes and devices, and the names and utilisation of lanes.

use super::layout::{Band, Slot};
use super::{DrawList, Entry, Font, Scene, text_on};
use crate::index::{Ink, LaneId, Members, Owner, Role, process_name, process_note};
use emath::{Align, Pos2, Rangef, Rect, pos2, vec2};
use streamscope_analysis::idle::{Idle, Use};
use streamscope_report::phrases::counted;
use streamscope_trace::ProcessId;

const TITLE: Font = Font::Sans(13.0);
const HEADING: Font = Font::Sans(12.0);
const NOTE: Font = Font::Sans(11.0);
const SHARE: Font = Font::Mono(10.0);
const LINE_HEIGHT: f32 = 14.0;
/// Right of a track's label, for its share or its chevron.
const GUTTER: f32 = 30.0;

/// Where in a lane's header a click pins it.
pub fn pin_button(header: Rect) -> Rect {
    let center = pos2(header.left() + 11.0, title_y(header));
    Rect::from_center_size(center, vec2(18.0, 18.0))
}

fn has_two_lines(header: Rect) -> bool {
    header.height() >= 34.0
}

fn title_y(header: Rect) -> f32 {
    match has_two_lines(header) {
        true => (header.center().y - 7.0).min(header.top() + 13.0).round(),
        false => header.center().y.round(),
    }
}

fn line_at(y: f32) -> Rangef {
    Rangef::point(y).expand(LINE_HEIGHT / 2.0 - 1.0)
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
                Entry::Group(group) => self.draw_group_heading(band, group, list),
                Entry::Quiet(group) => self.draw_quiet_heading(band, group, list),
                Entry::Process(process) => self.draw_process_heading(band, process, list),
            }
            list.horizontal_rule(layout.body.x_range(), band.ys.max - 1.0, palette.border);
        }
        list.clip(layout.body);

        if layout.scrolling.top() > layout.body.top() {
            let y = layout.scrolling.top() - 1.0;
            list.horizontal_rule(layout.body.x_range(), y, palette.accent);
        }
    }

    /// Draws the chevron, and returns where the text starts and how much room it has.
    fn start_heading(&self, band: &Band, indent: f32, list: &mut DrawList) -> (Pos2, f32) {
        let layout = self.layout;
        let at = pos2(layout.body.left() + 11.0 + indent, band.ys.center() - 0.5);
        self.draw_chevron(at, band.collapsed, list);
        let right = match band.collapsed {
            true => layout.plot_xs.min,
            false => layout.body.right(),
        };
        (at + vec2(11.0, 0.0), right - at.x - 16.0)
    }

    fn draw_group_heading(&self, band: &Band, index: usize, list: &mut DrawList) {
        let (group, palette) = (&self.model.timeline.groups[index], self.palette);
        let (title, fill, color) = match self.model.prediction {
            Some(prediction) if group.members == Members::Prediction => (
                &prediction.sentence,
                palette.faded(palette.gain, 0.22),
                palette.text,
            ),
            _ => (&group.title, palette.raised, palette.weak),
        };
        list.fill(
            Rect::from_x_y_ranges(self.layout.body.x_range(), band.ys),
            0.0,
            fill,
        );
        let (at, room) = self.start_heading(band, 0.0, list);
        list.text(at, Align::Min, HEADING.fit(title, room), HEADING, color);
    }

    fn draw_quiet_heading(&self, band: &Band, group: usize, list: &mut DrawList) {
        let noun = match self.model.timeline.groups[group].members {
            Members::Threads => "quiet thread",
            Members::Counters => "quiet counter",
            _ => "quiet stream",
        };
        let title = counted(self.layout.lanes_under(self.model, band.entry).len(), noun);
        let (at, room) = self.start_heading(band, 14.0, list);
        list.text(
            at,
            Align::Min,
            NOTE.fit(&title, room),
            NOTE,
            self.palette.weak,
        );
    }

    fn draw_process_heading(&self, band: &Band, process: ProcessId, list: &mut DrawList) {
        let (trace, palette) = (self.model.trace, self.palette);
        let rect = match band.collapsed {
            true => self.layout.header(band.ys),
            false => Rect::from_x_y_ranges(self.layout.body.x_range(), band.ys),
        };
        let is_plain = band.collapsed && self.emphasis.hovered_header != Some(band.entry);
        list.fill(
            rect,
            0.0,
            if is_plain {
                palette.raised
            } else {
                palette.border
            },
        );
        let (mut at, mut room) = self.start_heading(band, 0.0, list);
        let is_straggler = self.model.straggler() == Some(process);
        let size = vec2(SHARE.width("straggler") + 10.0, 14.0);
        let name = TITLE.fit(
            &process_name(trace, process),
            room - f32::from(is_straggler) * size.x,
        );
        let mut taken = TITLE.width(&name) + 6.0;
        list.text(at, Align::Min, name, TITLE, palette.text);
        if is_straggler {
            let color = palette.fill(Ink::of_use(Use::Idle(Idle::Straggler)));
            let badge = Rect::from_min_size(pos2(at.x + taken, (at.y - 7.0).round()), size);
            list.fill(badge, 3.0, color);
            list.text(
                badge.center(),
                Align::Center,
                "straggler".into(),
                SHARE,
                text_on(color),
            );
            taken += size.x + 8.0;
        }
        (at.x, room) = (at.x + taken, room - taken);
        if !band.collapsed {
            let note = NOTE.fit(&process_note(trace, process), room);
            list.text(at, Align::Min, note, NOTE, palette.weak);
        }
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
        let (left, y) = (rect.left() + 22.0, title_y(rect));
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

        let title_right = left + TITLE.width(&lane.title);
        let taken = self.draw_track_labels(band, id, pos2(title_right, y), list);
        let room_at = |y: f32| {
            let beside = taken
                .iter()
                .filter(|other| other.y_range().intersects(line_at(y)));
            beside.map(Rect::left).fold(rect.right() - 4.0, f32::min) - 4.0 - left
        };
        let title = TITLE.fit(&lane.title, room_at(y));
        let (note_at, note_room) = match has_two_lines(rect) {
            true => (pos2(left, y + 15.0), room_at(y + 15.0)),
            false => {
                let width = TITLE.width(&title) + 4.0;
                (pos2(left + width, y + 1.0), room_at(y) - width)
            }
        };
        list.text(pos2(left, y), Align::Min, title, TITLE, palette.text);
        let note = match lane.owner {
            Owner::Counter(index) => {
                let series = &self.model.timeline.counters[index];
                format!("up to {}", series.label(series.scale.end))
            }
            _ => lane.note.clone(),
        };
        // A number without its last digits would mislead.
        let notes = [
            note.as_str(),
            note.trim_start_matches("main "),
            note.split(',').next().unwrap_or(""),
        ];
        if let Some(note) = notes.into_iter().find(|note| NOTE.width(note) <= note_room) {
            list.text(
                note_at,
                Align::Min,
                NOTE.fit(note, note_room),
                NOTE,
                palette.weak,
            );
        }
    }

    /// Names each track at the header's right edge, clear of the title, which ends at `title_end`.
    /// Returns the room that this took.
    fn draw_track_labels(
        &self,
        band: &Band,
        id: LaneId,
        title_end: Pos2,
        list: &mut DrawList,
    ) -> Vec<Rect> {
        let (lane, palette) = (&self.model.timeline.lanes[id], self.palette);
        let slots = self.layout.slots(self.model, band, id);
        let label_of = |slot: &Slot| match slot.all_ys().span() >= LINE_HEIGHT - 2.0 {
            true => slot.role.label(lane.is_thread()),
            false => "",
        };
        let has_several = slots
            .iter()
            .filter(|slot| !label_of(slot).is_empty())
            .count()
            > 1;
        let main = lane.main_track().map(|track| track.role);
        let (right, mut taken) = (self.layout.plot_xs.min - 8.0, Vec::new());
        for slot in &slots {
            let is_named = !band.collapsed && (has_several || slot.is_folded.is_some());
            let label = if is_named { label_of(slot) } else { "" };
            let share = self.busy_share(id).filter(|_| Some(slot.role) == main);
            let chevron = f32::from(share.is_some() && slot.is_folded.is_some()) * 12.0;
            let label_right = right - GUTTER - chevron;
            let label_left = label_right - NOTE.width(label);
            let ys = (0..slot.rows.min(3)).map(|row| slot.ys(row).center());
            let is_clear = |&y: &f32| {
                label_left > title_end.x + 6.0 || !line_at(y).intersects(line_at(title_end.y))
            };
            let clear = ys.clone().find(is_clear).filter(|_| !label.is_empty());
            let y = clear.unwrap_or(slot.ys(0).center());
            if clear.is_some() {
                list.text(
                    pos2(label_right, y),
                    Align::Max,
                    label.into(),
                    NOTE,
                    palette.weak,
                );
            }
            if let Some(is_folded) = slot.is_folded {
                self.draw_chevron(pos2(label_right + 9.0, y), is_folded, list);
            }
            if let Some(share) = share {
                let text = match share * 100.0 {
                    0.0 => "0%".into(),
                    ..1.0 => "<1%".into(),
                    percent => format!("{percent:.0}%"),
                };
                list.text(pos2(right, y), Align::Max, text, SHARE, palette.text);
            }
            if clear.is_some() || share.is_some() || slot.is_folded.is_some() {
                let left = if clear.is_some() {
                    label_left
                } else {
                    label_right
                };
                taken.push(Rect::from_x_y_ranges(left..=right, line_at(y)));
            }
        }
        taken
    }

    /// The track that a click at `at`, in a lane's header, folds or unfolds.
    pub fn fold_button_at(&self, at: Pos2) -> Option<(LaneId, Role)> {
        let (band, _) = (self.layout.visible_bands()).find(|(_, ys)| ys.contains(at.y))?;
        let Entry::Lane(lane) = band.entry else {
            return None;
        };
        let xs = Rangef::new(
            self.layout.plot_xs.min - GUTTER - 80.0,
            self.layout.plot_xs.min,
        );
        let mut slots = self.layout.slots(self.model, band, lane).into_iter();
        let slot = slots.find(|slot| slot.is_folded.is_some() && slot.all_ys().contains(at.y))?;
        let role = if slot.role == Role::AllSamples {
            Role::Samples
        } else {
            slot.role
        };
        xs.contains(at.x).then_some((lane, role))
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
