//! Each GPU's ledger over time, and the steps that show one line of it best.

use super::row::RowBuilder;
use super::{Extent, Ink, LaneId, Model, Role, StepTable, Track, device_lane};
use std::collections::HashMap;
use std::ops::Range;
use streamscope_analysis::Analysis;
use streamscope_analysis::idle::{Stretch, Study, Use};
use streamscope_analysis::steps::{self, Focus};
use streamscope_trace::{GapCause, ProcessId, StackId, Trace};

/// How far from the typical step an example is looked for.
const MOST_STEPS_AWAY: usize = 100;

/// The default has nothing, and serves until the study is done.
#[derive(Debug, Default)]
pub struct Usage {
    /// Each with its lane.
    pub stretches: Vec<(Stretch, LaneId)>,
    /// For each lane, its part of `stretches` and its track.
    tracks: HashMap<LaneId, (Range<usize>, Track)>,
}

/// A time that shows some use of the GPU as it usually is.
#[derive(Debug, Clone)]
pub struct Example {
    pub times: Range<i64>,
    /// When the host began to submit its work.
    pub host: Range<i64>,
    /// The longest stretch of that use in it.
    pub stretch: Option<usize>,
}

impl Usage {
    pub fn new(trace: &Trace, analysis: &Analysis, table: &StepTable) -> Self {
        let mut usage = Self::default();
        let Some(pace) = &analysis.pace else {
            return usage;
        };
        // A process with no loop has one step, which the table leaves out.
        let has_steps = |process| process == pace.steps.process || table.of(process).is_some();
        let others = match trace.devices.iter().all(|device| has_steps(device.process)) {
            true => Vec::new(),
            false => steps::find(trace, &Focus::default()),
        };
        Study::of(trace, analysis, |study| {
            for (id, device) in trace.devices.iter_enumerated() {
                let mut all = table.all.iter().chain([&pace.steps]).chain(&others);
                if let Some(steps) = all.find(|steps| steps.process == device.process) {
                    let mut stretches = study.stretches(id, steps);
                    // Where calls are missing the GPU only seems idle.
                    let gaps = trace.losses.gaps.iter();
                    let mut gaps = gaps.filter(|gap| gap.process == device.process).peekable();
                    stretches.retain(|stretch| {
                        while gaps.next_if(|gap| gap.end_ns <= stretch.start_ns).is_some() {}
                        stretch.used.is_own_work()
                            || gaps.peek().is_none_or(|gap| gap.start_ns >= stretch.end_ns)
                    });
                    let until_ns = timed_until(trace, device.process);
                    stretches
                        .retain(|stretch| stretch.used.is_own_work() || stretch.end_ns <= until_ns);
                    usage.add(device_lane(trace, id), stretches);
                }
            }
        });
        usage
    }

    fn add(&mut self, lane: LaneId, stretches: Vec<Stretch>) {
        let (first, mut rows) = (
            self.stretches.len(),
            [(); 2].map(|()| RowBuilder::default()),
        );
        for (id, stretch) in (first..).zip(&stretches) {
            rows[usize::from(stretch.used.is_own_work())].push(id as u32, extent_of(stretch));
        }
        (self.stretches).extend(stretches.into_iter().map(|stretch| (stretch, lane)));
        let track = Track::unless_empty(Role::Use, rows.into());
        (self.tracks).extend(track.map(|track| (lane, (first..self.stretches.len(), track))));
    }

    pub fn track(&self, lane: LaneId) -> Option<&Track> {
        self.tracks.get(&lane).map(|(_, track)| track)
    }

    /// The stretches of `lane` that reach into `times`, each with its index and its time there.
    pub fn within(
        &self,
        lane: LaneId,
        times: Range<i64>,
    ) -> impl Iterator<Item = (usize, &Stretch, i64)> {
        let own = self.tracks.get(&lane).map_or(0..0, |(own, _)| own.clone());
        let ended = self.stretches[own.clone()].partition_point(|(s, _)| s.end_ns <= times.start);
        let rest = (own.start + ended..own.end).map(|id| (id, &self.stretches[id].0));
        let (start_ns, end_ns) = (times.start, times.end);
        let inside = rest.take_while(move |(_, stretch)| stretch.start_ns < end_ns);
        inside.map(move |(id, s)| (id, s, s.end_ns.min(end_ns) - s.start_ns.max(start_ns)))
    }
}

/// Device times are written after their calls, so the last work of a process that was cut off, or
/// is still running, may have run although it has none.
fn timed_until(trace: &Trace, process: ProcessId) -> i64 {
    const MOST_LAG_NS: i64 = 2_000_000_000;
    let mut gaps = trace.losses.gaps.iter();
    let Some(cut) = gaps.find(|gap| gap.process == process && gap.cause == GapCause::Cut) else {
        return i64::MAX;
    };
    let untimed = streamscope_report::untimed_ops(trace).map(|op| &trace.ops[op]);
    let own = untimed.filter(|op| trace.process_of(op.stream) == process);
    let mut starts = own.map(|op| op.start_ns);
    (starts.find(|&ns| ns >= cut.start_ns.saturating_sub(MOST_LAG_NS))).unwrap_or(i64::MAX)
}

pub(super) fn extent_of(stretch: &Stretch) -> Extent {
    Extent::new(stretch.start_ns, stretch.end_ns, Ink::of_use(stretch.used))
}

impl Model<'_> {
    /// The most typical of the steps that have at least half the mean share of `used`, at `line`
    /// if one is given. A run with no steps is its own example.
    pub fn example(&self, used: Use, line: Option<StackId>) -> Option<Example> {
        let (pace, stacks) = (self.analysis.pace.as_ref()?, &self.trace.stacks);
        let steps = self.annotations.steps.detailed(pace);
        let lane = device_lane(self.trace, pace.ledgers[0].device);
        let place = |stack| stacks.site(stack).map(|site| (site.file, site.line));
        let typical = steps.typical();
        let near =
            typical.saturating_sub(MOST_STEPS_AWAY)..(typical + MOST_STEPS_AWAY).min(steps.count());
        let candidates = near.map(|position| {
            let times = steps.done_ns[position]..steps.done_ns[position + 1];
            let own = self.usage.within(lane, times).filter(|(_, stretch, _)| {
                stretch.used == used && (line.is_none() || place(stretch.line) == place(line))
            });
            let (total_ns, longest) = own.fold((0, None), |(total_ns, longest), (id, _, ns)| {
                (total_ns + ns, longest.max(Some((ns, id))))
            });
            (position, total_ns, longest.map(|(_, id)| id))
        });
        let candidates = Vec::from_iter(candidates);
        let mean_ns = candidates.iter().map(|c| c.1).sum::<i64>() / candidates.len().max(1) as i64;
        let length_ns = |position: usize| steps.done_ns[position + 1] - steps.done_ns[position];
        let (position, _, stretch) = (candidates.into_iter())
            .filter(|&(_, total_ns, _)| 2 * total_ns >= mean_ns)
            .min_by_key(|&(position, ..)| (length_ns(position) - length_ns(typical)).abs())?;
        let whole = steps.host_ns[position]..steps.done_ns[position + 1];
        Some(Example {
            times: (self.annotations.steps.times(steps.first_number + position)).unwrap_or(whole),
            host: steps.host_ns[position]..steps.host_ns[position + 1],
            stretch,
        })
    }
}
