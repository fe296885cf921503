//! The results of the analysis, arranged by lane.

use super::projections::project;
use super::quiet::quiet_lanes;
use super::row::RowBuilder;
use super::track::TrackBuilder;
use super::{Item, LaneId, Model, Projection, Role, StepTable, Timeline, Track, Usage};
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use streamscope_analysis::Analysis;
use streamscope_analysis::hazards::Severity;
use streamscope_report::Words;
use streamscope_trace::{ProcessId, Trace};

/// Something that the window can explain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Span(Item),
    Finding(usize),
    Stall(usize),
    Opportunity(usize),
}

/// Where a finding or stall is flagged, however far the view is zoomed out.
#[derive(Debug, Clone, Copy)]
pub struct Marker {
    pub topic: Topic,
    /// A stall has none.
    pub severity: Option<Severity>,
    pub time_ns: i64,
    pub lane: LaneId,
    /// Each topic has one primary marker, which has a flag under the ruler.
    pub is_primary: bool,
}

/// The default has nothing, and serves until the analysis is done.
#[derive(Debug, Default)]
pub struct Annotations {
    pub words: Words,
    pub projections: Vec<Projection>,
    pub steps: StepTable,
    pub(super) straggler: Option<ProcessId>,
    /// Most important first.
    pub markers: Vec<Marker>,
    /// The collectives by the time at which all ranks had arrived.
    meetings: Vec<(i64, usize)>,
    /// The time of the steady steps.
    pub steady: Option<Range<i64>>,
    /// How many rows of a track have anything in that time, where that is not all.
    steady_rows: BTreeMap<(LaneId, Role), usize>,
    /// By lane.
    quiet: Vec<bool>,
    tracks: Vec<Vec<Track>>,
}

impl Annotations {
    pub fn new(trace: &Trace, timeline: &Timeline, analysis: &Analysis) -> Self {
        let steps = StepTable::new(trace, analysis);
        Self::with(trace, timeline, analysis, steps, None)
    }

    /// For a part of `run`, whose threads and streams have the same ids. The verdicts are the run's.
    pub fn of_part(trace: &Trace, timeline: &Timeline, analysis: &Analysis, run: &Self) -> Self {
        Self::with(trace, timeline, analysis, run.steps.clone(), Some(run))
    }

    fn with(
        trace: &Trace,
        timeline: &Timeline,
        analysis: &Analysis,
        steps: StepTable,
        run: Option<&Self>,
    ) -> Self {
        let meetings = analysis.collectives.meetings.iter().enumerate();
        let mut meetings = Vec::from_iter(meetings.filter_map(|(i, m)| Some((m.met_ns?, i))));
        meetings.sort_unstable();
        let ranks = &analysis.ranks;
        let straggler = ranks.straggler.map(|row| ranks.rows[row].process);
        let paces = analysis
            .pace
            .as_ref()
            .filter(|_| run.is_none() && steps.leader().is_some());
        // The GPU's own track of steps says what their ranges would, on every stream.
        let mut projections = project(trace, &analysis.launchers);
        projections.retain(|p| p.role != Role::ProjectedRanges || !steps.is_mark(trace, p.slice));
        let mut annotations = Self {
            meetings,
            straggler: run.map_or(straggler, |run| run.straggler),
            steady: paces.map(|pace| pace.steps.extent()),
            words: Words::new(trace, analysis),
            projections,
            steps,
            ..Self::default()
        };
        let model = Model {
            trace,
            timeline,
            analysis,
            annotations: &annotations,
            usage: &Usage::default(),
            prediction: None,
        };
        let mut tracks: Vec<Vec<Track>> = timeline.lanes.iter().map(|_| Vec::new()).collect();
        let steps = (0..model.annotations.steps.spans.len()).map(|id| (Role::Steps, id));
        let projections = model.annotations.projections.iter().enumerate();
        add_packed(
            model,
            steps.chain(projections.map(|(id, p)| (p.role, id))),
            &mut tracks,
        );
        add_overlay(model, Role::Waits, analysis.waits.waits.len(), &mut tracks);
        let steps = analysis.waits.critical_path.steps.len();
        add_overlay(model, Role::Path, steps, &mut tracks);
        let steady_rows = steady_rows(model, &tracks);
        (annotations.markers, annotations.quiet) = match run {
            Some(run) => {
                let shared = trace.threads.len() + trace.streams.len();
                (
                    run.markers.clone(),
                    run.quiet.iter().copied().take(shared).collect(),
                )
            }
            None => (markers(model), quiet_lanes(model)),
        };
        (annotations.tracks, annotations.steady_rows) = (tracks, steady_rows);
        annotations
    }

