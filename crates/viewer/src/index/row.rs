//! A row of spans, and the summary tree that makes drawing it cost pixels rather than spans.

use super::{Extent, Ink};
use std::ops::{Range, RangeInclusive};

const FAN_OUT: usize = 8;
/// How many times longer than usual a summary may be when nothing in it would stand out.
pub(super) const EVEN_STRETCH: i64 = 3;

/// One span, or the summary of consecutive ones.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Piece {
    pub start_ns: i64,
    pub end_ns: i64,
    pub busy_ns: f32,
    longest_ns: f32,
    /// The longest span, which stands for the others.
    pub id: u32,
    pub ink: Ink,
    pub is_summary: bool,
    /// No gap between its spans is as long as two to this power.
    gap_bits: u8,
}

const _: () = assert!(size_of::<Piece>() == 32);

impl Piece {
    #[inline]
    fn single(id: u32, extent: Extent) -> Self {
        let duration_ns = extent.duration_ns() as f32;
        Self {
            start_ns: extent.start_ns,
            end_ns: extent.end_ns,
            busy_ns: duration_ns,
            longest_ns: duration_ns,
            id,
            ink: extent.ink,
            is_summary: false,
            gap_bits: 0,
        }
    }

    #[inline]
    fn can_stand_for_its_spans(&self, merge_ns: i64) -> bool {
        let length_ns = self.end_ns.saturating_sub(self.start_ns);
        let is_even = merge_ns >> self.gap_bits > 0 && self.longest_ns < merge_ns as f32;
        length_ns < merge_ns || (is_even && length_ns / EVEN_STRETCH < merge_ns)
    }

    #[inline]
    fn absorb(&mut self, later: &Self) {
        let gap_ns = later.start_ns.saturating_sub(self.end_ns).max(0);
        let gap_bits = (i64::BITS - gap_ns.leading_zeros()) as u8;
        self.gap_bits = self.gap_bits.max(later.gap_bits).max(gap_bits);
        self.end_ns = self.end_ns.max(later.end_ns);
        self.busy_ns += later.busy_ns;
        self.is_summary = true;
        if later.longest_ns > self.longest_ns {
            (self.longest_ns, self.id, self.ink) = (later.longest_ns, later.id, later.ink);
        }
    }
}

/// Span ids by start time, at 8.6 bytes each. Their times stay in the trace, so methods take the
/// function that looks them up.
#[derive(Debug, Default)]
pub struct Row {
    ids: Vec<u32>,
    /// `levels[0]` summarises `ids`, and each further level the one before, up to a single root.
    levels: Vec<Vec<Piece>>,
}

/// A row while its spans are added.
#[derive(Debug, Default)]
pub struct RowBuilder {
    pub(super) ids: Vec<u32>,
    leaves: Vec<Piece>,
}

impl RowBuilder {
    /// Spans must come by start time. They may overlap.
    #[inline]
    pub fn push(&mut self, id: u32, extent: Extent) {
        let piece = Piece::single(id, extent);
        match self.leaves.last_mut() {
            Some(leaf) if !self.ids.len().is_multiple_of(FAN_OUT) => leaf.absorb(&piece),
            _ => self.leaves.push(piece),
        }
        self.ids.push(id);
    }

    pub fn finish(mut self) -> Row {
        self.ids.shrink_to_fit();
        self.leaves.shrink_to_fit();
        let summarise = |pieces: &[Piece]| {
            let mut summary = pieces[0];
            pieces[1..].iter().for_each(|piece| summary.absorb(piece));
            summary
        };
        let levels = std::iter::successors(Some(self.leaves), |below| {
            (below.len() > 1).then(|| below.chunks(FAN_OUT).map(summarise).collect())
        });
        Row {
            ids: self.ids,
            levels: levels.collect(),
        }
    }
}

impl Row {
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// The summary of the whole row.
    pub fn root(&self) -> Option<&Piece> {
        self.levels.last()?.first()
    }

    /// The spans that start at `time_ns` or later.
    pub fn starting_from(&self, time_ns: i64, extent: impl Fn(u32) -> Extent) -> &[u32] {
        &self.ids[self
            .ids
            .partition_point(|&id| extent(id).start_ns < time_ns)..]
    }

    /// Whether some span reaches into `times`. Its spans must not overlap.
    pub fn reaches_into(&self, times: &Range<i64>, extent: impl Fn(u32) -> Extent + Copy) -> bool {
        let begun = self.ids.len() - self.starting_from(times.end, extent).len();
        (self.ids[..begun].last()).is_some_and(|&id| extent(id).end_ns >= times.start)
    }

    /// Visits what touches `times`, by start time. Spans that together last less than `merge_ns`
    /// come as one summary, as do somewhat longer stretches with no span or gap of that length.
    pub fn walk(
        &self,
        times: RangeInclusive<i64>,
        merge_ns: i64,
        extent: impl Fn(u32) -> Extent,
        visit: impl FnMut(&Piece),
    ) {
        let mut walk = Walk {
            row: self,
            times,
            merge_ns,
            extent,
            visit,
        };
        if let Some(top) = self.levels.len().checked_sub(1) {
            walk.descend(top, 0);
        }
    }
}

struct Walk<'a, E, V> {
    row: &'a Row,
    times: RangeInclusive<i64>,
    merge_ns: i64,
    extent: E,
    visit: V,
}

impl<E: Fn(u32) -> Extent, V: FnMut(&Piece)> Walk<'_, E, V> {
    fn touches(&self, piece: &Piece) -> bool {
        piece.end_ns >= *self.times.start() && piece.start_ns <= *self.times.end()
    }

    fn descend(&mut self, level: usize, first: usize) {
        let row = self.row;
        for (offset, node) in row.levels[level][first..].iter().take(FAN_OUT).enumerate() {
            if !self.touches(node) {
                continue;
            }
            let children = (first + offset) * FAN_OUT;
            if node.can_stand_for_its_spans(self.merge_ns) {
                (self.visit)(node);
            } else if level > 0 {
                self.descend(level - 1, children);
            } else {
                // Looking all of them up first lets their cache misses overlap.
                let ids = &row.ids[children..(children + FAN_OUT).min(row.ids.len())];
                let mut pieces = [*node; FAN_OUT];
                for (piece, &id) in pieces.iter_mut().zip(ids) {
                    *piece = Piece::single(id, (self.extent)(id));
                }
                for piece in &pieces[..ids.len()] {
                    if self.touches(piece) {
                        (self.visit)(piece);
                    }
                }
            }
        }
    }
}
