//! What the analysis of waiting concludes.

use crate::Subject;
use streamscope_trace::StackId;

#[derive(Debug, Clone, Default)]
pub struct Waits {
    /// Summed by site and cause, largest first.
    pub stalls: Vec<Stall>,
    /// Every single wait, sorted by waiter.
    pub waits: Vec<Wait>,
    pub critical_path: CriticalPath,
}

#[derive(Debug, Clone)]
pub struct Stall {
    /// The name of the call that is charged.
    pub call: String,
    pub stack: Option<StackId>,
    /// A stable id such as `pageable-copy`.
    pub cause: &'static str,
    /// `host function fill`.
    pub waited_for: String,
    pub explanation: String,
    pub remedy: String,
    pub lost_ns: i64,
    /// The part of `lost_ns` in which the device ran nothing.
    pub device_idle_ns: i64,
    pub count: u64,
    pub longest: Wait,
}

/// One blocked call or delayed operation.
#[derive(Debug, Clone, Copy)]
pub struct Wait {
    /// An outermost call when the host was blocked, an operation when a stream was held up.
    pub waiter: Subject,
    pub culprit: Option<Subject>,
    pub start_ns: i64,
    pub end_ns: i64,
    /// An index into [`Waits::stalls`].
    pub stall: u32,
}

#[derive(Debug, Clone, Default)]
pub struct CriticalPath {
    /// By time, without overlap.
    pub steps: Vec<PathStep>,
    /// Nanoseconds by category, largest first.
    pub categories: Vec<(&'static str, i64)>,
}

#[derive(Debug, Clone, Copy)]
pub struct PathStep {
    /// For time in the program's own code, the call that follows it.
    pub subject: Subject,
    pub start_ns: i64,
    pub end_ns: i64,
}
