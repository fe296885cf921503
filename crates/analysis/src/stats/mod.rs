//! Time by kernel, call, copy, range and stream.

mod busy;
mod functions;
mod operators;
mod projection;
mod summary;
#[cfg(test)]
mod tests;

pub(crate) use busy::BusyTime;
pub use functions::{SampledSpan, sampled_spans};
pub use projection::{ProjectedRange, project_ranges};
pub use summary::Summary;

use crate::launchers::{Launchers, is_operator_or_module};
use crate::steps::{Source, Steps};
use operators::By;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::ops::Range;
use streamscope_trace::{
    DeviceId, Memory, NameId, Op, ProcessId, SliceKind, StreamId, Table, ThreadId, Timing, Trace,
    WorkKind,
};

/// Each table has its largest total first.
#[derive(Debug, Clone, Default)]
pub struct Stats {
    /// One row for each instance of a template.
    pub kernels: Vec<Row>,
    /// The calls that the program made, without the driver calls nested in them.
    pub calls: Vec<Row>,
    /// By direction, and memsets.
    pub copies: Vec<Row>,
    pub host_functions: Vec<Row>,
    /// NVTX ranges, on the host.
    pub ranges: Vec<Row>,
    /// NVTX ranges, from the start of the first operation that each launched to the end of the last.
    pub device_ranges: Vec<Row>,
    /// Kernels, copies and memsets, by stream.
    pub streams: Vec<Row>,
    /// From the return of a launch to the start of its kernel, by kernel.
    pub launch_delays: Vec<Row>,
    /// The host's functions, from samples. The largest self time comes first, and a share is of the
    /// time that was sampled.
    pub functions: Vec<Row>,
    /// A framework's operators. The largest device time comes first, and a share is that time over
    /// the window's. Work counts for the innermost operator only.
    pub operators: Vec<Row>,
    /// The same for `nn.Module`s, each with the work of its parts and of their backward pass.
    pub modules: Vec<Row>,
    /// In the trace's order.
    pub devices: Vec<DeviceUse>,
}

/// The figures of all spans of one name.
#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    pub name: String,
    /// Of a kernel: with template arguments and parameters.
    pub full_name: Option<String>,
    /// Of its table's total, from 0 to 1.
    pub share: f64,
    pub time: Summary,
    /// Of copies and memsets.
    pub volume: Option<Volume>,
    /// Of what nests, such as functions.
    pub inside: Option<Inside>,
    /// Of ranges on the device: the time of the operations that they launched, without the gaps.
    pub work_ns: Option<i64>,
}

/// What happened inside the spans of a row.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Inside {
    /// The time that no span nested in them has.
    pub self_ns: i64,
    /// The time of the kernels, copies and memsets that they launched.
    pub device_ns: i64,
}

/// What a row of copies or memsets moved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Volume {
    pub bytes: u64,
    /// Those copied from or to pageable memory.
    pub pageable_bytes: u64,
}

impl Row {
    pub fn bytes_per_second(&self) -> Option<f64> {
        let volume = self.volume.filter(|_| self.time.total_ns > 0)?;
        Some(volume.bytes as f64 * 1e9 / self.time.total_ns as f64)
    }

    pub fn pageable_share(&self) -> Option<f64> {
        let volume = self.volume.filter(|volume| volume.bytes > 0)?;
        Some(volume.pageable_bytes as f64 / volume.bytes as f64)
    }
}

/// Time in which several operations ran counts once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeviceUse {
    pub name: String,
    pub busy_ns: i64,
    /// Within the window or, without one, between the device's first operation and its last.
    pub idle_ns: i64,
    pub kernel_ns: i64,
    /// Copies and memsets.
    pub copy_ns: i64,
    /// A kernel ran, and so did a copy or memset.
    pub overlap_ns: i64,
}

