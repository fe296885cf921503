//! Why the synchronisation that the author wrote does not count, and the least that would.

use super::Participant;
use super::conflict::{Conflict, Party, Pattern};
use super::describe::Case;
use super::words::{self, Dialect, participant, stream_of};
use crate::Subject;
use crate::order::graph::{Descendants, Node, Role, Step};
use crate::order::returns::at_return;
use streamscope_trace::{
    EventId, Framework, HostEventKind, Memory, OpId, SourceOrder, StackId, StreamKind, Trace,
    WorkKind,
};

/// How many nodes are searched for an explanation, so that many findings stay cheap.
pub const NEARBY: Node = 4096;
/// How far outside the two operations a wait or record is still taken to be meant for them.
const MARGIN: Node = 64;

#[derive(Default)]
pub struct Remedy {
    pub related: Vec<Participant>,
    pub reasons: Vec<String>,
    pub fix: String,
    pub edge: Option<[Subject; 2]>,
}

/// A record or a wait.
#[derive(Clone, Copy)]
struct EventUse {
    node: Node,
    op: OpId,
    event: EventId,
}

struct Scene<'a> {
    case: &'a Case<'a>,
    trace: &'a Trace,
    earlier: &'a Party,
    later: &'a Party,
    /// The earlier party's operation.
    first: OpId,
    after_first: Descendants,
    records: Vec<EventUse>,
    waits: Vec<EventUse>,
}

pub fn find(case: &Case, also_reversed: bool) -> Remedy {
    let Conflict {
        earlier,
        later,
        pattern,
        ..
    } = case.conflict;
    let Some(first) = earlier.op.filter(|_| *pattern != Pattern::AfterFree) else {
        let home = later.stack(case.trace);
        let free = words::at_place(case.trace, earlier.stack(case.trace), home);
        return Remedy {
            fix: format!(
                "move the free{free} after the last use, and make its stream wait for that use"
            ),
            ..Remedy::default()
        };
    };
    let scene = Scene::new(case, first);
    let mut remedy = Remedy {
        edge: Some([earlier.subject, later.subject]),
        ..Remedy::default()
    };
    if let Some((reason, fix)) = scene.within_one_call() {
        (remedy.reasons, remedy.fix) = (vec![reason.into()], fix);
        return remedy;
    }
    remedy.reasons = scene.reasons();
    let wait = scene.misplaced_wait();
    let record = scene.proven_record();
    remedy
        .related
        .extend(wait.as_ref().map(|wait| wait.participant.clone()));
    remedy.related.extend(scene.misplaced_sync());
    remedy.fix = match (*pattern, wait.and_then(|wait| wait.belongs_after)) {
        (Pattern::Recycled(_), _) => scene.recycling_fix(),
        (
            Pattern::AtCall {
                in_stream_order: true,
            },
            _,
        ) => scene.early_copy_fix(),
        (Pattern::AtCall { .. }, _) => scene.host_fix(record),
        _ if later.op.is_none() => scene.host_fix(record),
        (_, Some(record)) if scene.is_proof(record.node) => {
            format!("move the wait after the record{}", scene.at(record.op))
        }
        _ => scene.stream_fix(record),
    };
    if also_reversed {
        let (first, second) = (case.phrase(earlier), case.phrase(later));
        remedy.fix +=
            &format!("; in the next round {first} must wait for {second} in the same way");
    }
    remedy
}

struct MisplacedWait {
    participant: Participant,
    /// The wait does nothing where it is, and was meant for this record.
    belongs_after: Option<EventUse>,
}

impl<'a> Scene<'a> {
    fn new(case: &'a Case<'a>, first: OpId) -> Self {
        let (trace, graph, Conflict { earlier, later, .. }) =
            (case.trace, case.graph, case.conflict);
        let end = later.node.min(earlier.node.saturating_add(NEARBY));
        let end = graph.end().min(end.saturating_add(MARGIN));
        let (mut records, mut waits) = (Vec::new(), Vec::new());
        for node in earlier.node.saturating_sub(MARGIN)..end {
            let Some(op) = graph.step(node).op() else {
                continue;
            };
            match trace.work(op).kind {
                WorkKind::RecordEvent(event) => records.push(EventUse { node, op, event }),
                WorkKind::WaitEvent(event) if node < later.node => {
                    waits.push(EventUse { node, op, event })
                }
                _ => {}
            }
        }
        Self {
            case,
            trace,
            earlier,
            later,
            first,
            after_first: graph.descendants(earlier.node, end, None),
            records,
            waits,
        }
    }

