//! The things on a timeline, and the interval and colour of each.

use streamscope_analysis::Subject;
use streamscope_trace::{
    Api, Call, CallId, Op, OpId, Outcome, SliceId, SliceKind, Table, Timing, Trace, WorkId,
    WorkKind,
};

/// Anything that can be drawn or selected, by its place in the trace or the analysis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Item {
    Call(CallId),
    Op(OpId),
    Range(SliceId),
    HostEvent(usize),
    /// A slice, over the device work that it launched.
    Projection(usize),
    Wait(usize),
    PathStep(usize),
}

impl From<Subject> for Item {
    fn from(subject: Subject) -> Self {
        match subject {
            Subject::Op(op) => Self::Op(op),
            Subject::Call(call) => Self::Call(call),
            Subject::HostEvent(event) => Self::HostEvent(event),
        }
    }
}

/// What a track of a lane holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Ranges,
    Projections,
    /// Timed operations: a stream's, or the host functions that a thread ran.
    Work,
    /// Work with no device time, drawn at its call.
    Untimed,
    Calls,
    /// Operations that take no time, such as event records and waits.
    Marks,
    CpuAccesses,
    Waits,
    Path,
}

impl Role {
    /// Tracks store bare indexes, since all in one track are of one table.
    #[inline]
    pub fn item(self, id: u32) -> Item {
        let index = id as usize;
        match self {
            Self::Ranges => Item::Range(index.into()),
            Self::Projections => Item::Projection(index),
            Self::Work | Self::Untimed | Self::Marks => Item::Op(index.into()),
            Self::Calls => Item::Call(index.into()),
            Self::CpuAccesses => Item::HostEvent(index),
            Self::Waits => Item::Wait(index),
            Self::Path => Item::PathStep(index),
        }
    }

    pub fn is_instant(self) -> bool {
        matches!(self, Self::Marks | Self::CpuAccesses)
    }
}

/// What decides a span's colour, and its entry in the legend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Kernel,
    Upload,
    Download,
    DeviceCopy,
    HostCopy,
    Memset,
    HostFunction,
    Opaque,
    RuntimeCall,
    DriverCall,
    SyncCall,
    FailedCall,
    Range,
    Operator,
    Function,
    Module,
    /// A collection, a loader or a compiler, in which the thread feeds no GPU.
    Pause,
    Record,
    Wait,
    Mark,
}

impl Kind {
    pub const COUNT: usize = Self::Mark as usize + 1;

    fn is_mark(self) -> bool {
        matches!(self, Self::Record | Self::Wait | Self::Mark)
    }
}

/// A kind, and one of a few tones of its colour that tell names apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ink {
    pub kind: Kind,
    pub tone: u8,
}

impl Ink {
    pub const TONES: usize = 3;

    pub fn named(kind: Kind, name: &str) -> Self {
        let sum: usize = name.bytes().map(usize::from).sum();
        let tone = (sum % Self::TONES) as u8;
        Self { kind, tone }
    }
}

impl From<Kind> for Ink {
    fn from(kind: Kind) -> Self {
        Self { kind, tone: 0 }
    }
}

/// All that drawing needs to know of a span.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    pub start_ns: i64,
    pub end_ns: i64,
    pub ink: Ink,
}

impl Extent {
    #[inline]
    pub fn new(start_ns: i64, end_ns: i64, ink: impl Into<Ink>) -> Self {
        Self {
            start_ns,
            end_ns: end_ns.max(start_ns),
            ink: ink.into(),
        }
    }

    pub fn duration_ns(&self) -> i64 {
        self.end_ns.saturating_sub(self.start_ns)
    }
}

/// What is worked out once per name or work, so that no frame looks at a string to pick a colour.
#[derive(Debug)]
pub struct Inks {
    works: Table<WorkId, Ink>,
    name_is_sync: Vec<bool>,
}

