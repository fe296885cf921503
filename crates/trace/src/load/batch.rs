//! One chunk, decoded and sorted. It needs nothing of other chunks, so any thread can make it.

use super::process::fact_time_ns;
use super::reader::{CallStep, Visitor, read};
use crate::Outcome;
use streamscope_format::{self as wire, Action, Chunk, DeviceSpan, Footprint, Record, Section};

/// Few chunks have more calls or spans than one in this many bytes.
const BYTES_PER_STEP: usize = 24;

/// One thing that a process did, at one time.
#[derive(Debug, Clone, Copy)]
pub enum Step {
    Call(CallStep),
    /// Something timed that is no call. `index` is into [`Steps::facts`].
    Fact {
        time_ns: i64,
        thread: u32,
        index: u32,
    },
}

impl Step {
    #[inline]
    pub fn time_ns(&self) -> i64 {
        match self {
            Self::Call(call) => call.start_ns,
            Self::Fact { time_ns, .. } => *time_ns,
        }
    }

    #[inline]
    fn order(&self) -> (i64, u8) {
        match self {
            Self::Call(call) => (call.start_ns, call.depth),
            Self::Fact { time_ns, .. } => (*time_ns, 0),
        }
    }
}

/// What the threads of a process did, by time.
pub struct Steps {
    pub steps: Vec<Step>,
    /// The first is no action.
    pub actions: Vec<Action>,
    pub facts: Vec<Record>,
}

/// What the device did.
#[derive(Default)]
pub struct Measurements {
    pub spans: Vec<DeviceSpan>,
    pub footprints: Vec<Footprint>,
}

/// The steps and measurements of one chunk.
pub struct Batch {
    pub steps: Steps,
    pub measurements: Measurements,
    /// The latest time that a span ends.
    pub measured_until_ns: i64,
    /// Definitions and remarks, each after those that it refers to.
    pub definitions: Vec<Record>,
    /// With their threads.
    pub in_progress: Vec<(u32, wire::Call)>,
    pub checkpoint_ns: Option<i64>,
    pub is_malformed: bool,
    pub has_unknown_records: bool,
}

impl Default for Steps {
    fn default() -> Self {
        Self {
            steps: Vec::new(),
            actions: vec![Action::None],
            facts: Vec::new(),
        }
    }
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            steps: Steps::default(),
            measurements: Measurements::default(),
            measured_until_ns: i64::MIN,
            definitions: Vec::new(),
            in_progress: Vec::new(),
            checkpoint_ns: None,
            is_malformed: false,
            has_unknown_records: false,
        }
    }
}

impl Batch {
    pub fn decode(chunk: &Chunk) -> Self {
        let mut batch = Self::unsorted(chunk);
        batch.steps.sort();
        batch.definitions.sort_by_key(definition_order);
        batch
    }

    /// With everything in the order of the file.
    pub fn unsorted(chunk: &Chunk) -> Self {
        let mut batch = Self::default();
        (batch.steps.steps).reserve(chunk.raw_len / BYTES_PER_STEP);
        let contents = read(chunk, &mut batch);
        (batch.steps.actions, batch.is_malformed) = (contents.actions, contents.is_malformed);
        batch.has_unknown_records = contents.has_unknown_records;
        batch
    }

    /// The records that would give this batch, each with its thread.
    pub fn records(self) -> impl Iterator<Item = (u32, Record)> {
        let Measurements { spans, footprints } = self.measurements;
        let in_progress = self.in_progress.into_iter();
        let last = (spans.into_iter().map(Record::DeviceSpan))
            .chain(footprints.into_iter().map(Record::Footprint))
            .chain((self.checkpoint_ns).map(|time_ns| Record::Checkpoint { time_ns }));
        let of_no_thread = |record| (Section::NO_THREAD, record);
        (self.definitions.into_iter().map(of_no_thread))
            .chain(self.steps.records())
            .chain(in_progress.map(|(thread, call)| (thread, Record::CallInProgress(call))))
            .chain(last.map(of_no_thread))
    }
}

impl Visitor for Batch {
    #[inline]
    fn call(&mut self, call: CallStep) {
        self.steps.steps.push(Step::Call(call));
    }

    #[inline]
    fn span(&mut self, span: DeviceSpan) {
        self.measured_until_ns = self.measured_until_ns.max(span.end_ns);
        self.measurements.spans.push(span);
    }

    fn other(&mut self, thread: u32, record: Record) {
        match record {
            Record::Footprint(footprint) => self.measurements.footprints.push(footprint),
            Record::CallInProgress(call) => self.in_progress.push((thread, call)),
            Record::Checkpoint { time_ns } => self.checkpoint_ns = Some(time_ns),
            other => match fact_time_ns(&other) {
                Some(time_ns) => self.steps.add_fact(thread, time_ns, other),
                None => self.definitions.push(other),
            },
        }
    }
}

