//! Where each part of the timeline, each lane and each row goes.

use super::{Arrangement, Density, Entry};
use crate::index::{LaneId, Model, Role};
use emath::{Rangef, Rect};

const OVERVIEW_HEIGHT: f32 = 30.0;
pub const RULER_HEIGHT: f32 = 22.0;
const FLAGS_HEIGHT: f32 = 20.0;
const LEGEND_HEIGHT: f32 = 24.0;
/// The height of all but the lanes.
pub const CHROME_HEIGHT: f32 = OVERVIEW_HEIGHT + RULER_HEIGHT + FLAGS_HEIGHT + LEGEND_HEIGHT;

/// A heading or a lane, across the whole width.
#[derive(Debug, Clone, Copy)]
pub struct Band {
    pub entry: Entry,
    pub ys: Rangef,
    pub collapsed: bool,
    pub pinned: bool,
}

/// Where the rows of one track are.
#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub role: Role,
    pub rows: usize,
    /// Whether it is folded, if it can be.
    pub is_folded: Option<bool>,
    top: f32,
    /// Zero where the rows lie on one another, as in a collapsed lane.
    pitch: f32,
    height: f32,
}

impl Slot {
    /// A row that is folded away has the place of the last.
    pub fn ys(&self, row: usize) -> Rangef {
        let top = self.top + self.pitch * row.min(self.rows - 1) as f32;
        Rangef::new(top, top + self.height)
    }

    pub fn all_ys(&self) -> Rangef {
        Rangef::new(self.top, self.ys(self.rows).max)
    }

    /// The rows that reach into `ys`.
    pub fn rows_in(&self, ys: Rangef) -> impl Iterator<Item = usize> + use<> {
        let (slot, first) = (*self, ((ys.min - self.top) / self.pitch) as usize);
        let first = if self.pitch == 0.0 { 0 } else { first };
        (first..self.rows)
            .take_while(move |&row| slot.ys(row).min <= ys.max)
            .filter(move |&row| slot.ys(row).max >= ys.min)
    }
}

/// The room that a timeline has.
#[derive(Debug, Clone, Copy)]
pub struct Area {
    pub rect: Rect,
    pub density: Density,
    /// It has a ruler and lanes, and no overview, flags, headings or legend.
    pub is_bare: bool,
}

/// Where each part of the timeline lies in one frame.
#[derive(Debug, Clone)]
pub struct Layout {
    pub whole: Rect,
    /// The times' part of the width. Lane headers are left of it.
    pub plot_xs: Rangef,
    pub overview: Rect,
    pub ruler: Rect,
    pub flags: Rect,
    /// The pinned lanes, then the scrolling ones.
    pub body: Rect,
    pub scrolling: Rect,
    pub legend: Rect,
    pub bands: Vec<Band>,
    /// How far down the lanes are scrolled, and the most they can be.
    pub scroll: f32,
    pub max_scroll: f32,
    pub is_bare: bool,
    pub(super) arrangement: Arrangement,
    density: Density,
}

impl Layout {
    pub fn new(
        model: Model,
        arrangement: &Arrangement,
        is_shown: &dyn Fn(LaneId) -> bool,
        area: Area,
        scroll: f32,
    ) -> Self {
        let (whole, density) = (area.rect, area.density);
        let unless_bare = |height| if area.is_bare { 0.0 } else { height };
        let header_width = (whole.width() * 0.17).clamp(190.0, 240.0).round();
        let (overview, rest) =
            whole.split_top_bottom_at_y(whole.top() + unless_bare(OVERVIEW_HEIGHT));
        let (ruler, rest) = rest.split_top_bottom_at_y(rest.top() + RULER_HEIGHT);
        let (flags, rest) = rest.split_top_bottom_at_y(rest.top() + unless_bare(FLAGS_HEIGHT));
        let legend_top = (rest.bottom() - unless_bare(LEGEND_HEIGHT)).max(rest.top());
        let (body, legend) = rest.split_top_bottom_at_y(legend_top);

        let pinned = arrangement.pinned.iter().map(|&l| (Entry::Lane(l), true));
        let pinned = pinned.filter(
            |&(entry, _)| !matches!(entry, Entry::Lane(l) if model.tracks(l).next().is_none()),
        );
        let entries = arrangement.entries(model, is_shown).into_iter();
        let entries = entries.filter(|entry| !area.is_bare || matches!(entry, Entry::Lane(_)));
        let (mut bottom, mut pinned_bottom) = (body.top(), body.top());
        let bands = (pinned.chain(entries.map(|entry| (entry, false)))).map(|(entry, pinned)| {
            let top = bottom;
            bottom += density.height(model, arrangement, entry);
            if pinned {
                pinned_bottom = bottom;
            }
            Band {
                entry,
                ys: Rangef::new(top, bottom),
                collapsed: arrangement.collapsed.contains(&entry),
                pinned,
            }
        });
        let mut bands: Vec<_> = bands.collect();
        let max_scroll = (bottom - body.bottom()).max(0.0);
        let scroll = scroll.clamp(0.0, max_scroll);
        for band in bands.iter_mut().filter(|band| !band.pinned) {
            band.ys = Rangef::new(band.ys.min - scroll.round(), band.ys.max - scroll.round());
        }
        let plot_left = whole.left() + header_width;
        Self {
            whole,
            plot_xs: Rangef::new(plot_left, whole.right().max(plot_left + 1.0)),
            overview,
            ruler,
            flags,
            body,
            scrolling: body.with_min_y(pinned_bottom.min(body.bottom())),
            legend,
            bands,
            scroll,
            max_scroll,
            is_bare: area.is_bare,
            arrangement: arrangement.clone(),
            density,
        }
    }

