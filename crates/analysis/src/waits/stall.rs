//! What the analysis of waiting concludes.

use super::cause::Cause;
use crate::Subject;
use streamscope_trace::{CallId, NameId, OpId, StackId};

/// Where the time of a run went.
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

impl Waits {
    /// The waits of an operation or of an outermost call, in order.
    pub fn of(&self, waiter: Subject) -> &[Wait] {
        let rest = &self.waits[self.waits.partition_point(|wait| wait.waiter < waiter)..];
        &rest[..rest.partition_point(|wait| wait.waiter == waiter)]
    }
}

/// The waits of one site that have one cause. The longest stands for them all.
#[derive(Debug, Clone)]
pub struct Stall {
    /// The outermost call that is charged.
    pub call: CallId,
    pub stack: Option<StackId>,
    /// The framework's operator around the call, where the trace has those in place of stacks.
    pub operator: Option<NameId>,
    pub cause: Cause,
    pub waited_for: Awaited,
    /// The operation that was held up, or that the blocked call submitted.
    pub submitted: Option<OpId>,
    /// The copy that blocked the call, or for whose sake a library synchronised.
    pub copy: Option<OpId>,
    pub lost_ns: i64,
    /// The part of `lost_ns` before the steps.
    pub start_up_ns: i64,
    /// The part of `lost_ns` in which the device ran nothing.
    pub device_idle_ns: i64,
    pub count: u64,
    pub longest: Wait,
}

/// What took most of a wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Awaited {
    Work(OpId),
    /// It ran longest, but for less than half of the wait.
    WorkAndMore(OpId),
    /// What the blocked call itself submitted.
    OwnWork(OpId),
    Module,
    QueueRoom,
    Unseen,
}

impl Stall {
    pub fn culprit(&self) -> Option<OpId> {
        match self.waited_for {
            Awaited::Work(op) | Awaited::WorkAndMore(op) | Awaited::OwnWork(op) => Some(op),
            Awaited::Module | Awaited::QueueRoom | Awaited::Unseen => None,
        }
    }

    /// Otherwise the host went on, and a stream was held up.
    pub fn blocks_host(&self) -> bool {
        matches!(self.longest.waiter, Subject::Call(_))
    }

    /// The program asked for this wait in so many words.
    pub fn is_deliberate(&self) -> bool {
        matches!(
            self.cause,
            Cause::ExplicitSync | Cause::EventWait | Cause::ValueWait
        )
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

/// The chain of host code, calls and operations that decided when the run ended.
#[derive(Debug, Clone, Default)]
pub struct CriticalPath {
    /// By time, without overlap. In a very long trace, neighbouring short steps are merged.
    pub steps: Vec<PathStep>,
    /// Nanoseconds by category, largest first.
    pub categories: Vec<(Category, i64)>,
    /// Nanoseconds by the name of a kernel, copy or host function, largest first.
    pub works: Vec<(NameId, i64)>,
    /// The category of CUDA calls, by name, largest first.
    pub calls: Vec<(NameId, i64)>,
}

/// What a part of the critical path was spent on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Category {
    /// Before the steps or, without any, before the first operation was submitted.
    StartUp,
    HostCode,
    CudaCalls,
    /// An operation was submitted, its dependencies had finished, and it had not started.
    LaunchDelay,
    /// A stream waited for a value or an event that nothing in the trace sets.
    UnseenWait,
    Kernels,
    /// And memsets.
    Copies,
    HostFunctions,
}

impl CriticalPath {
    pub fn total_ns(&self) -> i64 {
        self.categories.iter().map(|&(_, ns)| ns).sum()
    }
}

/// A stretch of the critical path.
#[derive(Debug, Clone, Copy)]
pub struct PathStep {
    /// For time in the program's own code, the call that follows it.
    pub subject: Subject,
    pub start_ns: i64,
    pub end_ns: i64,
}
