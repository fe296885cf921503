//! Conflicts between two views of the same bytes: in two processes, or two mappings of one.

use super::Severity;
use super::conflict::{Caveat, Conflict, Party, Pattern, is_write};
use super::coverage::Unseen;
use super::gaps::{Gaps, NO_GAPS};
use super::judge::{Judge, Suspect, WORD_BYTES};
use super::owners::region_of;
use super::shadow::{CellId, Hit, MODES, MOST_HITS, Search, Shadow, Viewpoint};
use super::tally::Tally;
use crate::Subject;
use crate::order::graph::{Graph, Node, Step};
use crate::order::shared::{Buffer, View};
use crate::order::submitted_ns;
use crate::order::walk::{Stamp, Walk};
use rangemap::RangeMap;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use streamscope_trace::{
    Access, AllocationId, Allocator, Evidence, HostEventKind, Mode, OpId, ProcessId, Region, Trace,
    WorkKind,
};

/// What operations and allocators did in shared buffers, in the buffers' address space.
#[derive(Default)]
struct Uses {
    accesses: Vec<Access>,
    views: Vec<View>,
    of_op: FxHashMap<OpId, Range<usize>>,
    /// The blocks of frameworks.
    blocks: FxHashMap<AllocationId, Region>,
    /// Processes with a kernel that uses shared memory as one does to talk to another kernel.
    talkers: FxHashSet<ProcessId>,
}

fn talks(trace: &Trace, op: OpId, access: Access) -> bool {
    let is_flag = access.mode == Mode::Atomic && access.region.bytes() <= WORD_BYTES;
    is_flag || trace.ops[op].is_system_scoped
}

fn whole(region: Region) -> Access {
    Access {
        region,
        mode: Mode::Write,
        evidence: Evidence::Known,
    }
}

impl Uses {
    fn of(trace: &Trace, graph: &Graph) -> Self {
        let (mut uses, mut views) = (Self::default(), graph.shared().views(trace));
        for (id, op) in trace.ops.iter_enumerated() {
            use WorkKind::{Copy, Kernel, Memset};
            if !matches!(trace.work(id).kind, Kernel(_) | Copy(_) | Memset { .. }) {
                continue;
            }
            views.advance_to(submitted_ns(trace, id));
            let (process, start) = (trace.process_of(op.stream), uses.accesses.len());
            let accesses = trace.accesses_of(id).iter();
            for (view, part) in accesses.flat_map(|&access| views.parts(process, access)) {
                uses.accesses.push(part);
                uses.views.push(view);
                if talks(trace, id, part) {
                    uses.talkers.insert(process);
                }
            }
            if uses.accesses.len() > start {
                uses.of_op.insert(id, start..uses.accesses.len());
            }
        }
        let mut views = graph.shared().views(trace);
        for event in &trace.host_events {
            if let HostEventKind::Alloc(id) = event.kind
                && let block = &trace.allocations[id]
                && matches!(block.allocator, Allocator::Framework(_))
            {
                views.advance_to(event.time_ns);
                let part = views.parts(block.process, whole(region_of(block))).next();
                uses.blocks.extend(part.map(|(_, part)| (id, part.region)));
            }
        }
        uses
    }
}

/// The start and the end of an exporter's allocation, as far as they have come.
#[derive(Clone, Copy, Default)]
struct Life {
    allocated: Option<(Party, Stamp)>,
    freed: Option<Party>,
}

/// The search in shared buffers, as a walk goes on.
pub struct Crossing<'t> {
    trace: &'t Trace,
    graph: &'t Graph,
    buffers: &'t [Buffer],
    uses: Uses,
    shadow: Shadow,
    cells: Vec<CellId>,
    judge: Judge<'t>,
    gaps: FxHashMap<ProcessId, Gaps>,
    /// The buffers that end with these allocations. Mapped pages live as long as any mapping.
    exported: FxHashMap<AllocationId, usize>,
    lives: Vec<Life>,
    blocks: RangeMap<u64, AllocationId>,
    /// Each with its buffer.
    found: Vec<(usize, Conflict)>,
    unjudged: FxHashSet<OpId>,
    pairs_across_gaps: u64,
    /// By the process in whose addresses the conflicts are given.
    tallies: BTreeMap<ProcessId, Tally>,
}

