//! Finds each rank's parts, and the kernel that served each.
//!
//! NCCL describes its calls in NVTX ranges, and launches their kernels before the thread's next
//! call. A kernel that follows no such call is described by PyTorch's profiler, or by its name.

mod group;

use super::vocabulary::{Arguments, Meaning, is_nccl_kernel, kind_of_kernel, meaning};
use super::{Collectives, Communicator, Kind, Member, Part, Series};
use crate::order::submitted_ns;
use crate::stats::device_of;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use streamscope_trace::{
    DeviceId, Evidence, GapCause, NameId, OpId, ProcessId, SliceId, Table, ThreadId, Timing, Trace,
    Value, WorkId,
};

/// What is said of a call.
struct Description {
    kind: Kind,
    communicator: Option<Value>,
    bytes: Option<u64>,
    peer: Option<u32>,
    call: Range<i64>,
    is_exact: bool,
}

/// A thread's latest call, or group of calls.
#[derive(Default)]
struct Batch {
    calls: Vec<(SliceId, Kind)>,
    kernels: Vec<OpId>,
    open_groups: u32,
    /// When NCCL last returned. What begins before that is NCCL's own doing.
    returned_ns: i64,
    /// PyTorch's latest of each.
    annotation: Option<(SliceId, Option<Kind>)>,
    parameters: Option<SliceId>,
    /// The GPU of the thread's last kernel.
    device: Option<DeviceId>,
}

#[derive(Clone, Default)]
struct Process {
    first_device: Option<DeviceId>,
    has_several_gpus: bool,
    /// It has created a communicator in the trace.
    has_created: bool,
    /// The thread of its last call. A communicator that does not block launches from another.
    caller: Option<ThreadId>,
    gaps: Vec<Range<i64>>,
}

struct Reader<'t> {
    trace: &'t Trace,
    all: Collectives,
    communicators: FxHashMap<Option<Value>, u32>,
    /// By communicator, process and, where it has several, the GPU's ordinal.
    members: FxHashMap<(u32, ProcessId, Option<u32>), u32>,
    created_ns: FxHashMap<(u32, ProcessId), i64>,
    counts: FxHashMap<(u32, Series), u32>,
    /// A kernel's first argument is its communicator's copy on the device.
    on_device: FxHashMap<(ProcessId, u64), Option<Value>>,
    /// Stands for the job's only communicator, if NCCL does not name it.
    sole: Option<Value>,
    /// How many processes have a rank.
    ranks: usize,
    processes: Table<ProcessId, Process>,
    batches: Table<ThreadId, Batch>,
}

/// The parts are in no order, but those of one member and series are in theirs.
pub fn read(trace: &Trace) -> Collectives {
    let works = trace.works.iter();
    let is_nccl: Table<WorkId, bool> = works.map(|(_, w)| is_nccl_kernel(trace, w)).collect();
    let meanings: Table<NameId, _> = trace.names.iter().map(|(_, name)| meaning(name)).collect();
    if !is_nccl.contains(&true) && meanings.iter().all(Option::is_none) {
        return Collectives::default();
    }
    let kernels = Vec::from_iter(trace.ops.keys().filter(|&op| is_nccl[trace.ops[op].work]));
    let slices = trace.slices.iter_enumerated();
    let slices = Vec::from_iter(slices.filter_map(|(id, s)| Some((id, meanings[s.name]?))));

    let mut reader = Reader::new(trace, &kernels);
    reader.sole = has_one_unnamed_communicator(trace, &slices).then_some(Value::Null);
    for &(slice, meaning) in &slices {
        if matches!(meaning, Meaning::Creation | Meaning::Destruction) {
            reader.introduce(slice, meaning == Meaning::Creation);
        }
    }
    let mut slices = slices.into_iter().peekable();
    for op in kernels {
        let has_begun =
            |next: &(SliceId, _)| trace.slices[next.0].start_ns <= submitted_ns(trace, op);
        while let Some((slice, meaning)) = slices.next_if(has_begun) {
            reader.slice(slice, meaning);
        }
        reader.kernel(op);
    }
    slices.for_each(|(slice, meaning)| reader.slice(slice, meaning));
    trace.threads.keys().for_each(|thread| reader.flush(thread));
    reader.number();
    reader.all
}

