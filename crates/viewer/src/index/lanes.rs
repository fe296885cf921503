//! The lanes that a trace has, their names, and the groups that they form.

use super::{Role, Series, Track};
use std::collections::BTreeMap;
use streamscope_trace::names::file_name;
use streamscope_trace::{DeviceId, ProcessId, StreamId, StreamKind, ThreadId, Trace};

/// Threads come first, then streams, devices, predictions and counters.
pub type LaneId = usize;

pub fn thread_lane(thread: ThreadId) -> LaneId {
    thread.index()
}

pub fn stream_lane(trace: &Trace, stream: StreamId) -> LaneId {
    trace.threads.len() + stream.index()
}

pub fn device_lane(trace: &Trace, device: DeviceId) -> LaneId {
    trace.threads.len() + trace.streams.len() + device.index()
}

pub fn prediction_lane(trace: &Trace, process: ProcessId) -> LaneId {
    trace.threads.len() + trace.streams.len() + trace.devices.len() + process.index()
}

/// What a lane is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Thread(ThreadId),
    Stream(StreamId),
    /// Its steps and its ledger.
    Device(DeviceId),
    Prediction,
    /// An index into the timeline's counters.
    Counter(usize),
}

/// One band of the timeline.
#[derive(Debug)]
pub struct Lane {
    pub owner: Owner,
    pub process: ProcessId,
    pub group: usize,
    pub title: String,
    /// A thread's id, or a stream's flags.
    pub note: String,
    /// Those that need no analysis, top to bottom.
    pub tracks: Vec<Track>,
}

impl Lane {
    pub fn is_thread(&self) -> bool {
        matches!(self.owner, Owner::Thread(_))
    }

    pub fn track(&self, role: Role) -> Option<&Track> {
        self.tracks.iter().find(|track| track.role == role)
    }

    /// The track that says how busy the lane is.
    pub fn main_track(&self) -> Option<&Track> {
        self.track(Role::Calls).or_else(|| self.track(Role::Work))
    }
}

/// What the lanes of a group are, in the order of a process's groups.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Members {
    /// With its ordinal.
    Streams(u32, DeviceId),
    Prediction,
    Threads,
    Counters,
}

/// Lanes under one heading.
#[derive(Debug)]
pub struct Group {
    /// `None` for the lanes of all the processes that give the GPU no work.
    pub process: Option<ProcessId>,
    pub members: Members,
    pub title: String,
    pub lanes: Vec<LaneId>,
}

