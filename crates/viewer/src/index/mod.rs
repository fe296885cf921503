//! Which spans each lane holds, in which rows. Nothing here knows of pixels.

mod annotations;
mod counters;
mod ink;
mod lanes;
mod matches;
mod prediction;
mod projections;
mod quiet;
mod row;
mod samples;
mod span;
mod steps;
mod timeline;
mod track;
mod twins;
mod usage;

pub use annotations::{Annotations, Marker, Topic};
pub use counters::Series;
pub use ink::{Ink, Inks, Kind};
pub use lanes::{
    Group, Lane, LaneId, Members, Owner, device_lane, prediction_lane, process_name, process_note,
    stream_lane, thread_lane,
};
pub use matches::{Cursor, Matches};
pub use prediction::Prediction;
pub use projections::Projection;
pub use row::{Piece, Row};
pub use samples::{Sampled, all_frames, brief_frames, function_name, state_name};
pub use span::{Extent, Item, Role};
pub use steps::StepTable;
pub use timeline::Timeline;
pub use track::Track;
pub use twins::Twins;
pub use usage::{Example, Usage};

use streamscope_analysis::Analysis;
use streamscope_trace::{HostEventKind, Mode, ProcessId, StackId, Trace};

/// How many spans of a row are looked at for the next one of a name.
const MOST_PASSED: usize = 200_000;

/// A trace with all that has been worked out about it.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub trace: &'a Trace,
    pub timeline: &'a Timeline,
    pub analysis: &'a Analysis,
    pub annotations: &'a Annotations,
    pub usage: &'a Usage,
    pub prediction: Option<&'a Prediction>,
}

impl<'a> Model<'a> {
    // Inlined into a walk, where the sort of item is known, the match falls away.
    #[inline(always)]
    pub fn extent(&self, item: Item) -> Extent {
        let (trace, inks) = (self.trace, &self.timeline.inks);
        match item {
            Item::Call(call) => inks.call(&trace.calls[call]),
            Item::Op(op) => inks.op(trace, op),
            Item::Range(range) => inks.slice(trace, range),
            Item::HostEvent(event) => timeline::host_event_extent(trace, event),
            Item::Sampled(index) => self.timeline.sampled[index].extent,
            Item::Projection(index) => {
                let projection = &self.annotations.projections[index];
                let ink = inks.slice(trace, projection.slice).ink;
                Extent::new(projection.start_ns, projection.end_ns, ink)
            }
            Item::Step(index) => self.annotations.steps.spans[index].extent,
            Item::Stretch(index) => usage::extent_of(&self.usage.stretches[index].0),
            Item::Predicted(index) => self.predicted().spans[index].extent,
            Item::Wait(index) => {
                let wait = &self.analysis.waits.waits[index];
                Extent::new(wait.start_ns, wait.end_ns, Kind::Mark)
            }
            Item::PathStep(index) => {
                let step = &self.analysis.waits.critical_path.steps[index];
                Extent::new(step.start_ns, step.end_ns, Kind::Mark)
            }
        }
    }

    /// The rank that the others wait for.
    pub fn straggler(&self) -> Option<ProcessId> {
        self.annotations.straggler
    }

