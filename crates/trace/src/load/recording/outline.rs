//! Picks the stand-ins for a stretch of one source's time from its tree.

use super::index::{Blobs, cover};
use super::pieces::{Piece, Pieces};
use crate::load::process::StandIn;
use std::ops::Range;
use streamscope_format::index::{FAN_OUT, Lane, Source};

/// A piece may be this many pixels long. The viewer merges spans that far anyway.
const PIXELS_PER_PIECE: i64 = 3;
/// Where the finest outline is coarser than that, a piece is spread over this many stand-ins.
const MOST_PARTS: i64 = 8;

/// `times` is on the source's clock. It takes time in proportion to pixels and lanes.
pub fn pieces(source: &Source, blobs: &Blobs, times: &Range<i64>, pixel_ns: i64) -> Pieces {
    let grain_ns = pixel_ns.saturating_mul(PIXELS_PER_PIECE);
    let mut nodes = Vec::from_iter(cover(source, 0..source.leaves.len()));
    let mut pieces = Pieces::default();
    while let Some((level, position)) = nodes.pop() {
        let node = &source.levels[level][position];
        if node.start_ns > times.end || node.end_ns < times.start {
            continue;
        }
        if level > 0 && node.grain_ns > grain_ns {
            nodes.extend((0..FAN_OUT).map(|child| (level - 1, position * FAN_OUT + child)));
        } else {
            pieces.add_outline(&blobs.outline(node), times.start, times.end);
        }
    }
    pieces.thin(pixel_ns);
    pieces
}

/// `may_spread` is how many stand-ins there may be for each piece.
pub fn stand_ins(pieces: &Pieces, pixel_ns: i64, may_spread: i64) -> Vec<StandIn> {
    let mut all = Vec::new();
    for (&lane, pieces) in &pieces.0 {
        for &Piece {
            start_ns,
            end_ns,
            busy_ns,
            label,
            ..
        } in pieces
        {
            let length_ns = end_ns - start_ns;
            let parts = match busy_ns == length_ns || matches!(lane, Lane::Slices(_)) {
                true => 1,
                false => (length_ns / pixel_ns + 1).min(may_spread.clamp(1, MOST_PARTS)),
            };
            all.extend((0..parts).map(|part| {
                let start_ns = start_ns + length_ns / parts * part;
                StandIn {
                    lane,
                    label,
                    start_ns,
                    end_ns: start_ns + (busy_ns / parts).max(1),
                }
            }));
        }
    }
    all
}
