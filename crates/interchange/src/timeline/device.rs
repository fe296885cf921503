//! Work on streams, and the waits and syncs between it.
//!
//! Syncs are instants. As slices, which is how PyTorch writes them, they would overlap kernels,
//! and HolisticTraceAnalysis would count them as time in which the GPU was busy.

use super::host::launch_flow;
use super::tracks::{Content, context_args};
use super::{Arg, Event, Flow, Sink, Slice, Timeline, TrackId, Value, flag, integer, text};
use crate::dialect::{self, category, sync};
use crate::source::{Owner, Place, Source};
use std::borrow::Cow;
use std::io;
use streamscope_analysis::Subject;
use streamscope_trace::*;

/// Above every correlation id.
const FIRST_WAIT_FLOW: u64 = 1 << 32;

/// By call: whether both it and some span that it launched are exported.
pub fn launching_calls(source: Source) -> Vec<bool> {
    let trace = source.trace;
    let mut launches = vec![false; trace.calls.len()];
    for (id, op) in trace.ops.iter_enumerated() {
        if op.timing != Timing::Untimed
            && source.has(source.place_of(Subject::Op(id)))
            && let Some(call) = op.call.map(|call| trace.outermost(call))
        {
            launches[call.index()] = source.has(source.place_of(Subject::Call(call)));
        }
    }
    launches
}

/// As of the operation being written.
struct Arrows {
    last_slice: Table<StreamId, Option<Slice>>,
    /// What each stream's next span has waited for.
    awaited: Table<StreamId, Vec<Slice>>,
    /// Each record or write that is waited for, sorted, with the exported span that it follows.
    signals: Vec<(OpId, Option<Slice>)>,
    next_flow: u64,
}

impl Arrows {
    fn new(source: Source) -> Self {
        let links = source.analysis.links.iter();
        let mut signals: Vec<_> = links.map(|link| link.signal).collect();
        signals.sort_unstable();
        signals.dedup();
        let streams = source.trace.streams.len();
        Self {
            last_slice: vec![None; streams].into(),
            awaited: vec![Vec::new(); streams].into(),
            signals: signals.into_iter().map(|op| (op, None)).collect(),
            next_flow: FIRST_WAIT_FLOW,
        }
    }

    fn tail_of(&mut self, signal: OpId) -> Option<&mut Option<Slice>> {
        let position = self.signals.binary_search_by_key(&signal, |entry| entry.0);
        Some(&mut self.signals[position.ok()?].1)
    }
}

fn is_record(trace: &Trace, op: OpId) -> bool {
    matches!(trace.work(op).kind, WorkKind::RecordEvent(_))
}

