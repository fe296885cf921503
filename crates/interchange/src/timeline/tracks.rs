//! Gives processes, GPUs, threads and streams their `pid`s and `tid`s.
//!
//! Each keeps the number that users know it by, unless that is taken: ranks on different hosts
//! may have the same pid, and every one has a GPU 0.

use super::lanes::Lanes;
use super::{Arg, Group, Sink, Slice, Track, TrackId, Value, integer, text};
use crate::source::{Owner, Place};
use crate::{Source, dialect};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;
use streamscope_trace::{ContextId, DeviceId, ProcessId, StreamId, Table};

/// Linux gives out no id this large.
const FIRST_SPARE_ID: u32 = 1 << 22;
/// How many tracks of one thread or stream sort beside it.
const TRACKS_PER_OWNER: u32 = 64;

/// What a track of a thread or stream holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Content {
    Spans,
    Stalls,
    Samples,
}

/// The tracks that have been written so far. Each is announced when it is first used.
pub struct Tracks<'a> {
    source: Source<'a>,
    process_pids: Table<ProcessId, u32>,
    device_pids: Table<DeviceId, u32>,
    lanes: FxHashMap<(Owner, Content), Lanes>,
    ids: FxHashMap<(Owner, Content, usize), TrackId>,
    sync_tracks: FxHashMap<u32, TrackId>,
    /// Each with its scope: a GPU's `pid`, or `None` for the host, whose tids are all distinct.
    tids: Numbers<Option<u32>>,
}

#[derive(Default)]
struct Numbers<Scope> {
    taken: FxHashSet<(Scope, u32)>,
    spares: u32,
}

impl<Scope: Copy + Eq + std::hash::Hash> Numbers<Scope> {
    fn claim(&mut self, scope: Scope, wanted: Option<u32>) -> u32 {
        let free = wanted.filter(|&id| id < FIRST_SPARE_ID && self.taken.insert((scope, id)));
        free.unwrap_or_else(|| {
            self.spares += 1;
            FIRST_SPARE_ID + self.spares
        })
    }
}

impl<'a> Tracks<'a> {
    pub fn new(source: Source<'a>, sink: &mut impl Sink) -> io::Result<Self> {
        let trace = source.trace;
        let mut pids = Numbers::default();
        let mut claim =
            |process, wanted| pids.claim((), source.has_process(process).then_some(wanted));
        let processes = trace.processes.iter_enumerated();
        let tracks = Self {
            source,
            process_pids: processes
                .map(|(id, process)| claim(id, process.pid))
                .collect(),
            device_pids: trace
                .devices
                .iter()
                .map(|device| claim(device.process, device.ordinal))
                .collect(),
            lanes: FxHashMap::default(),
            ids: FxHashMap::default(),
            sync_tracks: FxHashMap::default(),
            tids: Numbers::default(),
        };
        tracks.write_groups(sink)?;
        Ok(tracks)
    }

    fn write_groups(&self, sink: &mut impl Sink) -> io::Result<()> {
        let trace = self.source.trace;
        let of_rank = |process: ProcessId| {
            trace.processes[process]
                .rank
                .map_or_else(String::new, |rank| format!(" (rank {rank})"))
        };
        for (id, process) in trace.processes.iter_enumerated() {
            if !self.source.has_process(id) {
                continue;
            }
            let program = process
                .command
                .first()
                .and_then(|path| path.rsplit('/').next());
            sink.group(&Group {
                pid: self.process_pids[id],
                is_device: false,
                name: &format!("{}{}", program.unwrap_or("process"), of_rank(id)),
                order: 2 * id.index() as u32,
                args: &[
                    ("os id", integer(process.pid)),
                    ("host", text(trace.host_name(process))),
                    ("rank", process.rank.and_then(integer)),
                    ("command", Some(Value::Words(&process.command))),
                ],
            })?;
        }
        for (id, device) in trace.devices.iter_enumerated() {
            if !self.source.has_process(device.process) {
                continue;
            }
            sink.group(&Group {
                pid: self.device_pids[id],
                is_device: true,
                name: &format!("GPU {}{}", device.ordinal, of_rank(device.process)),
                order: 2 * device.process.index() as u32 + 1,
                args: &[
                    ("device name", text(&device.name)),
                    ("used by", integer(self.process_pids[device.process])),
                ],
            })?;
        }
        Ok(())
    }

    pub fn pid(&self, process: ProcessId) -> u32 {
        self.process_pids[process]
    }

    fn device_pid(&self, context: ContextId) -> u32 {
        self.device_pids[self.source.trace.contexts[context].device]
    }

