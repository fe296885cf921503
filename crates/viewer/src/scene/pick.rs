//! What is under the pointer.

use super::layout::Band;
use super::{Entry, Scene};
use crate::index::{Item, Kind, LaneId, Owner, Piece, Role, Row, Topic};
use emath::{Pos2, Rangef};

/// How far from a thin span the pointer may be.
const REACH: f32 = 5.0;

/// What lies under the pointer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Picked {
    pub topic: Topic,
    /// Other spans share its pixel, and it is the longest.
    pub is_one_of_many: bool,
}

impl Scene<'_> {
    pub fn entry_at(&self, y: f32) -> Option<Entry> {
        let mut bands = self.layout.visible_bands();
        bands.find(|(_, ys)| ys.contains(y)).map(|(b, _)| b.entry)
    }

    pub fn pick(&self, at: Pos2) -> Option<Picked> {
        if !self.layout.plot_xs.contains(at.x) {
            return None;
        }
        let (topic, is_one_of_many) = match self.layout.flags.contains(at) {
            true => (self.flag_at(at)?, false),
            false => self.span_at(at)?,
        };
        Some(Picked {
            topic,
            is_one_of_many,
        })
    }

    fn flag_at(&self, at: Pos2) -> Option<Topic> {
        let flag = self.flags().into_iter().find(|flag| flag.rect.contains(at));
        flag.map(|flag| flag.marker.topic).or_else(|| {
            let markers = self.distinct_markers(self.scale, |_| 0);
            let marker = markers.iter().rfind(|(x, _)| (x - at.x).abs() <= REACH);
            marker.map(|(_, marker)| marker.topic)
        })
    }

    fn span_at(&self, at: Pos2) -> Option<(Topic, bool)> {
        let model = self.model;
        let (band, _) = (self.layout.visible_bands()).find(|(_, ys)| ys.contains(at.y))?;
        let lane = match band.entry {
            Entry::Lane(lane) => lane,
            _ if band.collapsed => return self.hidden_span_at(band, at),
            _ => return None,
        };
        let ys = Rangef::point(at.y).expand(0.5);
        for slot in self.layout.slots(model, band, lane) {
            let Some(track) = self.shown_track(lane, slot.role) else {
                continue;
            };
            let rows = slot.rows_in(ys).map(|row| &track.rows[row]);
            if let Some(piece) = self.nearest(slot.role, rows, at.x) {
                return Some((Topic::Span(slot.role.item(piece.id)), piece.is_summary));
            }
        }
        // The gap that a wait made stands for the operation that waited.
        let waits = model.annotations.track(lane, Role::Waits)?;
        let wait = self.nearest(Role::Waits, &waits.rows, at.x)?;
        let waiter = model.analysis.waits.waits[wait.id as usize].waiter.into();
        (matches!(waiter, Item::Op(_)) && self.emphasis.matches.is_none())
            .then_some((Topic::Span(waiter), false))
    }

    /// In a folded rank's row, a collective stands for the time that its kernel ran.
    fn hidden_span_at(&self, band: &Band, at: Pos2) -> Option<(Topic, bool)> {
        let (model, lanes) = (self.model, self.layout.lanes_under(self.model, band.entry));
        let nearest = |role: Role, lane: &LaneId| {
            let piece = self.nearest(role, &model.track(*lane, role)?.rows, at.x)?;
            Some((role.item(piece.id), piece))
        };
        let work = Vec::from_iter(lanes.iter().filter_map(|lane| nearest(Role::Work, lane)));
        let (item, piece) = (work.iter().copied())
            .find(|(_, piece)| piece.ink.kind == Kind::Communication)
            .or_else(|| lanes.iter().find_map(|lane| nearest(Role::Use, lane)))
            .or(work.first().copied())?;
        Some((Topic::Span(item), piece.is_summary))
    }

    /// The counter under the pointer, and its value there.
    pub fn reading_at(&self, at: Pos2) -> Option<String> {
        let Entry::Lane(lane) = self.entry_at(at.y)? else {
            return None;
        };
        let Owner::Counter(index) = self.model.timeline.lanes[lane].owner else {
            return None;
        };
        let series = &self.model.timeline.counters[index];
        let [from, to] = [-1.0, 1.0].map(|dx| self.scale.time_ns(at.x + dx) as i64);
        Some(format!(
            "{}: {}",
            series.name,
            series.label(series.peak(from..to)?)
        ))
    }

    fn nearest<'r>(
        &self,
        role: Role,
        rows: impl IntoIterator<Item = &'r Row>,
        x: f32,
    ) -> Option<Piece> {
        let scale = self.scale;
        let times =
            scale.time_ns(x - REACH).floor() as i64..=scale.time_ns(x + REACH).ceil() as i64;
        let mut nearest: Option<(f32, Piece)> = None;
        let merge_ns = scale.ns_in(1.0) as i64;
        for row in rows {
            row.walk(times.clone(), merge_ns, self.model.extents(role), |piece| {
                let distance = (scale.x(piece.start_ns) - x).max(x - scale.x(piece.end_ns));
                if distance <= REACH && nearest.is_none_or(|(least, _)| distance < least) {
                    nearest = Some((distance, *piece));
                }
            });
        }
        nearest.map(|(_, piece)| piece)
    }
}
