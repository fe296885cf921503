//! A predicted step, as tracks to draw under the real one.

use super::track::TrackBuilder;
use super::{Extent, Ink, Item, Kind, LaneId, Model, Role, Track, prediction_lane};
use std::collections::BTreeMap;
use std::ops::Range;
use streamscope_analysis::idle::{Original, Study, Target, Wish};
use streamscope_trace::ProcessId;
use streamscope_trace::units::shortened;

/// A span of a predicted step.
#[derive(Debug, Clone, Copy)]
pub struct Predicted {
    pub extent: Extent,
    pub role: Role,
    /// The real span. The step itself has none.
    pub original: Option<Item>,
}

/// What a step would be like if a wish came true.
#[derive(Debug)]
pub struct Prediction {
    /// `If data-loading were fixed, a step would take 12.4 ms (3.3 times as fast)`.
    pub sentence: String,
    /// The step that it stands for.
    pub real: Range<i64>,
    pub lane: LaneId,
    /// The step, then what is in it.
    pub spans: Vec<Predicted>,
    pub tracks: Vec<Track>,
}

impl Prediction {
    /// Builds the graph again, so it is work for the background. `None` if the steps hold nothing
    /// that the wish would change.
    pub fn new(model: Model, wish: Wish, process: ProcessId, near_ns: Option<i64>) -> Option<Self> {
        let (trace, pace) = (model.trace, model.analysis.pace.as_ref()?);
        let others = model.annotations.steps.of(process);
        let steps = others
            .filter(|_| process != pace.steps.process)
            .unwrap_or(model.annotations.steps.detailed(pace));
        let ask = |study: &Study| study.forecast(steps, wish, near_ns);
        let forecast = Study::of(trace, model.analysis, ask)?;

        let step = forecast.real.start..forecast.real.start + forecast.length_ns;
        let mut spans = vec![Predicted {
            extent: Extent::new(step.start, step.end, Ink::new(Kind::Step, 4)),
            role: Role::PredictedStep,
            original: None,
        }];
        // Each stream, the slices and the calls get rows of their own.
        let mut builders: BTreeMap<(Role, usize), TrackBuilder> = BTreeMap::new();
        (builders.entry((Role::PredictedStep, 0)).or_default()).push(0, spans[0].extent);
        for moved in forecast
            .spans
            .iter()
            .filter(|moved| moved.end_ns > moved.start_ns)
        {
            let (item, role, part) = match moved.original {
                Original::Op(op) => (
                    Item::Op(op),
                    Role::PredictedWork,
                    trace.ops[op].stream.index(),
                ),
                Original::Slice(slice) => (Item::Range(slice), Role::PredictedHost, 0),
                Original::Call(call) => (Item::Call(call), Role::PredictedHost, 1),
            };
            let extent = Extent::new(moved.start_ns, moved.end_ns, model.extent(item).ink);
            (builders.entry((role, part)).or_default()).push(spans.len(), extent);
            spans.push(Predicted {
                extent,
                role,
                original: Some(item),
            });
        }
        let mut tracks: Vec<Track> = Vec::new();
        for ((role, _), builder) in builders {
            let part = builder.finish(role, |id| spans[id as usize].extent)?;
            match tracks.last_mut().filter(|last| last.role == role) {
                Some(last) => last.rows.extend(part.rows),
                None => tracks.push(part),
            }
        }
        let outcome = streamscope_report::prediction(pace, "would", forecast.mean_ns);
        Some(Self {
            sentence: format!("If {}, {outcome}", condition(model, wish)),
            real: forecast.real,
            lane: prediction_lane(trace, steps.process),
            spans,
            tracks,
        })
    }
}

fn condition(model: Model, wish: Wish) -> String {
    match wish {
        Wish::Opportunity(index) => {
            let mut all = model
                .analysis
                .pace
                .iter()
                .flat_map(|pace| &pace.opportunities);
            format!(
                "{} were fixed",
                all.nth(index).map_or("", |one| one.cause.id())
            )
        }
        Wish::Faster(target, factor) => {
            let (Target::Work(name)
            | Target::Slice(name)
            | Target::Function(name)
            | Target::Call(name)) = target;
            let name = shortened(model.trace.name(name));
            match factor {
                0.0 => format!("every {name} were gone"),
                _ => format!("every {name} were {} times as fast", (1.0 / factor).round()),
            }
        }
    }
}

impl Model<'_> {
    /// What to make faster for the sake of `item`, if a replay can.
    pub fn target_of(&self, item: Item) -> Option<Target> {
        let trace = self.trace;
        self.analysis.pace.as_ref()?;
        Some(match item {
            Item::Op(op) if self.timeline.inks.role_of(&trace.ops[op]) == Role::Work => {
                Target::Work(trace.work(op).name)
            }
            Item::Call(call) => Target::Call(trace.calls[trace.outermost(call)].name),
            Item::Range(slice) => Target::Slice(trace.slices[slice].name),
            Item::Projection(i) => {
                Target::Slice(trace.slices[self.annotations.projections[i].slice].name)
            }
            Item::Sampled(i) => Target::Function(self.timeline.sampled[i].frame(trace)?.function),
            _ => return None,
        })
    }

    /// When the host began `item`, or submitted it.
    pub fn host_time_of(&self, item: Item) -> i64 {
        let on_host = match item {
            Item::Op(op) => self.trace.ops[op].call.map_or(item, Item::Call),
            Item::Projection(index) => Item::Range(self.annotations.projections[index].slice),
            _ => item,
        };
        self.extent(on_host).start_ns
    }
}