/// Every lane, with no tracks yet, and the groups by rank and process.
pub fn lanes_and_groups(trace: &Trace, counters: &[Series]) -> (Vec<Lane>, Vec<Group>) {
    let threads = trace.threads.keys().map(Owner::Thread);
    let owners = (threads.chain(trace.streams.keys().map(Owner::Stream)))
        .chain(trace.devices.keys().map(Owner::Device));
    let owners = owners.map(|owner| match owner {
        Owner::Thread(id) => (owner, trace.threads[id].process),
        Owner::Stream(id) => (owner, trace.process_of(id)),
        Owner::Device(id) => (owner, trace.devices[id].process),
        _ => unreachable!("these follow"),
    });
    let predictions = trace.processes.keys().map(|id| (Owner::Prediction, id));
    let plots =
        (counters.iter().enumerate()).map(|(i, series)| (Owner::Counter(i), series.process));

    // A launcher such as `torchrun` may ask about the GPUs, and is no rank for that.
    let mut uses_gpu = vec![trace.streams.is_empty(); trace.processes.len()];
    (trace.streams.keys()).for_each(|stream| uses_gpu[trace.process_of(stream).index()] = true);
    let (mut lanes, mut sorted) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (owner, process) in owners.chain(predictions).chain(plots) {
        let on = |id: DeviceId| Members::Streams(trace.devices[id].ordinal, id);
        let own = &trace.processes[process];
        let is_rank = own.capabilities.calls && uses_gpu[process.index()];
        let (members, place, (title, note)) = match owner {
            Owner::Thread(id) => {
                let is_main = trace.threads[id].os_id == own.pid;
                let place = if is_rank { 0 } else { own.pid };
                let place = 2 * i64::from(place) + i64::from(!is_main);
                (Members::Threads, place, thread_label(trace, id))
            }
            Owner::Stream(id) => {
                let stream = &trace.streams[id];
                let members = on(trace.contexts[stream.context].device);
                (members, stream.number.into(), stream_label(trace, id))
            }
            Owner::Device(id) => (on(id), -1, ("all streams".into(), String::new())),
            Owner::Prediction => (Members::Prediction, 0, ("predicted".into(), String::new())),
            Owner::Counter(i) => (
                Members::Counters,
                0,
                (counters[i].name.clone(), String::new()),
            ),
        };
        let heading = (is_rank || members == Members::Prediction).then_some(process);
        let rank = heading.and(own.rank).unwrap_or(u32::MAX);
        let key = (heading.is_none(), rank, heading, members);
        sorted.entry(key).or_default().push((place, lanes.len()));
        lanes.push(Lane {
            owner,
            process,
            group: 0,
            title,
            note,
            tracks: Vec::new(),
        });
    }
    let groups = sorted.into_iter().enumerate();
    let groups = groups.map(|(index, ((.., process, members), mut own))| {
        own.sort_unstable();
        own.iter().for_each(|&(_, lane)| lanes[lane].group = index);
        Group {
            process,
            members,
            title: match members {
                Members::Streams(ordinal, id) => match trace.devices[id].name.as_str() {
                    "" => format!("GPU {ordinal}"),
                    name => format!("GPU {ordinal} · {name}"),
                },
                Members::Prediction => "What if".into(),
                Members::Threads if process.is_none() => "Other processes".into(),
                Members::Threads => "Host threads".into(),
                Members::Counters => "Counters".into(),
            },
            lanes: own.into_iter().map(|(_, lane)| lane).collect(),
        }
    });
    let groups = groups.collect();
    (lanes, groups)
}

fn thread_label(trace: &Trace, id: ThreadId) -> (String, String) {
    let thread = &trace.threads[id];
    let process = &trace.processes[thread.process];
    let number = match thread.os_id == process.pid {
        true if !process.capabilities.calls => format!("pid {}", process.pid),
        true => format!("main thread {}", thread.os_id),
        false => format!("thread {}", thread.os_id),
    };
    match thread.name.as_str() {
        "" => (number, String::new()),
        name => (name.into(), number),
    }
}

fn stream_label(trace: &Trace, id: StreamId) -> (String, String) {
    let stream = &trace.streams[id];
    let flags = match stream.kind {
        StreamKind::Legacy => "legacy default",
        StreamKind::PerThread => "per-thread default",
        StreamKind::Blocking => "blocking",
        // An import gives this kind to every stream whose kind its file does not state.
        StreamKind::NonBlocking if !trace.capabilities(trace.process_of(id)).complete_order => "",
        StreamKind::NonBlocking => "non-blocking",
    };
    let title = match &stream.name {
        Some(name) => format!("stream {} · {name}", stream.number),
        None => format!("stream {}", stream.number),
    };
    let note = match stream.priority {
        0 => flags.into(),
        priority if flags.is_empty() => format!("priority {priority}"),
        priority => format!("{flags}, priority {priority}"),
    };
    (title, note)
}

/// `rank 3`, or `python3, pid 812` for a process that has no rank.
pub fn process_name(trace: &Trace, id: ProcessId) -> String {
    match trace.processes[id].rank {
        Some(rank) => format!("rank {rank}"),
        None => program_name(trace, id),
    }
}

/// A file that holds only device work does not say whose it is.
fn program_name(trace: &Trace, id: ProcessId) -> String {
    let process = &trace.processes[id];
    let program = process
        .command
        .first()
        .map_or("process", |path| file_name(path));
    match process.pid {
        0 => program.into(),
        pid => format!("{program}, pid {pid}"),
    }
}

/// What follows a process's name in its heading.
pub fn process_note(trace: &Trace, id: ProcessId) -> String {
    let process = &trace.processes[id];
    let program = process.rank.map(|_| program_name(trace, id));
    let host = Some(trace.host_name(process).to_owned()).filter(|name| !name.is_empty());
    Vec::from_iter(program.into_iter().chain(host)).join(" · ")
}
