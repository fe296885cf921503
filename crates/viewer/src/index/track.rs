//! Spans of one role, packed into as few rows as keep them from hiding one another.

use super::row::{Row, RowBuilder};
use super::{Extent, Role};
use std::ops::Range;
use streamscope_trace::rows::Rows;

const SPANS_PER_CHECKPOINT: usize = 64;

/// The spans of one role in one lane.
#[derive(Debug)]
pub struct Track {
    pub role: Role,
    pub rows: Vec<Row>,
    checkpoints: Vec<Checkpoint>,
}

/// The union of spans that are added by start time.
#[derive(Debug, Clone, Copy)]
struct Union {
    covered_ns: i64,
    reach_ns: i64,
}

impl Union {
    const EMPTY: Self = Self {
        covered_ns: 0,
        reach_ns: i64::MIN,
    };

    #[inline]
    fn add(&mut self, extent: Extent) {
        let from_ns = extent.start_ns.max(self.reach_ns);
        let fresh_ns = extent.end_ns.saturating_sub(from_ns).max(0);
        self.covered_ns = self.covered_ns.saturating_add(fresh_ns);
        self.reach_ns = self.reach_ns.max(extent.end_ns);
    }
}

/// The union of the spans that start before `time_ns`.
#[derive(Debug, Clone, Copy)]
struct Checkpoint {
    time_ns: i64,
    union: Union,
}

impl Track {
    /// A track that keeps no account of the time it covers.
    pub fn of_rows(role: Role, rows: Vec<Row>) -> Self {
        Self {
            role,
            rows,
            checkpoints: Vec::new(),
        }
    }

    /// Like [`Self::of_rows`], or `None` if they hold nothing.
    pub fn unless_empty(role: Role, rows: Vec<RowBuilder>) -> Option<Self> {
        let has_spans = rows.iter().any(|row| !row.ids.is_empty());
        has_spans.then(|| Self::of_rows(role, rows.into_iter().map(RowBuilder::finish).collect()))
    }

    /// How many spans begin in `times`.
    pub fn count_in(&self, times: &Range<i64>, extent: impl Fn(u32) -> Extent + Copy) -> usize {
        let from = |row: &Row, ns| row.starting_from(ns, extent).len();
        let counts = (self.rows.iter()).map(|row| from(row, times.start) - from(row, times.end));
        counts.sum()
    }

    /// How much of `times` has at least one span.
    pub fn covered_ns(&self, times: Range<i64>, extent: impl Fn(u32) -> Extent) -> i64 {
        let before_start = self.covered_before(times.start, &extent);
        self.covered_before(times.end, &extent) - before_start
    }

    fn covered_before(&self, time_ns: i64, extent: impl Fn(u32) -> Extent) -> i64 {
        let passed = self.checkpoints.partition_point(|c| c.time_ns <= time_ns);
        let Some(checkpoint) = self.checkpoints[..passed].last() else {
            return 0;
        };
        let mut since: Vec<Extent> = Vec::new();
        for row in &self.rows {
            let ids = row.starting_from(checkpoint.time_ns, &extent).iter();
            since.extend((ids.map(|&id| extent(id))).take_while(|e| e.start_ns < time_ns));
        }
        since.sort_unstable_by_key(|extent| extent.start_ns);
        let mut union = checkpoint.union;
        since.into_iter().for_each(|extent| union.add(extent));
        union.covered_ns - union.reach_ns.saturating_sub(time_ns).max(0)
    }

    /// The row that holds `id`.
    pub fn row_of(&self, id: u32, extent: impl Fn(u32) -> Extent) -> Option<usize> {
        let start_ns = extent(id).start_ns;
        // No two spans of a packed row start together.
        (self.rows.iter()).position(|row| row.starting_from(start_ns, &extent).first() == Some(&id))
    }
}

/// A track while its spans are added, which is quickest by start time.
#[derive(Debug)]
pub struct TrackBuilder {
    rows: Vec<RowBuilder>,
    room: Rows,
    checkpoints: Vec<Checkpoint>,
    since_checkpoint: usize,
    union: Union,
    last_start_ns: i64,
    /// The spans from the first that came out of time order, as the nodes of a graph may.
    unsorted: Vec<u32>,
}

impl Default for TrackBuilder {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            room: Rows::default(),
            checkpoints: Vec::new(),
            since_checkpoint: SPANS_PER_CHECKPOINT,
            union: Union::EMPTY,
            last_start_ns: i64::MIN,
            unsorted: Vec::new(),
        }
    }
}

impl TrackBuilder {
    #[inline]
    pub fn push(&mut self, id: usize, extent: Extent) {
        if extent.start_ns < self.last_start_ns || !self.unsorted.is_empty() {
            return self.unsorted.push(id as u32);
        }
        if self.since_checkpoint >= SPANS_PER_CHECKPOINT && extent.start_ns > self.last_start_ns {
            self.since_checkpoint = 0;
            self.checkpoints.push(Checkpoint {
                time_ns: extent.start_ns,
                union: self.union,
            });
        }
        self.since_checkpoint += 1;
        self.last_start_ns = extent.start_ns;
        self.union.add(extent);
        // A span of no length takes room too, so that no two of a row start together.
        let free_ns = extent.end_ns.max(extent.start_ns.saturating_add(1));
        let row = self.room.place(extent.start_ns, free_ns);
        if row == self.rows.len() {
            self.rows.push(RowBuilder::default());
        }
        self.rows[row].push(id as u32, extent);
    }

