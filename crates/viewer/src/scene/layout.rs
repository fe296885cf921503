//! Where each part of the timeline, each lane and each row goes.

use crate::index::{LaneId, Model, Role, Timeline};
use emath::{Rangef, Rect};
use std::collections::BTreeSet;
use streamscope_trace::ProcessId;

const OVERVIEW_HEIGHT: f32 = 30.0;
const RULER_HEIGHT: f32 = 22.0;
const FLAGS_HEIGHT: f32 = 22.0;
const LEGEND_HEIGHT: f32 = 26.0;
const HEADING_HEIGHT: f32 = 22.0;
const COLLAPSED_HEIGHT: f32 = 18.0;
/// The height of all but the lanes.
pub const CHROME_HEIGHT: f32 = OVERVIEW_HEIGHT + RULER_HEIGHT + FLAGS_HEIGHT + LEGEND_HEIGHT;

/// What can have a band of the timeline: a heading or a lane.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Entry {
    Process(ProcessId),
    Group(usize),
    Lane(LaneId),
}

/// How the user has ordered, pinned and collapsed the lanes.
#[derive(Debug, Clone)]
pub struct Arrangement {
    /// The lanes of each group.
    pub order: Vec<Vec<LaneId>>,
    pub pinned: Vec<LaneId>,
    pub collapsed: BTreeSet<Entry>,
}

impl Arrangement {
    pub fn new(timeline: &Timeline) -> Self {
        Self {
            order: timeline.groups.iter().map(|g| g.lanes.clone()).collect(),
            pinned: Vec::new(),
            collapsed: BTreeSet::new(),
        }
    }

    /// What scrolls, top to bottom.
    fn entries(&self, timeline: &Timeline, is_shown: &dyn Fn(LaneId) -> bool) -> Vec<Entry> {
        let (mut entries, mut process) = (Vec::new(), None);
        for (index, (group, lanes)) in timeline.groups.iter().zip(&self.order).enumerate() {
            let is_here = |lane: &&LaneId| is_shown(**lane) && !self.pinned.contains(lane);
            let mut lanes = lanes.iter().filter(is_here).peekable();
            if lanes.peek().is_none() {
                continue;
            }
            let heading = Entry::Process(group.process);
            if timeline.has_several_processes() && process.replace(heading) != Some(heading) {
                entries.push(heading);
            }
            if !self.collapsed.contains(&heading) {
                entries.push(Entry::Group(index));
                if !self.collapsed.contains(&Entry::Group(index)) {
                    entries.extend(lanes.map(|&lane| Entry::Lane(lane)));
                }
            }
        }
        entries
    }
}

/// Lanes are as roomy as lets all of them be seen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Density {
    row: f32,
    padding: f32,
    least: f32,
}

impl Density {
    pub const ROOMY: Self = Self::new(24.0, 9.0, 44.0);
    pub const NORMAL: Self = Self::new(19.0, 5.0, 36.0);
    const COMPACT: Self = Self::new(15.0, 2.0, 19.0);

    const fn new(row: f32, padding: f32, least: f32) -> Self {
        Self {
            row,
            padding,
            least,
        }
    }

    pub fn fitting(model: Model, height: f32) -> Self {
        let fits = |density: &Self| density.total_height(model) + CHROME_HEIGHT <= height;
        ([Self::ROOMY, Self::NORMAL].into_iter().find(fits)).unwrap_or(Self::COMPACT)
    }

    /// Of all lanes and headings, with none collapsed.
    pub fn total_height(self, model: Model) -> f32 {
        let entries = Arrangement::new(model.timeline).entries(model.timeline, &|_| true);
        let height = |entry| self.height(model, entry, false);
        entries.into_iter().map(height).sum()
    }

    fn pitch(self, role: Role, rows: usize) -> f32 {
        match role {
            _ if rows > 24 => 4.0,
            Role::Marks | Role::CpuAccesses => (self.row * 0.55).round(),
            Role::Ranges | Role::Projections => self.row.min(17.0),
            _ if rows > 4 => self.row.min(15.0),
            _ => self.row,
        }
    }

