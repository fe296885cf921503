//! What the generic records hold: slices, counters and samples.

use crate::wire::Wire;

/// What a slice of a thread's time stands for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Wire)]
pub enum SliceKind {
    /// The program named it, through NVTX or its framework's like of it.
    #[default]
    Range,
    #[wire(unknown)]
    Other,
    /// One of a framework's operators, such as `aten::add`.
    Operator,
    /// A call of a Python function.
    Function,
}

/// A named value on a slice.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Argument {
    /// A string id.
    pub name: u32,
    pub value: Value,
}

/// The value of an [`Argument`].
#[derive(Debug, Clone, PartialEq, Wire)]
pub enum Value {
    /// Nothing is known of it.
    #[wire(unknown)]
    Null,
    Integer(i64),
    Real(f64),
    /// A string id.
    Text(u32),
    /// A string id of a list or an object, such as an operator's shapes, in JSON.
    Json(u32),
}

/// What a sampled thread was doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub enum ThreadState {
    #[wire(unknown)]
    Unknown,
    /// On a core, or ready for one.
    Running,
    /// In a system call or a page fault, or stopped. Its innermost frames say in what.
    Asleep,
    WaitingForGil,
    /// It has ended, or is not looked at from here on, as outside the window.
    Ended,
}
