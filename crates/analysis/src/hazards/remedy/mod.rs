//! Why the synchronisation that the author wrote does not count, and the least that would.

mod threads;
mod why;

use super::hand_offs::HandOffs;
use super::{Caveat, Clue, Conflict, Fix, Party, Pattern, Reason};
use crate::Subject;
use crate::authorship::{Author, RECORDING, author};
use crate::order::graph::{Basis, Descendants, Graph, Node, Step};
use streamscope_trace::{EventId, Memory, OpId, SourceOrder, Trace, WorkKind};

/// How many nodes of a process are searched for an explanation, so that many findings stay cheap.
pub const NEARBY: Node = 4096;
/// How far outside the two operations a wait or record is still taken to be meant for them.
const MARGIN: Node = 64;

/// The causes and the fix of one conflict.
pub struct Remedy {
    pub reasons: Vec<Reason>,
    pub clues: Vec<(Subject, Clue)>,
    pub fix: Fix,
}

/// A record or a wait.
#[derive(Clone, Copy)]
struct EventUse {
    node: Node,
    op: OpId,
    event: EventId,
}

struct Scene<'a> {
    trace: &'a Trace,
    graph: &'a Graph,
    pattern: Pattern,
    earlier: &'a Party,
    later: &'a Party,
    /// The earlier party's operation.
    first: OpId,
    after_first: Descendants,
    records: Vec<EventUse>,
    waits: Vec<EventUse>,
}

pub fn find(trace: &Trace, graph: &Graph, hand_offs: &HandOffs, conflict: &Conflict) -> Remedy {
    if let Some(Caveat::ClockOrder(luck)) = conflict.caveat {
        return threads::of_luck(trace, graph, conflict, luck);
    }
    let plain = |reason: Option<Reason>, fix| Remedy {
        reasons: Vec::from_iter(reason),
        clues: Vec::new(),
        fix,
    };
    let first = (conflict.earlier.op).filter(|_| conflict.pattern != Pattern::AfterFree);
    let Some(first) = first else {
        return plain(None, Fix::FreeLater);
    };
    if let Some(second) = conflict.later.op
        && trace.ops[first].call.is_some()
        && trace.ops[first].call == trace.ops[second].call
    {
        return match trace.graph_launch_of(second) {
            Some(_) => plain(Some(Reason::ParallelBranches), Fix::AddGraphEdge),
            None => plain(Some(Reason::SameBatch), Fix::SplitBatch),
        };
    }
    let scene = Scene::new(trace, graph, conflict, first);
    let wait = scene.misplaced_wait();
    let mut clues = Vec::from_iter(wait.as_ref().map(|wait| wait.clue));
    clues.extend(scene.misplaced_sync());
    clues.extend(scene.launches());
    let mut remedy = Remedy {
        reasons: scene.reasons(),
        clues,
        fix: scene.fix(wait.and_then(|wait| wait.belongs_after)),
    };
    threads::add_hand_off(trace, graph, hand_offs, conflict, &mut remedy);
    remedy
}

impl<'a> Scene<'a> {
    fn new(trace: &'a Trace, graph: &'a Graph, conflict: &'a Conflict, first: OpId) -> Self {
        let Conflict { earlier, later, .. } = conflict;
        let end = later
            .node
            .min(earlier.node.saturating_add(graph.reach(NEARBY)));
        let end = graph.end().min(end.saturating_add(graph.reach(MARGIN)));
        let (mut records, mut waits) = (Vec::new(), Vec::new());
        let nearby = earlier.node.saturating_sub(graph.reach(MARGIN))..end;
        let processes = [earlier, later].map(|party| graph.process_of(party.node));
        for node in nearby.filter(|&node| processes.contains(&graph.process_of(node))) {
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
            let use_of = |event| EventUse {
                node,
                op,
                event: graph.shared().event(event),
            };
            match trace.work(op).kind {
                WorkKind::RecordEvent(event) => records.push(use_of(event)),
                WorkKind::WaitEvent(event) if node < later.node => waits.push(use_of(event)),
                _ => {}
            }
        }
        Self {
            trace,
            graph,
            pattern: conflict.pattern,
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
        last - first <= self.graph.reach(NEARBY)
            && self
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
        let stack = self.trace.ops[record.op].stack;
        let is_theirs = author(self.trace, stack, RECORDING) == Author::User;
        (!is_replaced && is_theirs && self.is_proof(record.node)).then_some(record)
    }

    /// `meant` is the record that a wait which does nothing was meant for.
    fn fix(&self, meant: Option<EventUse>) -> Fix {
        let record = self.proven_record().map(|record| record.op);
        let copy = self
            .later
            .op
            .and_then(|op| match &self.trace.work(op).kind {
                WorkKind::Copy(copy) => Some(copy),
                _ => None,
            });
        match (self.pattern, meant) {
            (Pattern::Recycled(_), _) => Fix::HoldBlock,
            (Pattern::AtCall { in_stream_order }, _) => match copy.filter(|_| in_stream_order) {
                Some(copy) if copy.source_order != SourceOrder::Stream => Fix::ReadInStreamOrder,
                Some(copy) if copy.source == Memory::Pageable && !copy.destination.is_host() => {
                    Fix::PinSource
                }
                _ => Fix::HostWait(record),
            },
            _ if self.later.op.is_none() => Fix::HostWait(record),
            (_, Some(meant)) if self.is_proof(meant.node) => Fix::MoveWaitAfter(meant.op),
            _ => Fix::StreamWait(record),
        }
    }

    /// The launches of the graphs that the two are nodes of.
    fn launches(&self) -> impl Iterator<Item = (Subject, Clue)> {
        let parties = [
            (self.earlier, Clue::LaunchesEarlier),
            (self.later, Clue::LaunchesLater),
        ];
        parties.into_iter().filter_map(|(party, clue)| {
            let launch = self.trace.graph_launch_of(party.op?)?;
            Some((Subject::Call(self.trace.outermost(launch.call)), clue))
        })
    }
}
