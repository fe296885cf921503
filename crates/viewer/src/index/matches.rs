//! The spans whose name contains a text, indexed like the timeline so that they show at any zoom.

use super::row::{Row, RowBuilder};
use super::{Item, LaneId, Model, Role, Track};
use streamscope_trace::WorkKind;

/// The spans whose names fit a search, indexed as the timeline's are.
#[derive(Debug)]
pub struct Matches {
    /// Each lane's tracks and rows, with only the spans that match.
    lanes: Vec<Vec<Track>>,
    /// Whether each name matches, and each work.
    names: Vec<bool>,
    works: Vec<bool>,
    pub count: usize,
}

/// Orders matches by time. No two spans of one row start together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    start_ns: i64,
    row: usize,
}

impl Cursor {
    pub fn before(start_ns: i64) -> Self {
        Self { start_ns, row: 0 }
    }
}

impl Matches {
    /// Ignores case, and looks in the full names of kernels too.
    pub fn find(model: Model, text: &str) -> Self {
        let (trace, text) = (model.trace, text.to_lowercase());
        let names = trace.names.iter();
        let names: Vec<_> = (names.map(|(_, name)| name.to_lowercase().contains(&text))).collect();
        let works = trace.works.iter().map(|(_, work)| {
            names[work.name.index()]
                || matches!(&work.kind, WorkKind::Kernel(kernel) if names[kernel.full_name.index()])
        });
        let mut matches = Self {
            lanes: Vec::new(),
            works: works.collect(),
            names,
            count: 0,
        };
        let sift = |track: &Track| {
            let rows = track.rows.iter().map(|row| {
                let mut kept = RowBuilder::default();
                for &id in row.ids() {
                    let item = track.role.item(id);
                    if matches.includes(model, item) {
                        kept.push(id, model.extent(item));
                    }
                }
                kept.finish()
            });
            Track::of_rows(track.role, rows.collect())
        };
        let lanes = model.timeline.lanes.iter();
        matches.lanes = (lanes.map(|lane| lane.tracks.iter().map(sift).collect())).collect();
        matches.count = matches.rows(model).map(|(.., row)| row.ids().len()).sum();
        matches
    }

    pub fn track(&self, lane: LaneId, role: Role) -> Option<&Track> {
        self.lanes[lane].iter().find(|track| track.role == role)
    }

    pub fn includes(&self, model: Model, item: Item) -> bool {
        let trace = model.trace;
        match item {
            Item::Call(call) => self.names[trace.calls[call].name.index()],
            Item::Op(op) => self.works[trace.ops[op].work.index()],
            Item::Range(range) => self.names[trace.slices[range].name.index()],
            Item::Sampled(index) => {
                let frame = model.timeline.sampled[index].frame(trace);
                frame.is_some_and(|frame| self.names[frame.function.index()])
            }
            _ => false,
        }
    }

    pub fn has_any_in(&self, lane: LaneId) -> bool {
        let mut rows = self.lanes[lane].iter().flat_map(|track| &track.rows);
        rows.any(|row| !row.ids().is_empty())
    }

    /// Rows are numbered from 1. A host function counts on its stream, not again on its thread,
    /// and a sampled function in one flame chart.
    fn rows<'a>(&'a self, model: Model<'a>) -> impl Iterator<Item = (usize, Role, &'a Row)> {
        let lanes = self.lanes.iter().zip(&model.timeline.lanes);
        let tracks = lanes.flat_map(|(tracks, lane)| {
            let is_repeat = |track: &Track| match track.role {
                Role::Work => lane.is_thread(),
                role => role == Role::Samples && lane.track(Role::AllSamples).is_some(),
            };
            (tracks.iter()).filter(move |track| !is_repeat(track))
        });
        let rows = tracks.flat_map(|track| track.rows.iter().map(|row| (track.role, row)));
        (1..).zip(rows).map(|(n, (role, row))| (n, role, row))
    }

    /// Splits each row into the matches before `cursor` and the rest.
    fn split<'a>(
        &'a self,
        model: Model<'a>,
        cursor: Cursor,
    ) -> impl Iterator<Item = (usize, Role, (&'a [u32], &'a [u32]))> {
        self.rows(model).map(move |(row, role, spans)| {
            let before = spans.ids().partition_point(|&id| {
                let start_ns = model.extent(role.item(id)).start_ns;
                Cursor { start_ns, row } < cursor
            });
            (row, role, spans.ids().split_at(before))
        })
    }

    /// The match after or before `from`, wrapping around at the ends.
    pub fn step(&self, model: Model, from: Cursor, forward: bool) -> Option<(Cursor, Item)> {
        let nearest = |cursor: Cursor| {
            let row = cursor.row + usize::from(forward);
            let sides = self.split(model, Cursor { row, ..cursor });
            let candidates = sides.filter_map(|(row, role, (before, after))| {
                let item = role.item(*if forward {
                    after.first()
                } else {
                    before.last()
                }?);
                let start_ns = model.extent(item).start_ns;
                Some((Cursor { start_ns, row }, item))
            });
            match forward {
                true => candidates.min_by_key(|&(cursor, _)| cursor),
                false => candidates.max_by_key(|&(cursor, _)| cursor),
            }
        };
        let far_end = Cursor::before(if forward { i64::MIN } else { i64::MAX });
        nearest(from).or_else(|| nearest(far_end))
    }

    /// From 1.
    pub fn position(&self, model: Model, cursor: Cursor) -> usize {
        let sides = self.split(model, cursor);
        1 + sides.map(|(.., (before, _))| before.len()).sum::<usize>()
    }
}