    /// With an edge from `from` to the later party, the graph orders the two.
    fn is_proof(&self, from: Node) -> bool {
        let (first, last) = (self.earlier.node, self.later.node);
        last - first <= NEARBY
            && self
                .case
                .graph
                .descendants(first, last + 1, Some([from, last]))
                .contains(last)
    }

    /// The first record that the later party could wait for as it stands.
    fn proven_record(&self) -> Option<EventUse> {
        let before = self
            .records
            .partition_point(|record| record.node < self.later.node);
        let records = &self.records[..before];
        let own_stream = self.trace.ops[self.first].stream;
        let mut candidates = records.iter().enumerate().filter(|(_, record)| {
            self.after_first.contains(record.node) && self.trace.ops[record.op].stream == own_stream
        });
        let (position, &record) = candidates.next()?;
        let is_replaced = records[position + 1..]
            .iter()
            .any(|r| r.event == record.event);
        // A library's own event is out of the author's reach.
        let line = words::source_line(self.trace, self.trace.ops[record.op].stack);
        let is_theirs = line.is_none_or(|line| line.to_lowercase().contains("record"));
        (!is_replaced && is_theirs && self.is_proof(record.node)).then_some(record)
    }

    fn home(&self) -> Option<StackId> {
        self.later.stack(self.trace)
    }

    fn at(&self, op: OpId) -> String {
        words::at_place(self.trace, self.trace.ops[op].stack, self.home())
    }

    /// The line before or after which a call can be added. For a node it is the graph's launch.
    fn anchor(&self, party: &Party) -> String {
        let launch = party.op.and_then(|op| self.trace.graph_launch_of(op));
        let (stack, fallback) = match (launch, party.op) {
            (Some(launch), _) => (
                self.trace.calls[launch.call].stack,
                "the graph's launch".into(),
            ),
            (None, Some(op)) => (self.trace.ops[op].stack, self.case.phrase(party)),
            (None, None) if party.on_host => (party.stack(self.trace), "the CPU's access".into()),
            (None, None) => (party.stack(self.trace), self.case.phrase(party)),
        };
        words::place(self.trace, stack, self.home()).unwrap_or(fallback)
    }

    fn within_one_call(&self) -> Option<(&'static str, String)> {
        let (trace, second) = (self.trace, self.later.op?);
        let call = trace.ops[self.first].call?;
        if trace.ops[second].call != Some(call) {
            return None;
        }
        if trace.graph_launch_of(second).is_none() {
            let reason = "the members of one batch are not ordered among themselves";
            return Some((reason, "submit the two in separate batches".into()));
        }
        let (from, to) = (self.case.phrase(self.earlier), self.case.phrase(self.later));
        let capture = match self.case.dialect() {
            Dialect::Cuda => {
                "`cudaGraphAddDependencies`, or in a capture an event between their streams"
            }
            Dialect::Framework(Framework::PyTorch) => {
                "in the capture, `wait_stream` between their streams"
            }
            Dialect::Framework(Framework::CuPy) => {
                "in the capture, `wait_event` between their streams"
            }
        };
        let reason = "no chain of dependencies joins the two nodes, so they are parallel branches";
        Some((
            reason,
            format!("make the node of {to} depend on that of {from}: {capture}"),
        ))
    }

