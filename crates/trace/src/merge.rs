//! Puts whole traces on one timeline.

use crate::*;

/// Unknown if any is unknown, and otherwise the first that is no clean exit.
pub(crate) fn worst_ending(endings: impl Iterator<Item = Option<Ending>>) -> Option<Ending> {
    let endings: Vec<_> = endings.collect::<Option<_>>()?;
    let is_clean = |ending: &&Ending| matches!(ending, Ending::Exit(Some(0)));
    endings
        .iter()
        .find(|e| !is_clean(e))
        .or(endings.first())
        .copied()
}

/// Traces further apart than this are of different runs, or on different kinds of clock. They are
/// shown from a common start, since nothing could be seen of them otherwise.
const SAME_RUN_NS: i64 = 24 * 3600 * 1_000_000_000;

impl Trace {
    /// One trace with the processes of all, in order of rank, lined up by [`Run::unix_ns`].
    pub fn merge(mut parts: Vec<Trace>) -> Trace {
        if parts.len() <= 1 {
            return parts.pop().unwrap_or_default();
        }
        parts.sort_by_key(|part| {
            let rank = part.processes.iter().filter_map(|p| p.rank).min();
            (rank.is_none(), rank)
        });
        let mut merged = Trace {
            run: merge_runs(&parts),
            ..Trace::default()
        };
        let shift_of = |part: &Trace| match part.run.unix_ns.saturating_sub(merged.run.unix_ns) {
            shift_ns @ ..SAME_RUN_NS => shift_ns,
            _ => 0,
        };
        let shifts: Vec<_> = parts.iter().map(shift_of).collect();

        let call_times = parts.iter().zip(&shifts).map(|(part, &shift_ns)| {
            part.calls
                .iter()
                .map(move |call| call.start_ns.saturating_add(shift_ns))
        });
        let call_ids = interleave(call_times);
        let op_times = parts.iter().zip(&shifts).map(|(part, &shift_ns)| {
            let submitted = |op: &Op| {
                op.call
                    .map_or(op.start_ns, |call| part.calls[call].start_ns)
            };
            part.ops
                .iter()
                .map(move |op| submitted(op).saturating_add(shift_ns))
        });
        let op_ids = interleave(op_times);

        let (mut calls, mut ops) = (Vec::new(), Vec::new());
        for (((part, shift_ns), call_ids), op_ids) in
            parts.into_iter().zip(shifts).zip(call_ids).zip(op_ids)
        {
            let mut ids = Renumbering::new(&merged, shift_ns, call_ids, op_ids);
            ids.move_interned(&part, &mut merged);
            ids.move_places(&part, &mut merged);
            ids.move_events(&part, &mut merged);
            calls.extend(
                ids.calls
                    .iter()
                    .copied()
                    .zip(part.calls.iter().map(|call| ids.call(call))),
            );
            ops.extend(
                ids.ops
                    .iter()
                    .copied()
                    .zip(part.ops.iter().map(|op| ids.op(op))),
            );
        }
        calls.sort_by_key(|&(id, _)| id);
        ops.sort_by_key(|&(id, _)| id);
        merged.calls = calls.into_iter().map(|(_, call)| call).collect();
        merged.ops = ops.into_iter().map(|(_, op)| op).collect();
        merged.graph_launches.sort_by_key(|launch| launch.first_op);
        merged.host_events.sort_by_key(|event| event.time_ns);
        merged.ranges.sort_by_key(|range| range.start_ns);
        merged.losses.gaps.sort_by_key(|gap| gap.start_ns);
        merged
    }
}

fn merge_runs(parts: &[Trace]) -> Run {
    let runs = || parts.iter().map(|part| &part.run);
    let has = |origin| runs().any(|run| run.origin == origin);
    let mut run = Run {
        command: runs()
            .map(|run| &run.command)
            .find(|c| !c.is_empty())
            .cloned()
            .unwrap_or_default(),
        origin: [Origin::Check, Origin::Record]
            .into_iter()
            .find(|&o| has(o))
            .unwrap_or(Origin::Import),
        ending: worst_ending(runs().map(|run| run.ending)),
        unix_ns: runs().map(|run| run.unix_ns).min().unwrap_or(0),
        notices: runs().flat_map(|run| run.notices.clone()).collect(),
    };
    run.drop_repeated_notices();
    run
}

