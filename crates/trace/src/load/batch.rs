//! One chunk, decoded and sorted. It needs nothing of other chunks, so any thread can make it.

use super::decoding::for_each_record;
use crate::{Api, Outcome};
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::{Hash, Hasher};
use streamscope_format::{self as wire, Action, Chunk, DeviceSpan, Footprint, Record, Work};

/// How far back a call looks for the calls nested in it. Sorting mends the rest.
const NESTED_LOOKBACK: usize = 16;

/// A call with its action set aside. Ids and times are still those of the file.
#[derive(Debug, Clone, Copy)]
pub struct CallStep {
    pub start_ns: i64,
    pub end_ns: i64,
    pub thread: u32,
    pub name: u32,
    pub stack: u32,
    pub correlation: u32,
    /// An index into [`Steps::actions`], where 0 is no action.
    pub action: u32,
    pub outcome: Outcome,
    pub api: Api,
    pub depth: u8,
}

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
    /// Programs repeat themselves, so equal actions are mostly stored once.
    pub actions: Vec<Action>,
    pub facts: Vec<Record>,
    by_fingerprint: FxHashMap<u64, u32>,
}

/// What the device did.
#[derive(Default)]
pub struct Measurements {
    pub spans: Vec<DeviceSpan>,
    pub footprints: Vec<Footprint>,
}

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
}

impl Batch {
    pub fn decode(chunk: &Chunk) -> Self {
        let mut batch = Self {
            steps: Steps {
                steps: Vec::new(),
                actions: vec![Action::None],
                facts: Vec::new(),
                by_fingerprint: FxHashMap::default(),
            },
            measurements: Measurements::default(),
            measured_until_ns: i64::MIN,
            definitions: Vec::new(),
            in_progress: Vec::new(),
            checkpoint_ns: None,
            is_malformed: false,
        };
        let outcome = for_each_record(chunk, |thread, record| batch.add(thread, record));
        batch.is_malformed = outcome.is_err();
        batch.steps.sort();
        batch.definitions.sort_by_key(definition_order);
        batch
    }

    #[inline]
    fn add(&mut self, thread: u32, record: Record) {
        match record {
            Record::Call(call) => {
                let outcome = call.result.min(u32::from(Outcome::UNFINISHED.0) - 1);
                self.steps.add_call(thread, call, Outcome(outcome as u16));
            }
            Record::DeviceSpan(span) => {
                self.measured_until_ns = self.measured_until_ns.max(span.end_ns);
                self.measurements.spans.push(span);
            }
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
    #[inline]
    pub fn add_call(&mut self, thread: u32, call: wire::Call, outcome: Outcome) {
        let step = Step::Call(CallStep {
            start_ns: call.start_ns,
            end_ns: call.end_ns.max(call.start_ns),
            thread,
            name: call.name,
            stack: call.stack,
            correlation: call.correlation as u32,
            action: self.add_action(call.action),
            outcome,
            api: match call.api {
                wire::Api::Runtime => Api::Runtime,
                wire::Api::Driver => Api::Driver,
            },
            depth: call.depth,
        });
        // Going before its nested calls keeps a section sorted, which makes the sort a merge.
        let recent = self.steps.iter().rev().take(NESTED_LOOKBACK);
        let nested = recent.take_while(|other| {
            matches!(other, Step::Call(inner) if inner.thread == thread && inner.depth > call.depth && inner.start_ns >= call.start_ns)
        });
        self.steps.insert(self.steps.len() - nested.count(), step);
    }

    #[inline]
    fn add_action(&mut self, action: Action) -> u32 {
        if matches!(action, Action::None) {
            return 0;
        }
        let next = self.actions.len() as u32;
        if let Action::Enqueue { stream, work } = &action {
            let slot = self.by_fingerprint.entry(fingerprint(*stream, work));
            let known = slot.or_insert(next);
            if self.actions.get(*known as usize) == Some(&action) {
                return *known;
            }
            *known = next;
        }
        self.actions.push(action);
        next
    }

    fn add_fact(&mut self, thread: u32, time_ns: i64, fact: Record) {
        self.steps.push(Step::Fact {
            time_ns,
            thread,
            index: self.facts.len() as u32,
        });
        self.facts.push(fact);
    }

    pub fn sort(&mut self) {
        self.steps.sort_by_key(Step::order);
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

/// Equal for equal works, and seldom for others.
#[inline]
fn fingerprint(stream: u32, work: &Work) -> u64 {
    let mut hasher = FxHasher::default();
    (stream, std::mem::discriminant(work)).hash(&mut hasher);
    match work {
        Work::Kernel(kernel) => {
            (kernel.name, kernel.grid[0], kernel.grid[1]).hash(&mut hasher);
            let pointers = kernel.pointers.iter();
            pointers.for_each(|pointer| pointer.address.hash(&mut hasher));
        }
        Work::Copy(copy) => (&copy.source.regions, &copy.destination.regions).hash(&mut hasher),
        Work::Memset { target, .. } => target.hash(&mut hasher),
        Work::RecordEvent { event } | Work::WaitEvent { event } => event.hash(&mut hasher),
        Work::Alloc { address, .. } | Work::Free { address } => address.hash(&mut hasher),
        _ => {}
    }
    hasher.finish()
}

/// The time of a record that is replayed among the calls.
pub fn fact_time_ns(record: &Record) -> Option<i64> {
    match record {
        Record::HostFunctionBegin { time_ns, .. }
        | Record::HostFunctionEnd { time_ns, .. }
        | Record::RangeBegin { time_ns, .. }
        | Record::RangeEnd { time_ns, .. }
        | Record::Mark { time_ns, .. }
        | Record::BlockAlloc { time_ns, .. }
        | Record::BlockFree { time_ns, .. }
        | Record::Variable { time_ns, .. }
        | Record::CpuAccess { time_ns, .. } => Some(*time_ns),
        _ => None,
    }
}

/// The sections of a chunk are in no particular order.
fn definition_order(record: &Record) -> (u8, u32) {
    match record {
        Record::Context { id, .. } => (1, *id),
        Record::Stream(stream) => (2, stream.id),
        Record::Stack { id, .. } => (3, *id),
        Record::Thread { id, .. } => (4, *id),
        Record::StreamName { .. } => (5, 0),
        _ => (0, 0),
    }
}
