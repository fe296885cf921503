//! The pass that finds the unordered overlaps within each process.

use super::Severity;
use super::conflict::{Conflict, Party, Pattern, is_write};
use super::coverage::Unseen;
use super::cpu::{CpuConflicts, Sighting};
use super::crossing::Crossing;
use super::gaps::Gaps;
use super::hand_offs::HandOffs;
use super::host_functions::Runs;
use super::judge::{Judge, Suspect};
use super::lives::{Change, Lives};
use super::owners::region_of;
use super::scope::Scope;
use super::shadow::{CellId, Hit, MODES, MOST_HITS, Search, Shadow, Viewpoint};
use super::syncs::Syncs;
use super::tally::Tally;
use crate::Subject;
use crate::order::graph::{Graph, Node, Role, Step};
use crate::order::returns::{frees_source_at_return, is_async_on_host, reads_source_early};
use crate::order::submitted_ns;
use crate::order::walk::{Stamp, Walk};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::Range;
use streamscope_trace::{
    Access, AccessesId, AllocationId, Allocator, Evidence, HostEventKind, Mode, OpId, ProcessId,
    Region, Table, Trace, WorkKind,
};

/// A process whose accesses are judged.
pub struct Searched {
    pub scope: Scope,
    pub gaps: Gaps,
    pub runs: Runs,
}

/// Returns what was found in each of `searched`.
pub fn run(
    trace: &Trace,
    graph: &Graph,
    searched: &[Searched],
    mut walk: Walk,
    hand_offs: &HandOffs,
    mut crossing: Option<&mut Crossing>,
    unseen: &mut Unseen,
) -> Vec<(Tally, Syncs)> {
    let keep = |walk: &Walk, conflict| match walk.is_knowledge_common() {
        true => Some(conflict),
        false => hand_offs.judge(walk, conflict),
    };
    let mut passes: Table<ProcessId, _> = trace.processes.iter().map(|_| None).collect();
    for Searched { scope, gaps, runs } in searched {
        let (shadow, cells) = Cells::of(trace, scope, runs);
        let detector = Detector {
            trace,
            graph,
            runs,
            shadow,
            judge: Judge::new(trace, gaps),
            lives: Lives::new(trace, scope),
            cpu: CpuConflicts::new(trace, scope),
            hits: Vec::new(),
            found: Vec::new(),
            not_judged: Vec::new(),
        };
        passes[scope.process] = Some((detector, cells, Tally::default(), Syncs::new(gaps)));
    }
    while let Some((node, step)) = walk.advance() {
        if let Some(crossing) = &mut crossing {
            crossing.visit(&walk, node, |conflict| keep(&walk, conflict));
        }
        let Some((detector, cells, tally, syncs)) = &mut passes[walk.process()] else {
            continue;
        };
        syncs.visit(trace, &mut walk, node, step);
        match step {
            Step::Op { op, lane, role } => {
                unseen.blind_waits +=
                    u64::from(role == Role::Blind && trace.work(op).kind != WorkKind::Opaque);
                detector.op(&walk, op, Stamp { node, lane }, cells);
            }
            Step::Memory { event, .. } => detector.host_event(&walk, node, event as usize),
            _ => continue,
        }
        detector.settle(tally, unseen, |conflict| keep(&walk, conflict));
    }
    let passes = passes.into_iter().flatten();
    let results = passes.map(|(detector, _, mut tally, syncs)| {
        let of_cpu = detector.cpu.finish(unseen);
        of_cpu
            .iter()
            .for_each(|conflict| tally.add(trace, conflict));
        unseen.pairs_across_gaps += detector.judge.pairs_across_gaps;
        (tally, syncs)
    });
    results.collect()
}

/// A number for each list of accesses that one process uses. One of many ranks uses few of them.
#[derive(Default)]
struct Starts {
    dense: Vec<u32>,
    sparse: FxHashMap<AccessesId, u32>,
}

impl Starts {
    const UNSET: u32 = u32::MAX;

    fn get(&self, id: AccessesId) -> u32 {
        *self
            .dense
            .get(id.index())
            .unwrap_or_else(|| &self.sparse[&id])
    }
}

