//! The figures of a set of durations.

/// The count, total and spread of some durations.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Summary {
    pub count: u64,
    pub total_ns: i64,
    pub mean_ns: f64,
    pub median_ns: f64,
    pub min_ns: i64,
    pub max_ns: i64,
    /// The sample standard deviation, and 0 for a single duration.
    pub stddev_ns: f64,
}

impl Summary {
    pub(super) fn of(mut durations_ns: Vec<i64>) -> Self {
        let count = durations_ns.len();
        if count == 0 {
            return Self::default();
        }
        let total_ns = (durations_ns.iter()).fold(0, |sum: i64, &ns| sum.saturating_add(ns));
        let mean_ns = total_ns as f64 / count as f64;
        // Summed as integers, so that the order of the durations cannot change the last digit.
        let whole_mean_ns = total_ns / count as i64;
        let squares = durations_ns
            .iter()
            .map(|ns| u128::from(ns.abs_diff(whole_mean_ns)).pow(2));
        let excess = ((total_ns % count as i64) as f64).powi(2) / count as f64;
        let spread = squares.fold(0, u128::saturating_add) as f64 - excess;
        let stddev_ns = (spread.max(0.0) / (count - 1).max(1) as f64).sqrt();
        let (below, &mut upper, above) = durations_ns.select_nth_unstable(count / 2);
        let lower = below.iter().max().filter(|_| count.is_multiple_of(2));
        Self {
            count: count as u64,
            total_ns,
            mean_ns,
            median_ns: (*lower.unwrap_or(&upper) as f64).midpoint(upper as f64),
            min_ns: *below.iter().min().unwrap_or(&upper),
            max_ns: *above.iter().max().unwrap_or(&upper),
            stddev_ns,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_of_the_durations_changes_no_digit() {
        let durations: Vec<i64> = (0..30)
            .map(|index| 1696 + index * index * 37 % 2209)
            .collect();
        for turn in 1..durations.len() {
            let mut turned = durations.clone();
            turned.rotate_left(turn);
            assert_eq!(Summary::of(turned), Summary::of(durations.clone()));
        }
    }
}