    fn rows_height(self, model: Model, lane: LaneId) -> f32 {
        let tracks = model.tracks(lane).map(|t| (t.role, t.rows.len()));
        (tracks.map(|(role, rows)| self.pitch(role, rows) * rows as f32)).sum()
    }

    fn height(self, model: Model, entry: Entry, collapsed: bool) -> f32 {
        match entry {
            Entry::Lane(_) if collapsed => COLLAPSED_HEIGHT,
            Entry::Lane(lane) => {
                (self.rows_height(model, lane) + 2.0 * self.padding).max(self.least)
            }
            Entry::Process(_) | Entry::Group(_) => HEADING_HEIGHT,
        }
    }
}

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
    rows: usize,
    top: f32,
    /// Zero in a collapsed lane, whose rows lie on one another.
    pitch: f32,
    height: f32,
}

impl Slot {
    pub fn ys(&self, row: usize) -> Rangef {
        let top = self.top + self.pitch * row as f32;
        Rangef::new(top, top + self.height)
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
    density: Density,
}

impl Layout {
    pub fn new(
        model: Model,
        arrangement: &Arrangement,
        is_shown: &dyn Fn(LaneId) -> bool,
        (whole, density): (Rect, Density),
        scroll: f32,
    ) -> Self {
        let header_width = (whole.width() * 0.17).clamp(172.0, 230.0).round();
        let (overview, rest) = whole.split_top_bottom_at_y(whole.top() + OVERVIEW_HEIGHT);
        let (ruler, rest) = rest.split_top_bottom_at_y(rest.top() + RULER_HEIGHT);
        let (flags, rest) = rest.split_top_bottom_at_y(rest.top() + FLAGS_HEIGHT);
        let legend_top = (rest.bottom() - LEGEND_HEIGHT).max(rest.top());
        let (body, legend) = rest.split_top_bottom_at_y(legend_top);

        let pinned = arrangement.pinned.iter().map(|&l| (Entry::Lane(l), true));
        let entries = arrangement.entries(model.timeline, is_shown).into_iter();
        let (mut bottom, mut pinned_bottom) = (body.top(), body.top());
        let bands = (pinned.chain(entries.map(|entry| (entry, false)))).map(|(entry, pinned)| {
            let (top, collapsed) = (bottom, arrangement.collapsed.contains(&entry));
            bottom += density.height(model, entry, collapsed);
            if pinned {
                pinned_bottom = bottom;
            }
            Band {
                entry,
                ys: Rangef::new(top, bottom),
                collapsed,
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
    pub fn band_of(&self, timeline: &Timeline, lane: LaneId) -> Option<&Band> {
        let find = |entry| self.bands.iter().find(|band| band.entry == entry);
        find(Entry::Lane(lane)).or_else(|| {
            let group = (timeline.groups.iter()).position(|group| group.lanes.contains(&lane))?;
            let process = Entry::Process(timeline.groups[group].process);
            let heading = find(Entry::Group(group)).or_else(|| find(process));
            heading.filter(|band| band.collapsed)
        })
    }

    /// The slots of `lane` in `band`, which may be the heading that hides it.
    pub fn slots(&self, model: Model, band: &Band, lane: LaneId) -> Vec<Slot> {
        let spare = band.ys.span() - self.density.rows_height(model, lane);
        let mut top = band.ys.min + (spare / 2.0).floor();
        let slots = model.tracks(lane).filter_map(|track| {
            let (role, rows) = (track.role, track.rows.len());
            let pitch = self.density.pitch(role, rows);
            let slot = Slot {
                role,
                rows,
                top,
                pitch,
                height: pitch - 1.0,
            };
            top += pitch * rows as f32;
            match role {
                _ if !band.collapsed => Some(slot),
                Role::Work | Role::Untimed | Role::Calls => Some(Slot {
                    rows: if role == Role::Calls { 1 } else { rows },
                    top: band.ys.center().round() - 4.0,
                    pitch: 0.0,
                    height: 8.0,
                    ..slot
                }),
                _ => None,
            }
        });
        slots.collect()
    }
}
