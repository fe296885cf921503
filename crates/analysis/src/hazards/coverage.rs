//! What the verdict does not cover.

use crate::order::Graph;
use std::collections::BTreeSet;
use streamscope_trace::{
    Access, Capabilities, Evidence, GapCause, HostEventKind, Memory, Mode, NameId, NoticeKind,
    Timing, Trace, WorkKind,
};

/// What was and was not seen.
#[derive(Debug, Clone, Default)]
pub struct Coverage {
    pub checked: Checked,
    pub losses: Vec<Loss>,
    pub limits: Vec<Limit>,
    pub kernels: u64,
    /// Kernels whose footprint was measured and has no mere bound in it.
    pub kernels_exact: u64,
    /// Kernels that have the footprint of an earlier launch.
    pub kernels_reused: u64,
    /// Unordered pairs that share an address, of which neither is known or inferred to write.
    pub pairs_not_judged: u64,
}

impl Coverage {
    /// Whether having no finding says something of the whole run, or of the window asked for.
    pub fn is_whole(&self) -> bool {
        self.checked == Checked::Everything && self.losses.is_empty()
    }
}

/// In which processes hazards were looked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Checked {
    /// The trace has no call or operation.
    #[default]
    Nothing,
    /// No process has addresses.
    NoProcess,
    /// All but this many, which have no addresses.
    AllBut(usize),
    Everything,
}

/// Something that is missing from the trace, though the user did not ask to leave it out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    Truncated,
    DamagedBytes(u64),
    DroppedRecords(u64),
    /// Never a window.
    Gap(GapCause),
    /// The recorder gave up in some process, and a notice says why.
    Failure,
}

impl Loss {
    pub fn all(trace: &Trace) -> Vec<Self> {
        use GapCause::{Cut, Damage, Overflow, SizeLimit, WriteFailed};
        let losses = &trace.losses;
        let has_failed = (trace.run.notices.iter()).any(|n| n.kind == NoticeKind::Failure);
        let of_file = [
            losses.truncated.then_some(Self::Truncated),
            (losses.damaged_bytes > 0).then_some(Self::DamagedBytes(losses.damaged_bytes)),
            (losses.dropped_records > 0).then_some(Self::DroppedRecords(losses.dropped_records)),
        ];
        let gaps = [Overflow, SizeLimit, WriteFailed, Damage, Cut].into_iter();
        let gaps = gaps.filter(|&cause| losses.gaps.iter().any(|gap| gap.cause == cause));
        let all = of_file.into_iter().flatten().chain(gaps.map(Self::Gap));
        all.chain(has_failed.then_some(Self::Failure)).collect()
    }
}

/// A blind spot of this trace. A number counts the things that it concerns, and is never 0.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Limit {
    InferredAccesses,
    UnmeasuredKernels(u64),
    CpuSeenInPinnedMemory,
    /// The CPU used their memory while a flag or polling may have ordered it.
    PolledOperations(u64),
    /// The CPU used a page of theirs, but maybe not their bytes or not in their time.
    GrazedOperations(u64),
    BoundedKernels(u64),
    /// They ran unpatched, and have the footprint of an earlier launch.
    ReusedFootprints(u64),
    /// Launches whose nodes have no times of their own.
    WholeGraphs(u64),
    PairsNotJudged(u64),
    ArrayCopies(u64),
    UntimedOperations(u64),
    UnmodelledCalls(BTreeSet<NameId>),
    OpaqueOperations(BTreeSet<NameId>),
    /// The process on their other side was not recorded.
    SharedEvents(u64),
    /// Shared buffers of which no importer was recorded, and those of which the exporter was not.
    UnseenImporters(u64),
    UnseenExporters(u64),
    /// Kernels of different processes that talk to each other through shared memory.
    TalkingKernels(u64),
    BlindWaits(u64),
    ProgrammaticDependencies(u64),
    HostLocks,
    /// Locks were watched, which leaves atomics and what the CPU does after a hand-off.
    HostAtomics,
    Window,
    Excerpt,
    PairsAcrossGaps(u64),
}