    pub fn tracks(&self, lane: LaneId) -> &[Track] {
        self.tracks.get(lane).map_or(&[], Vec::as_slice)
    }

    pub fn track(&self, lane: LaneId, role: Role) -> Option<&Track> {
        self.tracks(lane).iter().find(|track| track.role == role)
    }

    /// How many rows of a lane's track the steady steps need. Start-up often nests much deeper.
    pub fn steady_rows(&self, lane: LaneId, track: &Track) -> usize {
        *(self.steady_rows.get(&(lane, track.role))).unwrap_or(&track.rows.len())
    }

    pub fn meetings_in(&self, times: RangeInclusive<i64>) -> &[(i64, usize)] {
        let before = |ns: &i64| self.meetings.partition_point(|(met_ns, _)| met_ns < ns);
        &self.meetings[before(times.start())..before(times.end())]
    }

    pub fn is_quiet(&self, lane: LaneId) -> bool {
        self.quiet.get(lane) == Some(&true)
    }
}

fn steady_rows(model: Model, annotated: &[Vec<Track>]) -> BTreeMap<(LaneId, Role), usize> {
    let mut depths = BTreeMap::new();
    let Some(times) = &model.annotations.steady else {
        return depths;
    };
    for (id, (lane, more)) in model.timeline.lanes.iter().zip(annotated).enumerate() {
        for track in lane.tracks.iter().chain(more) {
            let extents = model.extents(track.role);
            let last = track
                .rows
                .iter()
                .rposition(|row| row.reaches_into(times, extents));
            depths.insert((id, track.role), last.map_or(0, |last| last + 1));
        }
    }
    depths
}

fn add_packed(model: Model, spans: impl Iterator<Item = (Role, usize)>, tracks: &mut [Vec<Track>]) {
    let mut builders: BTreeMap<_, TrackBuilder> = BTreeMap::new();
    for (role, id) in spans {
        let item = role.item(id as u32);
        (builders.entry((model.lane_of(item), role)).or_default()).push(id, model.extent(item));
    }
    for ((lane, role), builder) in builders {
        tracks[lane].extend(builder.finish(role, model.extents(role)));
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
        lane.extend(Track::unless_empty(role, vec![row]));
    }
}

/// A note inside a library is nothing that the user can act on, so it gets no flag.
fn markers(model: Model) -> Vec<Marker> {
    let mut markers = Vec::new();
    let findings = model.analysis.hazards.findings.iter().enumerate();
    for (index, finding) in findings.filter(|(_, finding)| !finding.in_library) {
        for (from_last, &subject) in finding.at_fault.iter().rev().enumerate() {
            let item = subject.into();
            markers.push(Marker {
                topic: Topic::Finding(index),
                severity: Some(finding.severity),
                time_ns: model.extent(item).start_ns,
                lane: model.lane_of(item),
                is_primary: from_last == 0,
            });
        }
    }
    let stalls = model.analysis.waits.stalls.iter().enumerate();
    markers.extend(stalls.map(|(index, stall)| Marker {
        topic: Topic::Stall(index),
        severity: None,
        time_ns: stall.longest.start_ns,
        lane: model.lane_of(stall.longest.waiter.into()),
        is_primary: true,
    }));
    markers
}
