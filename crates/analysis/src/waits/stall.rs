//! What the analysis of waiting concludes.

use super::cause::Cause;
use crate::Subject;
use streamscope_trace::{NameId, OpId, StackId};

#[derive(Debug, Clone, Default)]
pub struct Waits {
    /// Summed by site and cause, largest first.
    pub stalls: Vec<Stall>,
    /// Every single wait, sorted by waiter. Of a million or more, only the longest are kept.
    pub waits: Vec<Wait>,
    pub critical_path: CriticalPath,
    /// Host functions that were ready when the trace ended, each with the one that kept it from
    /// starting.
    pub stuck_host_functions: Vec<[OpId; 2]>,
    /// How long a device ran kernels, copies or memsets, averaged over those that ran any.
    pub device_busy_ns: i64,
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

impl Stall {
    /// Otherwise the host went on, and a stream was held up.
    pub fn blocks_host(&self) -> bool {
        matches!(self.longest.waiter, Subject::Call(_))
    }

    /// The program asked for this wait in so many words.
    pub fn is_deliberate(&self) -> bool {
        [Cause::ExplicitSync.id(), Cause::EventWait.id()].contains(&self.cause)
    }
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
    /// By time, without overlap. In a very long trace, neighbouring short steps are merged.
    pub steps: Vec<PathStep>,
    /// Nanoseconds by category, largest first.
    pub categories: Vec<(&'static str, i64)>,
    /// Nanoseconds by the name of a kernel, copy or host function, largest first.
    pub works: Vec<(NameId, i64)>,
    /// The category of CUDA calls, by name, largest first.
    pub calls: Vec<(NameId, i64)>,
}

impl CriticalPath {
    /// Before the first operation was submitted.
    pub const START_UP: &str = "start-up";
    pub const HOST_CODE: &str = "host code";
    pub const CUDA_CALLS: &str = "CUDA calls";
    /// An operation was submitted, its dependencies had finished, and it had not started.
    pub const LAUNCH_DELAY: &str = "launch delay";
    pub const KERNELS: &str = "kernels";
    pub const COPIES: &str = "copies and memsets";
    pub const HOST_FUNCTIONS: &str = "host functions";

    pub fn total_ns(&self) -> i64 {
        self.categories.iter().map(|&(_, ns)| ns).sum()
    }
}

#[derive(Debug, Clone, Copy)]
pub struct PathStep {
    /// For time in the program's own code, the call that follows it.
    pub subject: Subject,
    pub start_ns: i64,
    pub end_ns: i64,
}
