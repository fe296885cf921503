//! Which lanes are shown, in which order, and with how many rows.

use crate::index::{LaneId, Model, Role, Track};
use std::collections::BTreeSet;
use streamscope_trace::ProcessId;

const HEADING_HEIGHT: f32 = 20.0;
const COLLAPSED_HEIGHT: f32 = 18.0;
/// Of a track that has nothing in the steady steps.
const ASIDE_HEIGHT: f32 = 5.0;
/// Lanes taller than this in all do not fit a small screen, so their ranks are folded.
const MOST_UNFOLDED_HEIGHT: f32 = 420.0;
/// With more ranks, even the one that matters most starts folded.
const FEW_RANKS: usize = 8;

/// What can have a band of the timeline: a heading or a lane.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Entry {
    Process(ProcessId),
    Group(usize),
    /// The quiet lanes of a group.
    Quiet(usize),
    Lane(LaneId),
}

/// How the lanes are ordered, pinned and folded.
#[derive(Debug, Clone)]
pub struct Arrangement {
    /// The lanes of each group.
    pub order: Vec<Vec<LaneId>>,
    pub pinned: Vec<LaneId>,
    pub collapsed: BTreeSet<Entry>,
    /// The tracks that show all their rows.
    pub unfolded: BTreeSet<(LaneId, Role)>,
    /// Quiet lanes that are shown all the same.
    pub woken: BTreeSet<LaneId>,
}

impl Arrangement {
    pub fn new(model: Model) -> Self {
        let timeline = model.timeline;
        let mut arrangement = Self {
            order: timeline.groups.iter().map(|g| g.lanes.clone()).collect(),
            pinned: Vec::new(),
            collapsed: (0..timeline.groups.len()).map(Entry::Quiet).collect(),
            unfolded: BTreeSet::new(),
            woken: BTreeSet::new(),
        };
        let ranks = &timeline.processes;
        if ranks.len() > 1
            && Density::COMPACT.total_height(model, &arrangement) > MOST_UNFOLDED_HEIGHT
        {
            let leader = model.analysis.pace.as_ref().map(|pace| pace.steps.process);
            let open = (model.straggler().or(leader)).unwrap_or(ranks[0]);
            let folded = ranks
                .iter()
                .filter(|&&id| id != open || ranks.len() > FEW_RANKS);
            (arrangement.collapsed).extend(folded.map(|&id| Entry::Process(id)));
        }
        arrangement
    }

    pub fn is_quiet(&self, model: Model, lane: LaneId) -> bool {
        model.annotations.is_quiet(lane) && !self.woken.contains(&lane)
    }

    /// Undoes whatever hides a row of a lane.
    pub fn expose(
        &mut self,
        model: Model,
        lane: LaneId,
        place: Option<(Role, usize)>,
        density: Density,
    ) {
        let group = model.timeline.lanes[lane].group;
        self.collapsed.remove(&Entry::Lane(lane));
        self.collapsed.remove(&Entry::Group(group));
        if let Some(process) = model.timeline.groups[group].process {
            self.collapsed.remove(&Entry::Process(process));
        }
        if self.collapsed.contains(&Entry::Quiet(group)) {
            self.woken.insert(lane);
        }
        let Some((role, row)) = place else {
            return;
        };
        if !(density.shelves(model, &self.unfolded, lane)).any(|s| s.role == role && row < s.rows) {
            match role {
                Role::AllSamples => _ = self.unfolded.insert((lane, Role::Samples)),
                Role::Samples if self.unfolded.remove(&(lane, role)) => {}
                _ => _ = self.unfolded.insert((lane, role)),
            }
        }
    }

    /// What scrolls, top to bottom.
    pub(super) fn entries(&self, model: Model, is_shown: &dyn Fn(LaneId) -> bool) -> Vec<Entry> {
        let (timeline, mut entries, mut last) = (model.timeline, Vec::new(), None);
        for (index, (group, lanes)) in timeline.groups.iter().zip(&self.order).enumerate() {
            let heading = group.process.map(Entry::Process);
            let heading = heading.filter(|_| timeline.has_several_processes());
            let is_folded = heading.is_some_and(|heading| self.collapsed.contains(&heading));
            let is_here = |lane: &LaneId| {
                model.tracks(*lane).next().is_some()
                    && is_shown(*lane)
                    && !self.pinned.contains(lane)
            };
            let lanes = lanes.iter().copied().filter(is_here);
            if is_folded && last == heading || lanes.clone().next().is_none() {
                continue;
            }
            if std::mem::replace(&mut last, heading) != heading {
                entries.extend(heading);
            }
            if is_folded {
                continue;
            }
            entries.push(Entry::Group(index));
            if self.collapsed.contains(&Entry::Group(index)) {
                continue;
            }
            let (quiet, lively): (Vec<_>, Vec<_>) = lanes.partition(|&l| self.is_quiet(model, l));
            entries.extend(lively.into_iter().map(Entry::Lane));
            entries.extend((!quiet.is_empty()).then_some(Entry::Quiet(index)));
            if !self.collapsed.contains(&Entry::Quiet(index)) {
                entries.extend(quiet.into_iter().map(Entry::Lane));
            }
        }
        entries
    }
}