/// For the rows of each part, their ids when all are in order of time. Each part keeps its order.
fn interleave<Id: From<usize>>(
    parts: impl Iterator<Item = impl Iterator<Item = i64>>,
) -> Vec<Table<Id, Id>> {
    let (mut ids, mut rows) = (Vec::new(), Vec::new());
    for (part, times) in parts.enumerate() {
        ids.push(Table::new());
        let mut latest_ns = i64::MIN;
        rows.extend(times.map(|time_ns| {
            latest_ns = latest_ns.max(time_ns);
            (latest_ns, part)
        }));
    }
    rows.sort();
    for (id, (_, part)) in rows.into_iter().enumerate() {
        ids[part].push(id.into());
    }
    ids
}

/// From the ids and times of one part to those of the merged trace.
#[derive(Default)]
struct Renumbering {
    shift_ns: i64,
    calls: Table<CallId, CallId>,
    ops: Table<OpId, OpId>,
    names: Table<NameId, NameId>,
    stacks: Table<StackId, StackId>,
    works: Table<WorkId, WorkId>,
    accesses: Table<AccessesId, AccessesId>,
    // How many rows the earlier parts have.
    processes: usize,
    threads: usize,
    devices: usize,
    contexts: usize,
    streams: usize,
    events: usize,
    allocations: usize,
    executables: usize,
}

fn after<Id: From<usize> + Into<usize>>(rows: usize, id: Id) -> Id {
    (rows + id.into()).into()
}

impl Renumbering {
    fn new(
        merged: &Trace,
        shift_ns: i64,
        calls: Table<CallId, CallId>,
        ops: Table<OpId, OpId>,
    ) -> Self {
        let executables = merged
            .graph_launches
            .iter()
            .map(|l| l.executable.index() + 1);
        Self {
            shift_ns,
            calls,
            ops,
            processes: merged.processes.len(),
            threads: merged.threads.len(),
            devices: merged.devices.len(),
            contexts: merged.contexts.len(),
            streams: merged.streams.len(),
            events: merged.events.len(),
            allocations: merged.allocations.len(),
            executables: executables.max().unwrap_or(0),
            ..Self::default()
        }
    }

    fn time(&self, time_ns: i64) -> i64 {
        time_ns.saturating_add(self.shift_ns)
    }

    fn stack(&self, stack: Option<StackId>) -> Option<StackId> {
        stack.map(|id| self.stacks[id])
    }

    fn call_id(&self, call: Option<CallId>) -> Option<CallId> {
        call.map(|id| self.calls[id])
    }

    fn moment(&self, moment: Moment) -> Moment {
        Moment {
            time_ns: self.time(moment.time_ns),
            stack: self.stack(moment.stack),
        }
    }

    fn call(&self, call: &Call) -> Call {
        Call {
            start_ns: self.time(call.start_ns),
            end_ns: self.time(call.end_ns),
            name: self.names[call.name],
            thread: after(self.threads, call.thread),
            stack: self.stack(call.stack),
            ..*call
        }
    }

    fn op(&self, op: &Op) -> Op {
        Op {
            start_ns: self.time(op.start_ns),
            end_ns: self.time(op.end_ns),
            stream: after(self.streams, op.stream),
            call: self.call_id(op.call),
            stack: self.stack(op.stack),
            work: self.works[op.work],
            accesses: op.accesses.map(|id| self.accesses[id]),
            ..*op
        }
    }

    fn work(&self, work: &Work) -> Work {
        let mut kind = work.kind.clone();
        match &mut kind {
            WorkKind::Kernel(kernel) => {
                kernel.full_name = self.names[kernel.full_name];
                kernel.early_event = kernel.early_event.map(|id| after(self.events, id));
            }
            WorkKind::Copy(copy) => {
                copy.peers = copy
                    .peers
                    .map(|peers| peers.map(|id| after(self.contexts, id)));
            }
            WorkKind::RecordEvent(id) | WorkKind::WaitEvent(id) => *id = after(self.events, *id),
            WorkKind::Alloc(id) | WorkKind::Free(id) => *id = after(self.allocations, *id),
            WorkKind::Memset { .. }
            | WorkKind::HostFunction
            | WorkKind::WriteValue { .. }
            | WorkKind::WaitValue { .. }
            | WorkKind::Empty
            | WorkKind::Opaque => {}
        }
        let name = self.names[work.name];
        Work { name, kind }
    }

