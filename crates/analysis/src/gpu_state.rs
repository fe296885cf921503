//! The state that a GPU was in during the steps, and whether it explains those that were slower.

use crate::idle::Pace;
use crate::order::submitted_ns;
use crate::stats::{BusyTime, device_of, runs_on_device};
use std::ops::Range;
use streamscope_trace::{GpuCounter, Reading, Throttle, Timing, Trace};

/// A step whose clock is below this share of the best step's ran at a low clock.
const LOW_CLOCK_SHARE: f64 = 0.95;
/// Steps that take this many hundredths of the others' time are slower.
const SLOWER_PERCENT: i64 = 105;
/// A reason that holds for less of the time is not why.
const LEAST_THROTTLED_SHARE: f64 = 0.05;

/// A counter over some time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Level {
    pub least: f64,
    /// Weighted by time.
    pub mean: f64,
    pub most: f64,
}

/// What NVML said of the busiest GPU during the steps.
#[derive(Debug, Clone, PartialEq)]
pub struct GpuState {
    pub sm_mhz: Option<Level>,
    pub watts: Option<Level>,
    pub watts_limit: Option<Level>,
    pub celsius: Option<Level>,
    /// The reason that held longest, and its share of the time.
    pub throttled: Option<(Throttle, f64)>,
    pub other_processes: Option<Level>,
    pub slowed: Option<Slowed>,
}

/// Steps that were slower because of the GPU's state.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Slowed {
    pub by: Slowdown,
    pub count: usize,
    /// The median of these steps, and that of the others.
    pub step_ns: i64,
    pub usual_step_ns: i64,
}

/// What was different about the GPU in those steps.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Slowdown {
    /// It is the mean in them, then that in the others.
    Clock {
        sm_mhz: [f64; 2],
        why: Option<Throttle>,
    },
    OtherProcess,
}

/// None before the first reading.
fn level(readings: &[Reading], span: &Range<i64>) -> Option<Level> {
    let first = readings.partition_point(|reading| reading.time_ns <= span.start);
    let end = readings.partition_point(|reading| reading.time_ns < span.end);
    let inside = readings.get(first.saturating_sub(1)..end)?;
    let start_ns = inside.first()?.time_ns.max(span.start);
    let ends = inside[1..].iter().map(|next| next.time_ns);
    let parts = inside.iter().zip(ends.chain([span.end]));
    let sum = parts.map(|(own, end_ns)| own.value * (end_ns - own.time_ns.max(start_ns)) as f64);
    let values = || inside.iter().map(|reading| reading.value);
    Some(Level {
        least: values().reduce(f64::min)?,
        mean: sum.sum::<f64>() / (span.end - start_ns).max(1) as f64,
        most: values().reduce(f64::max)?,
    })
}

fn overall(readings: &[Reading], spans: &[Range<i64>]) -> Option<Level> {
    let parts = spans
        .iter()
        .filter_map(|span| Some((level(readings, span)?, span.end - span.start)));
    let all = parts.reduce(|(a, a_ns), (b, b_ns)| {
        let both = Level {
            least: a.least.min(b.least),
            mean: a.mean + (b.mean - a.mean) * b_ns as f64 / (a_ns + b_ns) as f64,
            most: a.most.max(b.most),
        };
        (both, a_ns + b_ns)
    });
    all.map(|(level, _)| level)
}

fn median(values: impl Iterator<Item = i64>) -> Option<i64> {
    let mut values = Vec::from_iter(values);
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable(middle).1)
}

/// The steps that the trace holds, as the device did them.
struct Steps<'a> {
    trace: &'a Trace,
    pace: &'a Pace,
    spans: &'a [Range<i64>],
    /// When it had work of the program's that was submitted and not done.
    pending: BusyTime,
}