/// What the search for conflicts had to leave open.
#[derive(Default)]
pub struct Unseen {
    pub pairs_not_judged: u64,
    pub pairs_across_gaps: u64,
    pub polled_operations: u64,
    pub grazed_operations: u64,
    pub talking_kernels: u64,
    /// Waits on a shared event, or for a value that no write-value sets.
    pub blind_waits: u64,
}

/// Of the processes that were checked, apart from `kernels`.
#[derive(Default)]
struct Census {
    kernels: u64,
    exact: u64,
    /// Where kernels were to be measured.
    unmeasured: u64,
    bounded: u64,
    programmatic: u64,
    untimed: u64,
    whole_graphs: u64,
    array_copies: u64,
    host_functions: u64,
    opaque: BTreeSet<NameId>,
}

fn census(trace: &Trace) -> Census {
    let is_exact = |accesses: &[Access]| accesses.iter().all(|a| a.evidence != Evidence::Bound);
    let exact = Vec::from_iter(trace.accesses.iter().map(|(_, list)| is_exact(list)));
    let mut census = Census::default();
    for id in crate::order::own_ops(trace).map(streamscope_trace::OpId::from) {
        let op = &trace.ops[id];
        let work = &trace.works[op.work];
        let capabilities = trace.capabilities(trace.process_of(op.stream));
        census.kernels += u64::from(matches!(work.kind, WorkKind::Kernel(_)));
        match &work.kind {
            _ if !capabilities.addresses => continue,
            WorkKind::Kernel(kernel) => {
                let is_exact = op.accesses.is_none_or(|id| exact[id.index()]);
                census.exact += u64::from(op.measured && is_exact);
                census.bounded += u64::from(op.measured && !is_exact);
                census.unmeasured += u64::from(!op.measured && capabilities.measured_accesses);
                census.programmatic +=
                    u64::from(kernel.programmatic || kernel.early_event.is_some());
            }
            WorkKind::Copy(copy) => {
                let accesses = op.accesses.map_or(&[][..], |id| &trace.accesses[id]);
                let is_unfollowed = |(memory, mode)| {
                    memory == Memory::Array && accesses.iter().all(|a| a.mode != mode)
                };
                let sides = [(copy.source, Mode::Read), (copy.destination, Mode::Write)];
                census.array_copies += u64::from(sides.into_iter().any(is_unfollowed));
            }
            WorkKind::Memset { .. } => {}
            WorkKind::Graph => census.whole_graphs += 1,
            WorkKind::HostFunction => census.host_functions += 1,
            WorkKind::Opaque => {
                census.opaque.insert(work.name);
                continue;
            }
            _ => continue,
        }
        census.untimed += u64::from(
            op.timing == Timing::Untimed
                && !work.kind.moves_nothing()
                && !trace.is_in_whole_graph(id),
        );
    }
    for launch in &trace.graph_launches {
        census.programmatic += launch.nodes.iter().filter(|node| node.programmatic).count() as u64;
    }
    census
}

pub fn of(trace: &Trace, graph: &Graph, unseen: &Unseen) -> Coverage {
    let census = census(trace);
    let unchecked = trace
        .cuda_processes()
        .filter(|(_, p)| !p.capabilities.addresses);
    let checked = match unchecked.count() {
        _ if trace.calls.is_empty() && trace.ops.is_empty() => Checked::Nothing,
        0 => Checked::Everything,
        count if count == trace.cuda_processes().count() => Checked::NoProcess,
        count => Checked::AllBut(count),
    };
    Coverage {
        checked,
        losses: Loss::all(trace),
        kernels: census.kernels,
        kernels_exact: census.exact,
        kernels_reused: reused_footprints(trace),
        pairs_not_judged: unseen.pairs_not_judged,
        limits: match checked {
            Checked::Nothing => Vec::new(),
            _ => limits(trace, graph, census, unseen),
        },
    }
}

