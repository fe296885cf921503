//! Spans too narrow for a shape of their own, gathered into columns of pixels.

use super::View;
use crate::index::Piece;
use ecolor::Color32;

/// The opacity, out of 256, of a column that holds next to nothing. No span may vanish.
const FAINTEST: i32 = 154;
/// Of opacity. They are few, so that neighbours are often equal and an SVG can join them.
const STEPS: i32 = 6;
/// From this many pixels on, a span gives up its last one to stand apart from the next.
const SEPARATE_FROM: f32 = 3.0;

#[derive(Clone, Copy, Default)]
struct Column {
    coverage: f32,
    /// The coverage of the piece whose colour the column has.
    weight: f32,
    color: Color32,
}

/// Gathers the spans of a row that are too thin for boxes, by column of pixels.
pub struct Columns {
    start_ns: f64,
    per_ns: f64,
    columns: Vec<Column>,
    is_empty: bool,
}

impl Columns {
    pub fn new(view: View, count: usize) -> Self {
        let count = count.max(1);
        Self {
            start_ns: view.start_ns,
            per_ns: count as f64 / view.span_ns,
            columns: vec![Column::default(); count],
            is_empty: true,
        }
    }

    /// A summary this short is spread evenly over its columns.
    pub fn merge_ns(&self) -> i64 {
        (3.0 / self.per_ns) as i64
    }

    #[inline]
    pub fn add(&mut self, piece: &Piece, color: Color32) {
        let at = |ns: i64| ((ns as f64 - self.start_ns) * self.per_ns) as f32;
        let (start, end) = (at(piece.start_ns), at(piece.end_ns));
        // Floats convert to and from `i32` much faster than `usize`.
        let count = self.columns.len() as i32;
        if end < 0.0 || start >= count as f32 {
            return;
        }
        self.is_empty = false;
        let (first, last) = ((start as i32).max(0), (end as i32).min(count - 1));
        let busy = piece.busy_ns * self.per_ns as f32;
        if first == last && end - start <= 1.0 {
            return self.columns[first as usize].add(busy, color);
        }
        if !piece.is_summary && end - start >= SEPARATE_FROM {
            let beyond = (end as i32).min(count).max(first + 1);
            let columns = &mut self.columns[first as usize..beyond as usize];
            let solid = columns.len() - 1;
            columns[..solid].iter_mut().for_each(|c| c.add(1.0, color));
            return columns[solid].add(0.0, color);
        }
        let density = busy / (end - start).max(1e-6);
        let (mut left, mut right) = (start.max(0.0), (first + 1) as f32);
        for column in &mut self.columns[first as usize..last as usize] {
            column.add((right - left) * density, color);
            (left, right) = (right, right + 1.0);
        }
        self.columns[last as usize].add((end.min(right) - left) * density, color);
    }

    /// How much of each column is covered. Overlapping spans add up.
    pub fn coverage(&self) -> impl Iterator<Item = f32> {
        self.columns.iter().map(|column| column.coverage)
    }

    /// Like [`Self::take`], with each column's coverage as a height and not as a shade.
    pub fn take_bars(&mut self) -> Option<Vec<(f32, Color32)>> {
        const HEIGHTS: f32 = 10.0;
        if std::mem::replace(&mut self.is_empty, true) {
            return None;
        }
        let height = |column: &Column| (column.coverage.min(1.0) * HEIGHTS).ceil() / HEIGHTS;
        let bars = self.columns.iter().map(|c| (height(c), c.color)).collect();
        self.columns.fill(Column::default());
        Some(bars)
    }

    /// The colours so far, or `None` if nothing was added. Leaves the columns empty.
    pub fn take(&mut self) -> Option<Vec<Color32>> {
        if std::mem::replace(&mut self.is_empty, true) {
            return None;
        }
        let colors = self.columns.iter().map(Column::shade).collect();
        self.columns.fill(Column::default());
        Some(colors)
    }
}

impl Column {
    /// This runs for every pixel of every row, so it has no branch and scales two channels at once.
    #[inline]
    fn shade(&self) -> Color32 {
        const EVEN: u32 = 0x00ff_00ff;
        let step = ((self.coverage * STEPS as f32 + 0.5) as i32).min(STEPS);
        let opacity = (FAINTEST + (256 - FAINTEST) / STEPS * step) as u32;
        let channels = u32::from_le_bytes(self.color.to_array());
        let (even, odd) = (
            (channels & EVEN) * opacity,
            (channels >> 8 & EVEN) * opacity,
        );
        let [r, g, b, a] = (even >> 8 & EVEN | odd & !EVEN).to_le_bytes();
        Color32::from_rgba_premultiplied(r, g, b, a)
    }

    #[inline]
    fn add(&mut self, coverage: f32, color: Color32) {
        self.coverage += coverage;
        if coverage >= self.weight {
            (self.weight, self.color) = (coverage, color);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_fades_with_its_coverage_and_never_vanishes() {
        let color = Color32::from_rgb(255, 128, 10);
        let shade = |coverage| {
            Column {
                coverage,
                weight: 0.0,
                color,
            }
            .shade()
        };
        assert_eq!([shade(1.0), shade(40.0)], [color; 2]);
        assert_eq!(shade(0.5).to_array(), [204, 102, 8, 204]);
        assert_eq!(shade(0.0).to_array(), [153, 77, 6, 153]);
        assert_eq!(Column::default().shade(), Color32::TRANSPARENT);
    }
}