/// The shadow's cell for each access of each operation.
struct Cells {
    cells: Vec<CellId>,
    /// Where each interned list of accesses begins in `cells`.
    starts: Starts,
    /// By the index of the host event, for CPU accesses in host functions.
    trapped: FxHashMap<usize, u32>,
}

fn trapped_access(trace: &Trace, event: usize) -> Option<Access> {
    Some(Sighting::of(trace, event)?.access)
}

fn op_of(graph: &Graph, hit: &Hit) -> OpId {
    let Some(op) = graph.step(hit.stamp.node).op() else {
        unreachable!("only operations have stamps");
    };
    op
}

fn known(region: Region, mode: Mode) -> Access {
    Access {
        region,
        mode,
        evidence: Evidence::Known,
    }
}

impl Cells {
    fn of(trace: &Trace, scope: &Scope, runs: &Runs) -> (Shadow, Self) {
        let (mut accesses, mut starts) = (Vec::new(), Starts::default());
        if trace.accesses.len() <= 4 * scope.ops.len() {
            starts.dense = vec![Starts::UNSET; trace.accesses.len()];
        }
        for id in scope.ops.iter().filter_map(|&op| trace.ops[op].accesses) {
            let start = match starts.dense.get_mut(id.index()) {
                Some(start) => start,
                None => starts.sparse.entry(id).or_insert(Starts::UNSET),
            };
            if *start == Starts::UNSET {
                *start = accesses.len() as u32;
                accesses.extend_from_slice(&trace.accesses[id]);
            }
        }
        let mut trapped = FxHashMap::default();
        for event in runs.all_accesses() {
            trapped.insert(event, accesses.len() as u32);
            accesses.extend(trapped_access(trace, event));
        }
        let (shadow, cells) = Shadow::new(&accesses);
        let cells = Self {
            cells,
            starts,
            trapped,
        };
        (shadow, cells)
    }

    fn of_op(&self, trace: &Trace, op: OpId) -> &[CellId] {
        let start = trace.ops[op].accesses.map(|id| self.starts.get(id));
        start.map_or(&[], |start| {
            &self.cells[start as usize..][..trace.accesses_of(op).len()]
        })
    }
}

struct Detector<'t> {
    trace: &'t Trace,
    graph: &'t Graph,
    runs: &'t Runs,
    shadow: Shadow,
    judge: Judge<'t>,
    lives: Lives<'t>,
    cpu: CpuConflicts<'t>,
    hits: Vec<Hit>,
    /// The conflicts of the current node, and the nodes whose overlap with it has no writer.
    found: Vec<Conflict>,
    not_judged: Vec<Node>,
}

