//! The things on a timeline, and the interval of each.

use super::Ink;
use streamscope_analysis::Subject;
use streamscope_trace::{CallId, Op, OpId, SliceId, SliceKind};

/// Anything that can be drawn or selected, by its place in the trace or the analysis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Item {
    Call(CallId),
    Op(OpId),
    Range(SliceId),
    HostEvent(usize),
    /// A function of a flame chart, or a thread's state.
    Sampled(usize),
    /// A slice, over the device work that it launched.
    Projection(usize),
    Step(usize),
    /// A stretch of a GPU's ledger.
    Stretch(usize),
    Predicted(usize),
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Steps,
    /// A GPU's ledger over time, in two rows that lie on one another: idle time, then work.
    Use,
    States,
    /// The user's own functions and what they called. It unfolds into `AllSamples`.
    Samples,
    AllSamples,
    Collections,
    Ranges,
    Functions,
    Modules,
    Operators,
    ProjectedRanges,
    ProjectedModules,
    ProjectedOperators,
    /// Timed operations: a stream's, or the host functions that a thread ran.
    Work,
    /// Work with no device time, drawn at its call.
    Untimed,
    Calls,
    /// Operations that take no time, such as event records and waits.
    Marks,
    CpuAccesses,
    /// A counter, which has readings and no spans.
    Plot,
    PredictedStep,
    PredictedWork,
    PredictedHost,
    Waits,
    Path,
}

impl Role {
    /// Tracks store bare indexes, since all in one track are of one table.
    #[inline]
    pub fn item(self, id: u32) -> Item {
        let index = id as usize;
        match self {
            Self::Work | Self::Untimed | Self::Marks => Item::Op(index.into()),
            Self::Calls => Item::Call(index.into()),
            Self::Collections
            | Self::Ranges
            | Self::Functions
            | Self::Modules
            | Self::Operators => Item::Range(index.into()),
            Self::ProjectedRanges | Self::ProjectedModules | Self::ProjectedOperators => {
                Item::Projection(index)
            }
            Self::States | Self::Samples | Self::AllSamples => Item::Sampled(index),
            Self::Steps => Item::Step(index),
            Self::Use => Item::Stretch(index),
            Self::PredictedStep | Self::PredictedWork | Self::PredictedHost => {
                Item::Predicted(index)
            }
            Self::CpuAccesses | Self::Plot => Item::HostEvent(index),
            Self::Waits => Item::Wait(index),
            Self::Path => Item::PathStep(index),
        }
    }

    pub fn of_slice(kind: SliceKind) -> Self {
        match kind {
            SliceKind::GarbageCollection => Self::Collections,
            SliceKind::Function => Self::Functions,
            SliceKind::Module => Self::Modules,
            SliceKind::Operator => Self::Operators,
            _ => Self::Ranges,
        }
    }

    /// Whether the order view has anything to say of its spans.
    pub fn is_ordered(self) -> bool {
        matches!(self, Self::Work | Self::Untimed | Self::Marks | Self::Calls)
    }

    pub fn is_instant(self) -> bool {
        matches!(self, Self::Marks | Self::CpuAccesses)
    }

    /// What stands beside the track's rows.
    pub fn label(self, is_thread: bool) -> &'static str {
        match self {
            Self::Steps | Self::PredictedStep => "steps",
            Self::Use => "busy or idle",
            Self::Samples | Self::AllSamples => "samples",
            Self::Collections => "collections",
            Self::Ranges | Self::ProjectedRanges => "ranges",
            Self::Functions => "Python",
            Self::Modules | Self::ProjectedModules => "modules",
            Self::Operators | Self::ProjectedOperators => "operators",
            Self::Work if is_thread => "host functions",
            Self::Work | Self::PredictedWork => "work",
            Self::Untimed => "untimed",
            Self::Calls => "CUDA calls",
            Self::PredictedHost => "host",
            _ => "",
        }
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

/// The operations of one call, such as a graph's nodes, divide its time among them. They would
/// otherwise need a row each.
pub(super) fn share_of_call(ops: &[Op], index: usize) -> (i64, i64) {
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
