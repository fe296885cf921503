//! Whether a figure that each step has differs between two runs by more than it does between steps.

/// Standard errors that a difference must exceed.
const ERRORS: f64 = 3.0;
/// Neighbouring steps are alike, so the mean's error is taken from this many runs of them.
const BATCHES: usize = 8;
/// Steps that differ in a pattern up to this long, as with accumulated gradients, are no noise.
const LONGEST_PATTERN: usize = 8;
/// From a median deviation to the standard one, and from the mean's error to the median's.
const DEVIATIONS_PER_MEDIAN: f64 = 1.4826;
const MEDIAN_ERRORS_PER_MEAN: f64 = 1.2533;
/// Two runs differ by this share even if their steps are all alike.
const LEAST_SHARE: f64 = 0.02;
/// With fewer steps the noise is unknown, and taken to be this share.
pub const FEWEST_STEPS: usize = 3;
const UNKNOWN_SHARE: f64 = 0.1;

/// A figure of a step in two runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shift {
    pub old_ns: i64,
    pub new_ns: i64,
    /// A difference up to this says nothing.
    pub noise_ns: i64,
    /// They are medians and not means, since a few odd steps drown the difference of the means.
    pub is_of_medians: bool,
}

impl Shift {
    /// Each run has at least one step.
    pub fn between(old: &[i64], new: &[i64]) -> Self {
        let [old, new] = [old, new].map(Spread::of);
        let share = match old.count.min(new.count) < FEWEST_STEPS {
            true => UNKNOWN_SHARE,
            false => LEAST_SHARE,
        };
        let least_ns = (share * old.median.min(new.median)).max(old.jitter.max(new.jitter));
        let shift = |old_ns: f64, new_ns: f64, error_ns: f64, is_of_medians| Self {
            old_ns: old_ns.round() as i64,
            new_ns: new_ns.round() as i64,
            noise_ns: least_ns.max(ERRORS * error_ns).round() as i64,
            is_of_medians,
        };
        let errors = [old.mean_error, new.mean_error];
        let means = shift(old.mean, new.mean, errors[0].hypot(errors[1]), false);
        let errors = [old.median_error, new.median_error];
        let medians = shift(old.median, new.median, errors[0].hypot(errors[1]), true);
        match !means.is_real() && medians.is_real() {
            true => medians,
            false => means,
        }
    }

    pub fn change_ns(&self) -> i64 {
        self.new_ns - self.old_ns
    }

    /// Whether it is beyond the noise.
    pub fn is_real(&self) -> bool {
        self.change_ns().abs() > self.noise_ns
    }
}

struct Spread {
    count: usize,
    mean: f64,
    mean_error: f64,
    median: f64,
    median_error: f64,
    /// The deviation of a step from its like.
    jitter: f64,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    let middle = (values.len() - 1) / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

impl Spread {
    fn of(steps: &[i64]) -> Self {
        let values = Vec::from_iter(steps.iter().map(|&ns| ns as f64));
        let (count, middle) = (values.len(), median(values.iter().copied()));
        let batches = BATCHES.min(count);
        let batch = |index: usize| &values[index * count / batches..(index + 1) * count / batches];
        let means = Vec::from_iter((0..batches).map(|index| mean(batch(index))));
        let overall = mean(&means);
        let squares: f64 = means.iter().map(|own| (own - overall).powi(2)).sum();
        let deviation = DEVIATIONS_PER_MEDIAN * median(values.iter().map(|v| (v - middle).abs()));
        let jitters = (1..=LONGEST_PATTERN.min(count / 3)).map(|lag| {
            let pairs = values.iter().zip(&values[lag..]);
            DEVIATIONS_PER_MEDIAN * median(pairs.map(|(a, b)| (a - b).abs())) / 2f64.sqrt()
        });
        // The median of steps of two kinds can be of either.
        let mut sorted = steps.to_vec();
        sorted.sort_unstable();
        let reach = (count.isqrt() / 2).min((count - 1) / 2);
        let around = sorted[count / 2 + reach] - sorted[(count - 1) / 2 - reach];
        let from_deviation = MEDIAN_ERRORS_PER_MEAN * deviation / (count as f64).sqrt();
        Self {
            count,
            mean: mean(&values),
            mean_error: (squares / (batches * (batches - 1).max(1)) as f64).sqrt(),
            median: middle,
            median_error: from_deviation.max(around as f64 / 2.0),
            jitter: jitters.reduce(f64::min).unwrap_or(0.0),
        }
    }
}