impl<S: Sink> Timeline<'_, S> {
    pub(super) fn write_device(&mut self) -> io::Result<()> {
        let trace = self.source.trace;
        let mut arrows = Arrows::new(self.source);
        let mut host_events = trace.host_events.iter().peekable();
        let (mut ids, mut batch) = (trace.ops.keys().peekable(), Vec::new());
        while let Some(first) = ids.next() {
            let call = trace.ops[first].call;
            let is_earlier = |event: &&HostEvent| {
                call.is_some_and(|call| {
                    (event.time_ns, event.call) < (trace.calls[call].start_ns, Some(call))
                })
            };
            while let Some(event) = host_events.next_if(is_earlier) {
                self.write_sync(event)?;
            }
            // The nodes of a graph need the fewest lanes when they come by start time.
            batch.push(first);
            batch.extend(std::iter::from_fn(|| {
                ids.next_if(|&id| call.is_some() && trace.ops[id].call == call)
            }));
            batch.sort_by_key(|&id| trace.ops[id].start_ns);
            for id in batch.drain(..) {
                self.write_op(id, &mut arrows)?;
            }
        }
        host_events.try_for_each(|event| self.write_sync(event))
    }

    fn write_op(&mut self, id: OpId, arrows: &mut Arrows) -> io::Result<()> {
        self.count_row();
        let (trace, place) = (self.source.trace, self.source.place_of(Subject::Op(id)));
        let op = &trace.ops[id];
        let mut record = None;
        for signal in self.source.analysis.links.awaited_by_op(id) {
            let tail = arrows.tail_of(signal).and_then(|tail| *tail);
            arrows.awaited[op.stream].extend(tail);
            record = Some(signal).filter(|&signal| is_record(trace, signal));
        }
        match trace.work(id).kind {
            WorkKind::WaitEvent(_) if self.source.has(place) && record.is_some() => {
                let track = self.tracks.main(self.sink, place.owner)?;
                let sync = SyncMark {
                    name: sync::STREAM_WAIT,
                    context: trace.streams[op.stream].context,
                    stream: Some(op.stream),
                    record,
                    polled: false,
                };
                self.write_sync_mark(track, op.start_ns, self.source.correlation_of(op), sync)?;
            }
            WorkKind::RecordEvent(_) | WorkKind::WaitEvent(_) => {}
            _ if op.timing == Timing::Untimed => {}
            _ if self.source.has(place) => self.write_span(id, place, arrows)?,
            _ => {
                arrows.last_slice[op.stream] = None;
                arrows.awaited[op.stream].clear();
            }
        }
        let last = arrows.last_slice[op.stream];
        if let Some(tail) = arrows.tail_of(id) {
            *tail = last;
        }
        Ok(())
    }

    fn write_span(&mut self, id: OpId, place: Place, arrows: &mut Arrows) -> io::Result<()> {
        let trace = self.source.trace;
        let op = &trace.ops[id];
        let slice = self.tracks.place(self.sink, place, Content::Spans)?;
        let mut flows = Vec::new();
        // An arrow has one head, so a graph's goes to its first node.
        if let Some(call) = op.call.map(|call| trace.outermost(call))
            && std::mem::take(&mut self.launches[call.index()])
        {
            flows.push(launch_flow(call));
        }
        for awaited in arrows.awaited[op.stream].drain(..) {
            let flow = Flow {
                category: category::WAIT_FLOW,
                id: arrows.next_flow,
            };
            arrows.next_flow += 1;
            self.sink.flow_from(awaited, flow)?;
            flows.push(flow);
        }
        let last = &mut arrows.last_slice[op.stream];
        if last.is_none_or(|last| last.end_ns <= slice.end_ns) {
            *last = Some(slice);
        }
        let (category, name, mut args) = describe(self.source, id);
        if let Some(own) = self.fits.of(id).and_then(|fit| fit.occupancy) {
            let registers = own.needs.registers_per_thread;
            args.push(("registers per thread", integer(registers)));
            args.push(("shared memory", integer(own.shared_bytes())));
        }
        self.sink.event(&Event {
            flows_in: &flows,
            ..Event::span(slice, category, &name, &args)
        })
    }

    fn write_sync(&mut self, event: &HostEvent) -> io::Result<()> {
        let trace = self.source.trace;
        let Some(inner) = event.call else {
            return Ok(());
        };
        let call = trace.outermost(inner);
        if !self.source.has(self.source.place_of(Subject::Call(call))) {
            return Ok(());
        }
        let sync = match event.kind {
            HostEventKind::SyncStream { stream, polled } => {
                let context = trace.streams[stream].context;
                SyncMark {
                    name: sync::STREAM,
                    context,
                    stream: Some(stream),
                    record: None,
                    polled,
                }
            }
            HostEventKind::SyncContext(context) => SyncMark {
                name: sync::CONTEXT,
                context,
                stream: None,
                record: None,
                polled: false,
            },
            HostEventKind::SyncEvent { event, polled } => {
                let mut signals = self.source.analysis.links.awaited_by_call(inner);
                let is_own = |&op: &OpId| trace.work(op).kind == WorkKind::RecordEvent(event);
                let Some(record) = signals.find(is_own) else {
                    return Ok(());
                };
                let context = trace.streams[trace.ops[record].stream].context;
                SyncMark {
                    name: sync::EVENT,
                    context,
                    stream: None,
                    record: Some(record),
                    polled,
                }
            }
            _ => return Ok(()),
        };
        let track = match sync.stream {
            Some(stream) => self.tracks.main(self.sink, Owner::Stream(stream))?,
            None => self.tracks.device_syncs(self.sink, sync.context)?,
        };
        self.write_sync_mark(track, event.time_ns, Some(dialect::correlation(call)), sync)
    }

    fn write_sync_mark(
        &mut self,
        track: TrackId,
        time_ns: i64,
        correlation: Option<i64>,
        sync: SyncMark,
    ) -> io::Result<()> {
        let trace = self.source.trace;
        let number = |stream: StreamId| integer(trace.streams[stream].number);
        let record = sync.record.map(|record| &trace.ops[record]);
        let [device, context] = context_args(self.source, sync.context);
        let args = [
            ("cuda_sync_kind", text(sync.name)),
            ("wait_on_stream", record.and_then(|op| number(op.stream))),
            (
                "wait_on_cuda_event_record_corr_id",
                record.and_then(|op| integer(self.source.correlation_of(op)?)),
            ),
            ("stream", sync.stream.map_or(integer(-1), number)),
            ("correlation", correlation.and_then(integer)),
            ("polled", flag(sync.polled)),
            device,
            context,
        ];
        self.sink.event(&Event::instant(
            track,
            time_ns,
            category::SYNC,
            sync.name,
            &args,
        ))
    }
}