fn limits(trace: &Trace, graph: &Graph, census: Census, unseen: &Unseen) -> Vec<Limit> {
    let some = |count: u64, limit: fn(u64) -> Limit| (count > 0).then(|| limit(count));
    let named =
        |names: BTreeSet<_>, limit: fn(_) -> Limit| (!names.is_empty()).then(|| limit(names));
    let unmodelled = (trace.host_events.iter())
        .filter(|event| event.kind == HostEventKind::Unmodelled)
        .filter_map(|event| Some(trace.calls[event.call?].name));
    let shared = graph.shared();
    let shared_events = (trace.events.keys()).filter(|&it| shared.is_recorded_unseen(trace, it));
    let has_threads = |is_wanted: fn(Capabilities) -> bool| {
        census.host_functions > 0 && trace.any(is_wanted) || is_threaded(trace, is_wanted)
    };
    let has_unseen_locks = has_threads(|can| can.addresses && !can.host_locks);
    let has_seen_locks = has_threads(|can| can.host_locks);
    let is_inferred = trace.any(|c| c.addresses && !c.measured_accesses);
    let has_window = (trace.losses.gaps.iter()).any(|gap| gap.cause == GapCause::Window);
    let limits = [
        is_inferred.then_some(Limit::InferredAccesses),
        some(census.unmeasured, Limit::UnmeasuredKernels),
        (trace.any(|c| c.measured_accesses)).then_some(Limit::CpuSeenInPinnedMemory),
        some(unseen.polled_operations, Limit::PolledOperations),
        some(unseen.grazed_operations, Limit::GrazedOperations),
        some(census.bounded, Limit::BoundedKernels),
        some(reused_footprints(trace), Limit::ReusedFootprints),
        some(census.whole_graphs, Limit::WholeGraphs),
        some(unseen.pairs_not_judged, Limit::PairsNotJudged),
        some(census.array_copies, Limit::ArrayCopies),
        some(census.untimed, Limit::UntimedOperations),
        named(unmodelled.collect(), Limit::UnmodelledCalls),
        named(census.opaque, Limit::OpaqueOperations),
        some(shared_events.count() as u64, Limit::SharedEvents),
        some(shared.unimported, Limit::UnseenImporters),
        some(shared.unexported, Limit::UnseenExporters),
        some(unseen.talking_kernels, Limit::TalkingKernels),
        some(unseen.blind_waits, Limit::BlindWaits),
        some(census.programmatic, Limit::ProgrammaticDependencies),
        has_unseen_locks.then_some(Limit::HostLocks),
        has_seen_locks.then_some(Limit::HostAtomics),
        has_window.then_some(Limit::Window),
        trace.excerpt.is_some().then_some(Limit::Excerpt),
        // In an excerpt, every use of an older allocation is one.
        some(unseen.pairs_across_gaps, Limit::PairsAcrossGaps).filter(|_| trace.excerpt.is_none()),
    ];
    limits.into_iter().flatten().collect()
}

fn reused_footprints(trace: &Trace) -> u64 {
    trace.processes.iter().map(|p| p.reused_footprints).sum()
}

/// Several threads of a process that is wanted submitted work.
pub fn is_threaded(trace: &Trace, is_wanted: fn(Capabilities) -> bool) -> bool {
    if !trace.any(is_wanted) {
        return false;
    }
    let mut first_threads = vec![None; trace.processes.len()];
    let mut submitters = (trace.ops.iter()).filter_map(|op| Some(trace.calls[op.call?].thread));
    submitters.any(|thread| {
        let process = trace.threads[thread].process;
        *first_threads[process.index()].get_or_insert(thread) != thread
            && is_wanted(trace.capabilities(process))
    })
}
