//! Scrolling, folding, pinning and reordering lanes.

use crate::index::{LaneId, Matches, Model, Role, Twins};
use crate::scene::{Area, Arrangement, CHROME_HEIGHT, Density, Entry, Layout};
use egui::{Rangef, Rect};
use std::collections::HashMap;

/// A lane, and the track and row in it if one is meant.
pub type Place = (LaneId, Option<(Role, usize)>);

/// How the user has arranged and scrolled the lanes.
pub struct Lanes {
    arrangement: Arrangement,
    /// The user has folded or moved something, so new results do not arrange them afresh.
    is_users: bool,
    /// For the height that it was chosen for. It does not follow what the user folds.
    density: Option<(f32, Density)>,
    pub scroll: f32,
    to_reveal: Vec<Place>,
    /// Pinned only to show the two ends of a finding together.
    lent_pins: Vec<LaneId>,
}

impl Lanes {
    pub fn new(model: Model) -> Self {
        Self {
            arrangement: Arrangement::new(model),
            is_users: false,
            density: None,
            scroll: 0.0,
            to_reveal: Vec::new(),
            lent_pins: Vec::new(),
        }
    }

    /// For a model that has gained tracks, or a straggler.
    pub fn rearrange(&mut self, model: Model) {
        if !self.is_users {
            (self.arrangement, self.density) = (Arrangement::new(model), None);
        }
    }

    /// Translates the arrangement for another load of the run. New lanes go to the end of their group.
    pub fn carry_on(&mut self, model: Model, twins: &Twins) {
        let earlier = std::mem::replace(&mut self.arrangement, Arrangement::new(model));
        let lanes =
            |lanes: &[LaneId]| Vec::from_iter(lanes.iter().filter_map(|&lane| twins.lane(lane)));
        let places: HashMap<LaneId, usize> = lanes(&earlier.order.concat())
            .into_iter()
            .zip(0..)
            .collect();
        let own = &mut self.arrangement;
        for group in &mut own.order {
            group.sort_by_key(|lane| places.get(lane).unwrap_or(&usize::MAX));
        }
        (own.pinned, self.lent_pins) = (lanes(&earlier.pinned), lanes(&self.lent_pins));
        own.woken = lanes(&Vec::from_iter(earlier.woken)).into_iter().collect();
        let unfolded = earlier.unfolded.iter();
        own.unfolded = unfolded
            .filter_map(|&(lane, role)| Some((twins.lane(lane)?, role)))
            .collect();
        let collapsed = earlier.collapsed.iter().filter_map(|&entry| match entry {
            Entry::Process(process) => twins.process(process).map(Entry::Process),
            Entry::Group(group) => twins.group(group).map(Entry::Group),
            Entry::Quiet(group) => twins.group(group).map(Entry::Quiet),
            Entry::Lane(lane) => twins.lane(lane).map(Entry::Lane),
        });
        own.collapsed = collapsed.collect();
        let wanted = self.to_reveal.iter();
        self.to_reveal = wanted
            .filter_map(|&(lane, place)| Some((twins.lane(lane)?, place)))
            .collect();
    }

    /// The next layout has these in view.
    pub fn reveal(&mut self, places: Vec<Place>) {
        self.to_reveal = places;
    }