impl GpuState {
    /// None without counters.
    pub fn of(trace: &Trace, pace: &Pace) -> Option<Self> {
        let spans = pace.steps.done_ns.windows(2).map(|ends| ends[0]..ends[1]);
        let held = spans.zip(pace.steps.held_by(trace));
        let spans = Vec::from_iter(
            held.filter(|(span, is_held)| *is_held && !span.is_empty())
                .map(|own| own.0),
        );
        let overall = |counter| overall(&trace.readings(pace.ledgers[0].device, counter), &spans);
        let (sm_mhz, watts) = (overall(GpuCounter::SmClock), overall(GpuCounter::Power));
        let other_processes = overall(GpuCounter::OtherProcesses).filter(|all| all.most > 0.0);
        sm_mhz.or(watts).or(other_processes)?;
        let steps = Steps::new(trace, pace, &spans);
        let slowed = [steps.slowed_by_clock(), steps.slowed_by_others()];
        let lost_ns = |own: &Slowed| own.count as i64 * (own.step_ns - own.usual_step_ns);
        Some(Self {
            sm_mhz,
            watts,
            watts_limit: overall(GpuCounter::PowerLimit),
            celsius: overall(GpuCounter::Temperature),
            throttled: steps.throttled(&spans),
            other_processes,
            slowed: slowed.into_iter().flatten().max_by_key(lost_ns),
        })
    }
}

impl<'a> Steps<'a> {
    fn new(trace: &'a Trace, pace: &'a Pace, spans: &'a [Range<i64>]) -> Self {
        let ops = trace.ops.iter_enumerated().filter(|(_, op)| {
            op.timing != Timing::Untimed
                && device_of(trace, op.stream) == pace.ledgers[0].device
                && runs_on_device(&trace.works[op.work].kind)
        });
        let pending = ops.map(|(id, op)| submitted_ns(trace, id).min(op.start_ns)..op.end_ns);
        Self {
            trace,
            pace,
            spans,
            pending: BusyTime::new(pending.collect()),
        }
    }

    fn readings(&self, counter: GpuCounter) -> Vec<Reading> {
        self.trace.readings(self.pace.ledgers[0].device, counter)
    }

    /// The steps that have a reading, each with its mean.
    fn means(&self, counter: GpuCounter) -> Vec<(&Range<i64>, f64)> {
        let (readings, spans) = (self.readings(counter), self.spans.iter());
        let means = spans.filter_map(|span| Some((span, level(&readings, span)?.mean)));
        means.collect()
    }

