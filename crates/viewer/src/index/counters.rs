//! The readings of each counter, arranged so that plotting them costs pixels.

use std::collections::BTreeMap;
use std::ops::Range;
use streamscope_trace::units::bytes;
use streamscope_trace::{ProcessId, Trace};

const FAN_OUT: usize = 16;

/// One counter of one process.
#[derive(Debug)]
pub struct Series {
    pub process: ProcessId,
    /// Without its unit.
    pub name: String,
    unit: String,
    pub times_ns: Vec<i64>,
    /// The values, then the greatest of each `FAN_OUT` of them, and so on.
    levels: Vec<Vec<f64>>,
    /// What the plot's bottom and top stand for.
    pub scale: Range<f64>,
}

impl Series {
    /// By process and name.
    pub fn all(trace: &Trace) -> Vec<Self> {
        let mut all: BTreeMap<_, (Vec<i64>, Vec<f64>)> = BTreeMap::new();
        for reading in trace.counters.iter().filter(|r| r.value.is_finite()) {
            let (times_ns, values) = all.entry((reading.process, reading.name)).or_default();
            times_ns.push(reading.time_ns);
            values.push(reading.value);
        }
        let all = all.into_iter();
        let mut all = Vec::from_iter(all.map(|((process, name), (times_ns, values))| {
            Self::new(process, trace.name(name), times_ns, values)
        }));
        all.sort_by(|a, b| (a.process, &a.name).cmp(&(b.process, &b.name)));
        all
    }

    /// A name may end in its unit: `GPU 0 power (W)`.
    fn new(process: ProcessId, name: &str, times_ns: Vec<i64>, values: Vec<f64>) -> Self {
        let split = name.strip_suffix(')').and_then(|n| n.rsplit_once(" ("));
        let (name, unit) = split.unwrap_or((name, ""));
        let scale = values.iter().copied().fold(0.0, f64::min)..greatest(&values).max(0.0);
        let levels = std::iter::successors(Some(values), |below| {
            (below.len() > FAN_OUT).then(|| below.chunks(FAN_OUT).map(greatest).collect())
        });
        Self {
            process,
            name: name.into(),
            unit: unit.into(),
            times_ns,
            levels: levels.collect(),
            scale,
        }
    }

    /// How often its value changes in `times`, counted up to `most`.
    pub fn changes_in(&self, times: &Range<i64>, most: usize) -> usize {
        let before = |ns| self.times_ns.partition_point(|&time_ns| time_ns < ns);
        let values = &self.levels[0][before(times.start).saturating_sub(1)..before(times.end)];
        values
            .windows(2)
            .filter(|pair| pair[0] != pair[1])
            .take(most)
            .count()
    }

    /// The greatest value that it has in `times`, unless those are before its first reading.
    pub fn peak(&self, times: Range<i64>) -> Option<f64> {
        let taken = |ns| self.times_ns.partition_point(|&time_ns| time_ns <= ns);
        let (mut first, mut end) = (taken(times.start).saturating_sub(1), taken(times.end));
        let mut peak = (first < end).then_some(f64::MIN)?;
        for level in &self.levels {
            let inner = first.next_multiple_of(FAN_OUT)..end / FAN_OUT * FAN_OUT;
            if inner.is_empty() || level.len() <= FAN_OUT {
                return Some(peak.max(greatest(&level[first..end])));
            }
            peak = peak.max(greatest(&level[first..inner.start]));
            peak = peak.max(greatest(&level[inner.end..end]));
            (first, end) = (inner.start / FAN_OUT, inner.end / FAN_OUT);
        }
        Some(peak)
    }

    pub fn label(&self, value: f64) -> String {
        let number = match value.abs() {
            _ if self.unit == "bytes" && value >= 0.0 => return bytes(value as u64),
            1e9.. => format!("{value:.2e}"),
            size if size >= 100.0 || value.fract() == 0.0 => format!("{value:.0}"),
            0.01.. => format!("{value:.2}"),
            _ => format!("{value:.2e}"),
        };
        format!("{number} {}", self.unit).trim_end().into()
    }
}

fn greatest(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::MIN, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(2),
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_peak_is_the_greatest_value_that_holds_at_any_moment(
            values in prop::collection::vec(-1e3..1e3f64, 1..900),
            from in -20..1900i64,
            length in 0..1900i64,
        ) {
            let times_ns = Vec::from_iter((0..values.len() as i64).map(|index| 2 * index));
            let series = Series::new(0.into(), "n", times_ns, values.clone());
            let held = (from.max(0)..=from + length).map(|ns| values[(ns as usize / 2).min(values.len() - 1)]);
            prop_assert_eq!(series.peak(from..from + length), held.reduce(f64::max));
        }
    }
}
