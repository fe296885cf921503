//! What a sync may guard that the trace does not show.

use rangemap::RangeSet;
use streamscope_trace::{
    Access, Evidence, HostEventKind, Memory, Mode, OpId, ProcessId, Table, ThreadId, Trace,
    WorkKind,
};

/// Parts of the names of calls that let another process or API at memory or events.
const SHARING: [&str; 6] = [
    "Ipc",
    "Shareable",
    "ExportPointer",
    "Import",
    "External",
    "Graphics",
];
/// Parts of the recorder's notices that some device code ran unseen, with no row to show where.
const UNSEEN_CODE: [&str; 2] = ["from the device", "cannot decode"];
/// PyTorch runs `backward` there while the caller waits, so the two are as one.
const AUTOGRAD_THREAD: &str = "pt_autograd";

/// For each process, whether its calls are all that its work is ordered by or for. A sync may be
/// there for another thread, process or network card, at a moment that no call shows.
pub fn is_self_contained(trace: &Trace) -> Table<ProcessId, bool> {
    let mut notices = trace.run.notices.iter();
    let has_unseen_code =
        notices.any(|notice| UNSEEN_CODE.iter().any(|part| notice.text.contains(part)));
    let processes = trace.processes.iter();
    let mut verdicts: Table<ProcessId, bool> = processes
        .map(|process| {
            process.capabilities.measured_accesses && process.rank.is_none() && !has_unseen_code
        })
        .collect();
    let shares = Vec::from_iter(
        (trace.names.iter()).map(|(_, name)| SHARING.iter().any(|part| name.contains(part))),
    );
    for call in trace.calls.iter().filter(|call| shares[call.name.index()]) {
        verdicts[trace.threads[call.thread].process] = false;
    }
    let mut first_threads: Table<ProcessId, Option<ThreadId>> = vec![None; verdicts.len()].into();
    let submitters = trace
        .ops
        .iter()
        .filter_map(|op| Some(trace.calls[op.call?].thread));
    let waiters = trace
        .host_events
        .iter()
        .filter_map(|event| match event.kind {
            HostEventKind::SyncContext(_)
            | HostEventKind::SyncStream { polled: false, .. }
            | HostEventKind::SyncEvent { polled: false, .. } => Some(event.thread),
            _ => None,
        });
    for id in submitters.chain(waiters) {
        let thread = &trace.threads[id];
        if !thread.name.starts_with(AUTOGRAD_THREAD) {
            verdicts[thread.process] &= *first_threads[thread.process].get_or_insert(id) == id;
        }
    }
    for event in trace
        .host_events
        .iter()
        .filter(|event| event.kind == HostEventKind::Unmodelled)
    {
        verdicts[trace.threads[event.thread].process] = false;
    }
    verdicts
}

/// How much of an operation's place in the order must be kept, beyond what its accesses demand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    /// An event's record or a wait.
    NoWork,
    OnDevice,
    /// The host may use what it uses, so the host must know that it is done as early as it did.
    ToHost,
    /// It may touch or signal anything, so all that precedes or follows it must do so still.
    Unseen,
}

/// Tells the exposure of operations.
pub struct Exposures<'t> {
    trace: &'t Trace,
    /// The addresses that were only ever the device's.
    on_device: Table<ProcessId, RangeSet<u64>>,
}

impl<'t> Exposures<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let mut on_device: Table<ProcessId, _> =
            vec![RangeSet::new(); trace.processes.len()].into();
        let allocations = trace
            .allocations
            .iter()
            .filter(|one| one.address < one.end());
        let (own, shared): (Vec<_>, Vec<_>) =
            allocations.partition(|one| matches!(one.memory, Memory::Device | Memory::Array));
        own.iter()
            .for_each(|one| on_device[one.process].insert(one.address..one.end()));
        shared
            .iter()
            .for_each(|one| on_device[one.process].remove(one.address..one.end()));
        Self { trace, on_device }
    }

    pub fn of(&self, id: OpId) -> Exposure {
        let (trace, op) = (self.trace, &self.trace.ops[id]);
        let (accesses, on_device) = (
            trace.accesses_of(id),
            &self.on_device[trace.process_of(op.stream)],
        );
        // A texture object may be destroyed once the host knows that its kernel is done.
        let is_on_device = |access: &Access| {
            let ends = [access.region.address, access.region.end().saturating_sub(1)];
            !matches!(access.evidence, Evidence::Texture | Evidence::WholeSurface)
                && ends.iter().all(|address| on_device.contains(address))
        };
        let has = |mode| accesses.iter().any(|access| access.mode == mode);
        let node = trace
            .graph_launch_of(id)
            .map(|launch| &launch.nodes[id.index() - launch.first_op.index()]);
        match &trace.work(id).kind {
            _ if node.is_some_and(|node| node.conditional) => Exposure::Unseen,
            WorkKind::RecordEvent(_) | WorkKind::WaitEvent(_) | WorkKind::Empty => Exposure::NoWork,
            WorkKind::Alloc(allocation) | WorkKind::Free(allocation) => {
                match trace.allocations[*allocation].memory {
                    Memory::Device => Exposure::OnDevice,
                    _ => Exposure::ToHost,
                }
            }
            WorkKind::Kernel(_) if !op.measured => Exposure::Unseen,
            // It may be signalling to the CPU. A flag on the device is a conflict like any other.
            WorkKind::Kernel(_) if op.is_system_scoped && !accesses.iter().all(is_on_device) => {
                Exposure::Unseen
            }
            WorkKind::Copy(copy) if copy.bytes > 0 && !(has(Mode::Read) && has(Mode::Write)) => {
                Exposure::Unseen
            }
            // It is done with the host's memory when its call returns.
            WorkKind::Copy(copy)
                if copy.synchronous
                    && (copy.source, copy.destination) == (Memory::Pageable, Memory::Device) =>
            {
                Exposure::OnDevice
            }
            WorkKind::Kernel(_) | WorkKind::Copy(_) | WorkKind::Memset { .. } => {
                match accesses.iter().all(is_on_device) {
                    true => Exposure::OnDevice,
                    false => Exposure::ToHost,
                }
            }
            _ => Exposure::Unseen,
        }
    }
}
