//! Finds in a whole run what was seen in its start, where the same things have other ids.

use super::{Item, LaneId, Model};
use std::collections::HashMap;
use streamscope_trace::{ProcessId, Trace};

/// Finds in the whole run what the user chose while only its start was loaded.
pub struct Twins<'a> {
    start: Model<'a>,
    whole: Model<'a>,
    lanes: Vec<Option<LaneId>>,
    /// What to add to a time. A process that comes later in the file may have begun earlier.
    pub shift_ns: i64,
}

/// For each lane: its host and pid, its GPU if it is a stream, and its number.
fn identities(trace: &Trace) -> impl Iterator<Item = (&str, u32, Option<u32>, u32)> {
    let threads = (trace.threads.iter()).map(|thread| (thread.process, None, thread.os_id));
    let streams = trace.streams.iter().map(|stream| {
        let context = &trace.contexts[stream.context];
        let device = trace.devices[context.device].ordinal;
        (context.process, Some(device), stream.number)
    });
    threads.chain(streams).map(|(process, device, number)| {
        let process = &trace.processes[process];
        (trace.host_name(process), process.pid, device, number)
    })
}

impl<'a> Twins<'a> {
    pub fn new(start: Model<'a>, whole: Model<'a>) -> Self {
        // A number that is used again later belongs to its first bearer.
        let mut lanes = HashMap::new();
        for (lane, identity) in identities(whole.trace).enumerate() {
            lanes.entry(identity).or_insert(lane);
        }
        Self {
            start,
            whole,
            lanes: identities(start.trace)
                .map(|identity| lanes.remove(&identity))
                .collect(),
            shift_ns: start
                .trace
                .run
                .unix_ns
                .saturating_sub(whole.trace.run.unix_ns),
        }
    }

    pub fn lane(&self, lane: LaneId) -> Option<LaneId> {
        self.lanes[lane]
    }

    pub fn group(&self, group: usize) -> Option<usize> {
        let lane = self.lane(self.start.timeline.groups[group].lanes[0])?;
        (self.whole.timeline.groups.iter()).position(|group| group.lanes.contains(&lane))
    }

    pub fn process(&self, process: ProcessId) -> Option<ProcessId> {
        let group = (self.start.timeline.groups.iter()).position(|g| g.process == process)?;
        Some(self.whole.timeline.groups[self.group(group)?].process)
    }

    /// `None` for work whose device time came only with the rest of the run.
    pub fn item(&self, item: Item) -> Option<Item> {
        let (start, whole) = (self.start, self.whole);
        let (lane, (role, _)) = (self.lane(start.lane_of(item))?, start.place_of(item)?);
        let start_ns = start.extent(item).start_ns.saturating_add(self.shift_ns);
        let rows = whole
            .tracks(lane)
            .find(|track| track.role == role)?
            .rows
            .iter();
        let ids = rows.filter_map(|row| row.starting_from(start_ns, whole.extents(role)).first());
        ids.map(|&id| role.item(id)).find(|&twin| {
            whole.extent(twin).start_ns == start_ns && whole.name(twin) == start.name(item)
        })
    }
}
