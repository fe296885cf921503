//! Why the synchronisation that the author wrote does not count, and the least that would.

mod fix;
mod why;

use super::Participant;
use super::conflict::{Conflict, Party, Pattern};
use super::describe::Case;
use super::words::{self, Dialect, participant};
use crate::Subject;
use crate::order::graph::{Basis, Descendants, Node, Step};
use streamscope_trace::{EventId, Framework, OpId, StackId, Trace, WorkKind};

/// How many nodes of a process are searched for an explanation, so that many findings stay cheap.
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
            fix: format!("free the memory only after this use; the free{free} comes too soon"),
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
    remedy.related.extend(scene.launches());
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

impl<'a> Scene<'a> {
    fn new(case: &'a Case<'a>, first: OpId) -> Self {
        let (trace, graph, Conflict { earlier, later, .. }) =
            (case.trace, case.graph, case.conflict);
        let end = later
            .node
            .min(earlier.node.saturating_add(graph.reach(NEARBY)));
        let end = graph.end().min(end.saturating_add(graph.reach(MARGIN)));
        let (mut records, mut waits) = (Vec::new(), Vec::new());
        let nearby = earlier.node.saturating_sub(graph.reach(MARGIN))..end;
        let process = graph.process_of(earlier.node);
        for node in nearby.filter(|&node| graph.process_of(node) == process) {
            let step = graph.step(node);
            let Some(op) = step.op() else {
                // A wait that a sync separates from both operations belongs to an earlier round.
                if node < earlier.node
                    && matches!(
                        step,
                        Step::Learn {
                            basis: Basis::Sync,
                            ..
                        }
                    )
                {
                    waits.clear();
                }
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
        last - first <= self.case.graph.reach(NEARBY)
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

    /// The launches of the graphs that the two are nodes of.
    fn launches(&self) -> impl Iterator<Item = Participant> {
        [self.earlier, self.later].into_iter().filter_map(|party| {
            let launch = self.trace.graph_launch_of(party.op?)?;
            let label = format!("launches the graph of {}", self.case.phrase(party));
            Some(participant(
                self.trace,
                Subject::Call(self.trace.outermost(launch.call)),
                label,
            ))
        })
    }
}
