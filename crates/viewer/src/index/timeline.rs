//! Every span of a trace, in its lane, track and row.

use super::lanes::lanes_and_groups;
use super::track::TrackBuilder;
use super::{Extent, Group, Inks, Kind, Lane, Owner, Role, Row, Sampled, Series, Track, samples};
use std::collections::HashSet;
use streamscope_trace::{HostEventKind, ProcessId, ThreadId, ThreadState, Timing, Trace};

/// It does not depend on the analysis.
#[derive(Debug)]
pub struct Timeline {
    pub inks: Inks,
    pub lanes: Vec<Lane>,
    /// By rank and process.
    pub groups: Vec<Group>,
    /// Those with calls or device work, by rank.
    pub processes: Vec<ProcessId>,
    pub sampled: Vec<Sampled>,
    pub counters: Vec<Series>,
    pub start_ns: i64,
    pub end_ns: i64,
    /// The kinds of span that there are, for the legend.
    pub kinds: [bool; Kind::COUNT],
    pub states: HashSet<ThreadState>,
}

impl Timeline {
    pub fn new(trace: &Trace) -> Self {
        let inks = Inks::new(trace);
        let (of_threads, of_streams, (sampled, charts)) = std::thread::scope(|scope| {
            let others =
                scope.spawn(|| (stream_tracks(trace, &inks), samples::charts(trace, &inks)));
            let threads = thread_tracks(trace, &inks);
            let others = others.join();
            let (streams, charts) = others.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            (threads, streams, charts)
        });
        let counters = Series::all(trace);
        let (mut lanes, groups) = lanes_and_groups(trace, &counters);
        for (lane, chart) in lanes.iter_mut().zip(charts) {
            lane.tracks = chart;
        }
        for (lane, tracks) in lanes
            .iter_mut()
            .zip(of_threads.0.into_iter().chain(of_streams.0))
        {
            lane.tracks.extend(tracks);
        }
        for lane in lanes
            .iter_mut()
            .filter(|l| matches!(l.owner, Owner::Counter(_)))
        {
            (lane.tracks).push(Track::of_rows(Role::Plot, vec![Row::default()]));
        }

        let tracks = lanes.iter().flat_map(|lane| &lane.tracks);
        let roots = tracks.flat_map(|t| &t.rows).filter_map(|row| row.root());
        let readings = [trace.counters.first(), trace.counters.last()];
        let readings = readings.into_iter().flatten().map(|r| r.time_ns);
        let times = roots
            .flat_map(|root| [root.start_ns, root.end_ns])
            .chain(readings);
        let (start_ns, end_ns) = (times.clone().min().unwrap_or(0), times.max().unwrap_or(0));
        let has_spans = |group: &&Group| group.lanes.iter().any(|&l| !lanes[l].tracks.is_empty());
        let mut processes =
            Vec::from_iter(groups.iter().filter(has_spans).filter_map(|g| g.process));
        processes.dedup();
        Self {
            inks,
            lanes,
            groups,
            processes,
            sampled,
            counters,
            start_ns,
            end_ns: end_ns.max(start_ns.saturating_add(1)),
            kinds: std::array::from_fn(|kind| of_threads.1[kind] || of_streams.1[kind]),
            states: trace.samples.iter().map(|sample| sample.state).collect(),
        }
    }

    pub fn has_several_processes(&self) -> bool {
        self.processes.len() > 1
    }
}

/// The tracks of each lane, and the kinds of span in them.
type Packed = (Vec<Vec<Track>>, [bool; Kind::COUNT]);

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

    fn finish(self, extent: impl Fn(Role, usize) -> Extent) -> Packed {
        let finish = |(builder, role): (TrackBuilder, Role)| {
            builder.finish(role, |id| extent(role, id as usize))
        };
        let lanes = (self.lanes.into_iter()).map(|builders| {
            builders
                .into_iter()
                .zip(self.roles)
                .filter_map(finish)
                .collect()
        });
        (lanes.collect(), self.kinds)
    }
}

fn thread_tracks(trace: &Trace, inks: &Inks) -> Packed {
    let roles = [
        Role::Collections,
        Role::Ranges,
        Role::Functions,
        Role::Modules,
        Role::Operators,
        Role::Work,
        Role::Calls,
        Role::CpuAccesses,
    ];
    let mut packing = Packing::new(roles, trace.threads.len());
    let extent = |role, id: usize| match role {
        Role::Work => inks.op(trace, id.into()),
        Role::Calls => inks.call(&trace.calls.raw[id]),
        Role::CpuAccesses => host_event_extent(trace, id),
        _ => inks.slice(trace, id.into()),
    };
    for (id, call) in trace.calls.iter().enumerate() {
        packing.push(call.thread.index(), Role::Calls, id, inks.call(call));
    }
    let mut push = |thread: ThreadId, role, id| {
        packing.push(thread.index(), role, id, extent(role, id));
    };
    for (id, slice) in trace.slices.iter().enumerate() {
        push(slice.thread, Role::of_slice(slice.kind), id);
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
    packing.finish(extent)
}

pub(super) fn host_event_extent(trace: &Trace, id: usize) -> Extent {
    let time_ns = trace.host_events[id].time_ns;
    Extent::new(time_ns, time_ns, Kind::Mark)
}

fn stream_tracks(trace: &Trace, inks: &Inks) -> Packed {
    let roles = [Role::Work, Role::Untimed, Role::Marks];
    let mut packing = Packing::new(roles, trace.streams.len());
    for (id, op) in trace.ops.iter_enumerated() {
        let extent = inks.op(trace, id);
        packing.push(op.stream.index(), inks.role_of(op), id.index(), extent);
    }
    packing.finish(|_, id| inks.op(trace, id.into()))
}
