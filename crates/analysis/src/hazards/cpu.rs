//! Sets aside the CPU's accesses that flags or polling may have ordered, which no call shows.
//!
//! A program may learn that work is done by reading what the device writes, and may hold work back
//! until it has written what the device reads. Whether it polled shows only later, so conflicts with
//! the CPU are kept until the walk has ended.

use super::conflict::{Caveat, Conflict, is_write};
use super::coverage::Unseen;
use super::overlap::{covers, first_common};
use super::scope::Scope;
use super::shadow::Hit;
use crate::order::graph::Node;
use crate::order::submitted_ns;
use crate::order::walk::{Stamp, Walk};
use rustc_hash::{FxHashMap, FxHashSet};
use streamscope_trace::{
    Access, Evidence, HostEventKind, Memory, Mode, OpId, Region, StackId, Trace, WorkKind,
};

/// A thread that has used more addresses than this is working through the data, and not polling it.
const MOST_POLLED: usize = 8;

/// One of the CPU's accesses.
#[derive(Clone, Copy)]
pub struct Sighting {
    /// If it was not trapped, it was to some part of this, and a read may have been a write.
    pub access: Access,
    pub since_ns: i64,
    pub time_ns: i64,
}

impl Sighting {
    pub fn of(trace: &Trace, event: usize) -> Option<Self> {
        let event = &trace.host_events[event];
        let HostEventKind::CpuAccess {
            address,
            bytes,
            mode,
            window_ns,
        } = event.kind
        else {
            return None;
        };
        Some(Self {
            access: Access {
                region: Region::contiguous(address, bytes.into()),
                mode,
                evidence: Evidence::Known,
            },
            since_ns: event.time_ns.saturating_sub(window_ns),
            time_ns: event.time_ns,
        })
    }

    pub fn is_trapped(&self) -> bool {
        self.since_ns == self.time_ns
    }
}

/// Work that the host does not know to be done, and that may talk to it through memory.
#[derive(PartialEq)]
struct Talker {
    stamp: Stamp,
    /// The CPU may learn from it that earlier work is done.
    tells: bool,
    /// It may hold later work back until the CPU is ready.
    listens: bool,
    /// The recorder looks afresh when such a listener has finished.
    is_host_function: bool,
    /// The host memory that it may write, if it is a kernel.
    writes: Vec<Region>,
}

/// The conflicts between the CPU and the device in one process.
pub struct CpuConflicts<'t> {
    trace: &'t Trace,
    scope: &'t Scope,
    /// Memory that both can reach, disjoint and by address. Empty if the CPU was never seen in it.
    shared: Vec<(u64, u64)>,
    talkers: Vec<Talker>,
    /// Work that was submitted behind a listener, with that listener if it is a host function.
    gated: FxHashMap<Node, Option<Stamp>>,
    /// What kernels wrote, with the time by which the host knew of it, earliest first.
    written: Vec<(i64, Vec<Region>)>,
    /// For each operation, the CPU's reads while it was the last to be writing there.
    reads: FxHashMap<OpId, Vec<Sighting>>,
    conflicts: Vec<Conflict>,
    /// The operations of which the CPU used a page, though maybe not their bytes.
    grazed: FxHashSet<OpId>,
    excused: FxHashSet<OpId>,
}

impl<'t> CpuConflicts<'t> {
    pub fn new(trace: &'t Trace, scope: &'t Scope) -> Self {
        let is_seen =
            (scope.host_events.iter()).any(|&event| Sighting::of(trace, event as usize).is_some());
        let allocations = trace.allocations.iter().take_while(|_| is_seen);
        let mut shared: Vec<_> = allocations
            .filter(|it| {
                it.process == scope.process && matches!(it.memory, Memory::Pinned | Memory::Managed)
            })
            .map(|it| (it.address, it.end()))
            .collect();
        shared.sort_unstable();
        shared.dedup_by(|next, last| {
            let overlaps = next.0 < last.1;
            if overlaps {
                last.1 = last.1.max(next.1);
            }
            overlaps
        });
        Self {
            trace,
            scope,
            shared,
            talkers: Vec::new(),
            gated: FxHashMap::default(),
            written: Vec::new(),
            reads: FxHashMap::default(),
            conflicts: Vec::new(),
            grazed: FxHashSet::default(),
            excused: FxHashSet::default(),
        }
    }