/// Older versions of NCCL give no ids, nor does a plain export of Nsight Systems. None is needed if
/// each process makes one communicator before its first call.
fn has_one_unnamed_communicator(trace: &Trace, slices: &[(SliceId, Meaning)]) -> bool {
    let (mut created, mut sizes) = (FxHashSet::default(), FxHashSet::default());
    let are_in_order = slices.iter().all(|&(id, meaning)| {
        let (process, arguments) = (
            trace.threads[trace.slices[id].thread].process,
            Arguments(trace, id),
        );
        match meaning {
            Meaning::Creation => {
                sizes.extend(arguments.size());
                arguments.communicator().is_none() && created.insert(process)
            }
            Meaning::Call(_) => arguments.communicator().is_none() && created.contains(&process),
            _ => true,
        }
    });
    are_in_order && sizes.len() <= 1 && sizes.iter().all(|&size| size as usize >= created.len())
}

impl<'t> Reader<'t> {
    fn new(trace: &'t Trace, kernels: &[OpId]) -> Self {
        let mut processes: Table<_, _> = vec![Process::default(); trace.processes.len()].into();
        for &op in kernels {
            let device = device_of(trace, trace.ops[op].stream);
            let process = &mut processes[trace.devices[device].process];
            process.has_several_gpus |= *process.first_device.get_or_insert(device) != device;
        }
        for gap in (trace.losses.gaps.iter()).filter(|gap| gap.cause != GapCause::Cut) {
            processes[gap.process].gaps.push(gap.start_ns..gap.end_ns);
        }
        Self {
            trace,
            all: Collectives::default(),
            communicators: FxHashMap::default(),
            members: FxHashMap::default(),
            created_ns: FxHashMap::default(),
            counts: FxHashMap::default(),
            on_device: FxHashMap::default(),
            sole: None,
            ranks: trace
                .cuda_processes()
                .filter(|(_, p)| p.rank.is_some())
                .count(),
            processes,
            batches: trace.threads.iter().map(|_| Batch::default()).collect(),
        }
    }

    fn communicator(&mut self, id: Option<Value>) -> u32 {
        let all = &mut self.all.communicators;
        *self.communicators.entry(id).or_insert_with(|| {
            all.push(Communicator {
                is_identified: id.is_some(),
                ..Communicator::default()
            });
            all.len() as u32 - 1
        })
    }

    fn member(&mut self, communicator: u32, process: ProcessId, ordinal: Option<u32>) -> u32 {
        let ordinal = ordinal.filter(|_| self.processes[process].has_several_gpus);
        let (all, key) = (&mut self.all, (communicator, process, ordinal));
        *self.members.entry(key).or_insert_with(|| {
            let index = all.members.len() as u32;
            all.communicators[communicator as usize].members.push(index);
            all.members.push(Member {
                communicator,
                process,
                rank: None,
            });
            index
        })
    }

    fn introduce(&mut self, id: SliceId, is_creation: bool) {
        let (slice, arguments) = (&self.trace.slices[id], Arguments(self.trace, id));
        let process = self.trace.threads[slice.thread].process;
        self.processes[process].has_created |= is_creation;
        self.all.creations.extend(is_creation.then_some(id));
        let Some(known) = arguments.communicator().or(self.sole) else {
            return;
        };
        let communicator = self.communicator(Some(known));
        let size = &mut self.all.communicators[communicator as usize].size;
        *size = size.or(arguments.size());
        if is_creation {
            (self.created_ns).insert((communicator, process), slice.start_ns);
        }
        if let Some(rank) = arguments.number("Rank") {
            let member = self.member(communicator, process, arguments.number("CUDA device"));
            self.all.members[member as usize].rank = Some(rank);
        }
    }

    fn slice(&mut self, id: SliceId, meaning: Meaning) {
        let slice = &self.trace.slices[id];
        let batch = &mut self.batches[slice.thread];
        match meaning {
            Meaning::Annotation(kind) => return batch.annotation = Some((id, kind)),
            Meaning::Parameters => return batch.parameters = Some(id),
            Meaning::Creation | Meaning::Destruction => return,
            _ if slice.start_ns < batch.returned_ns => return,
            Meaning::Call(_) | Meaning::GroupStart if batch.open_groups == 0 => {
                self.flush(slice.thread)
            }
            _ => {}
        }
        self.processes[self.trace.threads[slice.thread].process].caller = Some(slice.thread);
        let batch = &mut self.batches[slice.thread];
        batch.returned_ns = slice.end_ns;
        match meaning {
            Meaning::Call(kind) => batch.calls.push((id, kind)),
            Meaning::GroupStart => batch.open_groups += 1,
            _ => batch.open_groups = batch.open_groups.saturating_sub(1),
        }
    }

