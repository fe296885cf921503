//! Spans summed up to a given fineness, lane by lane.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::BTreeMap;
use streamscope_format::index::{Label, Lane, Outline, Track};

/// In the busiest lane, a piece of the finest outline stands for about this many spans.
const SPANS_PER_PIECE: u64 = 32;
const FEWEST_PIECES: u64 = 64;
/// Times are stored to this fraction of the grain.
const UNITS_PER_GRAIN: i64 = 32;

/// Keeps differences and sums of a file's times from overflowing.
#[inline]
pub fn tame(time_ns: i64) -> i64 {
    time_ns.clamp(0, 1 << 60)
}

/// One span, or neighbours that together are no longer than the grain.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Piece {
    pub start_ns: i64,
    pub end_ns: i64,
    pub busy_ns: i64,
    longest_ns: i64,
    pub label: Label,
}

impl Piece {
    #[inline]
    pub fn new(start_ns: i64, end_ns: i64, label: Label) -> Self {
        let (start_ns, end_ns) = (tame(start_ns), tame(end_ns.max(start_ns)));
        Self {
            start_ns,
            end_ns,
            busy_ns: end_ns - start_ns,
            longest_ns: end_ns - start_ns,
            label,
        }
    }

    /// False if `later` must stay apart. It then loses what the two have in common.
    #[inline]
    pub fn absorb(&mut self, later: &mut Self, grain_ns: i64) -> bool {
        let fresh_ns = (later.end_ns - later.start_ns.max(self.end_ns)).max(0);
        if fresh_ns > 0 || later.start_ns > self.end_ns {
            if later.end_ns - self.start_ns > grain_ns {
                later.start_ns = later.end_ns - fresh_ns;
                later.busy_ns = later.busy_ns.min(fresh_ns);
                return false;
            }
            self.end_ns = later.end_ns;
        }
        self.busy_ns = (self.busy_ns + later.busy_ns).min(self.end_ns - self.start_ns);
        if later.longest_ns > self.longest_ns {
            (self.longest_ns, self.label) = (later.longest_ns, later.label);
        }
        true
    }
}

/// The grain for a stretch of time whose busiest lane has this many spans.
pub fn grain_ns(length_ns: i64, spans: u64) -> i64 {
    (length_ns / (spans / SPANS_PER_PIECE).max(FEWEST_PIECES) as i64).max(1)
}

/// The pieces of a source's lanes, in no order until they are thinned.
#[derive(Debug, Default)]
pub struct Pieces(pub FxHashMap<Lane, Vec<Piece>>);

impl Pieces {
    #[inline]
    pub fn add(&mut self, lane: Lane, piece: Piece) {
        self.0.entry(lane).or_default().push(piece);
    }

    pub fn append(&mut self, other: Self) {
        for (lane, pieces) in other.0 {
            self.0.entry(lane).or_default().extend(pieces);
        }
    }

    /// Slices nest, so those that are too short are left out and not merged.
    pub fn thin(&mut self, grain_ns: i64) {
        for (lane, pieces) in &mut self.0 {
            if let Lane::Slices(_) = lane {
                pieces.retain(|piece| piece.end_ns - piece.start_ns >= grain_ns);
            }
            pieces.sort_by_key(|piece| piece.start_ns);
            if !matches!(lane, Lane::Slices(_)) {
                pieces.dedup_by(|later, earlier| earlier.absorb(later, grain_ns));
            }
        }
    }

    pub fn len(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    /// From the first start to the last end.
    pub fn extent(&self) -> (i64, i64) {
        let all = self.0.values().flatten();
        all.fold((i64::MAX, i64::MIN), |(start_ns, end_ns), piece| {
            (start_ns.min(piece.start_ns), end_ns.max(piece.end_ns))
        })
    }

    pub fn to_outline(&self, grain_ns: i64) -> Outline {
        let unit_ns = (grain_ns / UNITS_PER_GRAIN).max(1);
        let units = |ns: i64| (ns + unit_ns / 2) / unit_ns;
        let mut labels = IndexSet::<Label, FxBuildHasher>::default();
        let mut tracks = Vec::new();
        for (&lane, pieces) in BTreeMap::from_iter(&self.0) {
            let mut track = Track {
                lane,
                gaps: Vec::new(),
                lengths: Vec::new(),
                idle: Vec::new(),
                labels: Vec::new(),
            };
            let mut reached = 0;
            for piece in pieces {
                let (start, end) = (units(piece.start_ns), units(piece.end_ns));
                track.gaps.push(start - reached);
                track.lengths.push(end - start);
                let idle = units(piece.end_ns - piece.start_ns - piece.busy_ns);
                track.idle.push(idle.min(end - start));
                track.labels.push(labels.insert_full(piece.label).0 as u32);
                reached = end;
            }
            tracks.push(track);
        }
        Outline {
            unit_ns,
            labels: labels.into_iter().collect(),
            tracks,
        }
    }

    /// Adds the pieces that touch this time.
    pub fn add_outline(&mut self, outline: &Outline, start_ns: i64, end_ns: i64) {
        let ns = |units: i64| tame(units.saturating_mul(outline.unit_ns));
        for track in &outline.tracks {
            let (pieces, mut reached) = (self.0.entry(track.lane).or_default(), 0i64);
            let sizes = track.gaps.iter().zip(&track.lengths);
            for ((&gap, &length), (&idle, &label)) in
                sizes.zip(track.idle.iter().zip(&track.labels))
            {
                let start = reached.saturating_add(gap);
                reached = start.saturating_add(length);
                let label = outline.labels.get(label as usize).unwrap_or(&Label::Other);
                let mut piece = Piece::new(ns(start), ns(reached), *label);
                piece.busy_ns = (piece.busy_ns - ns(idle)).max(0);
                piece.longest_ns = piece.busy_ns;
                if piece.start_ns <= end_ns && piece.end_ns >= start_ns {
                    pieces.push(piece);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn thinning_keeps_the_busy_time_and_merges_only_within_the_grain(
            sizes in prop::collection::vec((0..40i64, prop_oneof![0..10i64, 0..300i64]), 1..200),
            grain_ns in 1..30i64,
        ) {
            let (lane, mut pieces, mut now_ns) = (Lane::Work(1), Pieces::default(), 0);
            for &(gap_ns, length_ns) in &sizes {
                now_ns += gap_ns + length_ns;
                pieces.add(lane, Piece::new(now_ns - length_ns, now_ns, Label::Memset));
            }
            pieces.thin(grain_ns);
            let mut stored = Pieces::default();
            stored.add_outline(&Outline::parse(&pieces.to_outline(grain_ns).to_bytes()).unwrap(), 0, now_ns);
            let thinned = &stored.0[&lane];
            let busy_ns: i64 = thinned.iter().map(|piece| piece.busy_ns).sum();
            prop_assert_eq!(busy_ns, sizes.iter().map(|size| size.1).sum::<i64>());
            prop_assert!(thinned.is_sorted_by(|a, b| a.end_ns <= b.start_ns));
            prop_assert!(thinned.len() as i64 <= 2 * now_ns / grain_ns + 2);
            for piece in thinned.iter().filter(|piece| piece.end_ns - piece.start_ns > grain_ns) {
                prop_assert_eq!(piece.busy_ns, piece.end_ns - piece.start_ns);
            }
        }
    }
}
