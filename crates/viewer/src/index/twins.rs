//! Finds in one load of a run what was seen in another, where the same things have other ids.

use super::{Item, LaneId, Model, Owner};
use std::collections::HashMap;
use streamscope_trace::ProcessId;

/// Finds in a later load what the user chose in an earlier one.
pub struct Twins<'a> {
    start: Model<'a>,
    whole: Model<'a>,
    lanes: Vec<Option<LaneId>>,
    /// What to add to a time. A process that comes later in the file may have begun earlier.
    pub shift_ns: i64,
}

/// For each lane: its host and pid, its sort, and its numbers or name.
fn identities(model: Model<'_>) -> impl Iterator<Item = (&str, u32, u8, [u32; 2], &str)> {
    let trace = model.trace;
    model.timeline.lanes.iter().map(|lane| {
        let (sort, numbers, name) = match lane.owner {
            Owner::Thread(id) => (0, [trace.threads[id].os_id, 0], ""),
            Owner::Stream(id) => {
                let (stream, devices) = (&trace.streams[id], &trace.devices);
                let device = &devices[trace.contexts[stream.context].device];
                (1, [device.ordinal, stream.number], "")
            }
            Owner::Device(id) => (2, [trace.devices[id].ordinal, 0], ""),
            _ => (3, [0; 2], lane.title.as_str()),
        };
        let process = &trace.processes[lane.process];
        (trace.host_name(process), process.pid, sort, numbers, name)
    })
}

impl<'a> Twins<'a> {
    pub fn new(start: Model<'a>, whole: Model<'a>) -> Self {
        // A number that is used again later belongs to its first bearer.
        let mut lanes = HashMap::new();
        for (lane, identity) in identities(whole).enumerate() {
            lanes.entry(identity).or_insert(lane);
        }
        Self {
            start,
            whole,
            lanes: identities(start)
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
        Some(self.whole.timeline.lanes[lane].group)
    }

    pub fn process(&self, process: ProcessId) -> Option<ProcessId> {
        let lane = (self.start.timeline.lanes.iter()).position(|lane| lane.process == process)?;
        Some(self.whole.timeline.lanes[self.lane(lane)?].process)
    }

    /// `None` for work whose device time came only with the rest of the run.
    pub fn item(&self, item: Item) -> Option<Item> {
        let (start, whole) = (self.start, self.whole);
        let (lane, (role, _)) = (self.lane(start.lane_of(item))?, start.place_of(item)?);
        let start_ns = start.extent(item).start_ns.saturating_add(self.shift_ns);
        let rows = whole.track(lane, role)?.rows.iter();
        let ids = rows.filter_map(|row| row.starting_from(start_ns, whole.extents(role)).first());
        ids.map(|&id| role.item(id)).find(|&twin| {
            whole.extent(twin).start_ns == start_ns && whole.name(twin) == start.name(item)
        })
    }
}
