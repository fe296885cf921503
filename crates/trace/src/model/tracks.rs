//! What happened beside CUDA's calls: slices of a thread's time, counters and samples. A new
//! source of these needs no new table.

use super::{ArgumentsId, NameId, ProcessId, SliceId, SliceKind, StackId, ThreadId, ThreadState};
use std::hash::{Hash, Hasher};

/// A named interval on a thread, such as an NVTX range, or a mark if it has no length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slice {
    pub start_ns: i64,
    pub end_ns: i64,
    pub name: NameId,
    /// NVTX's domain, or an import's category.
    pub domain: Option<NameId>,
    /// Where it began.
    pub thread: ThreadId,
    /// Of the thread's slices that hold all of it, the one that began last. Slices need not nest.
    pub parent: Option<SliceId>,
    pub arguments: Option<ArgumentsId>,
    /// Where the program was when it began. Of operators, only outermost forward ones have one.
    pub stack: Option<StackId>,
    /// For a backward operator, the forward one whose gradient it computes.
    pub forward: Option<SliceId>,
    pub kind: SliceKind,
}

const _: () = assert!(size_of::<Slice>() == 48);
// Parents are worked out afresh whenever slices move.
renumber!(Slice: start_ns, end_ns, name, domain, thread, arguments, stack, forward);

/// A named value on a slice. Equal lists of them are stored once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Argument {
    pub name: NameId,
    pub value: Value,
}

renumber!(Argument: name, value);

/// The value of an [`Argument`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Value {
    Null,
    Integer(i64),
    Real(Real),
    Text(NameId),
    /// Any other value, such as an operator's shapes, as JSON text.
    Json(NameId),
}

renumber!(Value {
    Self::Text(text) | Self::Json(text) => [text],
    Self::Null | Self::Integer(_) | Self::Real(_) => [],
});

/// A number that compares by its bits, so that it can be interned.
#[derive(Debug, Clone, Copy)]
pub struct Real(pub f64);

impl PartialEq for Real {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Real {}

impl Hash for Real {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// The value that a process's counter of this name has until its next reading.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reading {
    pub time_ns: i64,
    pub process: ProcessId,
    pub name: NameId,
    pub value: f64,
}

renumber!(Reading: time_ns, process, name);

/// Where a thread was at one moment. It stands for the thread until the thread's next sample.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sample {
    pub time_ns: i64,
    pub thread: ThreadId,
    pub stack: Option<StackId>,
    pub state: ThreadState,
    pub holds_gil: bool,
}

renumber!(Sample: time_ns, thread, stack);
