//! One occurrence of a hazard.

use super::{FindingKind, Rule, Severity};
use crate::Subject;
use crate::order::graph::Node;
use streamscope_trace::{
    Access, AllocationId, Evidence, HostEventKind, Mode, OpId, StackId, Trace,
};

/// One side of a conflict. An allocation or a free counts as a write of the whole range.
#[derive(Debug, Clone, Copy)]
pub struct Party {
    pub subject: Subject,
    /// Its place in a stream. For a CPU access, the host function that made it, if any.
    pub op: Option<OpId>,
    pub node: Node,
    pub access: Access,
    /// When the host asked for it or did it.
    pub time_ns: i64,
    /// The CPU makes the access.
    pub on_host: bool,
}

impl Party {
    pub fn stack(&self, trace: &Trace) -> Option<StackId> {
        self.subject.stack(trace)
    }

    /// It is an access of the CPU's that was not trapped. Its time and site are where it was noticed.
    pub fn is_noticed_later(&self, trace: &Trace) -> bool {
        matches!(self.subject, Subject::HostEvent(index) if matches!(trace.host_events[index].kind, HostEventKind::CpuAccess { window_ns: 1.., .. }))
    }
}

/// In what way two accesses collide.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Unordered,
    /// The bytes went to this framework block between the two accesses.
    Recycled(AllocationId),
    /// The later party is a copy that does not wait for its stream before it touches host memory.
    /// `in_stream_order` says that it would be safe if it did.
    AtCall {
        in_stream_order: bool,
    },
    /// The earlier party is the allocation.
    BeforeAlloc,
    /// The later party is the free.
    FreedInUse,
    /// The earlier party is the free.
    AfterFree,
}

/// Why a conflict is less than certain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caveat {
    /// The host waited in between, in a call that does not promise to.
    HostBlocked,
    /// An asynchronous host-to-host copy waited for its stream.
    CopyWaited,
    /// No document says whether such streams are ordered.
    Undocumented,
    Bound,
    /// This step may have ordered them.
    Blind(Node),
    /// They also share a word that may be a flag.
    Flag,
    /// This host function may hold the earlier party back until the host is ready.
    Gate(OpId),
    /// The earlier party's process had ended by the time of the later.
    ProcessEnded,
    /// They were ordered in this run, but only because one thread came before the other.
    ClockOrder(Luck),
}

/// How the clock came to order two operations.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Luck {
    /// An event's record, and the wait that happened to come after it. Otherwise it was a sync.
    pub record: Option<(OpId, Node)>,
    /// The release and the acquisition, as host events, that let the second thread go too soon.
    pub hand_off: Option<[usize; 2]>,
}

impl Caveat {
    pub fn luck(self) -> Option<Luck> {
        match self {
            Self::ClockOrder(luck) => Some(luck),
            _ => None,
        }
    }
}

/// Two accesses to the same bytes that nothing orders.
#[derive(Debug, Clone, Copy)]
pub struct Conflict {
    pub pattern: Pattern,
    pub earlier: Party,
    pub later: Party,
    /// A byte that both touch.
    pub address: u64,
    pub severity: Severity,
    pub caveat: Option<Caveat>,
}

pub fn is_write(mode: Mode) -> bool {
    matches!(mode, Mode::Write | Mode::Atomic)
}

impl Conflict {
    pub fn rule(&self) -> Rule {
        use Caveat::{Bound, CopyWaited, HostBlocked, Undocumented};
        match (self.caveat, self.pattern) {
            (Some(HostBlocked | CopyWaited | Undocumented), _) => Rule::DriverDependentOrder,
            (Some(Bound), _) => Rule::PossibleOverlap,
            (Some(Caveat::ClockOrder(_)), _) => Rule::ClockDependentOrder,
            (_, Pattern::Recycled(_)) => Rule::RecycledBlock,
            (_, Pattern::AtCall { .. }) if self.later.access.mode == Mode::Read => {
                Rule::SourceReadEarly
            }
            (_, Pattern::BeforeAlloc) => Rule::UseBeforeAlloc,
            (_, Pattern::FreedInUse | Pattern::AfterFree) => Rule::UseAfterFree,
            _ if self.kind() == FindingKind::HostRace => Rule::UnorderedHostAccess,
            _ => Rule::UnorderedAccess,
        }
    }

    pub fn kind(&self) -> FindingKind {
        match self.pattern {
            Pattern::Unordered | Pattern::AtCall { .. } => {
                if self.earlier.on_host || self.later.on_host {
                    FindingKind::HostRace
                } else {
                    FindingKind::Race
                }
            }
            _ => FindingKind::Lifetime,
        }
    }

    pub fn is_inferred(&self) -> bool {
        [self.earlier, self.later]
            .iter()
            .any(|party| party.access.evidence == Evidence::Inferred)
    }

    /// Of two conflicts between the same operations, the one that ranks higher is shown.
    pub fn rank(&self) -> impl Ord + use<> {
        let is_about_life = self.kind() == FindingKind::Lifetime;
        let reads_stale = self.later.access.mode == Mode::Read;
        (
            self.severity,
            is_about_life,
            is_write(self.earlier.access.mode),
            reads_stale,
        )
    }

    /// How long before the earlier party ended the later one began, if both were timed.
    pub fn lead_ns(&self, trace: &Trace) -> Option<i64> {
        let timed = |party: &Party| {
            let op = &trace.ops[party.op?];
            (op.timing != streamscope_trace::Timing::Untimed).then_some(op)
        };
        let began_ns = match (self.later.subject, self.pattern) {
            _ if self.later.is_noticed_later(trace) => return None,
            (Subject::HostEvent(_), _) | (_, Pattern::AtCall { .. }) => self.later.time_ns,
            _ => timed(&self.later)?.start_ns,
        };
        Some(timed(&self.earlier)?.end_ns.saturating_sub(began_ns))
    }
}