    fn shared_around(&self, region: Region) -> Option<Region> {
        let &(start, end) = self.shared.get(
            self.shared
                .partition_point(|&(_, end)| end <= region.address),
        )?;
        (start < region.end()).then(|| Region::contiguous(start, end - start))
    }

    fn talker(&self, op: OpId, stamp: Stamp) -> Option<Talker> {
        let (trace, mut writes) = (self.trace, Vec::new());
        let shared = || {
            trace
                .accesses_of(op)
                .iter()
                .filter_map(|access| Some((access, self.shared_around(access.region)?)))
        };
        let (tells, listens) = match trace.work(op).kind {
            WorkKind::Kernel(_) if trace.ops[op].measured => {
                writes.extend(
                    shared()
                        .filter(|(access, _)| is_write(access.mode))
                        .map(|(access, _)| access.region),
                );
                // A volatile store counts as an atomic too.
                let talks = |modes: &[Mode]| {
                    trace.ops[op].is_system_scoped
                        && shared().any(|(access, _)| modes.contains(&access.mode))
                };
                (talks(&[Mode::Atomic]), talks(&[Mode::Atomic, Mode::Read]))
            }
            WorkKind::Kernel(_) => {
                writes.extend(shared().map(|(_, allocation)| allocation));
                (!writes.is_empty(), !writes.is_empty())
            }
            WorkKind::WriteValue { .. } => {
                writes.extend(shared().map(|(access, _)| access.region));
                (true, false)
            }
            WorkKind::WaitValue { .. } | WorkKind::HostFunction => (false, true),
            WorkKind::Opaque => (true, true),
            _ => (false, false),
        };
        let is_host_function = trace.work(op).kind == WorkKind::HostFunction;
        (tells || listens || !writes.is_empty()).then_some(Talker {
            stamp,
            tells,
            listens,
            writes,
            is_host_function,
        })
    }

    fn forget_finished(&mut self, walk: &Walk, now_ns: i64) {
        let finished = self
            .talkers
            .extract_if(.., |talker| walk.host_knows(talker.stamp));
        self.written.extend(
            finished
                .filter(|talker| !talker.writes.is_empty())
                .map(|talker| (now_ns, talker.writes)),
        );
    }

    pub fn visit(&mut self, walk: &Walk, op: OpId, stamp: Stamp) {
        if self.shared.is_empty() {
            return;
        }
        self.forget_finished(walk, submitted_ns(self.trace, op));
        let own = self.talker(op, stamp);
        let earlier = self
            .talkers
            .iter()
            .filter(|talker| walk.knows(talker.stamp));
        let gates = earlier.chain(&own).filter(|talker| talker.listens);
        if let Some(gate) = gates.max_by_key(|gate| !gate.is_host_function) {
            self.gated
                .insert(stamp.node, gate.is_host_function.then_some(gate.stamp));
        }
        if let Some(own) = own {
            // It stands in for earlier ones of its kind, so that a program that never waits has few.
            let is_alike = |old: &Talker| {
                old.stamp.lane == stamp.lane
                    && Talker {
                        stamp,
                        writes: old.writes.clone(),
                        ..*old
                    } == own
            };
            self.talkers.retain(|old| !is_alike(old));
            self.talkers.push(own);
        }
    }

    /// Leaves in `hits` the work that the sighting surely collides with. `op_of` names a hit's operation.
    pub fn narrow(
        &mut self,
        walk: &Walk,
        sighting: Sighting,
        hits: &mut Vec<Hit>,
        op_of: impl Fn(&Hit) -> OpId,
    ) {
        self.forget_finished(walk, sighting.time_ns);
        let Access { region, mode, .. } = sighting.access;
        if mode == Mode::Read {
            let last_writer = hits.iter().max_by_key(|hit| hit.stamp.node).map(&op_of);
            last_writer
                .into_iter()
                .for_each(|op| self.reads.entry(op).or_default().push(sighting));
        } else if !sighting.is_trapped() && self.may_be_devices_doing(sighting) {
            hits.clear();
        }
        hits.retain(|hit| {
            let op = op_of(hit);
            let is_sure = sighting.is_trapped()
                || submitted_ns(self.trace, op) <= sighting.since_ns
                    && covers(hit.access.region, region);
            self.grazed.extend((!is_sure).then_some(op));
            is_sure
        });
    }

