//! Conflicts between the work of two threads: the hand-off that comes too soon, and what it
//! should have waited for.

use super::{NEARBY, Remedy};
use crate::Subject;
use crate::hazards::hand_offs::HandOffs;
use crate::hazards::{Clue, Conflict, Fix, Luck};
use crate::order::graph::{Graph, Node, Step};
use rustc_hash::FxHashSet;
use streamscope_trace::{CallId, Trace, WorkKind};

/// The first call that waits for the work at `first`, by any thread or by the one given.
fn first_wait(
    trace: &Trace,
    graph: &Graph,
    first: Node,
    end: Node,
    is_own: bool,
) -> Option<CallId> {
    let (own, mut reached) = (graph.thread_of(trace, first), FxHashSet::from_iter([first]));
    (first + 1..end.min(graph.end())).find_map(|node| {
        if !graph
            .predecessors(node)
            .iter()
            .any(|it| reached.contains(it))
        {
            return None;
        }
        reached.insert(node);
        match graph.step(node) {
            step @ Step::Learn { call, .. } if step.is_guaranteed_learning() => call
                .filter(|&call| !is_own || Some(trace.calls[call].thread) == own)
                .map(|call| trace.outermost(call)),
            _ => None,
        }
    })
}

fn clues_of([release, acquire]: [usize; 2]) -> [(Subject, Clue); 2] {
    [
        (Subject::HostEvent(release), Clue::HandsOver),
        (Subject::HostEvent(acquire), Clue::TakesOver),
    ]
}

pub(super) fn of_luck(trace: &Trace, graph: &Graph, conflict: &Conflict, luck: Luck) -> Remedy {
    let mut clues = Vec::from_iter(luck.hand_off.into_iter().flat_map(clues_of));
    let cover = match luck.record {
        Some((record, wait)) => {
            let wait = match graph.step(wait) {
                Step::Learn { call, .. } => call.map(|call| Subject::Call(trace.outermost(call))),
                step => step.op().map(Subject::Op),
            };
            clues.extend(wait.map(|wait| (wait, Clue::WaitsByLuck(record))));
            Some(Subject::Op(record))
        }
        None => {
            let (first, end) = (conflict.earlier.node, conflict.later.node);
            let wait = |is_own| first_wait(trace, graph, first, end, is_own);
            wait(true).or_else(|| wait(false)).map(Subject::Call)
        }
    };
    clues.extend(cover.map(|cover| (cover, Clue::CoversLate)));
    Remedy {
        reasons: Vec::new(),
        clues,
        fix: match luck.hand_off {
            Some([release, _]) => Fix::HandOverLater { release, cover },
            None => Fix::OrderThreads(cover),
        },
    }
}

/// For a conflict that not even the clock hides. Across processes a wait in the stream takes an
/// event that both have, so the hand-off is the simpler thing to move.
pub(super) fn add_hand_off(
    trace: &Trace,
    graph: &Graph,
    hand_offs: &HandOffs,
    conflict: &Conflict,
    remedy: &mut Remedy,
) -> Option<()> {
    let Conflict { earlier, later, .. } = conflict;
    let [from, to] = [earlier, later].map(|party| graph.thread_of(trace, party.node));
    let is_across = graph.process_of(earlier.node) != graph.process_of(later.node);
    let hand_off = hand_offs.between(from?, to?, earlier.time_ns..later.time_ns);
    if hand_off.is_none() && !is_across {
        return None;
    }
    let end = later.node.saturating_add(graph.reach(NEARBY));
    let cover = first_wait(trace, graph, earlier.node, end, true).map(Subject::Call);
    remedy.clues.extend(hand_off.into_iter().flat_map(clues_of));
    let is_plain = matches!(remedy.fix, Fix::StreamWait(None) | Fix::HostWait(None));
    let has_shared_event = match remedy.fix {
        Fix::StreamWait(Some(record)) | Fix::MoveWaitAfter(record) => {
            matches!(trace.work(record).kind, WorkKind::RecordEvent(event) if trace.events[event].shared)
        }
        _ => false,
    };
    if is_plain && cover.is_some() || is_across && !has_shared_event {
        remedy
            .clues
            .extend(cover.map(|cover| (cover, Clue::CoversLate)));
        remedy.fix = match hand_off {
            Some([release, _]) => Fix::HandOverLater { release, cover },
            None => Fix::OrderThreads(cover),
        };
    }
    Some(())
}