impl Steps {
    pub fn add_unfinished(&mut self, thread: u32, call: wire::Call) {
        self.steps.push(Step::Call(CallStep {
            outcome: Outcome::UNFINISHED,
            ..CallStep::new(thread, &call, self.actions.len() as u32)
        }));
        self.actions.push(call.action);
    }

    /// Adds a copy of one of `other`'s steps.
    pub fn add_from(&mut self, other: &Self, step: &Step) {
        match *step {
            Step::Call(mut call) => {
                if call.action != 0 {
                    let action = other.actions[call.action as usize].clone();
                    call.action = self.actions.len() as u32;
                    self.actions.push(action);
                }
                self.steps.push(Step::Call(call));
            }
            Step::Fact {
                time_ns,
                thread,
                index,
            } => self.add_fact(thread, time_ns, other.facts[index as usize].clone()),
        }
    }

    /// Those that a step refers to.
    pub fn live_facts(&self) -> impl Iterator<Item = &Record> {
        self.steps.iter().filter_map(|step| match *step {
            Step::Fact { index, .. } => Some(&self.facts[index as usize]),
            Step::Call(_) => None,
        })
    }

    pub fn append(&mut self, other: &Self) {
        (other.steps.iter()).for_each(|step| self.add_from(other, step));
    }

    /// Each with its thread.
    pub fn records(self) -> impl Iterator<Item = (u32, Record)> {
        self.steps.into_iter().map(move |step| match step {
            Step::Call(call) => {
                let action = self.actions[call.action as usize].clone();
                (call.thread, Record::Call(call.with_action(action)))
            }
            Step::Fact { thread, index, .. } => (thread, self.facts[index as usize].clone()),
        })
    }

    pub fn add_fact(&mut self, thread: u32, time_ns: i64, fact: Record) {
        self.steps.push(Step::Fact {
            time_ns,
            thread,
            index: self.facts.len() as u32,
        });
        self.facts.push(fact);
    }

    /// A stable sort. Steps are spread evenly over time, so sharing them out among slices of time
    /// leaves little to compare.
    pub fn sort(&mut self) {
        let times = self.steps.iter().map(Step::time_ns);
        let (first_ns, last_ns) =
            times.fold((i64::MAX, i64::MIN), |(a, b), at| (a.min(at), b.max(at)));
        let slice_ns = last_ns.abs_diff(first_ns) / (self.steps.len() as u64 + 1);
        let shift = slice_ns.checked_ilog2().unwrap_or(0);
        let slice_of = |step: &Step| (step.time_ns().abs_diff(first_ns) >> shift) as usize;

        let mut next_place = vec![0u32; 2 * self.steps.len() + 2];
        self.steps
            .iter()
            .for_each(|step| next_place[slice_of(step)] += 1);
        let mut total = 0;
        for place in &mut next_place {
            total += std::mem::replace(place, total);
        }
        let mut order = vec![0u32; self.steps.len()];
        for (step, index) in self.steps.iter().zip(0..) {
            let place = &mut next_place[slice_of(step)];
            order[*place as usize] = index;
            *place += 1;
        }
        let mut sorted = Vec::from_iter(order.iter().map(|&index| self.steps[index as usize]));
        for slice in sorted.chunk_by_mut(|a, b| slice_of(a) == slice_of(b)) {
            slice.sort_by_key(Step::order);
        }
        self.steps = sorted;
    }

    /// The recorder holds some slices back until it knows that they matter. They depend on no call,
    /// so they can be replayed late, and their records keep their true times.
    pub fn postpone_slices_to(&mut self, earliest_ns: i64) {
        let early = self
            .steps
            .partition_point(|step| step.time_ns() < earliest_ns);
        let early = &mut self.steps[..early];
        for step in early.iter_mut() {
            if let Step::Fact { time_ns, index, .. } = step
                && let Record::RangeBegin { .. } | Record::RangeEnd { .. } =
                    self.facts[*index as usize]
            {
                *time_ns = earliest_ns;
            }
        }
        early.sort_by_key(Step::order);
    }

    /// Whether the call that was in progress is here, finished.
    pub fn finishes(&self, thread: u32, call: &wire::Call) -> bool {
        let order = (call.start_ns, call.depth);
        let first = self.steps.partition_point(|step| step.order() < order);
        let mut same_time = self.steps[first..]
            .iter()
            .take_while(|s| s.order() == order);
        same_time.any(|step| matches!(step, Step::Call(done) if done.thread == thread))
    }
}

/// The sections of a chunk are in no particular order.
pub fn definition_order(record: &Record) -> (u8, u32) {
    match record {
        Record::Context { id, .. } => (1, *id),
        Record::Stream(stream) => (2, stream.id),
        Record::Stack { id, .. } => (3, *id),
        Record::Thread { id, .. } => (4, *id),
        Record::StreamName { .. } => (5, 0),
        _ => (0, 0),
    }
}