impl Inks {
    pub fn new(trace: &Trace) -> Self {
        let works = trace.works.iter().map(|(_, work)| match &work.kind {
            WorkKind::Kernel(_) | WorkKind::Graph => {
                Ink::named(Kind::Kernel, trace.name(work.name))
            }
            WorkKind::Copy(copy) => match (copy.source.is_host(), copy.destination.is_host()) {
                (true, true) => Kind::HostCopy.into(),
                (true, false) => Kind::Upload.into(),
                (false, true) => Kind::Download.into(),
                (false, false) => Kind::DeviceCopy.into(),
            },
            WorkKind::Memset { .. } => Kind::Memset.into(),
            WorkKind::HostFunction => Kind::HostFunction.into(),
            WorkKind::Opaque => Kind::Opaque.into(),
            WorkKind::RecordEvent(_) | WorkKind::WriteValue { .. } => Kind::Record.into(),
            WorkKind::WaitEvent(_) | WorkKind::WaitValue { .. } => Kind::Wait.into(),
            WorkKind::Alloc(_) | WorkKind::Free(_) | WorkKind::Empty => Kind::Mark.into(),
        });
        let names = trace.names.iter();
        Self {
            works: works.collect(),
            name_is_sync: names
                .map(|(id, _)| trace.names.class(id).is_sync())
                .collect(),
        }
    }

    #[inline]
    pub fn call(&self, call: &Call) -> Extent {
        let kind = match call.outcome {
            Outcome::SUCCESS | Outcome::NOT_READY | Outcome::UNFINISHED => {
                if call.depth > 0 && call.api == Api::Driver {
                    Kind::DriverCall
                } else if self.name_is_sync[call.name.index()] {
                    Kind::SyncCall
                } else {
                    Kind::RuntimeCall
                }
            }
            _ => Kind::FailedCall,
        };
        Extent::new(call.start_ns, call.end_ns, kind)
    }

    pub fn role_of(&self, op: &Op) -> Role {
        match op.timing {
            Timing::Timed | Timing::Running => Role::Work,
            Timing::Untimed if self.works[op.work].kind.is_mark() => Role::Marks,
            Timing::Untimed => Role::Untimed,
        }
    }

    #[inline]
    pub fn op(&self, trace: &Trace, id: OpId) -> Extent {
        let op = &trace.ops[id];
        let ink = self.works[op.work];
        if op.timing != Timing::Untimed {
            return Extent::new(op.start_ns, op.end_ns, ink);
        }
        let (start_ns, end_ns) = share_of_call(&trace.ops.raw, id.index());
        let end_ns = if ink.kind.is_mark() { start_ns } else { end_ns };
        Extent::new(start_ns, end_ns, ink)
    }
}

pub fn slice_extent(trace: &Trace, id: SliceId) -> Extent {
    let slice = &trace.slices[id];
    let kind = match slice.kind {
        SliceKind::Operator => Kind::Operator,
        SliceKind::Function => Kind::Function,
        SliceKind::Module => Kind::Module,
        SliceKind::GarbageCollection | SliceKind::DataLoading | SliceKind::Compilation => {
            Kind::Pause
        }
        SliceKind::Range | SliceKind::OptimizerStep | SliceKind::Other => Kind::Range,
    };
    let ink = Ink::named(kind, trace.name(slice.name));
    Extent::new(slice.start_ns, slice.end_ns, ink)
}

/// The operations of one call, such as a graph's nodes, divide its time among them. They would
/// otherwise need a row each.
fn share_of_call(ops: &[Op], index: usize) -> (i64, i64) {
    let op = &ops[index];
    let is_sibling = |other: &Op| op.call.is_some() && other.call == op.call;
    let before = run_length(index, |step| is_sibling(&ops[index - step]));
    let after = run_length(ops.len() - index - 1, |step| is_sibling(&ops[index + step]));
    let share = op.end_ns.saturating_sub(op.start_ns) as f64 / (before + 1 + after) as f64;
    let at = |position: usize| op.start_ns.saturating_add((share * position as f64) as i64);
    (at(before), at(before + 1))
}

/// The last step, up to `limit`, of the run for which `holds` is true. Takes logarithmic time.
fn run_length(limit: usize, holds: impl Fn(usize) -> bool) -> usize {
    let (mut length, mut stride) = (0, 1);
    while stride > 0 {
        if length + stride <= limit && holds(length + stride) {
            length += stride;
            stride *= 2;
        } else {
            stride /= 2;
        }
    }
    length
}
