//! Why what the author wrote does not order the two.

use super::{EventUse, NEARBY, Scene};
use crate::Subject;
use crate::hazards::{Clue, Pattern, Reason};
use crate::order::graph::{Role, Step};
use crate::order::returns::at_return;
use streamscope_trace::{CallKind, HostEventKind, SourceOrder, StreamKind, WorkKind};

pub(super) struct MisplacedWait {
    pub clue: (Subject, Clue),
    /// The wait does nothing where it is, and was meant for this record.
    pub belongs_after: Option<EventUse>,
}

impl Scene<'_> {
    pub(super) fn reasons(&self) -> Vec<Reason> {
        let mut reasons = Vec::from_iter(self.early_return());
        match self.pattern {
            Pattern::AtCall { .. } => {
                reasons.extend(self.why_at_call());
                return reasons;
            }
            Pattern::FreedInUse if self.is_across_processes() => {
                return vec![Reason::FreeIgnoresImporters];
            }
            Pattern::Recycled(_) => reasons.push(Reason::AllocatorKnowsOneStream),
            Pattern::FreedInUse if self.later.op.is_none() => {
                reasons.push(Reason::FreeWaitsForNothing);
            }
            _ => {}
        }
        reasons.extend(self.why_streams_are_apart());
        reasons
    }

    fn is_across_processes(&self) -> bool {
        self.graph.process_of(self.earlier.node) != self.graph.process_of(self.later.node)
    }

    /// The earlier party's call looks as if it blocked.
    fn early_return(&self) -> Option<Reason> {
        let trace = self.trace;
        let call = trace.outermost(trace.ops[self.first].call?);
        let class = trace.class_of(&trace.calls[call]);
        let looks_blocking = match &trace.work(self.first).kind {
            WorkKind::Copy(copy) => copy.synchronous,
            WorkKind::Memset { .. } => class.kind == CallKind::Memset && !class.is_async,
            _ => false,
        };
        let state = at_return(trace, self.first);
        (looks_blocking && !state.done).then_some(match state.earlier_work_done {
            true => Reason::ReturnsWhenStaged(call),
            false => Reason::ReturnsAtOnce(call),
        })
    }

    fn why_at_call(&self) -> Option<Reason> {
        Some(match &self.trace.work(self.later.op?).kind {
            WorkKind::Copy(copy) if copy.source_order != SourceOrder::Stream => {
                Reason::SourceOutsideStreamOrder
            }
            WorkKind::Copy(copy) if copy.destination.is_host() => Reason::HostToHostCopy,
            _ => Reason::PageableSource,
        })
    }

    fn why_streams_are_apart(&self) -> Option<Reason> {
        let trace = self.trace;
        let ids = [self.first, self.later.op?].map(|op| trace.ops[op].stream);
        let [a, b] = ids.map(|id| &trace.streams[id]);
        let of_kind = |kind| ids.into_iter().find(|&id| trace.streams[id].kind == kind);
        if self.is_across_processes() {
            Some(Reason::DifferentProcesses)
        } else if a.context != b.context {
            Some(Reason::DifferentContexts)
        } else if of_kind(StreamKind::Legacy).is_some()
            && let Some(other) = of_kind(StreamKind::NonBlocking)
        {
            Some(Reason::NonBlocking(other))
        } else {
            let is_per_thread = of_kind(StreamKind::PerThread).is_some() && ids[0] != ids[1];
            is_per_thread.then_some(Reason::PerThreadStream)
        }
    }

    /// The last wait that looks meant for this pair, and what is wrong with it.
    pub(super) fn misplaced_wait(&self) -> Option<MisplacedWait> {
        let trace = self.trace;
        let streams = [self.first, self.later.op?].map(|op| trace.ops[op].stream);
        if streams[0] == streams[1] {
            return None;
        }
        let is_own = |wait: &&EventUse| trace.ops[wait.op].stream == streams[1];
        let mut own = self.waits.iter().rev().filter(is_own).take(8);
        own.find_map(|wait| self.why_it_misses(wait)).or_else(|| {
            let wait = (self.waits.iter()).rfind(|wait| self.after_first.contains(wait.node))?;
            let record = self.bound_record(wait)?;
            let clue = if self.after_first.contains(record.node) {
                Clue::WrongStreamWaits
            } else if trace.ops[record.op].stream == streams[1] {
                Clue::WaitsTheOtherWayRound
            } else {
                return None;
            };
            Some(MisplacedWait {
                clue: (Subject::Op(wait.op), clue),
                belongs_after: None,
            })
        })
    }

    fn bound_record(&self, wait: &EventUse) -> Option<&EventUse> {
        (self.records.iter()).rfind(|r| r.event == wait.event && r.node < wait.node)
    }

    fn why_it_misses(&self, wait: &EventUse) -> Option<MisplacedWait> {
        let ops = &self.trace.ops;
        let mut of_event = self.records.iter().filter(|r| r.event == wait.event);
        let covering = of_event.find(|record| self.after_first.contains(record.node));
        let is_unbound = matches!(
            self.graph.step(wait.node),
            Step::Op {
                role: Role::UnboundWait,
                ..
            }
        );
        let clue = match (self.bound_record(wait), covering) {
            _ if is_unbound => Clue::WaitsForNothing(covering.map(|record| record.op)),
            (_, Some(record)) if record.node > wait.node => Clue::WaitsBeforeRecord(record.op),
            (Some(bound), Some(_)) => Clue::WaitsForReplacement(bound.op),
            (Some(bound), None) if ops[bound.op].stream == ops[self.first].stream => {
                Clue::WaitsForTooLittle(bound.op)
            }
            (Some(bound), None) if wait.node > self.earlier.node => {
                Clue::WaitsForOtherStream(bound.op)
            }
            _ => return None,
        };
        Some(MisplacedWait {
            clue: (Subject::Op(wait.op), clue),
            belongs_after: covering.copied().filter(|_| is_unbound),
        })
    }

    /// The last host sync between the two, which evidently waits for something else.
    pub(super) fn misplaced_sync(&self) -> Option<(Subject, Clue)> {
        let (trace, events) = (self.trace, &self.trace.host_events);
        let own = trace.ops[self.first].stream;
        let start = events.partition_point(|event| event.time_ns <= self.earlier.time_ns);
        let end = events.partition_point(|event| event.time_ns < self.later.time_ns);
        (start..end).rev().take(NEARBY as usize).find_map(|index| {
            let event = &events[index];
            let call = event.call?;
            let has_returned = trace.calls[call].end_ns <= self.later.time_ns;
            if !has_returned || trace.threads[event.thread].process != trace.process_of(own) {
                return None;
            }
            let clue = match event.kind {
                HostEventKind::SyncStream {
                    stream,
                    polled: false,
                } if stream != own => Clue::SyncsOtherStream(stream),
                HostEventKind::SyncEvent {
                    event,
                    polled: false,
                } => {
                    let before = |r: &&EventUse| {
                        r.event == self.graph.shared().event(event)
                            && trace.ops[r.op].call < Some(call)
                    };
                    let record = self.records.iter().rfind(before)?.op;
                    match trace.ops[record].stream == own {
                        true => Clue::SyncsTooLittle(record),
                        false => Clue::SyncsEventOfOtherStream(record),
                    }
                }
                HostEventKind::SyncContext(_) => Clue::SyncsOtherContext,
                _ => return None,
            };
            Some((Subject::Call(trace.outermost(call)), clue))
        })
    }
}
