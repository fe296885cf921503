//! Packs intervals into rows so that none hides another, for the viewer and the exporters.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Rows searched top down for room, which puts calls and slices under their parents. Deeper ones go
/// by a heap, so that any overlap packs in `n log n`.
const ORDERED_ROWS: usize = 32;

/// When each row is free again.
#[derive(Debug, Default)]
pub struct Rows {
    ordered_free_ns: Vec<i64>,
    deep_free_ns: BinaryHeap<Reverse<(i64, usize)>>,
}

impl Rows {
    /// Gives a row that is free from `start_ns` on, counted from 0. Intervals may come in any order,
    /// and take the fewest rows if they come by start time.
    #[inline]
    pub fn place(&mut self, start_ns: i64, end_ns: i64) -> usize {
        let ordered = &mut self.ordered_free_ns;
        if let Some(row) = ordered.iter().position(|&ns| ns <= start_ns) {
            ordered[row] = end_ns;
            return row;
        }
        let mut row = ordered.len() + self.deep_free_ns.len();
        if row < ORDERED_ROWS {
            ordered.push(end_ns);
            return row;
        }
        if let Some(&Reverse((earliest_ns, earliest))) = self.deep_free_ns.peek()
            && earliest_ns <= start_ns
        {
            self.deep_free_ns.pop();
            row = earliest;
        }
        self.deep_free_ns.push(Reverse((end_ns, row)));
        row
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 48,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_two_share_a_place_and_sorted_ones_take_the_fewest_rows(
            mut spans in prop::collection::vec((0..500i64, 1..300i64), 1..200),
            is_sorted: bool,
        ) {
            if is_sorted {
                spans.sort();
            }
            let (mut rows, mut free_ns) = (Rows::default(), std::collections::BTreeMap::new());
            for &(start, length) in &spans {
                let earlier_end = free_ns.insert(rows.place(start, start + length), start + length);
                prop_assert!(earlier_end <= Some(start));
            }
            prop_assert!(free_ns.keys().copied().eq(0..free_ns.len()));
            let depth_at = |ns| spans.iter().filter(|&&(start, length)| (start..start + length).contains(&ns)).count();
            let deepest = spans.iter().map(|&(start, _)| depth_at(start)).max();
            prop_assert!(!is_sorted || Some(free_ns.len()) == deepest);
        }
    }
}
