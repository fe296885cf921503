//! How the trace came about, and what it lacks.

use super::{Capabilities, Ending, NoticeKind, ProcessId};

/// The run as a whole.
#[derive(Debug, Clone, Default)]
pub struct Run {
    pub command: Vec<String>,
    /// What was asked for. Ask [`super::Trace::any`], or a process for its own.
    pub capabilities: Capabilities,
    /// Unknown when the launcher was killed, is still running, or was not used.
    pub ending: Option<Ending>,
    /// The wall clock at time zero.
    pub unix_ns: i64,
    pub notices: Vec<Notice>,
}

/// A remark of the recorder or an importer.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Notice {
    pub kind: NoticeKind,
    pub text: String,
}

/// What is missing from the trace.
#[derive(Debug, Clone, Default)]
pub struct Losses {
    /// The file stops before the run did.
    pub truncated: bool,
    pub damaged_bytes: u64,
    pub dropped_records: u64,
    /// By start time.
    pub gaps: Vec<Gap>,
}

renumber!(Losses: gaps);

impl Losses {
    pub(crate) fn add(&mut self, more: Self) {
        self.truncated |= more.truncated;
        self.damaged_bytes += more.damaged_bytes;
        self.dropped_records = self.dropped_records.saturating_add(more.dropped_records);
        self.gaps.extend(more.gaps);
    }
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

renumber!(Gap: process, start_ns, end_ns);

/// Why calls are missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GapCause {
    Window,
    Overflow,
    SizeLimit,
    WriteFailed,
    Damage,
    /// They lie outside the windows of an [`super::Excerpt`]. What outlasts them is there, and so
    /// is each event's last record.
    Excerpt,
    /// After the last checkpoint of a process that never said how it ended.
    Cut,
}
