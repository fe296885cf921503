//! The lanes of a trace, and the groups they form.

use super::span::{Inks, slice_extent};
use super::track::TrackBuilder;
use super::{Extent, Kind, Role, Track};
use std::collections::BTreeSet;
use streamscope_trace::{
    HostEventKind, Process, ProcessId, Stream, StreamId, StreamKind, Thread, ThreadId, Timing,
    Trace,
};

/// Threads come first, then streams.
pub type LaneId = usize;

pub fn thread_lane(thread: ThreadId) -> LaneId {
    thread.index()
}

pub fn stream_lane(trace: &Trace, stream: StreamId) -> LaneId {
    trace.threads.len() + stream.index()
}

/// One thread or stream.
#[derive(Debug)]
pub struct Lane {
    pub process: ProcessId,
    pub title: String,
    /// A thread's id, or a stream's flags.
    pub note: String,
    pub is_thread: bool,
    /// Top to bottom.
    pub tracks: Vec<Track>,
}

impl Lane {
    /// The track that says how busy the lane is.
    pub fn main_track(&self) -> Option<&Track> {
        let find = |role| self.tracks.iter().find(|track| track.role == role);
        find(Role::Calls).or_else(|| find(Role::Work))
    }
}

/// The threads of a process, or its streams on one device.
#[derive(Debug)]
pub struct Group {
    pub process: ProcessId,
    pub title: String,
    pub lanes: Vec<LaneId>,
}

/// Every span of a trace, in its lane and row. It does not depend on the analysis.
#[derive(Debug)]
pub struct Timeline {
    pub(super) inks: Inks,
    pub lanes: Vec<Lane>,
    /// By rank and process. Lanes with nothing on them are in no group.
    pub groups: Vec<Group>,
    pub start_ns: i64,
    pub end_ns: i64,
    /// The kinds of span that there are, for the legend.
    pub kinds: [bool; Kind::COUNT],
}

impl Timeline {
    pub fn new(trace: &Trace) -> Self {
        let inks = Inks::new(trace);
        let ((mut lanes, host_kinds), (stream_lanes, device_kinds)) = std::thread::scope(|scope| {
            let streams = scope.spawn(|| stream_lanes(trace, &inks));
            let threads = thread_lanes(trace, &inks);
            let streams = streams.join();
            (
                threads,
                streams.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        });
        lanes.extend(stream_lanes);
        let tracks = lanes.iter().flat_map(|lane| &lane.tracks);
        let roots = tracks.flat_map(|t| &t.rows).filter_map(|row| row.root());
        let start_ns = roots.clone().map(|root| root.start_ns).min().unwrap_or(0);
        let end_ns = roots.map(|root| root.end_ns).max().unwrap_or(0);
        Self {
            groups: groups(trace, &lanes),
            inks,
            lanes,
            start_ns,
            end_ns: end_ns.max(start_ns.saturating_add(1)),
            kinds: std::array::from_fn(|kind| host_kinds[kind] || device_kinds[kind]),
        }
    }

    pub fn has_several_processes(&self) -> bool {
        let process = |group: &Group| group.process;
        self.groups.first().map(process) != self.groups.last().map(process)
    }
}

/// The tracks of several lanes, while they are filled.
struct Packing<const TRACKS: usize> {
    roles: [Role; TRACKS],
    lanes: Vec<[TrackBuilder; TRACKS]>,
    kinds: [bool; Kind::COUNT],
}

impl<const TRACKS: usize> Packing<TRACKS> {
    fn new(roles: [Role; TRACKS], lanes: usize) -> Self {
        let empty = || std::array::from_fn(|_| TrackBuilder::default());
        Self {
            roles,
            lanes: std::iter::repeat_with(empty).take(lanes).collect(),
            kinds: [false; Kind::COUNT],
        }
    }

    #[inline]
    fn push(&mut self, lane: usize, role: Role, id: usize, extent: Extent) {
        let track = self.roles.iter().position(|&other| other == role);
        self.kinds[extent.ink.kind as usize] = true;
        self.lanes[lane][track.expect("a role of this kind of lane")].push(id, extent);
    }