/// Whether such work occupies the device, and so should have a device span.
pub fn runs_on_device(kind: &WorkKind) -> bool {
    match kind {
        WorkKind::Kernel(_) | WorkKind::Memset { .. } | WorkKind::Graph => true,
        WorkKind::Copy(copy) => !(copy.source.is_host() && copy.destination.is_host()),
        _ => false,
    }
}

/// Statistics of the whole trace, or of what overlaps `window`, cut to that window.
pub fn compute(trace: &Trace, window: Option<Range<i64>>) -> Stats {
    let part = Part { window, rank: None };
    of_part(trace, &Launchers::of(trace), &part, false)
}

/// With `by_shape`, an operator has a row for each list of input shapes, which is in its full name.
pub fn of_part(trace: &Trace, launchers: &Launchers, part: &Part, by_shape: bool) -> Stats {
    let mut stats = Stats::default();
    add_operations(trace, part, &mut stats);
    add_ranges(trace, part, &mut stats);
    stats.functions = functions::rows(trace, part);
    let by = match by_shape {
        true => By::OperatorAndShapes,
        false => By::Operator,
    };
    stats.operators = operators::rows(trace, launchers, part, by);
    stats.modules = operators::rows(trace, launchers, part, By::Module);
    let mut calls = Groups::default();
    let outermost = trace.calls.iter().filter(|call| call.depth == 0);
    for call in outermost.filter(|call| part.has_thread(trace, call.thread)) {
        if let Some(span) = part.clip(call.start_ns, call.end_ns) {
            calls.add(call.name, span);
        }
    }
    stats.calls = calls.into_rows(|name| (trace.name(name).into(), None));
    stats
}

/// A row each for start-up, the usual steps and the slow ones. Without steps there is none.
pub fn steps(all_steps: &[Steps], with_start_up: bool) -> Vec<Row> {
    let mut groups = Groups::default();
    for steps in all_steps.iter().filter(|s| s.source != Source::Whole) {
        if with_start_up {
            groups.add("start-up", 0..steps.host_ns[0]);
        }
        let slow_from_ns = steps.slow_from_ns();
        for ns in steps.lengths_ns() {
            groups.add(
                if ns > slow_from_ns {
                    "slow step"
                } else {
                    "step"
                },
                0..ns,
            );
        }
    }
    groups.into_rows(|name| (name.into(), None))
}

/// What of a trace is counted.
#[derive(Debug, Clone, Default)]
pub struct Part {
    /// What overlaps it is cut to it.
    pub window: Option<Range<i64>>,
    pub rank: Option<u32>,
}

impl Part {
    fn has(&self, trace: &Trace, process: ProcessId) -> bool {
        trace.is_of_rank(process, self.rank)
    }

    fn has_thread(&self, trace: &Trace, thread: ThreadId) -> bool {
        self.has(trace, trace.threads[thread].process)
    }

    /// Whether `op` has times and is counted.
    pub(crate) fn has_op(&self, trace: &Trace, op: &Op) -> bool {
        op.timing != Timing::Untimed && self.has(trace, trace.process_of(op.stream))
    }

    pub(crate) fn clip(&self, start_ns: i64, end_ns: i64) -> Option<Range<i64>> {
        let end_ns = end_ns.max(start_ns);
        let Some(window) = &self.window else {
            return Some(start_ns..end_ns);
        };
        let clipped = start_ns.max(window.start)..end_ns.min(window.end);
        (!clipped.is_empty() || window.contains(&start_ns)).then_some(clipped)
    }
}

