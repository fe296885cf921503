//! Why what the author wrote does not order the two.

use super::conflict::Case;
use super::names::{awaited_event, call_name, stream_of};
use crate::phrases;
use streamscope_analysis::Subject;
use streamscope_analysis::hazards::{Clue, Conflict, Reason};

impl Case<'_> {
    pub fn reason(&self, reason: Reason) -> String {
        let trace = self.trace;
        match reason {
            Reason::ReturnsWhenStaged(call) => format!(
                "`{}` from pageable memory returns once the data is staged, before it lands",
                call_name(trace, call)
            ),
            Reason::ReturnsAtOnce(call) => format!(
                "`{}` on device memory returns before it has run",
                call_name(trace, call)
            ),
            Reason::SourceOutsideStreamOrder => {
                "this copy was allowed to read its source outside stream order".into()
            }
            Reason::HostToHostCopy => {
                "a host-to-host copy is not asynchronous: the call itself makes it".into()
            }
            Reason::PageableSource => {
                "a pageable source is read at the call, not in stream order".into()
            }
            Reason::AllocatorKnowsOneStream => "the allocator reuses a freed block at once, \
                 knowing only the stream that it was allocated on"
                .into(),
            Reason::FreeWaitsForNothing => {
                "unmapping memory, or freeing a stream-ordered allocation, waits for no stream"
                    .into()
            }
            Reason::DifferentContexts => {
                "the streams are in different contexts, which nothing orders by itself".into()
            }
            Reason::DifferentProcesses => {
                "the two processes share these bytes, and a sync in one covers no work of the other"
                    .into()
            }
            Reason::FreeIgnoresImporters => {
                "a free waits for no work of the processes that have opened the memory".into()
            }
            Reason::NonBlocking(stream) => format!(
                "{} is non-blocking, so it is not ordered with the legacy stream",
                phrases::stream(trace, stream)
            ),
            Reason::PerThreadStream => "a per-thread default stream, unlike the legacy one, is \
                 not ordered with other streams"
                .into(),
            Reason::SameBatch => "the members of one batch are not ordered among themselves".into(),
            Reason::ParallelBranches => {
                "no chain of dependencies joins the two nodes, so they are parallel branches".into()
            }
        }
    }

    /// The label of the line of `subject`.
    pub fn clue(&self, subject: Subject, clue: Clue) -> String {
        let (trace, Conflict { earlier, later, .. }) = (self.trace, self.conflict);
        let (first, second) = (self.phrase(earlier), self.phrase(later));
        let runs_on = format!("{first} runs on {}", self.stream(earlier));
        let (event, waiter) = match subject {
            Subject::Op(wait) => (awaited_event(trace, wait), stream_of(trace, wait)),
            _ => Default::default(),
        };
        match clue {
            Clue::WaitsForNothing(Some(record)) => {
                let at = self.at(record);
                let comma = if at.is_empty() { "" } else { "," };
                format!("waits for nothing: {event} is first recorded later{comma}{at}")
            }
            Clue::WaitsForNothing(None) => {
                format!("waits for nothing: {event} has not been recorded")
            }
            Clue::WaitsBeforeRecord(record) => {
                let at = self.at(record);
                format!("waits for an older record of {event}: the one{at} comes later")
            }
            Clue::WaitsForReplacement(record) => {
                let (at, stream) = (self.at(record), stream_of(trace, record));
                format!("misses {first}: {event} was recorded again{at}, on {stream}")
            }
            Clue::WaitsForTooLittle(record) => {
                let at = self.at(record);
                format!("waits for too little: {event} was recorded{at} before {first}")
            }
            Clue::WaitsForOtherStream(record) => {
                format!("waits for {}, but {runs_on}", stream_of(trace, record))
            }
            Clue::WrongStreamWaits => {
                let needed = self.stream(later);
                format!("makes {waiter} wait, but {second} runs on {needed}")
            }
            Clue::WaitsTheOtherWayRound => {
                let needed = self.stream(later);
                format!("makes {waiter} wait for {needed}, which is the other way round")
            }
            Clue::SyncsOtherStream(stream) => {
                let stream = phrases::stream(trace, stream);
                format!("waits only for {stream}, and {runs_on}")
            }
            Clue::SyncsTooLittle(record) => {
                let at = self.at(record);
                format!("waits for the record{at}, which comes before {first}")
            }
            Clue::SyncsEventOfOtherStream(record) => {
                let stream = stream_of(trace, record);
                format!("waits for an event of {stream}, and {runs_on}")
            }
            Clue::SyncsOtherContext => "waits only for another context".into(),
            Clue::LaunchesEarlier => format!("launches the graph of {first}"),
            Clue::LaunchesLater => format!("launches the graph of {second}"),
            Clue::AllocatesBlock => "allocates the block".into(),
            Clue::FreesBlock => "returns the block to the allocator".into(),
            Clue::ReusesBlock => "is handed the same block".into(),
            Clue::HappensToBlock => {
                "waits for that work on today's drivers, which CUDA does not promise".into()
            }
            Clue::MayWaitUnseen => "may wait for something that the trace does not show".into(),
            Clue::HandsOver => self.hands_over(subject),
            Clue::TakesOver => format!("{} goes on from here", self.actor(subject)),
            Clue::CoversLate => self.covers_late(subject),
            Clue::WaitsByLuck(record) => {
                format!(
                    "waits for nothing if it comes before the record{}",
                    self.at(record)
                )
            }
            Clue::MayHoldStream => {
                "had not finished, and may hold the stream back on purpose".into()
            }
        }
    }
}
