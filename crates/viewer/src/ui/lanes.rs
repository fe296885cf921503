//! Scrolling, collapsing, pinning and reordering lanes.

use crate::index::{LaneId, Matches, Model, Timeline, Twins};
use crate::scene::{Arrangement, Density, Entry, Layout};
use egui::{Rangef, Rect};
use std::collections::HashMap;

/// How the user has arranged and scrolled the lanes.
pub struct Lanes {
    arrangement: Arrangement,
    pub scroll: f32,
    to_reveal: Vec<LaneId>,
    /// Pinned only to show the two ends of a finding together.
    lent_pins: Vec<LaneId>,
}

impl Lanes {
    pub fn new(timeline: &Timeline) -> Self {
        Self {
            arrangement: Arrangement::new(timeline),
            scroll: 0.0,
            to_reveal: Vec::new(),
            lent_pins: Vec::new(),
        }
    }

    /// Lanes that are new go to the end of their group.
    pub fn carry_on_from(&mut self, earlier: &Self, twins: &Twins) {
        let Arrangement {
            order,
            pinned,
            collapsed,
        } = &earlier.arrangement;
        let lanes = order.iter().flatten().filter_map(|&lane| twins.lane(lane));
        let places: HashMap<LaneId, usize> = lanes.zip(0..).collect();
        for group in &mut self.arrangement.order {
            group.sort_by_key(|lane| places.get(lane).unwrap_or(&usize::MAX));
        }
        self.arrangement.pinned = pinned.iter().filter_map(|&lane| twins.lane(lane)).collect();
        let collapsed = collapsed.iter().filter_map(|&entry| match entry {
            Entry::Process(process) => twins.process(process).map(Entry::Process),
            Entry::Group(group) => twins.group(group).map(Entry::Group),
            Entry::Lane(lane) => twins.lane(lane).map(Entry::Lane),
        });
        self.arrangement.collapsed = collapsed.collect();
        self.scroll = earlier.scroll;
    }

    /// The next layout has these lanes in view.
    pub fn reveal(&mut self, lanes: Vec<LaneId>) {
        self.to_reveal = lanes;
    }

    pub fn layout(&mut self, model: Model, filter: Option<&Matches>, rect: Rect) -> Layout {
        let wanted = std::mem::take(&mut self.to_reveal);
        let area = (rect, Density::fitting(model, rect.height()));
        let is_shown = |lane| filter.is_none_or(|matches| matches.has_any_in(lane));
        let lay_out = |s: &Self| Layout::new(model, &s.arrangement, &is_shown, area, s.scroll);
        if let Some((&last, others)) = wanted.split_last() {
            let lent = std::mem::take(&mut self.lent_pins);
            self.arrangement.pinned.retain(|lane| !lent.contains(lane));
            wanted
                .iter()
                .for_each(|&lane| self.expand(model.timeline, lane));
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

    fn expand(&mut self, timeline: &Timeline, lane: LaneId) {
        let collapsed = &mut self.arrangement.collapsed;
        collapsed.remove(&Entry::Lane(lane));
        if let Some(group) = timeline.groups.iter().position(|g| g.lanes.contains(&lane)) {
            collapsed.remove(&Entry::Group(group));
            collapsed.remove(&Entry::Process(timeline.groups[group].process));
        }
    }

    pub fn toggle_collapsed(&mut self, entry: Entry) {
        if !self.arrangement.collapsed.remove(&entry) {
            self.arrangement.collapsed.insert(entry);
        }
    }

    pub fn is_pinned(&self, lane: LaneId) -> bool {
        self.arrangement.pinned.contains(&lane)
    }

    pub fn toggle_pinned(&mut self, lane: LaneId) {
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