    fn host_event(&self, event: &HostEvent) -> HostEvent {
        use HostEventKind::*;
        let mut kind = event.kind;
        match &mut kind {
            SyncStream { stream, .. } => *stream = after(self.streams, *stream),
            SyncEvent { event, .. } => *event = after(self.events, *event),
            SyncContext(id) | DestroyContext(id) => *id = after(self.contexts, *id),
            ContextRecordEvent { context, event } | ContextWaitEvent { context, event } => {
                (*context, *event) = (after(self.contexts, *context), after(self.events, *event));
            }
            Alloc(id) | Free(id) => *id = after(self.allocations, *id),
            HostFunctionBegin(op) | HostFunctionEnd(op) => *op = self.ops[*op],
            CpuAccess { .. } | LoadModule | Unmodelled => {}
        }
        HostEvent {
            time_ns: self.time(event.time_ns),
            thread: after(self.threads, event.thread),
            call: self.call_id(event.call),
            stack: self.stack(event.stack),
            kind,
        }
    }

    fn move_interned(&mut self, part: &Trace, merged: &mut Trace) {
        let names = part.names.iter();
        self.names = names
            .map(|(_, name)| merged.names.intern_ref(&**name))
            .collect();
        let accesses = part.accesses.iter();
        self.accesses = accesses
            .map(|(_, list)| merged.accesses.intern_ref(&**list))
            .collect();
        let works = part.works.iter();
        self.works = works
            .map(|(_, work)| merged.works.intern(self.work(work)))
            .collect();
        for id in 0..part.stacks.len() {
            let (frame, caller) = part.stacks.split(id.into());
            let frame = Frame {
                function: self.names[frame.function],
                file: frame.file.map(|id| self.names[id]),
                module: frame.module.map(|id| self.names[id]),
                ..frame
            };
            self.stacks
                .push(merged.stacks.push(self.stack(caller), frame));
        }
        for (file, line, text) in part.stacks.source_lines() {
            merged
                .stacks
                .add_source_line(self.names[file], line, text.clone());
        }
    }

    fn move_places(&self, part: &Trace, merged: &mut Trace) {
        let process = |id| after(self.processes, id);
        merged.processes.extend(part.processes.iter().cloned());
        merged
            .threads
            .extend(part.threads.iter().map(|thread| Thread {
                process: process(thread.process),
                ..thread.clone()
            }));
        merged
            .devices
            .extend(part.devices.iter().map(|device| Device {
                process: process(device.process),
                ..device.clone()
            }));
        merged
            .contexts
            .extend(part.contexts.iter().map(|context| Context {
                process: process(context.process),
                device: after(self.devices, context.device),
                parent: context.parent.map(|id| after(self.contexts, id)),
            }));
        merged
            .streams
            .extend(part.streams.iter().map(|stream| Stream {
                context: after(self.contexts, stream.context),
                created_by: self.call_id(stream.created_by),
                destroyed_by: self.call_id(stream.destroyed_by),
                ..stream.clone()
            }));
        merged.events.extend(part.events.iter().map(|event| Event {
            process: process(event.process),
            shared: event.shared,
            created_by: self.call_id(event.created_by),
        }));
        merged
            .allocations
            .extend(part.allocations.iter().map(|allocation| Allocation {
                process: process(allocation.process),
                allocator: match allocation.allocator {
                    Allocator::Variable(name) => Allocator::Variable(self.names[name]),
                    other => other,
                },
                allocated: self.moment(allocation.allocated),
                freed: allocation.freed.map(|moment| self.moment(moment)),
                ..*allocation
            }));
    }

    fn move_events(&self, part: &Trace, merged: &mut Trace) {
        merged
            .host_events
            .extend(part.host_events.iter().map(|event| self.host_event(event)));
        merged
            .graph_launches
            .extend(part.graph_launches.iter().map(|launch| GraphLaunch {
                call: self.calls[launch.call],
                stream: after(self.streams, launch.stream),
                executable: after(self.executables, launch.executable),
                first_op: self.ops[launch.first_op],
                nodes: launch.nodes.clone(),
            }));
        merged.ranges.extend(part.ranges.iter().map(|range| Range {
            start_ns: self.time(range.start_ns),
            end_ns: self.time(range.end_ns),
            name: self.names[range.name],
            domain: range.domain.map(|id| self.names[id]),
            thread: after(self.threads, range.thread),
        }));
        let (losses, more) = (&mut merged.losses, &part.losses);
        losses.truncated |= more.truncated;
        losses.damaged_bytes += more.damaged_bytes;
        losses.dropped_records = losses.dropped_records.saturating_add(more.dropped_records);
        losses.gaps.extend(more.gaps.iter().map(|gap| Gap {
            process: after(self.processes, gap.process),
            start_ns: self.time(gap.start_ns),
            end_ns: self.time(gap.end_ns),
            ..*gap
        }));
    }
}