fn add_operations(trace: &Trace, part: &Part, stats: &mut Stats) {
    let (mut kernels, mut delays) = (Groups::default(), Groups::default());
    let (mut copies, mut streams) = (Groups::default(), Groups::default());
    let mut host_functions = Groups::default();
    let mut devices: Table<DeviceId, [Vec<Range<i64>>; 2]> =
        trace.devices.iter().map(|_| Default::default()).collect();
    for op in trace.ops.iter().filter(|op| part.has_op(trace, op)) {
        let Some(span) = part.clip(op.start_ns, op.end_ns) else {
            continue;
        };
        let work = &trace.works[op.work];
        // Where the window cuts a copy, its bytes are cut too, so that the bandwidth stays true.
        let bytes_inside = |bytes: u64| match op.end_ns - op.start_ns {
            ..=0 => bytes,
            whole_ns => (bytes as u128 * (span.end - span.start) as u128 / whole_ns as u128) as u64,
        };
        match &work.kind {
            WorkKind::Kernel(kernel) => {
                let names = (work.name, kernel.full_name);
                kernels.add(names, span.clone());
                if let Some(call) = op.call.map(|call| &trace.calls[trace.outermost(call)]) {
                    delays.add(names, call.end_ns.min(op.start_ns)..op.start_ns);
                }
            }
            WorkKind::Copy(copy) => {
                let is_pageable = [copy.source, copy.destination].contains(&Memory::Pageable);
                let group = copies.add(copy.label(), span.clone());
                group.add_bytes(bytes_inside(copy.bytes), is_pageable);
            }
            WorkKind::Memset { bytes, .. } => {
                (copies.add("memset", span.clone())).add_bytes(bytes_inside(*bytes), false);
            }
            WorkKind::Graph => _ = kernels.add((work.name, work.name), span.clone()),
            WorkKind::HostFunction => _ = host_functions.add(work.name, span.clone()),
            _ => {}
        }
        if runs_on_device(&work.kind) {
            streams.add(op.stream, span.clone());
            let [kernels, copies] = &mut devices[device_of(trace, op.stream)];
            match work.kind {
                WorkKind::Kernel(_) | WorkKind::Graph => kernels.push(span),
                _ => copies.push(span),
            }
        }
    }
    let kernel_names =
        |(short, full): (NameId, NameId)| (trace.name(short).into(), Some(trace.name(full).into()));
    stats.kernels = kernels.into_rows(kernel_names);
    stats.launch_delays = delays.into_rows(kernel_names);
    stats.copies = copies.into_rows(|label| (label.into(), None));
    stats.host_functions = host_functions.into_rows(|name| (trace.name(name).into(), None));
    stats.streams = streams.into_rows(|stream| (stream_name(trace, stream), None));
    stats.devices = (devices.into_iter_enumerated())
        .filter_map(|(device, spans)| device_use(trace, device, spans, part))
        .collect();
}

pub(crate) fn device_of(trace: &Trace, stream: StreamId) -> DeviceId {
    trace.contexts[trace.streams[stream].context].device
}

fn device_use(
    trace: &Trace,
    device: DeviceId,
    spans: [Vec<Range<i64>>; 2],
    part: &Part,
) -> Option<DeviceUse> {
    let [kernels, copies] = spans.map(BusyTime::new);
    let (kernel_ns, copy_ns) = (kernels.total_ns(), copies.total_ns());
    let busy = kernels.union(copies);
    let extent = busy.extent()?;
    let period = part.window.clone().unwrap_or(extent);
    let name = match trace.devices[device].name.as_str() {
        "" => device_name(trace, device),
        model => format!("{} ({model})", device_name(trace, device)),
    };
    Some(DeviceUse {
        name,
        busy_ns: busy.total_ns(),
        idle_ns: period.end.saturating_sub(period.start) - busy.total_ns(),
        kernel_ns,
        copy_ns,
        overlap_ns: kernel_ns + copy_ns - busy.total_ns(),
    })
}

fn device_name(trace: &Trace, device: DeviceId) -> String {
    let device = &trace.devices[device];
    let process = &trace.processes[device.process];
    match process.rank {
        _ if trace.cuda_processes().nth(1).is_none() => format!("GPU {}", device.ordinal),
        Some(rank) => format!("rank {rank}, GPU {}", device.ordinal),
        None => format!("process {}, GPU {}", process.pid, device.ordinal),
    }
}

