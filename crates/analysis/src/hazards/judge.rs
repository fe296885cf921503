//! How sure we are that an unordered overlap is a defect.

use super::Severity;
use super::conflict::{Caveat, Conflict, Party, Pattern, is_write};
use super::gaps::Gaps;
use super::overlap::{covers, first_common};
use crate::Subject;
use crate::authorship::is_within_one_library_call;
use crate::order::meetings::Meetings;
use crate::order::returns::{is_async_on_host, is_serialising};
use crate::order::walk::{Stamp, Walk};
use crate::stats::device_of;
use rustc_hash::FxHashMap;
use streamscope_trace::{
    Access, AccessesId, ContextId, Evidence, Mode, OpId, StreamKind, Trace, WorkKind,
};

/// The most bytes that a flag is taken to have.
pub const WORD_BYTES: u64 = 8;
/// How many calls of other threads are skipped in search of the one that a thread is in.
const RECENT_CALLS: usize = 4096;

/// Gives a conflict its severity, from its evidence and from order that could not be followed.
pub struct Judge<'t> {
    trace: &'t Trace,
    gaps: &'t Gaps,
    /// The latest host function of each lane.
    gates: FxHashMap<u32, (Stamp, OpId)>,
    shares_flag: FxHashMap<[AccessesId; 2], bool>,
    meetings: Meetings,
    pub pairs_across_gaps: u64,
}

/// An overlap that nothing orders. `stamp` is the earlier party's, unless that is a host call.
#[derive(Clone, Copy)]
pub struct Suspect {
    pub pattern: Pattern,
    pub earlier: Party,
    pub stamp: Option<Stamp>,
    pub later: Party,
    pub address: u64,
}

fn is_mere_bound(access: Access, other: Access) -> bool {
    // A filled surface may yet be left out in places, such as a border that other work sees to.
    // So it counts only against a kernel that reads from that surface.
    let feeds = |writer: Access, reader: Access| {
        writer.evidence == Evidence::WholeSurface
            && (reader.evidence, reader.mode) == (Evidence::Texture, Mode::Read)
    };
    match access.evidence {
        Evidence::Bound => true,
        Evidence::TensorMap | Evidence::Texture | Evidence::WholeSurface => {
            let is_sure =
                other.evidence == Evidence::Known || feeds(access, other) || feeds(other, access);
            !is_sure || !covers(other.region, access.region)
        }
        Evidence::Known | Evidence::Inferred => false,
    }
}

impl<'t> Judge<'t> {
    pub fn new(trace: &'t Trace, gaps: &'t Gaps) -> Self {
        Self {
            trace,
            gaps,
            gates: FxHashMap::default(),
            shares_flag: FxHashMap::default(),
            meetings: Meetings::default(),
            pairs_across_gaps: 0,
        }
    }

    pub fn note_host_function(&mut self, stamp: Stamp, op: OpId) {
        self.gates.insert(stamp.lane, (stamp, op));
    }

    pub fn verdict(&mut self, walk: &Walk, suspect: Suspect) -> Option<Conflict> {
        let Suspect { earlier, later, .. } = suspect;
        if self.is_host_business(&earlier, &later) || self.meets_between(walk, &suspect) {
            return None;
        }
        if self.gaps.any_between(earlier.time_ns, later.time_ns) {
            self.pairs_across_gaps += 1;
            return None;
        }
        let mut conflict = Conflict {
            pattern: suspect.pattern,
            earlier,
            later,
            address: suspect.address,
            severity: Severity::Error,
            caveat: None,
        };
        if conflict.is_inferred() {
            if earlier.op.is_some_and(|op| self.is_set_up(op)) {
                return None;
            }
            conflict.severity = Severity::Warning;
        }
        // No order excuses work that is submitted after the free.
        let stamp = suspect
            .stamp
            .filter(|_| suspect.pattern != Pattern::AfterFree);
        if is_mere_bound(earlier.access, later.access)
            || is_mere_bound(later.access, earlier.access)
        {
            (conflict.severity, conflict.caveat) = (Severity::Note, Some(Caveat::Bound));
        } else if let Some(caveat) = stamp.and_then(|s| self.driver_order(walk, &conflict, s)) {
            (conflict.severity, conflict.caveat) = (Severity::Note, Some(caveat));
        } else if let Some(caveat) = stamp.and_then(|s| self.unseen_order(walk, &conflict, s)) {
            conflict.caveat = Some(caveat);
            conflict.severity = match conflict.severity {
                Severity::Error => Severity::Warning,
                _ => Severity::Note,
            };
        }
        Some(conflict)
    }

    /// A library clears a buffer on a stream that it has just made, as `cudnnCreate` does. The user
    /// could not wait for that stream, and kernels carry the buffer's address without using it.
    fn is_set_up(&self, op: OpId) -> bool {
        let trace = self.trace;
        let made_stream =
            |call| is_within_one_library_call(trace, [Subject::Call(call), Subject::Op(op)]);
        matches!(trace.work(op).kind, WorkKind::Memset { .. })
            && trace.streams[trace.ops[op].stream]
                .created_by
                .is_some_and(made_stream)
    }