    pub fn plot(&self, ys: Rangef) -> Rect {
        Rect::from_x_y_ranges(self.plot_xs, ys)
    }

    /// From 0 at the plot's left edge to 1 at its right.
    pub fn share_of_plot(&self, x: f32) -> f32 {
        emath::remap_clamp(x, self.plot_xs, 0.0..=1.0)
    }

    pub fn header(&self, ys: Rangef) -> Rect {
        Rect::from_x_y_ranges(self.whole.left()..=self.plot_xs.min, ys)
    }

    /// Each band that is in view, with the part of it that is.
    pub fn visible_bands(&self) -> impl Iterator<Item = (&Band, Rangef)> {
        self.bands.iter().filter_map(|band| {
            let area = if band.pinned {
                self.body
            } else {
                self.scrolling
            };
            let ys = band.ys.intersection(area.y_range());
            (ys.span() > 0.0).then_some((band, ys))
        })
    }

    /// The band of `lane`, or the collapsed heading that hides it.
    pub fn band_of(&self, model: Model, lane: LaneId) -> Option<&Band> {
        let group = model.timeline.lanes[lane].group;
        let process = model.timeline.groups[group].process;
        let own = self
            .bands
            .iter()
            .find(|band| band.entry == Entry::Lane(lane));
        own.or_else(|| {
            self.bands
                .iter()
                .filter(|band| band.collapsed)
                .find(|band| match band.entry {
                    Entry::Quiet(own) => own == group && model.annotations.is_quiet(lane),
                    Entry::Group(own) => own == group,
                    Entry::Process(own) => Some(own) == process,
                    Entry::Lane(_) => false,
                })
        })
    }

    /// The lanes under a heading.
    pub fn lanes_under(&self, model: Model, entry: Entry) -> Vec<LaneId> {
        let groups = model.timeline.groups.iter().enumerate();
        let groups = groups.filter(|&(index, group)| match entry {
            Entry::Process(process) => group.process == Some(process),
            _ => entry == Entry::Group(index) || entry == Entry::Quiet(index),
        });
        let lanes = groups.flat_map(|(_, group)| &group.lanes).copied();
        let is_meant = |&lane: &LaneId| {
            !matches!(entry, Entry::Quiet(_)) || self.arrangement.is_quiet(model, lane)
        };
        lanes.filter(is_meant).collect()
    }

    /// The slots of `lane` in `band`, which may be the heading that hides it.
    pub fn slots(&self, model: Model, band: &Band, lane: LaneId) -> Vec<Slot> {
        let shelves = Vec::from_iter(
            self.density
                .shelves(model, &self.arrangement.unfolded, lane),
        );
        let taken: f32 = shelves
            .iter()
            .map(|shelf| shelf.pitch * shelf.rows as f32)
            .sum();
        let mut top = band.ys.min + ((band.ys.span() - taken) / 2.0).floor();
        let has_calls = shelves.iter().any(|shelf| shelf.role == Role::Calls);
        let slots = shelves.into_iter().filter_map(|shelf| {
            let is_use = shelf.role == Role::Use;
            let slot = Slot {
                role: shelf.role,
                rows: if is_use { 2 } else { shelf.rows },
                is_folded: shelf.is_folded,
                top,
                pitch: if is_use { 0.0 } else { shelf.pitch },
                height: shelf.pitch - 1.0,
            };
            top += shelf.pitch * shelf.rows as f32;
            let height = match shelf.role {
                _ if !band.collapsed => return Some(slot),
                Role::Use | Role::Plot => band.ys.span() - 3.0,
                Role::States if has_calls => return None,
                Role::Work | Role::Untimed | Role::Calls | Role::States => 8.0,
                _ => return None,
            };
            Some(Slot {
                rows: if shelf.role == Role::Calls {
                    1
                } else {
                    slot.rows
                },
                is_folded: None,
                top: (band.ys.center() - 0.5 - height / 2.0).round(),
                pitch: 0.0,
                height,
                ..slot
            })
        });
        slots.collect()
    }
}