    /// `None` when there are no spans.
    pub fn finish(mut self, role: Role, extent: impl Fn(u32) -> Extent) -> Option<Track> {
        if !self.unsorted.is_empty() {
            let Self { rows, unsorted, .. } = std::mem::take(&mut self);
            let ids = rows.into_iter().flat_map(|row| row.ids).chain(unsorted);
            let mut by_start: Vec<_> = ids.map(|id| (extent(id).start_ns, id)).collect();
            by_start.sort();
            for (_, id) in by_start {
                self.push(id as usize, extent(id));
            }
        }
        (!self.rows.is_empty()).then(|| Track {
            role,
            rows: self.rows.into_iter().map(RowBuilder::finish).collect(),
            checkpoints: self.checkpoints,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::Kind;
    use crate::index::row::EVEN_STRETCH;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn spans() -> impl Strategy<Value = Vec<Extent>> {
        let span = (0..2000i64, prop_oneof![0..4i64, 0..40i64, 0..900i64])
            .prop_map(|(start, length)| Extent::new(start, start + length, Kind::Kernel));
        (prop::collection::vec(span, 1..600), any::<bool>()).prop_map(|(mut spans, sorted)| {
            if sorted {
                spans.sort_by_key(|span| span.start_ns);
            }
            spans
        })
    }

    fn pack(spans: &[Extent]) -> Track {
        let mut builder = TrackBuilder::default();
        for (id, &span) in spans.iter().enumerate() {
            builder.push(id, span);
        }
        builder.finish(Role::Work, |id| spans[id as usize]).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 48,
            rng_seed: RngSeed::Fixed(4),
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_span_has_a_place_of_its_own_in_the_fewest_rows(spans in spans()) {
            let (track, extent) = (pack(&spans), |id: u32| spans[id as usize]);
            let occupied = |span: Extent| span.start_ns..span.end_ns.max(span.start_ns + 1);
            for (position, row) in track.rows.iter().enumerate() {
                for pair in row.ids().windows(2) {
                    prop_assert!(occupied(extent(pair[0])).end <= extent(pair[1]).start_ns);
                }
                for &id in row.ids() {
                    prop_assert_eq!(track.row_of(id, extent), Some(position));
                }
            }
            let placed: usize = track.rows.iter().map(|row| row.ids().len()).sum();
            prop_assert_eq!(placed, spans.len());
            let depth_at = |ns| spans.iter().filter(|&&s| occupied(s).contains(&ns)).count();
            let deepest = spans.iter().map(|span| depth_at(span.start_ns)).max();
            prop_assert_eq!(Some(track.rows.len()), deepest);
        }

        #[test]
        fn covered_time_is_the_union(spans in spans(), from in -50..3000i64, length in 0..2000i64) {
            let is_covered = |ns: &i64| spans.iter().any(|s| (s.start_ns..s.end_ns).contains(ns));
            let covered = pack(&spans).covered_ns(from..from + length, |id| spans[id as usize]);
            prop_assert_eq!(covered as usize, (from..from + length).filter(is_covered).count());
        }

        #[test]
        fn a_walk_misses_nothing_in_view(
            spans in spans(), from in 0..2500i64, length in 0..1500i64, merge_ns in 0..700i64,
        ) {
            let extent = |id: u32| spans[id as usize];
            for row in &pack(&spans).rows {
                let mut pieces = Vec::new();
                row.walk(from..=from + length, merge_ns, extent, |piece| pieces.push(*piece));
                let mut in_view = row.ids().to_vec();
                in_view.retain(|&id| extent(id).end_ns >= from && extent(id).start_ns <= from + length);
                for piece in &pieces {
                    let starts = piece.start_ns..=piece.end_ns;
                    let is_inside = |id: u32| match piece.is_summary {
                        true => starts.contains(&extent(id).start_ns) && extent(id).end_ns <= piece.end_ns,
                        false => id == piece.id,
                    };
                    let inside = row.ids().iter().filter(|&&id| is_inside(id));
                    let lengths = inside.map(|&id| extent(id).duration_ns());
                    prop_assert_eq!(lengths.clone().sum::<i64>() as f32, piece.busy_ns);
                    prop_assert_eq!(lengths.max(), Some(extent(piece.id).duration_ns()));
                    if piece.is_summary {
                        prop_assert!(piece.end_ns - piece.start_ns < merge_ns * EVEN_STRETCH);
                        let own: Vec<_> = row.ids().iter().filter(|&&id| is_inside(id)).map(|&id| extent(id)).collect();
                        prop_assert!(own.iter().all(|span| span.duration_ns() < merge_ns));
                        prop_assert!(own.windows(2).all(|pair| pair[1].start_ns - pair[0].end_ns < merge_ns));
                    }
                    in_view.retain(|&id| !is_inside(id));
                }
                prop_assert_eq!(in_view, Vec::<u32>::new());
            }
        }
    }
}