impl<'t> Crossing<'t> {
    /// None if nothing is shared.
    pub fn new(trace: &'t Trace, graph: &'t Graph) -> Option<Self> {
        let buffers = Some(&graph.shared().buffers[..]).filter(|buffers| !buffers.is_empty())?;
        let uses = Uses::of(trace, graph);
        let (shadow, cells) = Shadow::new(&uses.accesses);
        let exported = buffers.iter().zip(0..).filter(|(buffer, _)| {
            buffer.has_exporter
                && trace.allocations[buffer.views[0]].allocator != Allocator::Mapping
        });
        Some(Self {
            trace,
            graph,
            buffers,
            uses,
            shadow,
            cells,
            judge: Judge::new(trace, &NO_GAPS),
            gaps: FxHashMap::default(),
            exported: exported
                .map(|(buffer, index)| (buffer.views[0], index))
                .collect(),
            lives: vec![Life::default(); buffers.len()],
            blocks: RangeMap::new(),
            found: Vec::new(),
            unjudged: FxHashSet::default(),
            pairs_across_gaps: 0,
            tallies: BTreeMap::new(),
        })
    }

    /// `keep` has the last word on each conflict.
    pub fn visit(&mut self, walk: &Walk, node: Node, keep: impl Fn(Conflict) -> Option<Conflict>) {
        let trace = self.trace;
        match self.graph.step(node) {
            Step::Op { op, lane, .. } => self.op(walk, op, Stamp { node, lane }),
            Step::Memory { event, .. } => match trace.host_events[event as usize].kind {
                HostEventKind::Alloc(block) => {
                    if let Some(region) = self.uses.blocks.get(&block) {
                        self.blocks.insert(region.address..region.end(), block);
                    }
                }
                HostEventKind::Free(allocation) => {
                    let party = |access| Party {
                        subject: Subject::HostEvent(event as usize),
                        op: None,
                        node,
                        access,
                        time_ns: trace.host_events[event as usize].time_ns,
                        on_host: false,
                    };
                    self.free(Viewpoint { walk, op: None }, allocation, party);
                }
                _ => {}
            },
            _ => {}
        }
        self.found
            .sort_by_key(|(_, it)| (it.earlier.node, Reverse(it.rank())));
        self.found.dedup_by_key(|(_, it)| it.earlier.node);
        for (buffer, mut conflict) in self.found.drain(..) {
            let (
                buffer,
                Conflict {
                    earlier,
                    later,
                    address,
                    ..
                },
            ) = (&self.buffers[buffer], &mut conflict);
            let first = &trace.allocations[buffer.views[0]];
            for address in [
                &mut earlier.access.region.address,
                &mut later.access.region.address,
                address,
            ] {
                *address = (*address - buffer.whole.address).wrapping_add(first.address);
            }
            if let Some(conflict) = keep(conflict) {
                (self.tallies.entry(first.process).or_default()).add(trace, &conflict);
            }
        }
    }

    fn party(&self, op: OpId, node: Node, access: Access) -> Party {
        Party {
            subject: Subject::Op(op),
            op: Some(op),
            node,
            access,
            time_ns: submitted_ns(self.trace, op),
            on_host: false,
        }
    }

    fn op(&mut self, walk: &Walk, op: OpId, stamp: Stamp) {
        let from = Viewpoint {
            walk,
            op: Some(stamp),
        };
        let by = self.party(op, stamp.node, whole(Region::contiguous(0, 0)));
        match self.trace.work(op).kind {
            WorkKind::Alloc(allocation) => {
                if let Some(&buffer) = self.exported.get(&allocation) {
                    let access = whole(self.buffers[buffer].whole);
                    self.lives[buffer].allocated = Some((Party { access, ..by }, stamp));
                }
            }
            WorkKind::Free(allocation) => {
                self.free(from, allocation, |access| Party { access, ..by })
            }
            _ => {}
        }
        for index in self.uses.of_op.get(&op).cloned().unwrap_or_default() {
            let (view, access) = (self.uses.views[index], self.uses.accesses[index]);
            let later = Party { access, ..by };
            self.search(from, view, later, None);
            if view.allocation != self.buffers[view.buffer].views[0] {
                self.check_life(walk, view.buffer, later);
            }
            self.shadow.insert(self.cells[index], stamp, walk);
        }
    }

    /// The exporter's free waits for no other process.
    fn free(&mut self, from: Viewpoint, allocation: AllocationId, party: impl Fn(Access) -> Party) {
        if let Some(&buffer) = self.exported.get(&allocation) {
            let free = party(whole(self.buffers[buffer].whole));
            self.search(
                from,
                View { allocation, buffer },
                free,
                Some(Pattern::FreedInUse),
            );
            self.shadow.forget(free.access.region);
            self.lives[buffer].freed = Some(free);
        }
    }