    /// Changed bytes do not show who changed them.
    fn may_be_devices_doing(&self, change: Sighting) -> bool {
        let recent = self
            .written
            .iter()
            .rev()
            .take_while(|(known_ns, _)| *known_ns > change.since_ns);
        let pending = self.talkers.iter().map(|talker| &talker.writes);
        let mut regions = pending.chain(recent.map(|(_, writes)| writes)).flatten();
        regions.any(|&region| first_common(region, change.access.region).is_some())
    }

    /// Takes over a conflict whose later party is the CPU, at the walk's present node.
    pub fn hold(&mut self, walk: &Walk, conflict: Conflict) {
        let node = conflict.earlier.node;
        let may_be_ordered = match conflict.caveat {
            // The finding says so itself.
            Some(Caveat::Gate(_)) => false,
            Some(Caveat::Blind(_)) => true,
            _ => self
                .gated
                .get(&node)
                .is_some_and(|gate| gate.is_none_or(|function| !walk.host_knows(function))),
        };
        if may_be_ordered
            || self
                .talkers
                .iter()
                .any(|talker| talker.tells && talker.stamp.node >= node)
        {
            self.excused.extend(conflict.earlier.op);
        } else {
            self.conflicts.push(conflict);
        }
    }

    /// When work was submitted whose results the CPU polled, or other work from the same place.
    fn polled_times(&self) -> Vec<i64> {
        let trace = self.trace;
        let polled = self.reads.iter().filter(|(_, reads)| is_polling(reads));
        let sites: FxHashSet<_> = polled.map(|(&op, _)| site_of(trace, op)).collect();
        let ops = self.scope.ops.iter().take_while(|_| !sites.is_empty());
        let mut times = Vec::from_iter(
            ops.filter(|&&op| sites.contains(&site_of(trace, op)))
                .map(|&op| submitted_ns(trace, op)),
        );
        times.sort_unstable();
        times
    }

    /// The conflicts that remain, in the order in which they were met.
    pub fn finish(mut self, unseen: &mut Unseen) -> Vec<Conflict> {
        let (trace, polled) = (self.trace, self.polled_times());
        self.conflicts.retain(|Conflict { earlier, later, .. }| {
            let first = polled.partition_point(|&time_ns| time_ns < earlier.time_ns);
            let is_excused = polled
                .get(first)
                .is_some_and(|&time_ns| time_ns <= later.time_ns);
            self.excused.extend(earlier.op.filter(|_| is_excused));
            !is_excused
        });
        // A finding with the CPU's line says all that one without would.
        let has_line = |conflict: &Conflict| !conflict.later.is_noticed_later(trace);
        let site = |conflict: &Conflict| {
            (
                conflict.earlier.op.map(|op| site_of(trace, op)),
                conflict.severity,
            )
        };
        let located: FxHashSet<_> = self
            .conflicts
            .iter()
            .filter(|conflict| has_line(conflict))
            .map(site)
            .collect();
        for op in self
            .conflicts
            .iter()
            .filter_map(|conflict| conflict.earlier.op)
            .chain(self.excused.iter().copied())
        {
            self.grazed.remove(&op);
        }
        unseen.polled_operations += self.excused.len() as u64;
        unseen.grazed_operations += self.grazed.len() as u64;
        self.conflicts
            .retain(|conflict| has_line(conflict) || !located.contains(&site(conflict)));
        // A loop over one operation's bytes is one occurrence.
        let mut met = FxHashSet::default();
        self.conflicts.retain(
            |Conflict {
                 earlier,
                 later,
                 severity,
                 ..
             }| met.insert((earlier.node, later.stack(trace), *severity)),
        );
        self.conflicts
    }
}

fn site_of(trace: &Trace, op: OpId) -> Result<StackId, OpId> {
    trace.ops[op].stack.ok_or(op)
}

/// Whether the CPU came back to all that it had looked at first. The recorder holds work back, so
/// that a program which polls does not get its answer at once.
fn is_polling(reads: &[Sighting]) -> bool {
    let (first, later) =
        reads.split_at(reads.partition_point(|read| read.time_ns == reads[0].time_ns));
    let is_scan = reads.iter().filter(|read| read.is_trapped()).count() > MOST_POLLED;
    first.iter().all(|first| {
        let mut again = later.iter().filter(|read| read.is_trapped() || !is_scan);
        again.any(|read| first_common(first.access.region, read.access.region).is_some())
    })
}
