//! All that is known of a conflict: how it came about, and what would mend it.

use super::Conflict;
use crate::Subject;
use streamscope_trace::{AllocationId, CallId, OpId, StreamId};

/// A conflict that stands for those of its pair of sites.
#[derive(Debug, Clone)]
pub struct Explanation {
    pub conflict: Conflict,
    /// For a recycled block, its previous life.
    pub buffer: Option<AllocationId>,
    pub reasons: Vec<Reason>,
    pub clues: Vec<(Subject, Clue)>,
    pub fix: Fix,
    /// The two sites also conflict in the other order, as in a loop, and need the fix both ways.
    pub also_reversed: bool,
    pub in_this_run: Option<Lead>,
}

/// What the timestamps add.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lead {
    /// The most by which the later party began before the earlier one ended. Negative if it never did.
    pub longest_ns: i64,
    pub overlaps: u64,
}

/// Why order that the author may have counted on is not there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// This synchronous upload returns once its pageable source is staged.
    ReturnsWhenStaged(CallId),
    /// This call looks synchronous, but is not on device memory.
    ReturnsAtOnce(CallId),
    SourceOutsideStreamOrder,
    HostToHostCopy,
    PageableSource,
    AllocatorKnowsOneStream,
    FreeWaitsForNothing,
    DifferentContexts,
    DifferentProcesses,
    /// The exporter frees memory that another process has opened.
    FreeIgnoresImporters,
    /// The other stream is the legacy one.
    NonBlocking(StreamId),
    PerThreadStream,
    SameBatch,
    ParallelBranches,
}

/// The part that another line plays in a conflict. An operation in it is an event's record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clue {
    /// The event has no record yet. This is its first.
    WaitsForNothing(Option<OpId>),
    /// The record that it needs comes after the wait.
    WaitsBeforeRecord(OpId),
    /// The record that it needs was replaced by this one.
    WaitsForReplacement(OpId),
    /// The record comes before the earlier party.
    WaitsForTooLittle(OpId),
    WaitsForOtherStream(OpId),
    WrongStreamWaits,
    WaitsTheOtherWayRound,
    SyncsOtherStream(StreamId),
    SyncsTooLittle(OpId),
    SyncsEventOfOtherStream(OpId),
    SyncsOtherContext,
    LaunchesEarlier,
    LaunchesLater,
    AllocatesBlock,
    FreesBlock,
    ReusesBlock,
    HappensToBlock,
    MayWaitUnseen,
    MayHoldStream,
    HandsOver,
    TakesOver,
    /// The sync or record that the other thread should have been made to follow.
    CoversLate,
    /// Nothing makes the wait come after this record.
    WaitsByLuck(OpId),
}

/// The least that would order the two. An operation in it is a record that is there already.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fix {
    StreamWait(Option<OpId>),
    HostWait(Option<OpId>),
    MoveWaitAfter(OpId),
    /// Keep the allocator from reusing the block so soon.
    HoldBlock,
    PinSource,
    ReadInStreamOrder,
    FreeLater,
    SplitBatch,
    AddGraphEdge,
    /// Move the host event that releases behind the sync or record, or a new sync.
    HandOverLater {
        release: usize,
        cover: Option<Subject>,
    },
    /// Have the later party's thread wait until the other has passed this sync or record.
    OrderThreads(Option<Subject>),
}
