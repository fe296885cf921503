//! From a conflict to the delay that makes it happen.

use super::points::{calls_at, point_of, process_of};
use crate::Subject;
use crate::hazards::overlap::first_common;
use crate::hazards::{Caveat, Conflict, Finding, Party, Pattern, Verdict};
use crate::order::{Graph, Node};
use rustc_hash::FxHashSet;
use streamscope_format::schedule::{Delay, Moment, Point, SAMPLE_BYTES, Sample, Trial};
use streamscope_trace::{
    Access, Allocator, CallId, CallKind, Evidence, HostEventKind, Memory, Mode, OpId, Timing,
    Trace, WorkKind,
};

/// A hold lasts twice as long as the later side took to come in the trace, and this much more.
const SLACK_NS: i64 = 1_000_000_000;
const LONGEST_HOLD_NS: i64 = 60_000_000_000;
/// How many of the last calls at each site are searched for the last occurrence.
const LAST_CALLS: usize = 16;

/// One occurrence of a hazard, as another run can find it.
#[derive(Debug, Clone)]
pub struct Occurrence {
    pub trial: Trial,
    /// The two sides, in the graph of the trace.
    pub nodes: [Node; 2],
    /// Some kernel is first launched between them. If it is loaded only then, it waits for all held work.
    pub may_load: bool,
}

/// Whether a finding is about the order of two things that the user can change.
pub fn is_provokable(finding: &Finding) -> bool {
    matches!(finding.verdict, Verdict::Conflict(_)) && !finding.in_library
}

/// The first occurrence, and the last if there is another: a first round is often only a warm-up,
/// or waits for things that are set up once.
pub fn occurrences(trace: &Trace, graph: &Graph, conflict: &Conflict) -> Vec<Occurrence> {
    let Some(first) = occurrence(trace, conflict) else {
        return Vec::new();
    };
    let last = match first.trial.earlier.node {
        Some(_) => in_last_launch(trace, graph, conflict),
        None => last_like(trace, graph, conflict, &first.trial),
    };
    let last = last.and_then(|last| occurrence(trace, &last));
    [first].into_iter().chain(last).collect()
}

fn occurrence(trace: &Trace, conflict: &Conflict) -> Option<Occurrence> {
    let Conflict { earlier, later, .. } = conflict;
    let held = call_of(trace, earlier)?;
    let (passing, moment) = match call_of(trace, later) {
        Some(call) if matches!(conflict.pattern, Pattern::AtCall { .. }) => {
            (Some(call), Moment::Returns)
        }
        Some(call) => (Some(call), Moment::Finishes),
        None => (call_after(trace, later.subject, held), Moment::Begins),
    };
    let point = |call, party: &Party| {
        let launch = party.op.filter(|_| passing == Some(held));
        let launch = launch.and_then(|op| Some((op, trace.graph_launch_of(op)?)));
        let node =
            launch.map(|(op, launch)| [op.index() - launch.first_op.index(), launch.nodes.len()]);
        Point {
            node: node.map(|numbers| numbers.map(|number| number as u32)),
            ..point_of(trace, call)
        }
    };
    let ops = [earlier, later]
        .into_iter()
        .filter_map(|party| Some(trace.ops[party.op?]));
    let ran_ns = ops
        .filter(|op| op.timing == Timing::Timed)
        .map(|op| op.end_ns)
        .max();
    let past_ns = passing.map(|call| trace.calls[call].end_ns.max(ran_ns.unwrap_or(0)));
    let took_ns = past_ns.unwrap_or_else(|| trace.end_ns()) - trace.calls[held].start_ns;
    let luck = conflict.caveat.and_then(Caveat::luck);
    let record = luck.and_then(|luck| trace.ops[luck.record?.0].call);
    let trial = Trial {
        delay: Delay::Earlier,
        pause: record.map(|call| point_of(trace, call)),
        earlier: point(held, earlier),
        later: passing.map(|call| Point {
            moment,
            is_elsewhere: process_of(trace, call) != process_of(trace, held),
            ..point(call, later)
        }),
        patience_ns: (took_ns.max(0).saturating_mul(2).saturating_add(SLACK_NS))
            .min(LONGEST_HOLD_NS),
        sample: sample(trace, conflict),
    };
    let nodes = [earlier.node, later.node];
    let may_load = has_first_launch(trace, held, passing);
    Some(Occurrence {
        trial,
        nodes,
        may_load,
    })
}

