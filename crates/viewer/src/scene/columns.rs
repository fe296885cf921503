//! Spans too narrow for a shape of their own, gathered into columns of pixels.

use super::View;
use crate::index::Piece;
use ecolor::Color32;

/// The opacity of a column that holds next to nothing. No span may vanish.
const FAINTEST: f32 = 0.6;
/// From this many pixels on, a span gives up its last one to stand apart from the next.
const SEPARATE_FROM: f32 = 3.0;

#[derive(Clone, Copy, Default)]
struct Column {
    coverage: f32,
    /// The coverage of the piece whose colour the column has.
    weight: f32,
    color: Color32,
}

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
        let count = self.columns.len();
        if end < 0.0 || start >= count as f32 {
            return;
        }
        self.is_empty = false;
        let (first, last) = (start as usize, (end as usize).min(count - 1));
        let busy = piece.busy_ns * self.per_ns as f32;
        if first == last && end - start <= 1.0 {
            return self.columns[first].add(busy, color);
        }
        if !piece.is_summary && end - start >= SEPARATE_FROM {
            let columns = &mut self.columns[first..(end as usize).min(count).max(first + 1)];
            let solid = columns.len() - 1;
            columns[..solid].iter_mut().for_each(|c| c.add(1.0, color));
            return columns[solid].add(0.0, color);
        }
        let density = busy / (end - start).max(1e-6);
        for index in first..=last {
            let overlap = end.min(index as f32 + 1.0) - start.max(index as f32);
            self.columns[index].add(overlap * density, color);
        }
    }

    /// How much of each column is covered. Overlapping spans add up.
    pub fn coverage(&self) -> impl Iterator<Item = f32> {
        self.columns.iter().map(|column| column.coverage)
    }

    /// The colours so far, or `None` if nothing was added. Leaves the columns empty.
    pub fn take(&mut self) -> Option<Vec<Color32>> {
        if std::mem::replace(&mut self.is_empty, true) {
            return None;
        }
        let colors = self.columns.iter_mut().map(|column| {
            let Column {
                coverage, color, ..
            } = std::mem::take(column);
            if color == Color32::TRANSPARENT {
                return color;
            }
            // Few steps, so that neighbours are often equal and an SVG can join them.
            let step = (coverage.min(1.0) * 6.0 + 0.5) as u8;
            let opacity = FAINTEST + (1.0 - FAINTEST) * f32::from(step) / 6.0;
            color.gamma_multiply_u8((opacity * 255.0 + 0.5) as u8)
        });
        Some(colors.collect())
    }
}

impl Column {
    #[inline]
    fn add(&mut self, coverage: f32, color: Color32) {
        let coverage = coverage.max(0.0);
        self.coverage += coverage;
        if coverage >= self.weight {
            (self.weight, self.color) = (coverage, color);
        }
    }
}
