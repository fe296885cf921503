//! Why what the author wrote does not order the two.

use super::{EventUse, NEARBY, Scene};
use crate::Subject;
use crate::hazards::Participant;
use crate::hazards::conflict::Pattern;
use crate::hazards::words::{self, participant, stream_of};
use crate::order::graph::{Role, Step};
use crate::order::returns::at_return;
use streamscope_trace::{HostEventKind, SourceOrder, StreamKind, WorkKind};

pub(super) struct MisplacedWait {
    pub participant: Participant,
    /// The wait does nothing where it is, and was meant for this record.
    pub belongs_after: Option<EventUse>,
}

impl Scene<'_> {
    pub(super) fn reasons(&self) -> Vec<String> {
        let (trace, mut reasons) = (self.trace, Vec::new());
        let call = trace.ops[self.first]
            .call
            .map(|call| words::call_name(trace, call));
        let looks_blocking = match &trace.work(self.first).kind {
            WorkKind::Copy(copy) => copy.synchronous,
            WorkKind::Memset { .. } => {
                call.is_some_and(|name| name.contains("Memset") && !name.contains("Async"))
            }
            _ => false,
        };
        let state = at_return(trace, self.first);
        if let Some(call) = call.filter(|_| looks_blocking && !state.done) {
            reasons.push(match state.earlier_work_done {
                true => format!(
                    "`{call}` from pageable memory returns once the data is staged, before it lands"
                ),
                false => format!("`{call}` on device memory returns before it has run"),
            });
        }
        match self.case.conflict.pattern {
            Pattern::AtCall { .. } => {
                reasons.extend(self.why_at_call().map(String::from));
                return reasons;
            }
            Pattern::Recycled(_) => reasons.push(
                "the allocator reuses a freed block at once, knowing only the stream that it was allocated on".into(),
            ),
            Pattern::FreedInUse if self.later.op.is_none() => {
                reasons.push("freeing stream-ordered memory waits for no stream".into());
            }
            _ => {}
        }
        let Some(second) = self.later.op else {
            return reasons;
        };
        let ids = [self.first, second].map(|op| trace.ops[op].stream);
        let [a, b] = ids.map(|id| &trace.streams[id]);
        let of_kind = |kind| ids.into_iter().find(|&id| trace.streams[id].kind == kind);
        if a.context != b.context {
            reasons.push(
                "the streams are in different contexts, which nothing orders by itself".into(),
            );
        } else if let (Some(_), Some(other)) = (
            of_kind(StreamKind::Legacy),
            of_kind(StreamKind::NonBlocking),
        ) {
            let other = trace.stream_label(other);
            reasons.push(format!(
                "{other} is non-blocking, so it is not ordered with the legacy stream"
            ));
        } else if of_kind(StreamKind::PerThread).is_some() && ids[0] != ids[1] {
            reasons.push("a per-thread default stream, unlike the legacy one, is not ordered with other streams".into());
        }
        reasons
    }

    fn why_at_call(&self) -> Option<&'static str> {
        match &self.trace.work(self.later.op?).kind {
            WorkKind::Copy(copy) if copy.source_order != SourceOrder::Stream => {
                Some("this copy was allowed to read its source outside stream order")
            }
            WorkKind::Copy(copy) if copy.destination.is_host() => {
                Some("a host-to-host copy is not asynchronous: the call itself makes it")
            }
            _ => Some("a pageable source is read at the call, not in stream order"),
        }
    }

    /// The last wait that looks meant for this pair, and what is wrong with it.
    pub(super) fn misplaced_wait(&self) -> Option<MisplacedWait> {
        let (trace, second) = (self.trace, self.later.op?);
        let streams = [self.first, second].map(|op| trace.ops[op].stream);
        if streams[0] == streams[1] {
            return None;
        }
        let is_own = |wait: &&EventUse| trace.ops[wait.op].stream == streams[1];
        let own = self
            .waits
            .iter()
            .rev()
            .filter(is_own)
            .take(8)
            .find_map(|wait| self.why_it_misses(wait));
        own.or_else(|| {
            let wait = self
                .waits
                .iter()
                .rfind(|wait| self.after_first.contains(wait.node))?;
            let record = self.bound_record(wait)?;
            let (waiter, needed) = (stream_of(trace, wait.op), stream_of(trace, second));
            let label = if self.after_first.contains(record.node) {
                format!(
                    "makes {waiter} wait, but {} runs on {needed}",
                    self.case.phrase(self.later)
                )
            } else if trace.ops[record.op].stream == streams[1] {
                format!("makes {waiter} wait for {needed}, which is the other way round")
            } else {
                return None;
            };
            Some(MisplacedWait {
                participant: participant(trace, Subject::Op(wait.op), label),
                belongs_after: None,
            })
        })
    }

    fn bound_record(&self, wait: &EventUse) -> Option<&EventUse> {
        self.records
            .iter()
            .rfind(|r| r.event == wait.event && r.node < wait.node)
    }

    fn why_it_misses(&self, wait: &EventUse) -> Option<MisplacedWait> {
        let (trace, event) = (self.trace, words::awaited_event(self.trace, wait.op));
        let first = self.case.phrase(self.earlier);
        let mut of_event = self
            .records
            .iter()
            .filter(|record| record.event == wait.event);
        let covering = of_event.find(|record| self.after_first.contains(record.node));
        let is_unbound = matches!(
            self.case.graph.step(wait.node),
            Step::Op {
                role: Role::UnboundWait,
                ..
            }
        );
        let label = match (self.bound_record(wait), covering) {
            (_, Some(record)) if is_unbound => {
                format!(
                    "waits for nothing: {event} is first recorded later,{}",
                    self.at(record.op)
                )
            }
            (_, None) if is_unbound => format!("waits for nothing: {event} has not been recorded"),
            (_, Some(record)) if record.node > wait.node => {
                format!(
                    "waits for an older record of {event}: the one{} comes later",
                    self.at(record.op)
                )
            }
            (Some(bound), Some(_)) => format!(
                "misses {first}: {event} was recorded again{}, on {}",
                self.at(bound.op),
                stream_of(trace, bound.op)
            ),
            (Some(bound), None) if trace.ops[bound.op].stream == trace.ops[self.first].stream => {
                format!(
                    "waits for too little: {event} was recorded{} before {first}",
                    self.at(bound.op)
                )
            }
            (Some(bound), None) if wait.node > self.earlier.node => format!(
                "waits for {}, but {first} runs on {}",
                stream_of(trace, bound.op),
                stream_of(trace, self.first)
            ),
            _ => return None,
        };
        Some(MisplacedWait {
            participant: participant(
                trace,
                Subject::Op(wait.op),
                label.trim_end_matches(',').into(),
            ),
            belongs_after: covering.copied().filter(|_| is_unbound),
        })
    }

    /// The last host sync between the two, which evidently waits for something else.
    pub(super) fn misplaced_sync(&self) -> Option<Participant> {
        let (trace, events) = (self.trace, &self.trace.host_events);
        let own = trace.ops[self.first].stream;
        let start = events.partition_point(|event| event.time_ns <= self.earlier.time_ns);
        let end = events.partition_point(|event| event.time_ns < self.later.time_ns);
        let runs_on = format!(
            "{} runs on {}",
            self.case.phrase(self.earlier),
            trace.stream_label(own)
        );
        (start..end).rev().take(NEARBY as usize).find_map(|index| {
            let event = &events[index];
            let call = event.call?;
            let has_returned = trace.calls[call].end_ns <= self.later.time_ns;
            if !has_returned || trace.threads[event.thread].process != trace.process_of(own) {
                return None;
            }
            let label = match event.kind {
                HostEventKind::SyncStream {
                    stream,
                    polled: false,
                } if stream != own => {
                    format!(
                        "waits only for {}, and {runs_on}",
                        trace.stream_label(stream)
                    )
                }
                HostEventKind::SyncEvent {
                    event,
                    polled: false,
                } => {
                    let before =
                        |r: &&EventUse| r.event == event && trace.ops[r.op].call < Some(call);
                    let record = self.records.iter().rfind(before)?;
                    if trace.ops[record.op].stream == own {
                        let first = self.case.phrase(self.earlier);
                        format!(
                            "waits for the record{}, which comes before {first}",
                            self.at(record.op)
                        )
                    } else {
                        format!(
                            "waits for an event of {}, and {runs_on}",
                            stream_of(trace, record.op)
                        )
                    }
                }
                HostEventKind::SyncContext(_) => "waits only for another context".into(),
                _ => return None,
            };
            Some(participant(
                trace,
                Subject::Call(trace.outermost(call)),
                label,
            ))
        })
    }
}