#[derive(Clone, Copy)]
struct SyncMark {
    name: &'static str,
    context: ContextId,
    stream: Option<StreamId>,
    record: Option<OpId>,
    polled: bool,
}

/// The category, name and arguments of a span.
fn describe(source: Source<'_>, id: OpId) -> (&'static str, Cow<'_, str>, Vec<Arg<'_>>) {
    let trace = source.trace;
    let (op, work) = (&trace.ops[id], trace.work(id));
    let stream = &trace.streams[op.stream];
    let mut args = Vec::with_capacity(12);
    args.extend(context_args(source, stream.context));
    let moved = |bytes: u64| {
        let duration_ns = op.end_ns - op.start_ns;
        let bandwidth = (duration_ns > 0).then(|| Value::Real(bytes as f64 / duration_ns as f64));
        [
            ("bytes", integer(bytes)),
            ("memory bandwidth (GB/s)", bandwidth),
        ]
    };
    let (category, name) = match &work.kind {
        WorkKind::Kernel(kernel) => {
            let shared_bytes = kernel.dynamic_shared_bytes;
            args.extend([
                ("grid", Some(Value::Extent(kernel.grid))),
                ("block", Some(Value::Extent(kernel.block))),
                (
                    "dynamic shared memory",
                    integer(shared_bytes).filter(|_| shared_bytes > 0),
                ),
                ("programmatic", flag(kernel.programmatic)),
            ]);
            (category::KERNEL, trace.name(kernel.full_name).into())
        }
        WorkKind::Copy(transfer) => {
            args.extend(moved(transfer.bytes));
            (category::COPY, dialect::copy_name(transfer).into())
        }
        &WorkKind::Memset { bytes, memory, .. } => {
            args.extend(moved(bytes));
            (category::MEMSET, dialect::memset_name(memory).into())
        }
        WorkKind::Graph => (category::KERNEL, trace.name(work.name).into()),
        WorkKind::HostFunction => (category::HOST_FUNCTION, trace.name(work.name).into()),
        _ => (category::OTHER_WORK, trace.name(work.name).into()),
    };
    let launcher = source.analysis.launchers.of_op(trace, id);
    let name_of = |slice: Option<SliceId>| text(trace.name(trace.slices[slice?].name));
    // Readers take every slice with a `stream` for work of the GPU.
    let keeps_gpu_busy = ![category::HOST_FUNCTION, category::OTHER_WORK].contains(&category);
    args.extend([
        (
            if keeps_gpu_busy {
                "stream"
            } else {
                "on stream"
            },
            integer(stream.number),
        ),
        ("correlation", source.correlation_of(op).and_then(integer)),
        ("unfinished", flag(op.timing == Timing::Running)),
        ("operator", name_of(launcher.operator)),
        ("module", name_of(launcher.module)),
    ]);
    (category, name, args)
}