    fn kernel(&mut self, op: OpId) {
        let trace = self.trace;
        let (process, launched_ns) = (
            trace.process_of(trace.ops[op].stream),
            submitted_ns(trace, op),
        );
        let call = trace.ops[op].call.map(|call| &trace.calls[call]);
        let is_replayed = call.is_some_and(|call| trace.name(call.name).contains("GraphLaunch"))
            || trace.graph_launch_of(op).is_some();
        let thread = call.map(|call| call.thread);
        let callers = [thread, self.processes[process].caller]
            .into_iter()
            .flatten();
        let mut callers = callers.filter(|&caller| {
            let batch = &self.batches[caller];
            !batch.calls.is_empty()
                && (batch.kernels.is_empty() || launched_ns <= batch.returned_ns)
        });
        match callers.next().filter(|_| !is_replayed && call.is_some()) {
            Some(caller) => self.batches[caller].kernels.push(op),
            None => self.undescribed(op, thread, is_replayed),
        }
    }

    fn first_argument(&self, op: OpId) -> Option<(ProcessId, u64)> {
        let first = self.trace.accesses_of(op).first();
        let first = first.filter(|access| access.evidence == Evidence::Inferred)?;
        let process = self.trace.process_of(self.trace.ops[op].stream);
        Some((process, first.region.address))
    }

    fn undescribed(&mut self, op: OpId, thread: Option<ThreadId>, is_replayed: bool) {
        let (trace, launched_ns) = (self.trace, submitted_ns(self.trace, op));
        let batch = thread.map(|thread| &self.batches[thread]);
        let is_around = |id: SliceId| launched_ns <= trace.slices[id].end_ns;
        let annotation = batch.and_then(|b| b.annotation).filter(|a| is_around(a.0));
        let parameters = batch.and_then(|b| b.parameters).filter(|&p| is_around(p));
        let parameters = parameters.map(|slice| Arguments(trace, slice));
        let stated =
            (parameters.and_then(Arguments::profiled_kind)).or(annotation.and_then(|a| a.1));
        let kind = stated.unwrap_or_else(|| kind_of_kernel(trace.name(trace.work(op).name)));
        let size = parameters.and_then(Arguments::size);
        let input_bytes = || {
            let bytes = Arguments(trace, annotation?.0).input_bytes()?;
            let shares = size.filter(|_| kind == Kind::ReduceScatter).unwrap_or(1);
            Some(bytes / u64::from(shares))
        };
        let remembered = || *self.on_device.get(&self.first_argument(op)?)?;
        let description = Description {
            kind,
            communicator: (parameters.and_then(Arguments::communicator)).or_else(remembered),
            bytes: stated
                .and_then(|_| parameters?.profiled_bytes(kind))
                .or_else(input_bytes)
                // A barrier is a small AllReduce, and is said to have no elements.
                .filter(|&bytes| bytes > 0),
            peer: parameters.and_then(Arguments::peer),
            call: launched_ns..launched_ns,
            is_exact: false,
        };
        let is_identified = description.communicator.is_some();
        let process = trace.process_of(trace.ops[op].stream);
        let index = self.add(description, process, thread, Some(op));
        let part = &mut self.all.parts[index];
        let member = &mut self.all.members[part.member as usize];
        if let Some(parameters) = parameters.filter(|_| is_identified) {
            // PyTorch names peers by their rank in the whole job.
            member.rank = trace.processes[process].rank;
            self.all.communicators[member.communicator as usize].size = size;
            part.number = parameters.number("Seq");
        } else if is_replayed && is_identified {
            part.series = Series::Replayed;
        }
    }

    /// Makes parts of the thread's latest calls.
    fn flush(&mut self, thread: ThreadId) {
        let (trace, batch) = (self.trace, &mut self.batches[thread]);
        let (calls, kernels) = (
            std::mem::take(&mut batch.calls),
            std::mem::take(&mut batch.kernels),
        );
        let (returned_ns, process) = (batch.returned_ns, trace.threads[thread].process);
        let calls = calls.into_iter().map(|(id, kind)| {
            let arguments = Arguments(trace, id);
            Description {
                kind,
                communicator: arguments.communicator().or(self.sole),
                bytes: arguments.message_bytes(),
                peer: arguments.peer(),
                call: trace.slices[id].start_ns..returned_ns,
                is_exact: true,
            }
        });
        let mut calls = Vec::from_iter(calls);
        let ops = group::share_out(trace, &mut calls, kernels);
        for (call, op) in calls.into_iter().zip(ops) {
            if let Some(address) = op.and_then(|op| self.first_argument(op)) {
                self.on_device.insert(address, call.communicator);
            }
            self.add(call, process, Some(thread), op);
        }
    }

