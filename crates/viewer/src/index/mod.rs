//! Which spans each lane holds, in which rows. Nothing here knows of pixels.

mod annotations;
mod matches;
mod row;
mod span;
mod timeline;
mod track;
mod twins;

pub use annotations::{Annotations, Marker, Topic};
pub use matches::{Cursor, Matches};
pub use row::{Piece, Row};
pub use span::{Extent, Ink, Item, Kind, Role};
pub use timeline::{LaneId, Timeline, process_title, stream_lane};
pub use track::Track;
pub use twins::Twins;

use streamscope_analysis::Analysis;
use streamscope_trace::{HostEventKind, Mode, StackId, Trace};
use timeline::thread_lane;

/// A trace with all that has been worked out about it.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub trace: &'a Trace,
    pub timeline: &'a Timeline,
    pub analysis: &'a Analysis,
    pub annotations: &'a Annotations,
}

impl<'a> Model<'a> {
    // Inlined into a walk, where the sort of item is known, the match falls away.
    #[inline(always)]
    pub fn extent(&self, item: Item) -> Extent {
        let (trace, inks) = (self.trace, &self.timeline.inks);
        match item {
            Item::Call(call) => inks.call(&trace.calls[call]),
            Item::Op(op) => inks.op(trace, op),
            Item::Range(range) => span::slice_extent(trace, range),
            Item::HostEvent(event) => timeline::host_event_extent(trace, event),
            Item::Projection(index) => {
                let projection = &self.annotations.projections[index];
                let ink = span::slice_extent(trace, projection.range).ink;
                Extent::new(projection.start_ns, projection.end_ns, ink)
            }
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
            Item::Projection(i) => stream_lane(trace, self.annotations.projections[i].stream),
            Item::Wait(_) | Item::PathStep(_) => self.lane_of(self.owner(item)),
        }
    }

    /// The tracks that take up room in a lane, top to bottom.
    pub fn tracks(&self, lane: LaneId) -> impl Iterator<Item = &'a Track> + use<'a> {
        let projections = self.annotations.track(lane, Role::Projections);
        self.timeline.lanes[lane].tracks.iter().chain(projections)
    }

    /// The track and row of `item` in its lane. A host event may have none.
    pub fn place_of(&self, item: Item) -> Option<(Role, usize)> {
        let (role, id) = match item {
            Item::Call(call) => (Role::Calls, call.index()),
            Item::Op(op) => (self.timeline.inks.role_of(&self.trace.ops[op]), op.index()),
            Item::Range(range) => (Role::Ranges, range.index()),
            Item::HostEvent(event) => (Role::CpuAccesses, event),
            Item::Projection(index) => (Role::Projections, index),
            Item::Wait(_) | Item::PathStep(_) => return self.place_of(self.owner(item)),
        };
        let track = (self.tracks(self.lane_of(item))).find(|track| track.role == role)?;
        Some((role, track.row_of(id as u32, self.extents(role))?))
    }

    /// The next or previous span in the row of `item`.
    pub fn neighbour(&self, item: Item, forward: bool) -> Option<Item> {
        let (role, row) = self.place_of(item)?;
        let mut tracks = self.tracks(self.lane_of(item));
        let row = &tracks.find(|track| track.role == role)?.rows[row];
        let rest = row.starting_from(self.extent(item).start_ns, self.extents(role));
        let step = if forward { 1 } else { -1 };
        let position = (row.ids().len() - rest.len()).checked_add_signed(step)?;
        Some(role.item(*row.ids().get(position)?))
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
            Item::Projection(i) => self.name(Item::Range(self.annotations.projections[i].range)),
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
            _ => None,
        }
    }
}