impl Detector<'_> {
    fn op(&mut self, walk: &Walk, op: OpId, stamp: Stamp, cells: &Cells) {
        let from = Viewpoint {
            walk,
            op: Some(stamp),
        };
        if walk.is_knowledge_common() {
            self.cpu.visit(walk, op, stamp);
        }
        let kind = &self.trace.work(op).kind;
        if let WorkKind::Kernel(kernel) = kind {
            self.lives.note_launch(kernel.full_name, stamp.node);
        }
        match *kind {
            WorkKind::Alloc(allocation) | WorkKind::Free(allocation) => {
                let whole = known(region_of(&self.trace.allocations[allocation]), Mode::Write);
                let by = self.party(op, stamp.node, whole);
                self.change_life(from, allocation, matches!(kind, WorkKind::Free(_)), by);
            }
            // Waiting on a word is its purpose, and no conflict with whatever sets it.
            WorkKind::WriteValue { .. } | WorkKind::WaitValue { .. } => {}
            WorkKind::HostFunction => {
                self.judge.note_host_function(stamp, op);
                let trapped = self
                    .runs
                    .accesses_in(op)
                    .iter()
                    .map(|event| cells.trapped[event]);
                let trapped = trapped.map(|slot| cells.cells[slot as usize]);
                for cell in cells.of_op(self.trace, op).iter().copied().chain(trapped) {
                    self.access(walk, op, stamp, cell);
                }
            }
            _ => {
                for &cell in cells.of_op(self.trace, op) {
                    self.access(walk, op, stamp, cell);
                }
            }
        }
    }

    fn access(&mut self, walk: &Walk, op: OpId, stamp: Stamp, cell: CellId) {
        let access = self.shadow.access(cell);
        if access.mode == Mode::Unknown && self.lives.is_stale_word(op, access.region.address) {
            return;
        }
        let is_node = || self.trace.graph_launch_of(op).is_some();
        let (at_call, lasts) = match &self.trace.work(op).kind {
            WorkKind::Copy(copy) if is_async_on_host(copy) && !is_node() => (true, false),
            WorkKind::Copy(copy) if access.mode == Mode::Read && !is_node() => {
                (reads_source_early(copy), !frees_source_at_return(copy))
            }
            _ => (false, true),
        };
        let from = Viewpoint {
            walk,
            op: Some(stamp).filter(|_| !at_call),
        };
        self.search(from, access, self.shadow.clusters_of(cell));
        if !self.hits.is_empty() || self.lives.has_bounded_lives() {
            let mut later = self.party(op, stamp.node, access);
            later.on_host |= at_call && self.is_from_host(op);
            self.judge_hits(walk, later, |lives, hit, earlier| match at_call {
                true => Pattern::AtCall {
                    in_stream_order: walk.knows(hit.stamp),
                },
                false => lives
                    .recycled_since(hit.address, earlier.time_ns)
                    .map_or(Pattern::Unordered, Pattern::Recycled),
            });
            self.judge_life(from, later);
        }
        if lasts {
            self.shadow.insert(cell, stamp, walk);
        }
    }

    fn is_from_host(&self, op: OpId) -> bool {
        matches!(&self.trace.work(op).kind, WorkKind::Copy(copy) if copy.source.is_host())
    }

    fn host_event(&mut self, walk: &Walk, node: Node, index: usize) {
        let (trace, from) = (self.trace, Viewpoint { walk, op: None });
        let party = |access, on_host| Party {
            subject: Subject::HostEvent(index),
            op: None,
            node,
            access,
            time_ns: trace.host_events[index].time_ns,
            on_host,
        };
        let kind = trace.host_events[index].kind;
        if let HostEventKind::Alloc(allocation) | HostEventKind::Free(allocation) = kind {
            let by = party(
                known(region_of(&trace.allocations[allocation]), Mode::Write),
                false,
            );
            self.change_life(from, allocation, matches!(kind, HostEventKind::Free(_)), by);
        } else if let Some(sighting) = Sighting::of(trace, index).filter(|_| !self.runs.made(index))
            // The CPU is watched only until any thread has waited.
            && walk.is_knowledge_common()
        {
            let (access, graph) = (sighting.access, self.graph);
            self.search(from, access, self.shadow.clusters_in(access.region));
            self.cpu
                .narrow(walk, sighting, &mut self.hits, |hit| op_of(graph, hit));
            self.judge_hits(walk, party(access, true), |_, _, _| Pattern::Unordered);
            self.rank_found();
            self.found
                .drain(..)
                .for_each(|conflict| self.cpu.hold(walk, conflict));
        }
    }

    fn change_life(&mut self, from: Viewpoint, allocation: AllocationId, is_free: bool, by: Party) {
        if is_free && self.lives.is_overtaken(allocation) {
            return;
        }
        let (allocator, region) = (
            self.trace.allocations[allocation].allocator,
            by.access.region,
        );
        if is_free && matches!(allocator, Allocator::StreamOrdered | Allocator::Mapping) {
            self.search(from, by.access, self.shadow.clusters_in(region));
            self.judge_hits(from.walk, by, |_, _, _| Pattern::FreedInUse);
            self.judge_life(from, by);
        }
        // CUDA makes reusing an address safe. A framework's allocator does not.
        if matches!(
            allocator,
            Allocator::Driver | Allocator::Mapping | Allocator::StreamOrdered
        ) {
            self.shadow.forget(region);
        }
        self.lives.apply(Change {
            allocation,
            is_free,
            by,
            stamp: from.op,
        });
    }

    fn judge_life(&mut self, from: Viewpoint, later: Party) {
        for suspect in self.lives.misuses(from, later) {
            self.found.extend(self.judge.verdict(from.walk, suspect));
        }
    }

    /// Fills `hits` with the earlier accesses that conflict with this one.
    fn search(&mut self, from: Viewpoint, access: Access, clusters: Range<usize>) {
        self.hits.clear();
        for mode in MODES {
            if mode == access.mode && matches!(mode, Mode::Read | Mode::Atomic) {
                continue;
            }
            let before = self.hits.len();
            let mut search = Search {
                region: access.region,
                from,
                hits: &mut self.hits,
                limit: before + MOST_HITS,
            };
            self.shadow.search(clusters.clone(), mode, &mut search);
            if !is_write(mode) && !is_write(access.mode) {
                self.not_judged
                    .extend(self.hits.drain(before..).map(|hit| hit.stamp.node));
            }
        }
    }

    /// Of the hits in one lane only the last counts, since waiting for it waits for them all,
    /// unless an earlier one is more severe.
    fn judge_hits(
        &mut self,
        walk: &Walk,
        later: Party,
        pattern: impl Fn(&Lives, &Hit, &Party) -> Pattern,
    ) {
        let mut hits = std::mem::take(&mut self.hits);
        hits.sort_unstable_by_key(|hit| (hit.stamp.lane, Reverse(hit.stamp.node)));
        for lane in hits.chunk_by(|a, b| a.stamp.lane == b.stamp.lane) {
            let mut worst = None;
            for hit in lane {
                if worst > Some((Severity::Error, hit.stamp.node)) {
                    break;
                }
                let earlier = self.party(op_of(self.graph, hit), hit.stamp.node, hit.access);
                let suspect = Suspect {
                    pattern: pattern(&self.lives, hit, &earlier),
                    earlier,
                    stamp: Some(hit.stamp),
                    later,
                    address: hit.address,
                };
                if let Some(conflict) = self.judge.verdict(walk, suspect)
                    && worst <= Some((conflict.severity, earlier.node))
                {
                    worst = Some((conflict.severity, earlier.node));
                    self.found.push(conflict);
                }
            }
        }
        self.hits = hits;
    }

    fn party(&self, op: OpId, node: Node, access: Access) -> Party {
        let trace = self.trace;
        let mut party = Party {
            subject: Subject::Op(op),
            op: Some(op),
            node,
            access,
            time_ns: submitted_ns(trace, op),
            on_host: false,
        };
        match &trace.work(op).kind {
            WorkKind::Copy(copy) => {
                party.on_host = copy.source.is_host() && copy.destination.is_host()
            }
            WorkKind::HostFunction => {
                party.on_host = true;
                let mut made = self.runs.accesses_in(op).iter();
                if let Some(&event) =
                    made.rfind(|&&event| trapped_access(trace, event) == Some(access))
                {
                    party.subject = Subject::HostEvent(event);
                    party.time_ns = trace.host_events[event].time_ns;
                }
            }
            _ => {}
        }
        party
    }

    /// Keeps one conflict for each other party.
    fn rank_found(&mut self) {
        self.found
            .sort_by_key(|conflict| (conflict.earlier.node, Reverse(conflict.rank())));
        self.found.dedup_by_key(|conflict| conflict.earlier.node);
    }

    /// Counts the current node's conflicts.
    fn settle(
        &mut self,
        tally: &mut Tally,
        unseen: &mut Unseen,
        keep: impl Fn(Conflict) -> Option<Conflict>,
    ) {
        if self.found.is_empty() && self.not_judged.is_empty() {
            return;
        }
        self.rank_found();
        self.not_judged.sort_unstable();
        self.not_judged.dedup();
        let is_judged = |node: &Node| {
            self.found
                .binary_search_by_key(node, |c| c.earlier.node)
                .is_ok()
        };
        unseen.pairs_not_judged += self
            .not_judged
            .drain(..)
            .filter(|node| !is_judged(node))
            .count() as u64;
        for conflict in self.found.drain(..).filter_map(keep) {
            tally.add(self.trace, &conflict);
        }
    }
}