    fn predicted(&self) -> &'a Prediction {
        (self.prediction).expect("a predicted span is of the model's prediction")
    }

    /// Looks up the ids that a track of this role stores.
    #[inline]
    pub fn extents(self, role: Role) -> impl Fn(u32) -> Extent + Copy + 'a {
        move |id| self.extent(role.item(id))
    }

    /// The span that a wait or a step of the critical path belongs to. Others are their own.
    fn owner(&self, item: Item) -> Item {
        let waits = &self.analysis.waits;
        match item {
            Item::Wait(index) => waits.waits[index].waiter.into(),
            Item::PathStep(index) => waits.critical_path.steps[index].subject.into(),
            _ => item,
        }
    }

    pub fn lane_of(&self, item: Item) -> LaneId {
        let trace = self.trace;
        match item {
            Item::Call(call) => thread_lane(trace.calls[call].thread),
            Item::Op(op) => stream_lane(trace, trace.ops[op].stream),
            Item::Range(range) => thread_lane(trace.slices[range].thread),
            Item::HostEvent(event) => thread_lane(trace.host_events[event].thread),
            Item::Sampled(index) => thread_lane(self.timeline.sampled[index].thread),
            Item::Projection(i) => stream_lane(trace, self.annotations.projections[i].stream),
            Item::Step(index) => self.annotations.steps.spans[index].lane,
            Item::Stretch(index) => self.usage.stretches[index].1,
            Item::Predicted(_) => self.predicted().lane,
            Item::Wait(_) | Item::PathStep(_) => self.lane_of(self.owner(item)),
        }
    }

    /// The tracks that take up room in a lane, top to bottom.
    pub fn tracks(&self, lane: LaneId) -> impl Iterator<Item = &'a Track> + Clone + use<'a> {
        let annotated = self.annotations.tracks(lane).iter();
        let predicted = self.prediction.filter(|prediction| prediction.lane == lane);
        (annotated.filter(|track| !matches!(track.role, Role::Waits | Role::Path)))
            .chain(self.usage.track(lane))
            .chain(&self.timeline.lanes[lane].tracks)
            .chain(predicted.map_or(&[][..], |prediction| &prediction.tracks))
    }

    pub fn track(&self, lane: LaneId, role: Role) -> Option<&'a Track> {
        self.tracks(lane).find(|track| track.role == role)
    }

    /// The track and row of `item` in its lane. A host event may have none.
    pub fn place_of(&self, item: Item) -> Option<(Role, usize)> {
        let (role, id) = match item {
            Item::Call(call) => (Role::Calls, call.index()),
            Item::Op(op) => (self.timeline.inks.role_of(&self.trace.ops[op]), op.index()),
            Item::Range(id) => (Role::of_slice(self.trace.slices[id].kind), id.index()),
            Item::HostEvent(event) => (Role::CpuAccesses, event),
            Item::Sampled(index) => (self.timeline.sampled[index].role, index),
            Item::Projection(index) => (self.annotations.projections[index].role, index),
            Item::Step(index) => (Role::Steps, index),
            Item::Stretch(index) => (Role::Use, index),
            Item::Predicted(index) => (self.predicted().spans[index].role, index),
            Item::Wait(_) | Item::PathStep(_) => return self.place_of(self.owner(item)),
        };
        let track = self.track(self.lane_of(item), role)?;
        Some((role, track.row_of(id as u32, self.extents(role))?))
    }

    /// The next or previous span in the row of `item`.
    pub fn neighbour(&self, item: Item, forward: bool) -> Option<Item> {
        let (role, row) = self.place_of(item)?;
        let row = &self.track(self.lane_of(item), role)?.rows[row];
        let rest = row.starting_from(self.extent(item).start_ns, self.extents(role));
        let step = if forward { 1 } else { -1 };
        let position = (row.ids().len() - rest.len()).checked_add_signed(step)?;
        Some(role.item(*row.ids().get(position)?))
    }

    /// The next or previous span with the name of `item`, among the like tracks of its group.
    pub fn namesake(&self, item: Item, forward: bool) -> Option<Item> {
        let ((role, _), own_lane) = (self.place_of(item)?, self.lane_of(item));
        let (name, start_ns) = (self.name(item), self.extent(item).start_ns);
        let lanes = &self.timeline.groups[self.timeline.lanes[own_lane].group].lanes;
        let tracks = lanes.iter().filter_map(|&lane| self.track(lane, role));
        let nearest = tracks.flat_map(|track| &track.rows).filter_map(|row| {
            let later = row.starting_from(start_ns + i64::from(forward), self.extents(role));
            let earlier = &row.ids()[..row.ids().len() - later.len()];
            let is_namesake = |&&id: &&u32| self.name(role.item(id)) == name;
            match forward {
                true => later.iter().take(MOST_PASSED).find(is_namesake),
                false => earlier.iter().rev().take(MOST_PASSED).find(is_namesake),
            }
        });
        let distance = |&item: &Item| self.extent(item).start_ns.abs_diff(start_ns);
        nearest.map(|&id| role.item(id)).min_by_key(distance)
    }

    pub fn name(&self, item: Item) -> &'a str {
        let trace = self.trace;
        match item {
            Item::Call(call) => trace.name(trace.calls[call].name),
            Item::Op(op) => trace.name(trace.work(op).name),
            Item::Range(range) => trace.name(trace.slices[range].name),
            Item::HostEvent(event) => match trace.host_events[event].kind {
                HostEventKind::CpuAccess { window_ns: 1.., .. } => "CPU access noticed",
                HostEventKind::CpuAccess {
                    mode: Mode::Read, ..
                } => "CPU read",
                HostEventKind::CpuAccess { .. } => "CPU write",
                HostEventKind::Alloc(_) => "allocation",
                HostEventKind::Free(_) => "free",
                _ => "host event",
            },
            Item::Sampled(index) => {
                let sampled = &self.timeline.sampled[index];
                (sampled.frame(trace))
                    .map_or(state_name(sampled.state), |f| function_name(trace, f))
            }
            Item::Projection(i) => self.name(Item::Range(self.annotations.projections[i].slice)),
            Item::Step(index) => {
                let steps = &self.annotations.steps;
                &steps.names[steps.spans[index].number]
            }
            Item::Stretch(index) => self.usage.stretches[index].0.used.id(),
            Item::Predicted(index) => {
                let original = self.predicted().spans[index].original;
                original.map_or("predicted step", |original| self.name(original))
            }
            Item::Wait(_) | Item::PathStep(_) => self.name(self.owner(item)),
        }
    }

    pub fn stack(&self, item: Item) -> Option<StackId> {
        match self.owner(item) {
            Item::Call(call) => self.trace.calls[call].stack,
            Item::Op(op) => self.trace.ops[op].stack,
            Item::HostEvent(event) => self.trace.host_events[event].stack,
            Item::Range(id) => {
                let slices = &self.trace.slices;
                slices[slices[id].forward.unwrap_or(id)].stack
            }
            Item::Sampled(index) => self.timeline.sampled[index].stack,
            Item::Projection(i) => self.stack(Item::Range(self.annotations.projections[i].slice)),
            Item::Stretch(index) => self.usage.stretches[index].0.line,
            Item::Predicted(index) => self.stack(self.predicted().spans[index].original?),
            _ => None,
        }
    }
}