    fn check_life(&mut self, walk: &Walk, buffer: usize, later: Party) {
        let (pattern, earlier, stamp) = match self.lives[buffer] {
            _ if later.access.evidence == Evidence::Bound || later.access.mode == Mode::Unknown => {
                return;
            }
            Life {
                freed: Some(free), ..
            } => (Pattern::AfterFree, free, None),
            Life {
                allocated: Some((by, stamp)),
                ..
            } if !walk.knows(stamp) => (Pattern::BeforeAlloc, by, Some(stamp)),
            _ => return,
        };
        let suspect = Suspect {
            pattern,
            earlier,
            stamp,
            later,
            address: later.access.region.address,
        };
        self.judge(walk, buffer, suspect);
    }

    fn search(&mut self, from: Viewpoint, view: View, later: Party, pattern: Option<Pattern>) {
        let (mut hits, Access { region, mode, .. }) = (Vec::<Hit>::new(), later.access);
        let conflicts = |other: &Mode| {
            (is_write(mode) || is_write(*other)) && [mode, *other] != [Mode::Atomic; 2]
        };
        for other in MODES.into_iter().filter(conflicts) {
            let mut search = Search {
                region,
                from,
                limit: hits.len() + MOST_HITS,
                hits: &mut hits,
            };
            (self.shadow).search(self.shadow.clusters_in(region), other, &mut search);
        }
        hits.sort_unstable_by_key(|hit| (hit.stamp.lane, Reverse(hit.stamp.node)));
        let mut judged = None;
        for hit in hits {
            let Some(op) = self.graph.step(hit.stamp.node).op() else {
                continue;
            };
            let mut theirs = self.uses.of_op[&op]
                .clone()
                .filter(|&it| self.uses.accesses[it] == hit.access);
            // Of a lane, only the last counts. The search within a process sees to one view.
            let is_superseded =
                judged.is_some_and(|last: Stamp| last.lane == hit.stamp.lane && last != hit.stamp);
            if is_superseded || theirs.all(|index| self.uses.views[index] == view) {
                continue;
            }
            let earlier = self.party(op, hit.stamp.node, hit.access);
            let is_newer = |block: &&AllocationId| {
                self.trace.allocations[**block].allocated.time_ns > earlier.time_ns
            };
            let recycled = self.blocks.get(&hit.address).filter(is_newer);
            let suspect = Suspect {
                pattern: pattern
                    .unwrap_or(recycled.map_or(Pattern::Unordered, |&it| Pattern::Recycled(it))),
                earlier,
                stamp: Some(hit.stamp),
                later,
                address: hit.address,
            };
            if self.judge(from.walk, view.buffer, suspect) == Some(Severity::Error) {
                judged = Some(hit.stamp);
            }
        }
    }

    fn judge(&mut self, walk: &Walk, buffer: usize, suspect: Suspect) -> Option<Severity> {
        let (trace, Suspect { earlier, later, .. }) = (self.trace, suspect);
        let processes = [earlier, later].map(|party| self.graph.process_of(party.node));
        let has_gap = |&process: &ProcessId| {
            let gaps = self
                .gaps
                .entry(process)
                .or_insert_with(|| Gaps::of(trace, process));
            gaps.any_between(earlier.time_ns, later.time_ns)
        };
        if processes.iter().any(has_gap) {
            self.pairs_across_gaps += 1;
            return None;
        }
        let may_talk = suspect.pattern != Pattern::AfterFree
            && processes
                .iter()
                .all(|process| self.uses.talkers.contains(process));
        let is_talking = |party: &Party| party.op.is_some_and(|op| talks(trace, op, party.access));
        if may_talk && is_talking(&earlier) && is_talking(&later) {
            self.unjudged.extend(earlier.op.into_iter().chain(later.op));
            return None;
        }
        // A walk by hand-offs knows who has waited for a process to end.
        let has_ended = walk.is_knowledge_common()
            && suspect.stamp.is_some()
            && (trace.processes[processes[0]].ended_ns).is_some_and(|ns| ns < later.time_ns);
        let mut conflict = self.judge.verdict(walk, suspect)?;
        if conflict.severity > Severity::Note
            && processes[0] != processes[1]
            && (may_talk || has_ended)
        {
            let caveat = if may_talk {
                Caveat::Flag
            } else {
                Caveat::ProcessEnded
            };
            (conflict.severity, conflict.caveat) = (Severity::Note, Some(caveat));
        }
        self.found.push((buffer, conflict));
        Some(conflict.severity)
    }

    pub fn finish(self, unseen: &mut Unseen) -> BTreeMap<ProcessId, Tally> {
        unseen.talking_kernels += self.unjudged.len() as u64;
        unseen.pairs_across_gaps += self.pairs_across_gaps;
        self.tallies
    }
}
