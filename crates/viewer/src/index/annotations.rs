//! The results of the analysis, arranged by lane.

use super::row::RowBuilder;
use super::timeline::stream_lane;
use super::track::TrackBuilder;
use super::{Item, LaneId, Model, Role, Timeline, Track};
use streamscope_analysis::Analysis;
use streamscope_analysis::stats::{ProjectedRange, project_ranges};
use streamscope_report::Words;
use streamscope_trace::Trace;

/// Something that the window can explain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Span(Item),
    Finding(usize),
    Stall(usize),
}

/// Where a finding or stall is flagged, however far the view is zoomed out.
#[derive(Debug, Clone, Copy)]
pub struct Marker {
    pub topic: Topic,
    pub time_ns: i64,
    pub lane: LaneId,
    /// Each topic has one primary marker, which has a flag under the ruler.
    pub is_primary: bool,
}

/// The default has nothing, and serves until the analysis is done.
#[derive(Debug, Default)]
pub struct Annotations {
    pub words: Words,
    pub projections: Vec<ProjectedRange>,
    /// Most important first.
    pub markers: Vec<Marker>,
    tracks: Vec<Vec<Track>>,
}

impl Annotations {
    pub fn new(trace: &Trace, timeline: &Timeline, analysis: &Analysis) -> Self {
        let mut annotations = Self {
            words: Words::new(trace, analysis),
            projections: project_ranges(trace),
            ..Self::default()
        };
        let model = Model {
            trace,
            timeline,
            analysis,
            annotations: &annotations,
        };
        let mut tracks: Vec<Vec<Track>> = timeline.lanes.iter().map(|_| Vec::new()).collect();
        add_projections(model, &mut tracks);
        add_overlay(model, Role::Waits, analysis.waits.waits.len(), &mut tracks);
        let steps = analysis.waits.critical_path.steps.len();
        add_overlay(model, Role::Path, steps, &mut tracks);
        annotations.markers = markers(model);
        annotations.tracks = tracks;
        annotations
    }

    pub fn track(&self, lane: LaneId, role: Role) -> Option<&Track> {
        let tracks = self.tracks.get(lane)?;
        tracks.iter().find(|track| track.role == role)
    }
}

fn add_projections(model: Model, tracks: &mut [Vec<Track>]) {
    let mut builders: Vec<_> = tracks.iter().map(|_| TrackBuilder::default()).collect();
    for (id, projection) in model.annotations.projections.iter().enumerate() {
        let extent = model.extent(Item::Projection(id));
        builders[stream_lane(model.trace, projection.stream)].push(id, extent);
    }
    for (lane, builder) in tracks.iter_mut().zip(builders) {
        lane.extend(builder.finish(Role::Projections, model.extents(Role::Projections)));
    }
}

/// An overlay is one row, drawn over a lane's own.
fn add_overlay(model: Model, role: Role, count: usize, tracks: &mut [Vec<Track>]) {
    let extent = model.extents(role);
    let mut by_lane = vec![Vec::new(); tracks.len()];
    for id in 0..count as u32 {
        by_lane[model.lane_of(role.item(id))].push(id);
    }
    for (lane, mut ids) in tracks.iter_mut().zip(by_lane) {
        ids.sort_by_key(|&id| extent(id).start_ns);
        let mut row = RowBuilder::default();
        ids.iter().for_each(|&id| row.push(id, extent(id)));
        lane.extend((!ids.is_empty()).then(|| Track::of_rows(role, vec![row.finish()])));
    }
}

fn markers(model: Model) -> Vec<Marker> {
    let mut markers = Vec::new();
    for (index, finding) in model.analysis.hazards.findings.iter().enumerate() {
        for (from_last, &subject) in finding.at_fault.iter().rev().enumerate() {
            let item = subject.into();
            markers.push(Marker {
                topic: Topic::Finding(index),
                time_ns: model.extent(item).start_ns,
                lane: model.lane_of(item),
                is_primary: from_last == 0,
            });
        }
    }
    let stalls = model.analysis.waits.stalls.iter().enumerate();
    markers.extend(stalls.map(|(index, stall)| Marker {
        topic: Topic::Stall(index),
        time_ns: stall.longest.start_ns,
        lane: model.lane_of(stall.longest.waiter.into()),
        is_primary: true,
    }));
    markers
}