fn has_first_launch(trace: &Trace, from: CallId, to: Option<CallId>) -> bool {
    let mut launched = FxHashSet::default();
    let mut ops = trace
        .ops
        .iter()
        .take_while(|op| to.is_none() || op.call <= to);
    ops.any(|op| match &trace.works[op.work].kind {
        WorkKind::Kernel(kernel) => {
            launched.insert((trace.process_of(op.stream), kernel.full_name))
                && op.call >= Some(from)
        }
        _ => false,
    })
}

/// None for an access of the CPU's, outside any host function.
fn call_of(trace: &Trace, party: &Party) -> Option<CallId> {
    match (party.op, party.subject) {
        (Some(op), _) | (_, Subject::Op(op)) => trace.ops[op].call,
        (_, Subject::Call(call)) => Some(call),
        (_, Subject::HostEvent(index)) => trace.host_events[index].call.filter(|_| !party.on_host),
    }
}

/// The first call that shows a CPU's access to be past. How often a program polls is no guide.
fn call_after(trace: &Trace, access: Subject, held: CallId) -> Option<CallId> {
    let Subject::HostEvent(index) = access else {
        return None;
    };
    let event = &trace.host_events[index];
    let process = trace.threads[event.thread].process;
    let is_trapped = matches!(event.kind, HostEventKind::CpuAccess { window_ns: 0, .. });
    let mut later = trace.calls.iter_enumerated().skip(held.index() + 1);
    let found = later.find(|&(id, call)| {
        let is_after = match is_trapped {
            true => call.start_ns >= event.time_ns,
            false => call.end_ns >= event.time_ns,
        };
        is_after
            && call.depth == 0
            && process_of(trace, id) == process
            && trace.class_of(call).kind != CallKind::Poll
    });
    found.map(|(id, _)| id)
}

/// The bytes that one side reads and the other writes, by their place in an allocation.
fn sample(trace: &Trace, conflict: &Conflict) -> Option<Sample> {
    let Conflict {
        earlier,
        later,
        address,
        ..
    } = *conflict;
    let reader = [later, earlier]
        .into_iter()
        .find(|party| party.access.mode == Mode::Read)?;
    let is_plain = matches!(conflict.pattern, Pattern::Unordered | Pattern::Recycled(_))
        && trace.graph_launch_of(reader.op?).is_none()
        && trace.cuda_processes().count() == 1;
    let holds = |id| {
        let allocation: &streamscope_trace::Allocation = &trace.allocations[id];
        (allocation.address..allocation.end()).contains(&address)
            && allocation.allocated.time_ns <= reader.time_ns
            && matches!(
                allocation.allocator,
                Allocator::Driver | Allocator::Mapping | Allocator::StreamOrdered
            )
    };
    let at_once = trace
        .host_events
        .iter()
        .filter_map(|event| match event.kind {
            HostEventKind::Alloc(id) if holds(id) => Some((event.call?, id)),
            _ => None,
        });
    let in_order = trace
        .ops
        .iter()
        .filter_map(|op| match trace.works[op.work].kind {
            WorkKind::Alloc(id) if holds(id) => Some((op.call?, id)),
            _ => None,
        });
    let (call, id) = at_once.chain(in_order).max().filter(|_| is_plain)?;
    let allocation = Some(&trace.allocations[id]).filter(|one| one.memory == Memory::Device)?;
    let [first, second] = [earlier, later].map(|party| run_from(party.access, address));
    Some(Sample {
        allocation: point_of(trace, call),
        offset: address - allocation.address,
        bytes: first?
            .min(second?)
            .min(SAMPLE_BYTES)
            .min(allocation.end() - address),
        is_read_by_later: reader.node == later.node,
    })
}