    fn add(
        &mut self,
        said: Description,
        process: ProcessId,
        thread: Option<ThreadId>,
        op: Option<OpId>,
    ) -> usize {
        let trace = self.trace;
        let kernel = op.map(|op| &trace.ops[op]);
        let device = kernel.map(|kernel| device_of(trace, kernel.stream));
        let usual = thread.and_then(|thread| {
            let usual = &mut self.batches[thread].device;
            *usual = device.or(*usual);
            *usual
        });
        let gpu = device.or(usual).or(self.processes[process].first_device);
        let communicator = self.communicator(said.communicator);
        let member = self.member(
            communicator,
            process,
            gpu.map(|id| trace.devices[id].ordinal),
        );
        let timed = kernel.filter(|kernel| kernel.timing == Timing::Timed);
        self.all.parts.push(Part {
            kind: said.kind,
            process,
            member,
            meeting: 0,
            thread,
            op,
            device,
            call: said.call,
            span: timed.map(|kernel| kernel.start_ns..kernel.end_ns),
            bytes: said.bytes,
            peer: said.peer,
            is_exact: said.is_exact,
            waited_ns: 0,
            waited_for: None,
            series: Series::Collectives,
            number: None,
        });
        self.all.parts.len() - 1
    }

    /// Whether the trace has all that the process did with the communicator until then.
    fn is_counted(&self, member: &Member, until_ns: i64) -> bool {
        let process = &self.processes[member.process];
        let is_whole =
            process.has_created && self.trace.capabilities(member.process).complete_order;
        let created_ns = self.created_ns.get(&(member.communicator, member.process));
        let since_ns = created_ns.copied().or(is_whole.then_some(i64::MIN));
        let has_gap =
            |since_ns| (process.gaps.iter()).any(|g| g.end > since_ns && g.start <= until_ns);
        since_ns.is_some_and(|since_ns| !has_gap(since_ns))
    }

    /// A trace that lacks a communicator's creation lacks its ranks. One that has all the job's
    /// processes is taken to be the job's own.
    fn likely_rank(&self, member: &Member, peer: Option<u32>) -> Option<u32> {
        let members = self.all.communicators[member.communicator as usize]
            .members
            .len();
        member.rank.or_else(|| {
            let own = self.trace.processes[member.process].rank;
            match members {
                _ if members == self.ranks && own.is_some() => own,
                2 => 1u32.checked_sub(peer?),
                _ => None,
            }
        })
    }

    /// Gives each part its series, and its place there.
    fn number(&mut self) {
        let mut parts = std::mem::take(&mut self.all.parts);
        parts.sort_by_key(|part| part.call.start);
        parts.retain_mut(|part| {
            let member = &self.all.members[part.member as usize];
            let communicator = &self.all.communicators[member.communicator as usize];
            if !communicator.is_identified {
                return part.op.is_some();
            }
            part.series = match (
                part.kind,
                self.likely_rank(member, part.peer).zip(part.peer),
            ) {
                (Kind::Send | Kind::Recv, Some((own, peer))) if own == peer => return false,
                (Kind::Send, Some((own, peer))) => Series::Between(own, peer),
                (Kind::Recv, Some((own, peer))) => Series::Between(peer, own),
                (Kind::Send | Kind::Recv | Kind::SendRecv, _) => Series::Unaddressed,
                _ => part.series,
            };
            if !part.is_exact && part.series != Series::Collectives {
                // PyTorch numbers its sends and receives among those with other peers.
                part.number = None;
            }
            if part.is_exact && part.kind == Kind::AllToAll {
                let shares = communicator.size.map(u64::from);
                part.bytes = (part.bytes.zip(shares)).and_then(|(each, n)| each.checked_mul(n));
            }
            let is_countable = part.is_exact || part.series == Series::Replayed;
            if is_countable && part.series != Series::Unaddressed {
                let is_guessed =
                    member.rank.is_none() && matches!(part.series, Series::Between(..));
                let is_counted = !is_guessed && self.is_counted(member, part.call.start);
                let count = self.counts.entry((part.member, part.series)).or_default();
                *count += 1;
                part.number = is_counted.then_some(*count);
            }
            communicator.size != Some(1)
        });
        self.all.parts = parts;
    }
}
