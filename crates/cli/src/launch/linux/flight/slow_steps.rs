//! Notices a step that is much slower than usual, by loading the ring's last seconds now and then.
//!
//! So the steps are those of the report, whether the program marks them or only repeats itself.

use super::health::Health;
use super::ring::{Place, Ring};
use super::{Occasion, SECOND_NS};
use std::ops::Range;
use streamscope_analysis::steps::{self, Focus, Source, Steps};
use streamscope_format::{ChunkKind, FileHeader, Trigger};
use streamscope_sampler::now_ns;
use streamscope_trace::{Timing, Trace, load};

const PERIOD_NS: i64 = SECOND_NS / 2;
/// It rests this many times as long as a look took.
const REST: i64 = 8;
const MAX_LOADED_BYTES: usize = 96 << 20;
/// So many steps, and a second at least, are loaded again to say what is usual.
const CONTEXT_STEPS: i64 = 24;
const FEWEST_STEPS: usize = 8;
/// The first that are loaded wait for work that is not.
const UNSURE_STEPS: usize = 2;
/// Any host hiccups for less.
const LEAST_DELAY_NS: i64 = 20_000_000;
/// After so many, a step must be slower than them all by a quarter.
const FREE_SAVES: u32 = 5;

/// What has been learnt of a run's steps.
pub struct SlowSteps {
    factor: f64,
    place: Place,
    due_ns: i64,
    usual_ns: Option<i64>,
    /// Steps that end before this are warm-up, or have been judged.
    judged_until_ns: i64,
    saves: u32,
    slowest_ns: i64,
}

/// Times on the host's clock.
struct Step {
    times_ns: Range<i64>,
    usual_ns: i64,
}

impl Step {
    fn length_ns(&self) -> i64 {
        self.times_ns.end - self.times_ns.start
    }
}

impl SlowSteps {
    pub fn new(factor: f64) -> Self {
        Self {
            factor,
            place: Place::default(),
            due_ns: 0,
            usual_ns: None,
            judged_until_ns: 0,
            saves: 0,
            slowest_ns: 0,
        }
    }

    pub fn usual_ns(&self) -> Option<i64> {
        self.usual_ns
    }

    pub fn occasion(&mut self, ring: &Ring, health: &Health) -> Option<Occasion> {
        let began_ns = now_ns();
        if began_ns < self.due_ns {
            return None;
        }
        let slow = self.look(ring, health);
        self.due_ns = now_ns() + PERIOD_NS.max(REST * (now_ns() - began_ns));
        let step = slow.filter(|step| {
            self.saves < FREE_SAVES || step.length_ns() > self.slowest_ns + self.slowest_ns / 4
        })?;
        self.saves += 1;
        self.slowest_ns = self.slowest_ns.max(step.length_ns());
        Some(Occasion {
            trigger: Trigger::SlowStep {
                step_ns: step.length_ns(),
                usual_ns: step.usual_ns,
            },
            since_ns: step.times_ns.start,
        })
    }

    /// The slowest of the slow steps that have ended since the last look.
    fn look(&mut self, ring: &Ring, health: &Health) -> Option<Step> {
        ring.advance(&mut self.place, ring.time_of_last(MAX_LOADED_BYTES));
        let mut bytes = FileHeader::CURRENT.to_bytes().to_vec();
        let is_wanted = |kind| kind == ChunkKind::RECORDS;
        ring.write_from(&self.place, is_wanted, &mut bytes).ok()?;
        let trace = load::load(&bytes).ok()?;
        let zero_ns = trace.run.unix_ns
            - trace
                .processes
                .iter()
                .find_map(|process| health.wall_clock_lead_ns(process.pid))?;

        // Warm-up is left out once, at the start of the run.
        let focus = Focus {
            steps: self.usual_ns.map(|_| 0..usize::MAX),
            ..Focus::default()
        };
        let mut all = steps::find(&trace, &focus);
        all.retain(|steps| steps.source != Source::Whole && steps.count() >= FEWEST_STEPS);
        let usual_ns = all.iter().map(Steps::median_ns).max()?;
        if self.usual_ns.replace(usual_ns).is_none() {
            self.judged_until_ns = zero_ns + all.iter().map(|steps| steps.done_ns[0]).max()?;
        }
        let slow = all
            .iter()
            .flat_map(|steps| self.slow_among(&trace, steps, zero_ns));
        let slow = Vec::from_iter(slow);
        let ends = slow.iter().map(|step| step.times_ns.end);
        self.judged_until_ns = ends.fold(self.judged_until_ns, i64::max);

        // A host may be far ahead, so the last work to have finished says how far steps are known.
        let last_done = trace.ops.iter().rev().find(|op| op.timing == Timing::Timed);
        let known_ns = zero_ns + trace.calls[last_done?.call?].start_ns;
        let context_ns = SECOND_NS.max(CONTEXT_STEPS * usual_ns);
        ring.advance(&mut self.place, known_ns - context_ns);
        slow.into_iter().max_by_key(Step::length_ns)
    }

    fn slow_among(&self, trace: &Trace, steps: &Steps, zero_ns: i64) -> impl Iterator<Item = Step> {
        let usual_ns = steps.median_ns();
        let is_seen_whole = |pair: &&[i64]| {
            !(trace.losses.gaps.iter()).any(|gap| {
                gap.process == steps.process
                    && gap.start_ns < pair[1]
                    && gap.end_ns > pair[0]
                    && gap.end_ns != i64::MAX
            })
        };
        let pairs = steps.done_ns.windows(2).skip(UNSURE_STEPS);
        let all = pairs.filter(is_seen_whole).map(move |pair| Step {
            times_ns: zero_ns + pair[0]..zero_ns + pair[1],
            usual_ns,
        });
        // Each load has its own time zero, and they agree only to the drift of the wall clock.
        let is_new =
            |step: &Step| step.times_ns.start.midpoint(step.times_ns.end) > self.judged_until_ns;
        all.filter(is_new).filter(move |step| {
            step.length_ns() - usual_ns >= LEAST_DELAY_NS
                && step.length_ns() as f64 >= self.factor * usual_ns as f64
        })
    }
}