    /// Finds a lane on which the span breaks no nesting.
    pub fn place(
        &mut self,
        sink: &mut impl Sink,
        place: Place,
        content: Content,
    ) -> io::Result<Slice> {
        let Place {
            owner,
            start_ns,
            end_ns,
        } = place;
        let lanes = self.lanes.entry((owner, content)).or_default();
        let lane = match (owner, content) {
            (Owner::Thread(_), Content::Spans | Content::Samples) => {
                lanes.place_nested(start_ns, end_ns)
            }
            _ => lanes.place_flat(start_ns, end_ns),
        };
        let track = self.track(sink, owner, content, lane)?;
        Ok(Slice {
            track,
            start_ns,
            end_ns,
        })
    }

    pub fn main(&mut self, sink: &mut impl Sink, owner: Owner) -> io::Result<TrackId> {
        self.track(sink, owner, Content::Spans, 0)
    }

    /// For the syncs of a GPU that name no stream.
    pub fn device_syncs(
        &mut self,
        sink: &mut impl Sink,
        context: ContextId,
    ) -> io::Result<TrackId> {
        let pid = self.device_pid(context);
        if let Some(&id) = self.sync_tracks.get(&pid) {
            return Ok(id);
        }
        let id = TrackId {
            pid,
            tid: self.tids.claim(Some(pid), None),
        };
        sink.track(&Track {
            id,
            is_thread: false,
            name: "syncs",
            order: i32::MAX as u32,
            args: &[],
        })?;
        self.sync_tracks.insert(pid, id);
        Ok(id)
    }

    fn track(
        &mut self,
        sink: &mut impl Sink,
        owner: Owner,
        content: Content,
        lane: usize,
    ) -> io::Result<TrackId> {
        if let Some(&id) = self.ids.get(&(owner, content, lane)) {
            return Ok(id);
        }
        let trace = self.source.trace;
        let is_main = content == Content::Spans && lane == 0;
        let (pid, number, label, position) = match owner {
            Owner::Thread(id) => {
                let thread = &trace.threads[id];
                (
                    self.process_pids[thread.process],
                    thread.os_id,
                    thread.name.as_str(),
                    id.index(),
                )
            }
            Owner::Stream(id) => {
                let stream = &trace.streams[id];
                let label = stream.name.as_deref().unwrap_or_default();
                (
                    self.device_pid(stream.context),
                    stream.number,
                    label,
                    id.index(),
                )
            }
        };
        let (noun, scope, args) = match owner {
            Owner::Stream(stream) if is_main => {
                ("stream", Some(pid), stream_args(self.source, stream))
            }
            Owner::Stream(_) => ("stream", Some(pid), Vec::new()),
            Owner::Thread(_) if is_main => ("thread", None, vec![("os id", integer(number))]),
            Owner::Thread(_) => (
                "thread",
                None,
                vec![("lane of", integer(self.main(sink, owner)?.tid))],
            ),
        };
        let mut name = format!("{noun} {number}");
        if !label.is_empty() {
            name += &format!(" ({label})");
        }
        name += match content {
            Content::Stalls => ", stalls",
            Content::Samples => ", samples",
            Content::Spans if lane > 0 => ", overlapping",
            Content::Spans => "",
        };
        let half = TRACKS_PER_OWNER / 2;
        let beside = (lane as u32).min(half - 1) + u32::from(content != Content::Spans) * half;
        let id = TrackId {
            pid,
            tid: self.tids.claim(scope, is_main.then_some(number)),
        };
        sink.track(&Track {
            id,
            is_thread: is_main && scope.is_none(),
            name: &name,
            order: (position as u32).saturating_mul(TRACKS_PER_OWNER) + beside,
            args: &args,
        })?;
        self.ids.insert((owner, content, lane), id);
        Ok(id)
    }
}

pub fn context_args(source: Source, context: ContextId) -> [Arg<'static>; 2] {
    let device = &source.trace.devices[source.trace.contexts[context].device];
    [
        ("device", integer(device.ordinal)),
        ("context", integer(context.index() + 1)),
    ]
}

fn stream_args(source: Source<'_>, id: StreamId) -> Vec<Arg<'_>> {
    let stream = &source.trace.streams[id];
    let mut args = context_args(source, stream.context).to_vec();
    args.extend([
        ("stream", integer(stream.number)),
        ("stream kind", text(dialect::stream_kind_name(stream.kind))),
        ("stream name", stream.name.as_deref().and_then(text)),
    ]);
    args
}