pub(crate) fn stream_name(trace: &Trace, stream: StreamId) -> String {
    let label = trace.stream_label(stream);
    match trace.devices.len() {
        1 => label,
        _ => format!("{}, {label}", device_name(trace, device_of(trace, stream))),
    }
}

/// Operators and modules have tables of their own, and a collection is not the program's doing.
fn is_range(kind: SliceKind) -> bool {
    !is_operator_or_module(kind) && kind != SliceKind::GarbageCollection
}

fn add_ranges(trace: &Trace, part: &Part, stats: &mut Stats) {
    let (mut on_host, mut on_device) = (Groups::default(), Groups::default());
    let ranges = trace
        .slices
        .iter()
        .filter(|slice| is_range(slice.kind) && part.has_thread(trace, slice.thread));
    for range in ranges.filter(|range| range.end_ns > range.start_ns) {
        if let Some(span) = part.clip(range.start_ns, range.end_ns) {
            on_host.add((range.domain, range.name), span);
        }
    }
    let mut projected = project_ranges(trace);
    projected.retain(|range| part.has(trace, trace.process_of(range.stream)));
    for parts in projected.chunk_by(|a, b| a.range == b.range) {
        let range = &trace.slices[parts[0].range];
        let (start_ns, end_ns) = parts.iter().fold((i64::MAX, i64::MIN), |all, part| {
            (all.0.min(part.start_ns), all.1.max(part.end_ns))
        });
        if let Some(span) = part.clip(start_ns, end_ns) {
            let work_ns: i64 = parts.iter().map(|part| part.work_ns).sum();
            let inside = (span.end - span.start) as f64 / (end_ns - start_ns).max(1) as f64;
            let group = on_device.add((range.domain, range.name), span);
            *group.work_ns.get_or_insert(0) += (inside * work_ns as f64).round() as i64;
        }
    }
    let names = |(domain, name): (Option<NameId>, NameId)| match domain {
        Some(domain) => (format!("{}:{}", trace.name(domain), trace.name(name)), None),
        None => (trace.name(name).into(), None),
    };
    stats.ranges = on_host.into_rows(names);
    stats.device_ranges = on_device.into_rows(names);
}

/// The rows of one table, while they are collected.
struct Groups<Key>(FxHashMap<Key, Group>);

#[derive(Default)]
struct Group {
    durations_ns: Vec<i64>,
    inside: Option<Inside>,
    volume: Option<Volume>,
    work_ns: Option<i64>,
}

impl Group {
    fn add_bytes(&mut self, bytes: u64, is_pageable: bool) {
        let volume = self.volume.get_or_insert_default();
        volume.bytes = volume.bytes.saturating_add(bytes);
        if is_pageable {
            volume.pageable_bytes = volume.pageable_bytes.saturating_add(bytes);
        }
    }
}

impl<Key> Default for Groups<Key> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<Key: Hash + Ord + Copy> Groups<Key> {
    fn add(&mut self, key: Key, span: Range<i64>) -> &mut Group {
        let group = self.0.entry(key).or_default();
        group.durations_ns.push(span.end - span.start);
        group
    }

    /// `names` gives a row's name and full name.
    fn into_rows(self, names: impl Fn(Key) -> (String, Option<String>)) -> Vec<Row> {
        let mut groups: Vec<_> = (self.0.into_iter())
            .map(|(key, g)| {
                (
                    key,
                    Summary::of(g.durations_ns),
                    g.volume,
                    g.inside,
                    g.work_ns,
                )
            })
            .collect();
        groups.sort_by_key(|&(key, time, ..)| (std::cmp::Reverse(time.total_ns), key));
        let total_ns: f64 = groups.iter().map(|group| group.1.total_ns as f64).sum();
        let rows = groups
            .into_iter()
            .map(|(key, time, volume, inside, work_ns)| {
                let (name, full_name) = names(key);
                Row {
                    name,
                    full_name,
                    share: time.total_ns as f64 / total_ns.max(1.0),
                    time,
                    volume,
                    inside,
                    work_ns,
                }
            });
        rows.collect()
    }
}
