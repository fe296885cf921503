//! How the trace came about, and what it lacks.

use super::{Ending, NoticeKind, ProcessId};

#[derive(Debug, Clone, Default)]
pub struct Run {
    pub command: Vec<String>,
    pub origin: Origin,
    /// Unknown when the launcher was killed, is still running, or was not used.
    pub ending: Option<Ending>,
    /// The wall clock at time zero.
    pub unix_ns: i64,
    pub notices: Vec<Notice>,
}

impl Run {
    /// Every process of a run tends to say the same.
    pub(crate) fn drop_repeated_notices(&mut self) {
        let mut seen = rustc_hash::FxHashSet::default();
        self.notices.retain(|notice| seen.insert(notice.clone()));
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Origin {
    /// True timings; kernels' accesses are inferred from their arguments.
    #[default]
    Record,
    /// Measured accesses; timings are distorted.
    Check,
    /// Another tool's file, which has no addresses.
    Import,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Notice {
    pub kind: NoticeKind,
    pub text: String,
}

#[derive(Debug, Clone, Default)]
pub struct Losses {
    /// The file stops before the run did.
    pub truncated: bool,
    pub damaged_bytes: u64,
    pub dropped_records: u64,
    /// By start time.
    pub gaps: Vec<Gap>,
}

/// An interval in which calls of a process may be missing, and with them the order they gave.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Gap {
    pub process: ProcessId,
    pub cause: GapCause,
    pub start_ns: i64,
    /// `i64::MAX` when it lasts to the end.
    pub end_ns: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GapCause {
    Window,
    Overflow,
    SizeLimit,
    WriteFailed,
    Damage,
    /// After the last checkpoint of a process that never said how it ended.
    Cut,
}