    fn reasons(&self) -> Vec<String> {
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
    fn misplaced_wait(&self) -> Option<MisplacedWait> {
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
                    "waits for too little: {event} was recorded{}, before {first}",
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
    fn misplaced_sync(&self) -> Option<Participant> {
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

    fn stream_fix(&self, record: Option<EventUse>) -> String {
        let (after, before) = (self.anchor(self.earlier), self.anchor(self.later));
        let from = stream_of(self.trace, self.first);
        let to = stream_of(self.trace, self.later.op.unwrap_or(self.first));
        let wait = match (self.case.dialect(), record) {
            (Dialect::Cuda, Some(record)) => {
                let at = self.at(record.op);
                return format!(
                    "before {before}, make {to} wait for the event recorded{at} (`cudaStreamWaitEvent`)"
                );
            }
            (Dialect::Cuda, None) => {
                return format!(
                    "record an event on {from} after {after} (`cudaEventRecord`), and make {to} wait for it before {before} (`cudaStreamWaitEvent`)"
                );
            }
            (Dialect::Framework(framework), _) => self.python_wait(framework),
        };
        format!("before {before}, call {wait}")
    }

    /// `side.wait_stream(main)`, and which stream each name stands for.
    fn python_wait(&self, framework: Framework) -> String {
        let second = self.later.op.unwrap_or(self.first);
        let [from, to] = self.python_streams();
        let call = match framework {
            Framework::PyTorch => format!("{to}.wait_stream({from})"),
            Framework::CuPy => format!("{to}.wait_event({from}.record())"),
        };
        let (waiter, awaited) = (
            stream_of(self.trace, second),
            stream_of(self.trace, self.first),
        );
        format!("`{call}`, where `{to}` is {waiter} and `{from}` is {awaited}")
    }

    fn python_streams(&self) -> [&'static str; 2] {
        let is_default =
            |op: OpId| self.trace.streams[self.trace.ops[op].stream].kind == StreamKind::Legacy;
        match (
            is_default(self.first),
            self.later.op.is_some_and(is_default),
        ) {
            (true, false) => ["main", "side"],
            (false, true) => ["side", "main"],
            _ => ["first", "second"],
        }
    }

    fn recycling_fix(&self) -> String {
        let Dialect::Framework(framework) = self.case.dialect() else {
            return self.stream_fix(None);
        };
        let (name, wait) = (
            self.case.buffer_name().unwrap_or("x"),
            self.python_wait(framework),
        );
        let (after, before) = (self.anchor(self.earlier), self.anchor(self.later));
        match framework {
            Framework::PyTorch => {
                let [user, _] = self.python_streams();
                format!(
                    "call `{name}.record_stream({user})` after {after}; or, before {before}, call {wait}"
                )
            }
            Framework::CuPy => format!("before `{name}` is dropped, call {wait}"),
        }
    }

    fn host_fix(&self, record: Option<EventUse>) -> String {
        let (after, before) = (self.anchor(self.earlier), self.anchor(self.later));
        let call = match self.case.dialect() {
            Dialect::Cuda => "`cudaEventSynchronize`",
            Dialect::Framework(_) => "`event.synchronize()`",
        };
        match record {
            Some(record) => format!(
                "before {before}, wait for the event recorded{} ({call})",
                self.at(record.op)
            ),
            None => {
                let stream = stream_of(self.trace, self.first);
                format!(
                    "record an event on {stream} after {after}, and wait for it before {before} ({call})"
                )
            }
        }
    }

    fn early_copy_fix(&self) -> String {
        let copy = self.later.op.map(|op| &self.trace.work(op).kind);
        match copy {
            Some(WorkKind::Copy(copy)) if copy.source_order != SourceOrder::Stream => {
                "give this copy `cudaMemcpySrcAccessOrderStream`".into()
            }
            Some(WorkKind::Copy(copy))
                if copy.source == Memory::Pageable && !copy.destination.is_host() =>
            {
                let pin = match self.case.dialect() {
                    Dialect::Cuda => "`cudaMallocHost` or `cudaHostRegister`",
                    Dialect::Framework(Framework::PyTorch) => "`pin_memory()`",
                    Dialect::Framework(Framework::CuPy) => "`cupyx.empty_pinned`",
                };
                format!("pin the source ({pin}), so that the copy reads it in stream order")
            }
            _ => self.host_fix(self.proven_record()),
        }
    }
}