    fn throttled(&self, spans: &[Range<i64>]) -> Option<(Throttle, f64)> {
        let shares = Throttle::ALL.map(|why| {
            let level = overall(&self.readings(GpuCounter::Throttled(why)), spans);
            (why, level.map_or(0.0, |level| level.mean))
        });
        let notable = shares.into_iter().filter(|s| s.1 >= LEAST_THROTTLED_SHARE);
        notable.max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// A step that is slow on the host is not the GPU's doing, though its clock falls meanwhile.
    fn slowed(&self, by: Slowdown, groups: &[Vec<(&Range<i64>, f64)>; 2]) -> Option<Slowed> {
        let medians = |time_ns: &dyn Fn(&Range<i64>) -> i64| {
            let of = |group: &[(&Range<i64>, f64)]| median(group.iter().map(|s| time_ns(s.0)));
            of(&groups[0]).zip(of(&groups[1]))
        };
        let (step_ns, usual_step_ns) = medians(&|span| span.end - span.start)?;
        let (pending_ns, usual_pending_ns) = medians(&|span| self.pending.within(span.clone()))?;
        let lost_ns = step_ns - usual_step_ns;
        let explicable_ns = match by {
            Slowdown::OtherProcess => i64::MAX,
            Slowdown::Clock { sm_mhz, .. } => {
                (usual_pending_ns as f64 * (sm_mhz[1] / sm_mhz[0] - 1.0)) as i64
            }
        };
        let is_slower = step_ns > usual_step_ns / 100 * SLOWER_PERCENT;
        let explained_ns = explicable_ns.min(pending_ns - usual_pending_ns);
        (is_slower && explained_ns >= lost_ns / 2).then_some(Slowed {
            by,
            count: groups[0].len(),
            step_ns,
            usual_step_ns,
        })
    }

    fn slowed_by_clock(&self) -> Option<Slowed> {
        let means = self.means(GpuCounter::SmClock);
        let best = means.iter().map(|step| step.1).reduce(f64::max)?;
        let is_low = |step: &(_, f64)| step.1 < LOW_CLOCK_SHARE * best;
        let groups: (Vec<_>, Vec<_>) = means.into_iter().partition(is_low);
        let groups = <[_; 2]>::from(groups);
        let mean = |all: &Vec<(_, f64)>| all.iter().map(|s| s.1).sum::<f64>() / all.len() as f64;
        let low = Vec::from_iter(groups[0].iter().map(|step| step.0.clone()));
        let by = Slowdown::Clock {
            sm_mhz: groups.each_ref().map(mean),
            why: self.throttled(&low).map(|(why, _)| why),
        };
        self.slowed(by, &groups)
    }

    fn slowed_by_others(&self) -> Option<Slowed> {
        let means = self.means(GpuCounter::OtherProcesses);
        let fewest = means.iter().map(|step| step.1).reduce(f64::min)?;
        let (shared, alone): (Vec<_>, Vec<_>) = means.into_iter().partition(|s| s.1 > fewest + 0.5);
        // A process has its context for a while before it has any work.
        let usual_ns = median(alone.iter().map(|step| step.0.end - step.0.start))?;
        let is_slower = |span: &Range<i64>| span.end - span.start > usual_ns / 100 * SLOWER_PERCENT;
        let share = |group: &[(&Range<i64>, f64)]| {
            group.iter().filter(|step| is_slower(step.0)).count() as f64 / group.len() as f64
        };
        // Slower steps that come as often without it have another cause.
        let is_likelier = share(&shared) > 2.0 * share(&alone);
        let slower = shared.into_iter().filter(|step| is_slower(step.0));
        let groups = [slower.collect(), alone];
        is_likelier.then(|| self.slowed(Slowdown::OtherProcess, &groups))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use streamscope_trace::SliceKind;
    use streamscope_trace::scenario::Scenario;

    const MS: i64 = 1_000_000;

    /// Thirty steps of 10 ms. In `odd` ones the counters have their second value, and the host and
    /// the kernel take so many milliseconds more.
    fn state(
        odd: Range<usize>,
        more_ms: [i64; 2],
        counters: &[(GpuCounter, [u32; 2])],
    ) -> GpuState {
        let mut s = Scenario::default();
        for step in 0..30 {
            let (time_ns, is_odd) = (s.now_ns, odd.contains(&step));
            for (counter, values) in counters {
                let reading = Reading {
                    time_ns,
                    process: s.process,
                    name: s.trace.names.intern_ref(&counter.name(0)),
                    value: values[usize::from(is_odd)].into(),
                };
                s.trace.counters.push(reading);
            }
            let [host_ms, device_ms] = if is_odd { more_ms } else { [0; 2] };
            (s.now_ns, s.work_ns) = (time_ns + host_ms * MS, (10 + device_ms) * MS);
            s.kernel(s.legacy, "gemm", &[]);
            s.sync_device();
            s.slice(SliceKind::Range, "step", time_ns..s.now_ns);
        }
        let trace = s.finish();
        GpuState::of(&trace, &crate::analyse(&trace).pace.unwrap()).unwrap()
    }

    const CLOCK: (GpuCounter, [u32; 2]) = (GpuCounter::SmClock, [1800, 1200]);
    const HEAT: (GpuCounter, [u32; 2]) = (GpuCounter::Throttled(Throttle::Heat), [0, 1]);
    const OTHERS: (GpuCounter, [u32; 2]) = (GpuCounter::OtherProcesses, [1, 2]);

    #[test]
    fn a_low_clock_explains_slower_kernels_even_in_most_steps() {
        let state = state(8..30, [0, 5], &[CLOCK, HEAT]);
        let slowed = state.slowed.unwrap();
        let (sm_mhz, why) = ([1200.0, 1800.0], Some(Throttle::Heat));
        assert_eq!(slowed.by, Slowdown::Clock { sm_mhz, why });
        assert_eq!((slowed.count, slowed.step_ns / MS), (22, 15));
        assert_eq!(state.throttled.unwrap().0, Throttle::Heat);
    }

    #[test]
    fn another_process_explains_the_steps_that_it_came_for() {
        let slowed = state(12..18, [0, 9], &[OTHERS]).slowed.unwrap();
        assert_eq!((slowed.by, slowed.count), (Slowdown::OtherProcess, 6));
    }

    #[test]
    fn neither_explains_a_slow_host_a_step_as_fast_as_ever_or_more_than_it_can() {
        assert_eq!(state(12..18, [20, 0], &[CLOCK, OTHERS]).slowed, None);
        assert_eq!(state(12..18, [0, 0], &[CLOCK, OTHERS]).slowed, None);
        assert_eq!(state(12..18, [0, 90], &[CLOCK]).slowed, None);
    }
}
