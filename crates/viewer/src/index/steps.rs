//! The steps of every process as spans, and the time that shows one.

use super::{Extent, Ink, Kind, LaneId, device_lane, thread_lane};
use std::ops::Range;
use streamscope_analysis::Analysis;
use streamscope_analysis::idle::Pace;
use streamscope_analysis::steps::{self, Focus, Source, Steps};
use streamscope_trace::{ProcessId, SliceId, Trace};

/// One step on a GPU, or on the thread that runs the loop.
#[derive(Debug, Clone, Copy)]
pub struct StepSpan {
    pub extent: Extent,
    pub lane: LaneId,
    /// From 0, warm-up included, as `--step` counts.
    pub number: usize,
    pub is_on_device: bool,
}

/// Every step, warm-up included.
#[derive(Debug, Clone, Default)]
pub struct StepTable {
    /// Of the processes that have steps.
    pub all: Vec<Steps>,
    pub spans: Vec<StepSpan>,
    /// By number.
    pub names: Vec<String>,
    /// The position in `all` of the process that sets the pace.
    leader: Option<usize>,
    /// The numbers of the steady steps.
    pub steady: Range<usize>,
    pub typical: usize,
    /// Of a digest, the steps that it holds in full.
    in_digest: Vec<Steps>,
}

impl StepTable {
    pub fn new(trace: &Trace, analysis: &Analysis) -> Self {
        let paces = analysis.pace.as_ref().map(|pace| &pace.steps);
        let Some(steady) = paces.filter(|steps| steps.source != Source::Whole) else {
            return Self::default();
        };
        let every_step = Focus {
            steps: Some(0..usize::MAX),
            ..Focus::default()
        };
        let (mut all, mut in_digest) = (steps::find(trace, &every_step), Vec::new());
        if trace
            .excerpt
            .as_ref()
            .is_some_and(|excerpt| excerpt.whole.is_some())
        {
            in_digest = all.clone();
            all.retain(|own| own.process != steady.process);
        }
        let detailed = in_digest
            .iter()
            .find(|own| own.process == steady.process)
            .unwrap_or(steady);
        // Steps that the user chose, by `--range` for one, need not be among those found.
        let holds_them = |own: &Steps| {
            let position = steady.first_number.checked_sub(own.first_number);
            position.and_then(|position| own.host_ns.get(position)) == steady.host_ns.first()
        };
        all.retain(|own| {
            own.source != Source::Whole && (own.process != steady.process || holds_them(own))
        });
        if !all.iter().any(|own| own.process == steady.process) {
            all.push(steady.clone());
        }
        let count = all.iter().map(|own| own.first_number + own.count()).max();
        let mut table = Self {
            spans: Vec::new(),
            names: Vec::from_iter((0..count.unwrap_or(0)).map(|number| format!("step {number}"))),
            leader: all.iter().position(|own| own.process == steady.process),
            steady: steady.first_number..steady.first_number + steady.count(),
            typical: detailed.first_number + detailed.typical(),
            all,
            in_digest,
        };
        table.spans = table.spans(trace);
        table
    }

    fn spans(&self, trace: &Trace) -> Vec<StepSpan> {
        let mut spans = Vec::new();
        for own in &self.all {
            let devices = trace.devices.iter_enumerated();
            let devices = devices.filter(|(_, device)| device.process == own.process);
            let on_devices = devices.map(|(id, _)| (device_lane(trace, id), &own.done_ns, true));
            // A range that marks the steps shows them on the host already.
            let on_host = (!matches!(own.source, Source::Range(_)))
                .then(|| (thread_lane(own.thread), &own.host_ns, false));
            let slow_from_ns = own.slow_from_ns();
            for (lane, times, is_on_device) in on_devices.chain(on_host) {
                let steps = (own.first_number..).zip(times.windows(2).zip(own.lengths_ns()));
                let steps = steps.filter(|(_, (ends, _))| ends[0] < ends[1]);
                spans.extend(steps.map(|(number, (ends, length_ns))| {
                    let ink = match number {
                        _ if number < self.steady.start => Ink::WARM_UP_STEP,
                        _ if length_ns > slow_from_ns => Ink::SLOW_STEP,
                        _ => Ink::new(Kind::Step, (number % 2) as u8),
                    };
                    StepSpan {
                        extent: Extent::new(ends[0], ends[1], ink),
                        lane,
                        number,
                        is_on_device,
                    }
                }));
            }
        }
        spans
    }

    /// Whether this is one of the ranges that mark the steps.
    pub fn is_mark(&self, trace: &Trace, id: SliceId) -> bool {
        let slice = &trace.slices[id];
        self.all.iter().any(|own| {
            own.thread == slice.thread
                && matches!(own.source, Source::Range(_))
                && own.host_ns.binary_search(&slice.start_ns).is_ok()
                && slice
                    .parent
                    .is_none_or(|parent| trace.slices[parent].start_ns < slice.start_ns)
        })
    }

    pub fn leader(&self) -> Option<&Steps> {
        self.all.get(self.leader?)
    }

    /// The steady steps of `pace`, as far as the trace holds their spans.
    pub fn detailed<'a>(&'a self, pace: &'a Pace) -> &'a Steps {
        let mut own = self.in_digest.iter();
        (own.find(|own| own.process == pace.steps.process)).unwrap_or(&pace.steps)
    }

    pub fn of(&self, process: ProcessId) -> Option<&Steps> {
        self.all.iter().find(|own| own.process == process)
    }

    /// The leader's step of this number on the GPU, and on the host too unless that is far ahead.
    pub fn times(&self, number: usize) -> Option<Range<i64>> {
        let steps = self.leader()?;
        let position = number.checked_sub(steps.first_number)?;
        let (start_ns, end_ns) = (
            *steps.done_ns.get(position)?,
            *steps.done_ns.get(position + 1)?,
        );
        let host_ns = steps.host_ns[position];
        let is_close = start_ns - host_ns < (end_ns - start_ns) / 3;
        Some(if is_close { host_ns } else { start_ns }..end_ns)
    }

    /// The number of the leader's step at `time_ns`, or of the nearest.
    pub fn number_at(&self, time_ns: i64) -> Option<usize> {
        let steps = self.leader()?;
        let begun = steps.done_ns.partition_point(|&ns| ns <= time_ns);
        Some(steps.first_number + begun.clamp(1, steps.count()) - 1)
    }

    /// The span of the leader's step of this number on its first GPU.
    pub fn span_of(&self, trace: &Trace, number: usize) -> Option<usize> {
        let process = self.leader()?.process;
        let device = trace.devices.position(|device| device.process == process)?;
        let lane = device_lane(trace, device);
        (self.spans.iter()).position(|span| span.number == number && span.lane == lane)
    }
}