    /// A collective orders the two, and then the one that was submitted later may come first.
    fn meets_between(&mut self, walk: &Walk, suspect: &Suspect) -> bool {
        let (trace, graph, parties) = (self.trace, walk.graph, [suspect.earlier, suspect.later]);
        let [first, second] = parties.map(|party| party.node);
        let devices = parties.map(|party| Some(device_of(trace, trace.ops[party.op?].stream)));
        let are_apart = graph.process_of(first) != graph.process_of(second)
            || devices[0].zip(devices[1]).is_some_and(|(a, b)| a != b);
        are_apart
            && match suspect.pattern {
                Pattern::AfterFree => self.meetings.precedes(graph, second, first),
                Pattern::Unordered => {
                    self.meetings.precedes(graph, first, second)
                        || self.meetings.precedes(graph, second, first)
                }
                _ => self.meetings.precedes(graph, first, second),
            }
    }

    /// The host orders these itself, or they are one and the same.
    fn is_host_business(&self, earlier: &Party, later: &Party) -> bool {
        let trace = self.trace;
        let is_program_code = |party: &Party| {
            party.on_host
                && party
                    .op
                    .is_none_or(|op| trace.work(op).kind == WorkKind::HostFunction)
        };
        let is_trapped =
            |party: &Party| party.on_host && matches!(party.subject, Subject::HostEvent(_));
        is_program_code(earlier) && is_program_code(later)
            || is_trapped(earlier) && earlier.time_ns <= later.time_ns
            || is_trapped(later)
                && !later.is_noticed_later(trace)
                && self.is_inside_call(later.subject)
    }

    /// An access during a CUDA call is the driver's own, made when the driver knows it to be safe.
    fn is_inside_call(&self, access: Subject) -> bool {
        let Subject::HostEvent(index) = access else {
            return false;
        };
        let (event, calls) = (&self.trace.host_events[index], &self.trace.calls.raw);
        let begun = &calls[..calls.partition_point(|call| call.start_ns < event.time_ns)];
        let mut recent = begun.iter().rev().take(RECENT_CALLS);
        recent
            .find(|call| call.thread == event.thread && call.depth == 0)
            .is_some_and(|call| event.time_ns < call.end_ns)
    }

    fn driver_order(&self, walk: &Walk, conflict: &Conflict, stamp: Stamp) -> Option<Caveat> {
        let trace = self.trace;
        if walk.host_knows_in_practice(stamp) {
            return Some(Caveat::HostBlocked);
        }
        let [earlier, later] = [conflict.earlier.op?, conflict.later.op?];
        if conflict.pattern
            == (Pattern::AtCall {
                in_stream_order: true,
            })
        {
            let waited =
                matches!(&trace.work(later).kind, WorkKind::Copy(c) if is_async_on_host(c));
            return waited.then_some(Caveat::CopyWaited);
        }
        let [a, b] = [earlier, later].map(|op| &trace.streams[trace.ops[op].stream]);
        let primary = |context: ContextId| trace.contexts[context].parent.unwrap_or(context);
        let spans_green_contexts = a.context != b.context
            && primary(a.context) == primary(b.context)
            && [a.kind, b.kind].contains(&StreamKind::Legacy)
            && ![a.kind, b.kind].contains(&StreamKind::NonBlocking);
        let has_peer_copy = [earlier, later]
            .iter()
            .any(|&op| is_serialising(&trace.work(op).kind));
        (spans_green_contexts || has_peer_copy).then_some(Caveat::Undocumented)
    }

    fn unseen_order(&mut self, walk: &Walk, conflict: &Conflict, stamp: Stamp) -> Option<Caveat> {
        if let Some(node) = walk.blind_step_since(stamp) {
            return Some(Caveat::Blind(node));
        }
        let (trace, Conflict { earlier, later, .. }) = (self.trace, conflict);
        let is_kernel = |op| matches!(trace.work(op).kind, WorkKind::Kernel(_));
        if later.on_host && later.op.is_none() && is_write(later.access.mode) {
            let gate = self.gates.get(&stamp.lane);
            if let Some(&(_, op)) =
                gate.filter(|(gate, _)| *gate < stamp && !walk.host_knows(*gate))
            {
                return Some(Caveat::Gate(op));
            }
            let is_polled = earlier.access.mode != Mode::Write
                && earlier.access.evidence == Evidence::Known
                && earlier.access.region.bytes() <= WORD_BYTES;
            return (is_polled && is_kernel(earlier.op?)).then_some(Caveat::Flag);
        }
        let ops = [earlier.op?, later.op?];
        let [first, second] = ops.map(|op| trace.process_of(trace.ops[op].stream));
        if first != second || !ops.iter().all(|&op| trace.ops[op].measured) {
            return None;
        }
        let footprints = [trace.ops[ops[0]].accesses?, trace.ops[ops[1]].accesses?];
        let shares = self.shares_flag.entry(footprints).or_insert_with(|| {
            guard_data_with_flag(
                &trace.accesses[footprints[0]],
                &trace.accesses[footprints[1]],
            )
        });
        shares.then_some(Caveat::Flag)
    }
}

/// Two kernels meet on a lone word that one updates atomically, and conflict elsewhere too.
fn guard_data_with_flag(a: &[Access], b: &[Access]) -> bool {
    let is_flag = |x: &Access| x.mode == Mode::Atomic && x.region.bytes() <= WORD_BYTES;
    let meets = |x: &Access, y: &Access| first_common(x.region, y.region).is_some();
    let flag_meets = |a: &[Access], b: &[Access]| {
        a.iter()
            .any(|x| is_flag(x) && b.iter().any(|y| meets(x, y)))
    };
    let data_meets = |a: &[Access], b: &[Access]| {
        let mut writes = a.iter().filter(|x| x.mode == Mode::Write);
        writes.any(|x| b.iter().any(|y| !is_flag(y) && meets(x, y)))
    };
    (flag_meets(a, b) || flag_meets(b, a)) && (data_meets(a, b) || data_meets(b, a))
}
