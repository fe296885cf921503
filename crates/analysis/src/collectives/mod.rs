//! NCCL's collectives, sends and receives, matched across ranks.
//!
//! [`read`] finds each rank's [`Part`]s in the slices and kernels of a trace, and [`matching`] joins
//! them into [`Meeting`]s. A meeting is the graph's edge from the start of every part to the end of
//! every other. [`ranks`] sums them up, and [`stuck`] says why one never came about.

mod buffers;
mod clocks;
mod inside;
mod kind;
mod matching;
mod ranks;
mod read;
pub(crate) mod stuck;
#[cfg(test)]
mod tests;
mod vocabulary;

pub(crate) use inside::Inside;
pub use kind::Kind;
pub use ranks::{Group, Rank, Ranks, Share, Totals};
pub use stuck::{Absent, Caller, Mismatch, Oddity, Request, Stuck, Wait, Whereabouts};
pub use vocabulary::{creates_communicator, is_nccl_kernel};

use std::ops::Range;
use streamscope_trace::{DeviceId, OpId, ProcessId, SliceId, ThreadId, Trace};

/// The ranks that NCCL has joined, or all of those whose calls do not say.
#[derive(Debug, Clone, Default)]
pub struct Communicator {
    pub is_identified: bool,
    /// With the ranks that are not in the trace.
    pub size: Option<u32>,
    /// Indexes into [`Collectives::members`].
    pub members: Vec<u32>,
}

/// One rank of one communicator. A process that drives several GPUs has one for each.
#[derive(Debug, Clone, Copy)]
pub struct Member {
    pub communicator: u32,
    pub process: ProcessId,
    /// Within the communicator.
    pub rank: Option<u32>,
}

/// The calls of a communicator that NCCL pairs up in the order in which they are made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Series {
    Collectives,
    /// The sends of the first rank to the second, and its receives.
    Between(u32, u32),
    /// Collectives that graphs ran. Their calls were made at the capture.
    Replayed,
    /// Sends and receives whose peers are unknown.
    Unaddressed,
}

/// One rank's call, and the kernel that served it. The calls of a group share a kernel.
#[derive(Debug, Clone)]
pub struct Part {
    pub kind: Kind,
    pub process: ProcessId,
    pub member: u32,
    pub meeting: u32,
    pub thread: Option<ThreadId>,
    /// A call that was captured, or that never came to its launch, has none.
    pub op: Option<OpId>,
    pub device: Option<DeviceId>,
    /// From the call until NCCL returned from it or from its group.
    pub call: Range<i64>,
    /// When its kernel ran. Its start is the rank's arrival.
    pub span: Option<Range<i64>>,
    /// As NCCL counts a message: see [`Kind::moved_bytes`].
    pub bytes: Option<u64>,
    /// The root, or the other end of a send or receive.
    pub peer: Option<u32>,
    /// NCCL itself described the call.
    pub is_exact: bool,
    /// From its arrival until that of `waited_for`. Of a kernel's parts, only one has its wait.
    pub waited_ns: i64,
    /// An index into [`Collectives::parts`].
    pub waited_for: Option<u32>,
    series: Series,
    /// Its place in its series, from 1, if the trace shows that.
    number: Option<u32>,
}

/// One collective, or a send and its receive: the parts of all ranks that are in the trace.
#[derive(Debug, Clone)]
pub struct Meeting {
    pub kind: Kind,
    pub communicator: u32,
    pub series: Series,
    /// Its place in its series, from 1. Without one, its parts were matched by their times.
    pub number: Option<u32>,
    pub bytes: Option<u64>,
    /// When the last rank arrived.
    pub met_ns: Option<i64>,
    /// From then until the last rank was done.
    pub transfer_ns: i64,
    /// The part that arrived last, if several have times.
    pub last: Option<u32>,
    /// Indexes into [`Collectives::parts`].
    pub parts: Range<u32>,
}

/// The collectives of a run.
#[derive(Debug, Clone, Default)]
pub struct Collectives {
    pub communicators: Vec<Communicator>,
    pub members: Vec<Member>,
    /// By communicator and series, and in each in order.
    pub meetings: Vec<Meeting>,
    /// By meeting.
    pub parts: Vec<Part>,
    /// The calls that made a communicator, or tried to.
    creations: Vec<SliceId>,
    /// Each kernel with its parts, sorted.
    by_op: Vec<(OpId, u32)>,
}

impl Collectives {
    /// Takes little more than time in proportion to the trace's slices and operations.
    pub fn of(trace: &Trace) -> Self {
        let mut all = read::read(trace);
        matching::join(trace, &mut all);
        all
    }

    pub fn parts_of(&self, meeting: &Meeting) -> &[Part] {
        &self.parts[meeting.parts.start as usize..meeting.parts.end as usize]
    }

    pub fn part(&self, index: u32) -> &Part {
        &self.parts[index as usize]
    }

    pub fn meeting(&self, part: &Part) -> &Meeting {
        &self.meetings[part.meeting as usize]
    }

    /// What the kernel `op` served.
    pub fn served_by(&self, op: OpId) -> impl Iterator<Item = &Part> {
        let rest = &self.by_op[self.by_op.partition_point(|entry| entry.0 < op)..];
        let own = rest.iter().take_while(move |entry| entry.0 == op);
        own.map(|entry| self.part(entry.1))
    }

    /// The part that the kernel `op` waited for, and when that arrived.
    pub fn awaited_by(&self, op: OpId) -> Option<(&Part, i64)> {
        let other = self.part(self.served_by(op).find_map(|part| part.waited_for)?);
        Some((other, other.span.as_ref()?.start))
    }

    /// How many ranks take part in it, with those that are not in the trace.
    pub fn size(&self, meeting: &Meeting) -> Option<u32> {
        match meeting.series {
            Series::Between(..) => Some(2),
            Series::Unaddressed => None,
            _ => self.communicators[meeting.communicator as usize].size,
        }
    }
}

impl Part {
    /// When it stood waiting for another rank.
    pub fn waiting(&self) -> Option<Range<i64>> {
        let start_ns = self.span.as_ref().filter(|_| self.waited_ns > 0)?.start;
        Some(start_ns..start_ns + self.waited_ns)
    }

    /// The rest of its kernel's time.
    pub fn transferring(&self) -> Option<Range<i64>> {
        (self.span.as_ref()).map(|span| span.start + self.waited_ns..span.end)
    }
}

/// Completes a trace that was just loaded with what its collectives tell: the ranks of processes
/// that have none, what NCCL's kernels touch, and how the clocks of its hosts differ.
pub fn complete(trace: &mut Trace) {
    let all = Collectives::of(trace);
    name_ranks(trace, &all);
    buffers::describe(trace, &all);
    clocks::line_up(trace, &all);
}

/// A job that starts its own ranks need not put them in the environment.
fn name_ranks(trace: &mut Trace, all: &Collectives) {
    let communicators = all.communicators.iter().rev();
    let Some(world) = communicators.max_by_key(|communicator| communicator.size) else {
        return;
    };
    let members = || world.members.iter().map(|&at| &all.members[at as usize]);
    let mut ranks = Vec::from_iter(members().map(|member| trace.processes[member.process].rank));
    ranks.dedup();
    // Children may all have inherited their parent's.
    let first = members().next().map(|member| member.process);
    if ranks.len() == 1 && members().any(|member| Some(member.process) != first) {
        for member in members().rev().filter(|member| member.rank.is_some()) {
            trace.processes[member.process].rank = member.rank;
        }
    }
}