    fn finish(
        self,
        labels: impl Iterator<Item = Lane>,
        extent: impl Fn(Role, usize) -> Extent,
    ) -> (Vec<Lane>, [bool; Kind::COUNT]) {
        let finish = |(builder, role): (TrackBuilder, Role)| {
            builder.finish(role, |id| extent(role, id as usize))
        };
        let lanes = labels.zip(self.lanes).map(|(lane, builders)| Lane {
            tracks: (builders.into_iter().zip(self.roles).filter_map(finish)).collect(),
            ..lane
        });
        (lanes.collect(), self.kinds)
    }
}

fn thread_lanes(trace: &Trace, inks: &Inks) -> (Vec<Lane>, [bool; Kind::COUNT]) {
    let roles = [Role::Ranges, Role::Work, Role::Calls, Role::CpuAccesses];
    let mut packing = Packing::new(roles, trace.threads.len());
    let extent = |role, id: usize| match role {
        Role::Ranges => slice_extent(trace, id.into()),
        Role::Work => inks.op(trace, id.into()),
        Role::Calls => inks.call(&trace.calls.raw[id]),
        _ => host_event_extent(trace, id),
    };
    for (id, call) in trace.calls.iter().enumerate() {
        packing.push(call.thread.index(), Role::Calls, id, inks.call(call));
    }
    let mut push = |thread: ThreadId, role, id| {
        packing.push(thread.index(), role, id, extent(role, id));
    };
    for (id, range) in trace.slices.iter().enumerate() {
        push(range.thread, Role::Ranges, id);
    }
    for (id, event) in trace.host_events.iter().enumerate() {
        match event.kind {
            HostEventKind::HostFunctionBegin(op) if trace.ops[op].timing != Timing::Untimed => {
                push(event.thread, Role::Work, op.index());
            }
            HostEventKind::CpuAccess { .. } => push(event.thread, Role::CpuAccesses, id),
            _ => {}
        }
    }
    packing.finish(trace.threads.iter().map(thread_label), extent)
}

pub(super) fn host_event_extent(trace: &Trace, id: usize) -> Extent {
    let time_ns = trace.host_events[id].time_ns;
    Extent::new(time_ns, time_ns, Kind::Mark)
}

fn stream_lanes(trace: &Trace, inks: &Inks) -> (Vec<Lane>, [bool; Kind::COUNT]) {
    let roles = [Role::Work, Role::Untimed, Role::Marks];
    let mut packing = Packing::new(roles, trace.streams.len());
    for (id, op) in trace.ops.iter_enumerated() {
        let extent = inks.op(trace, id);
        packing.push(op.stream.index(), inks.role_of(op), id.index(), extent);
    }
    let labels = (trace.streams.iter()).map(|stream| stream_label(trace, stream));
    packing.finish(labels, |_, id| inks.op(trace, id.into()))
}

fn thread_label(thread: &Thread) -> Lane {
    let number = format!("thread {}", thread.os_id);
    let (title, note) = match thread.name.as_str() {
        "" => (number, String::new()),
        name => (name.into(), number),
    };
    Lane {
        process: thread.process,
        title,
        note,
        is_thread: true,
        tracks: Vec::new(),
    }
}

fn stream_label(trace: &Trace, stream: &Stream) -> Lane {
    let process = trace.contexts[stream.context].process;
    let flags = match stream.kind {
        StreamKind::Legacy => "legacy default",
        StreamKind::PerThread => "per-thread default",
        StreamKind::Blocking => "blocking",
        // An import gives this kind to every stream whose kind its file does not state.
        StreamKind::NonBlocking if !trace.capabilities(process).complete_order => "",
        StreamKind::NonBlocking => "non-blocking",
    };
    Lane {
        process,
        title: match &stream.name {
            Some(name) => format!("stream {} · {name}", stream.number),
            None => format!("stream {}", stream.number),
        },
        note: match stream.priority {
            0 => flags.into(),
            priority if flags.is_empty() => format!("priority {priority}"),
            priority => format!("{flags}, priority {priority}"),
        },
        is_thread: false,
        tracks: Vec::new(),
    }
}

pub fn process_title(trace: &Trace, process: &Process) -> String {
    let path = process.command.first().map_or("process", String::as_str);
    let program = path.rsplit('/').next().unwrap_or(path);
    let rank = process.rank.map(|rank| format!("rank {rank}"));
    let host = Some(trace.host_name(process).to_owned()).filter(|name| !name.is_empty());
    let name = format!("{program}, pid {}", process.pid);
    let parts: Vec<_> = [rank, Some(name), host].into_iter().flatten().collect();
    parts.join(" · ")
}

fn groups(trace: &Trace, lanes: &[Lane]) -> Vec<Group> {
    let threads = (trace.threads.iter_enumerated())
        .map(|(id, thread)| (thread.process, None, 0, thread_lane(id)));
    let streams = trace.streams.iter_enumerated().map(|(id, stream)| {
        let context = &trace.contexts[stream.context];
        let device = Some((trace.devices[context.device].ordinal, context.device));
        let lane = stream_lane(trace, id);
        (context.process, device, stream.number, lane)
    });
    let sorted: BTreeSet<_> = (threads.chain(streams))
        .filter(|&(.., lane)| !lanes[lane].tracks.is_empty())
        .map(|(process, device, number, lane)| {
            let rank = trace.processes[process].rank.unwrap_or(u32::MAX);
            ((rank, process, device), number, lane)
        })
        .collect();
    let sorted = Vec::from_iter(sorted);
    let groups = sorted.chunk_by(|a, b| a.0 == b.0).map(|members| {
        let (_, process, device) = members[0].0;
        let title = match device.map(|(_, id)| &trace.devices[id]) {
            Some(device) if device.name.is_empty() => format!("GPU {}", device.ordinal),
            Some(device) => format!("GPU {} · {}", device.ordinal, device.name),
            None => "Host threads".into(),
        };
        Group {
            process,
            title,
            lanes: members.iter().map(|&(.., lane)| lane).collect(),
        }
    });
    groups.collect()
}
