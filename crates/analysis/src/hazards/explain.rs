//! Turns the conflicts of each pair of sites into one finding.

use super::conflict::{Caveat, Conflict, Pattern};
use super::hand_offs::HandOffs;
use super::owners::owners;
use super::remedy::{self, NEARBY};
use super::tally::{Group, Tally};
use super::{Clue, Explanation, Finding, Fix, Lead, Rule, Verdict};
use crate::Subject;
use crate::authorship::{is_wholly_foreign, is_within_one_library_call};
use crate::order::graph::{Basis, Graph, Step};
use streamscope_trace::{AllocationId, HostEventKind, ProcessId, Trace};

pub fn all(
    trace: &Trace,
    process: ProcessId,
    graph: &Graph,
    hand_offs: &HandOffs,
    tally: Tally,
) -> Vec<Finding> {
    let moments = tally.groups.iter().flat_map(|Group { example, .. }| {
        [example.earlier, example.later].map(|party| (example.address, party.time_ns))
    });
    let owners = owners(trace, process, &moments.collect::<Vec<_>>());
    let groups = tally.groups.iter().zip(owners.chunks(2));
    let findings = groups.map(|(group, owners)| {
        let buffer = match group.example.pattern {
            Pattern::Unordered | Pattern::AtCall { .. } => owners[1].or(owners[0]),
            _ => owners[0],
        };
        finding(trace, graph, hand_offs, group, buffer)
    });
    findings.collect()
}

fn finding(
    trace: &Trace,
    graph: &Graph,
    hand_offs: &HandOffs,
    group: &Group,
    buffer: Option<AllocationId>,
) -> Finding {
    let conflict = group.example;
    let at_fault = [conflict.earlier.subject, conflict.later.subject];
    let mut remedy = remedy::find(trace, graph, hand_offs, &conflict);
    if let Pattern::Recycled(next) = conflict.pattern {
        remedy.clues.extend(lives_of_block(trace, buffer, next));
    }
    remedy
        .clues
        .extend(cause_of_caveat(trace, graph, &conflict));
    let has_direction = !matches!(
        remedy.fix,
        Fix::FreeLater
            | Fix::SplitBatch
            | Fix::AddGraphEdge
            | Fix::HandOverLater { .. }
            | Fix::OrderThreads(_)
    );
    let is_timed = conflict.caveat != Some(Caveat::CopyWaited)
        && matches!(
            conflict.pattern,
            Pattern::Unordered | Pattern::Recycled(_) | Pattern::AtCall { .. }
        );
    let lead_ns = group.longest_lead_ns.filter(|_| is_timed);
    Finding {
        rule: conflict.rule(),
        kind: conflict.kind(),
        severity: conflict.severity,
        count: group.count,
        at_fault: at_fault.into(),
        missing_edge: (remedy.fix != Fix::FreeLater).then_some(at_fault),
        in_library: match conflict.rule() {
            Rule::DriverDependentOrder => is_within_one_library_call(trace, at_fault),
            // A library's own thread is ordered by the library's own locks.
            Rule::ClockDependentOrder => {
                (at_fault.iter()).any(|party| is_wholly_foreign(trace, party.stack(trace)))
            }
            _ => false,
        },
        verdict: Verdict::Conflict(Box::new(Explanation {
            conflict,
            buffer,
            reasons: remedy.reasons,
            clues: remedy.clues,
            fix: remedy.fix,
            also_reversed: group.also_reversed && has_direction,
            in_this_run: lead_ns.map(|longest_ns| Lead {
                longest_ns,
                overlaps: group.overlapped,
            }),
        })),
    }
}

/// Where a recycled block was allocated, freed and handed out again.
fn lives_of_block(
    trace: &Trace,
    previous: Option<AllocationId>,
    next: AllocationId,
) -> impl Iterator<Item = (Subject, Clue)> {
    let (events, allocations) = (&trace.host_events, &trace.allocations);
    let find = |kind, time_ns: i64, clue| {
        let first = events.partition_point(|event| event.time_ns < time_ns);
        let mut same_time = (events[first..].iter()).take_while(|event| event.time_ns == time_ns);
        let offset = same_time.position(|event| event.kind == kind)?;
        Some((Subject::HostEvent(first + offset), clue))
    };
    let allocated = |id: AllocationId, clue| {
        let time_ns = allocations[id].allocated.time_ns;
        find(HostEventKind::Alloc(id), time_ns, clue)
    };
    let freed = |id: AllocationId| {
        let time_ns = allocations[id].freed?.time_ns;
        find(HostEventKind::Free(id), time_ns, Clue::FreesBlock)
    };
    let lives = [
        previous.and_then(|id| allocated(id, Clue::AllocatesBlock)),
        previous.and_then(freed),
        allocated(next, Clue::ReusesBlock),
    ];
    lives.into_iter().flatten()
}

fn cause_of_caveat(trace: &Trace, graph: &Graph, conflict: &Conflict) -> Option<(Subject, Clue)> {
    Some(match conflict.caveat? {
        Caveat::HostBlocked => (blocking_call(trace, graph, conflict)?, Clue::HappensToBlock),
        Caveat::Blind(node) => match graph.step(node) {
            Step::Op { op, .. } => (Subject::Op(op), Clue::MayWaitUnseen),
            Step::Blind { event, .. } => (Subject::HostEvent(event as usize), Clue::MayWaitUnseen),
            _ => unreachable!("only operations and host events are blind"),
        },
        Caveat::Gate(op) => (Subject::Op(op), Clue::MayHoldStream),
        _ => return None,
    })
}

fn blocking_call(trace: &Trace, graph: &Graph, conflict: &Conflict) -> Option<Subject> {
    let first = conflict.earlier.node;
    let end = (conflict.later.node).min(first.saturating_add(graph.reach(NEARBY)));
    let after = graph.descendants(first, end, None);
    (first..end).find_map(|node| match graph.step(node) {
        Step::Learn {
            call,
            basis: Basis::Driver,
            ..
        } if after.contains(node) => call.map(|call| Subject::Call(trace.outermost(call))),
        _ => None,
    })
}