    pub fn layout(&mut self, model: Model, filter: Option<&Matches>, rect: Rect) -> Layout {
        let density = match self.density {
            Some((height, density)) if height == rect.height() => density,
            _ => Density::fitting(
                model,
                &Arrangement::new(model),
                rect.height() - CHROME_HEIGHT,
            ),
        };
        self.density = Some((rect.height(), density));
        let area = Area {
            rect,
            density,
            is_bare: false,
        };
        let places = std::mem::take(&mut self.to_reveal);
        let wanted = Vec::from_iter(places.iter().map(|&(lane, _)| lane));
        let is_shown = |lane| filter.is_none_or(|matches| matches.has_any_in(lane));
        let lay_out = |s: &Self| Layout::new(model, &s.arrangement, &is_shown, area, s.scroll);
        if let Some((&last, others)) = wanted.split_last() {
            let lent = std::mem::take(&mut self.lent_pins);
            self.arrangement.pinned.retain(|lane| !lent.contains(lane));
            for (lane, place) in places {
                self.arrangement.expose(model, lane, place, density);
            }
            self.is_users = true;
            let layout = lay_out(self);
            if hull(&layout, &wanted).is_some_and(|ys| ys.span() > layout.scrolling.height()) {
                for &lane in others {
                    if lane != last && !self.is_pinned(lane) {
                        self.arrangement.pinned.push(lane);
                        self.lent_pins.push(lane);
                    }
                }
            }
            let layout = lay_out(self);
            if let Some(ys) = hull(&layout, &wanted) {
                let area = layout.scrolling.y_range();
                let room = ((area.span() - ys.span()) / 2.0).clamp(0.0, 24.0);
                let down = (ys.max + room - area.max).max(0.0);
                self.scroll = layout.scroll + down.min(ys.min - room - area.min);
            }
        }
        let layout = lay_out(self);
        self.scroll = layout.scroll;
        layout
    }

    pub fn toggle_collapsed(&mut self, entry: Entry) {
        self.is_users = true;
        if !self.arrangement.collapsed.remove(&entry) {
            self.arrangement.collapsed.insert(entry);
        }
    }

    pub fn toggle_unfolded(&mut self, track: (LaneId, Role)) {
        self.is_users = true;
        if !self.arrangement.unfolded.remove(&track) {
            self.arrangement.unfolded.insert(track);
        }
    }

    /// Folds every rank to one row or, if all are folded, opens them.
    pub fn toggle_ranks(&mut self, model: Model) {
        let ranks = model
            .timeline
            .processes
            .iter()
            .map(|&id| Entry::Process(id));
        let collapsed = &mut self.arrangement.collapsed;
        match ranks.clone().all(|rank| collapsed.contains(&rank)) {
            true => collapsed.retain(|entry| !matches!(entry, Entry::Process(_))),
            false => collapsed.extend(ranks),
        }
        self.is_users = true;
    }

    pub fn is_pinned(&self, lane: LaneId) -> bool {
        self.arrangement.pinned.contains(&lane)
    }

    pub fn toggle_pinned(&mut self, lane: LaneId) {
        self.is_users = true;
        self.lent_pins.retain(|&other| other != lane);
        match self.is_pinned(lane) {
            true => self.arrangement.pinned.retain(|&other| other != lane),
            false => self.arrangement.pinned.push(lane),
        }
    }

    /// Moves a lane that is dragged to `y` among those of its group, or among the pinned ones.
    pub fn drag(&mut self, layout: &Layout, lane: LaneId, y: f32) {
        let middle = |lane| {
            let mut bands = layout.bands.iter();
            (bands.find(|band| band.entry == Entry::Lane(lane))).map(|band| band.ys.center())
        };
        self.is_users = true;
        let Arrangement { order, pinned, .. } = &mut self.arrangement;

        let Some(list) = std::iter::once(pinned)
            .chain(order)
            .find(|list| list.contains(&lane))
        else {
            return;
        };
        list.retain(|&other| other != lane);

        let is_below = |&other: &LaneId| middle(other).is_some_and(|middle| middle > y);
        list.insert(list.iter().position(is_below).unwrap_or(list.len()), lane);
    }
}

/// The height that those of `lanes` which scroll take up.
fn hull(layout: &Layout, lanes: &[LaneId]) -> Option<Rangef> {
    let bands = layout.bands.iter().filter(|band| {
        !band.pinned && matches!(band.entry, Entry::Lane(lane) if lanes.contains(&lane))
    });
    (bands.map(|band| band.ys)).reduce(|a, b| Rangef::new(a.min.min(b.min), a.max.max(b.max)))
}