/// The room that one track gets.
#[derive(Debug, Clone, Copy)]
pub struct Shelf {
    pub role: Role,
    pub rows: usize,
    pub pitch: f32,
    /// Whether it is folded, if it has more to show than it does at first.
    pub is_folded: Option<bool>,
}

/// Lanes are as roomy as lets all of them be seen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Density {
    row: f32,
    padding: f32,
    least: f32,
    /// How many times the least number of rows a folded track shows.
    depth: usize,
}

impl Density {
    pub const ROOMY: Self = Self::new(24.0, 9.0, 44.0, 3);
    const NORMAL: Self = Self::new(19.0, 5.0, 36.0, 2);
    pub const COMPACT: Self = Self::new(15.0, 2.0, 19.0, 1);

    const fn new(row: f32, padding: f32, least: f32, depth: usize) -> Self {
        Self {
            row,
            padding,
            least,
            depth,
        }
    }

    /// For lanes that have `height` to themselves.
    pub fn fitting(model: Model, arrangement: &Arrangement, height: f32) -> Self {
        let fits = |density: &Self| density.total_height(model, arrangement) <= height;
        ([Self::ROOMY, Self::NORMAL].into_iter().find(fits)).unwrap_or(Self::COMPACT)
    }

    pub fn total_height(self, model: Model, arrangement: &Arrangement) -> f32 {
        let pinned = arrangement.pinned.iter().map(|&lane| Entry::Lane(lane));
        let entries = pinned.chain(arrangement.entries(model, &|_| true));
        entries
            .map(|entry| self.height(model, arrangement, entry))
            .sum()
    }

    fn pitch(self, role: Role, rows: usize) -> f32 {
        match role {
            Role::Work | Role::Untimed | Role::PredictedWork if rows > 24 => 4.0,
            Role::Work | Role::Untimed | Role::PredictedWork | Role::Calls if rows <= 4 => self.row,
            Role::Use => self.row + 7.0,
            Role::Plot => self.row + 11.0,
            Role::States => (self.row * 0.45).round(),
            Role::Marks | Role::CpuAccesses => (self.row * 0.55).round(),
            _ => self.row.min(18.0),
        }
    }

    fn folded_rows(self, role: Role) -> usize {
        let least = match role {
            Role::Calls | Role::Collections => 1,
            Role::Ranges | Role::Operators | Role::ProjectedRanges | Role::ProjectedOperators => 2,
            Role::Functions | Role::Modules | Role::ProjectedModules => 3,
            Role::Samples => 4,
            _ => return usize::MAX,
        };
        least * self.depth
    }

    /// Top to bottom.
    pub(super) fn shelves<'a>(
        self,
        model: Model<'a>,
        unfolded: &'a BTreeSet<(LaneId, Role)>,
        lane: LaneId,
    ) -> impl Iterator<Item = Shelf> + 'a {
        let tracks = model
            .tracks(lane)
            .filter(|track| track.role != Role::AllSamples);
        tracks.map(move |track: &Track| {
            let all = match track.role {
                Role::Samples => model.track(lane, Role::AllSamples).unwrap_or(track),
                _ => track,
            };
            let steady_rows = model.annotations.steady_rows(lane, track);
            let is_aside = steady_rows == 0
                && all.rows.len() == 1
                && self.folded_rows(track.role) < usize::MAX
                && track.role != Role::Calls;
            let folded = match self.folded_rows(track.role) {
                _ if track.role == Role::Use => 1,
                usize::MAX => track.rows.len(),
                most => most.min(steady_rows.max(1)),
            };
            let has_more =
                track.role != Role::Use && (folded < all.rows.len() || all.role != track.role);
            let is_folded = has_more.then(|| !unfolded.contains(&(lane, track.role)));
            let (role, rows) = match is_folded {
                Some(false) => (all.role, all.rows.len()),
                _ => (track.role, folded),
            };
            Shelf {
                role,
                rows,
                pitch: if is_aside {
                    ASIDE_HEIGHT
                } else {
                    self.pitch(role, rows)
                },
                is_folded,
            }
        })
    }

    pub(super) fn height(self, model: Model, arrangement: &Arrangement, entry: Entry) -> f32 {
        match entry {
            Entry::Lane(_) if arrangement.collapsed.contains(&entry) => COLLAPSED_HEIGHT,
            Entry::Lane(lane) => {
                let shelves = self.shelves(model, &arrangement.unfolded, lane);
                let rows: f32 = shelves.map(|shelf| shelf.pitch * shelf.rows as f32).sum();
                (rows + 2.0 * self.padding).max(self.least)
            }
            Entry::Process(_) if model.timeline.processes.len() > 2 * FEW_RANKS => COLLAPSED_HEIGHT,
            Entry::Process(_) => self.row + 10.0,
            Entry::Group(_) => HEADING_HEIGHT,
            Entry::Quiet(_) => COLLAPSED_HEIGHT,
        }
    }
}