/// How many bytes in a row are surely touched, from `address` on.
fn run_from(access: Access, address: u64) -> Option<u64> {
    /// An argument points to at least one element, most likely of this size or more.
    const ELEMENT_BYTES: u64 = 4;
    let region = access.region;
    let offset = address.checked_sub(region.address)?;
    match access.evidence {
        Evidence::Bound => None,
        Evidence::Inferred => Some(ELEMENT_BYTES),
        _ if region.rows > 1 => region.width.checked_sub(offset.checked_rem(region.pitch)?),
        _ => region.width.checked_sub(offset),
    }
}

/// The same two nodes in the last launch of their graph, unless this is it.
fn in_last_launch(trace: &Trace, graph: &Graph, conflict: &Conflict) -> Option<Conflict> {
    let own = trace.graph_launch_of(conflict.earlier.op?)?;
    let mut launches = trace.graph_launches.iter();
    let last =
        launches.rfind(|other| other.executable == own.executable && other.nodes == own.nodes)?;
    let shift = Some(last.first_op.index() - own.first_op.index()).filter(|&shift| shift > 0)?;
    let moved = |party: Party| {
        let op = OpId::from(party.op?.index() + shift);
        let node = (party.node..graph.end()).rfind(|&node| graph.step(node).op() == Some(op))?;
        Some(Party {
            subject: Subject::Op(op),
            op: Some(op),
            node,
            ..party
        })
    };
    Some(Conflict {
        earlier: moved(conflict.earlier)?,
        later: moved(conflict.later)?,
        ..*conflict
    })
}

/// The last two operations of the same sites that conflict in the same way, and are not ordered.
fn last_like(trace: &Trace, graph: &Graph, conflict: &Conflict, first: &Trial) -> Option<Conflict> {
    let Conflict { earlier, later, .. } = *conflict;
    if conflict.pattern != Pattern::Unordered {
        return None;
    }
    // Latest first, and all after the party's own.
    let repeats = |party: Party, point: &Point| {
        let (own, process) = (party.op?, graph.process_of(party.node));
        let calls = Vec::from_iter(calls_at(trace, &point.call, point.line.as_ref()));
        let is_like = |op: OpId| {
            trace.work(op).name == trace.work(own).name
                && trace.process_of(trace.ops[op].stream) == process
                && trace.ops[op]
                    .call
                    .is_some_and(|call| calls.binary_search(&call).is_ok())
        };
        let nodes = (party.node + 1..graph.end()).rev();
        let ops =
            nodes.filter_map(|node| Some((node, graph.step(node).op().filter(|&op| is_like(op))?)));
        Some(Vec::from_iter(ops.take(LAST_CALLS)))
    };
    let (earliers, laters) = (
        repeats(earlier, &first.earlier)?,
        repeats(later, first.later.as_ref()?)?,
    );
    let parties = |like: Party, (node, op): (Node, OpId)| {
        let is_like =
            move |a: &&Access| (a.mode, a.evidence) == (like.access.mode, like.access.evidence);
        trace
            .accesses_of(op)
            .iter()
            .filter(is_like)
            .map(move |&access| Party {
                subject: Subject::Op(op),
                op: Some(op),
                node,
                access,
                time_ns: crate::order::submitted_ns(trace, op),
                ..like
            })
    };
    laters.into_iter().find_map(|second| {
        let before = graph.ancestors(second.0);
        let unordered = earliers
            .iter()
            .filter(|(node, _)| before.get(*node as usize) == Some(&false));
        unordered
            .flat_map(|&one| parties(earlier, one))
            .find_map(|earlier| {
                parties(later, second).find_map(|later| {
                    let address = first_common(earlier.access.region, later.access.region)?;
                    Some(Conflict {
                        earlier,
                        later,
                        address,
                        ..*conflict
                    })
                })
            })
    })
}

/// The delay that gives the order which the program's author counted on.
pub fn intended_order(trial: &Trial) -> Trial {
    match &trial.later {
        Some(later) if later.node.is_some() => Trial {
            earlier: later.clone(),
            later: Some(trial.earlier.clone()),
            ..trial.clone()
        },
        _ => Trial {
            delay: Delay::Later,
            ..trial.clone()
        },
    }
}
