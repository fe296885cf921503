//! The timeline as an SVG or PNG picture, with no display or GPU.

mod caption;
mod raster;
mod svg;

pub use crate::scene::Theme;

use crate::index::{Annotations, Item, Model, Prediction, Timeline, Topic, Usage};
use crate::inspect::Focus;
use crate::scene::{
    Area, Arrangement, CHROME_HEIGHT, Density, DrawList, Emphasis, Layout, Overview, Palette,
    Scale, Scene, View,
};
use emath::{Rect, Vec2, pos2, vec2};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Range, RangeInclusive};
use streamscope_analysis::Analysis;
use streamscope_analysis::idle::Wish;
use streamscope_trace::Trace;
use streamscope_trace::units::duration;

pub const WIDTHS: RangeInclusive<u32> = 480..=16_384;
/// Lanes below this are left out, and the picture says so.
const MOST_LANES_HEIGHT: f32 = 8_000.0;

/// What a picture shows, and how.
#[derive(Debug, Clone, PartialEq, Hash)]
pub struct Options {
    /// In pixels, within [`WIDTHS`]. The height follows from the lanes.
    pub width: u32,
    pub theme: Theme,
    pub scope: Scope,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            width: 1600,
            theme: Theme::Light,
            scope: Scope::Whole,
        }
    }
}

/// The part of a run that a picture shows.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Scope {
    #[default]
    Whole,
    /// In nanoseconds from the start of the run.
    Time(Range<i64>),
    /// An index, from 0, into the analysis' findings. The picture explains it too.
    Finding(usize),
    /// Likewise, into its stalls.
    Stall(usize),
    /// Likewise, into its opportunities: a step that shows it, over the predicted one.
    Opportunity(usize),
    /// A typical step, or the whole of a run that has none.
    Step,
}

/// Why a picture cannot be drawn.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a picture is {least} to {most} pixels wide, not {0}", least = WIDTHS.start(), most = WIDTHS.end())]
    Width(u32),
    #[error("the time range must end after it starts")]
    EmptyRange,
    #[error("the time range lies outside the run, which ends at {}", duration(*.end_ns))]
    OutsideRun { end_ns: i64 },
    #[error("there is no {sort} {}: the trace has {count}", .index + 1)]
    NoSuch {
        sort: &'static str,
        index: usize,
        count: usize,
    },
    #[error("cannot render the picture: {0}")]
    Render(String),
}

pub fn svg(trace: &Trace, analysis: &Analysis, options: &Options) -> Result<String, Error> {
    Pictures::new(trace, analysis).svg(options)
}

pub fn png(trace: &Trace, analysis: &Analysis, options: &Options) -> Result<Vec<u8>, Error> {
    raster::png(&svg(trace, analysis, options)?).map_err(|error| Error::Render(error.to_string()))
}

/// A run that is indexed once, for any number of pictures.
pub struct Pictures<'a> {
    trace: &'a Trace,
    analysis: &'a Analysis,
    timeline: Timeline,
    annotations: Annotations,
    usage: Usage,
}

impl<'a> Pictures<'a> {
    pub fn new(trace: &'a Trace, analysis: &'a Analysis) -> Self {
        let timeline = Timeline::new(trace);
        let annotations = Annotations::new(trace, &timeline, analysis);
        Self {
            usage: Usage::new(trace, analysis, &annotations.steps),
            trace,
            analysis,
            timeline,
            annotations,
        }
    }

    /// Pictures with different options can stand in one HTML page: their ids differ.
    pub fn svg(&self, options: &Options) -> Result<String, Error> {
        let model = Model {
            trace: self.trace,
            timeline: &self.timeline,
            analysis: self.analysis,
            annotations: &self.annotations,
            usage: &self.usage,
            prediction: None,
        };
        svg_of(model, options)
    }
}

pub(crate) fn png_of(model: Model, options: &Options) -> Result<Vec<u8>, Error> {
    raster::png(&svg_of(model, options)?).map_err(|error| Error::Render(error.to_string()))
}

pub(crate) fn svg_of(model: Model, options: &Options) -> Result<String, Error> {
    if !WIDTHS.contains(&options.width) {
        return Err(Error::Width(options.width));
    }
    let topic = topic(model.analysis, &options.scope)?;
    let focus = topic.map(|topic| Focus::new(model, topic));
    let prediction = match (topic, &model.analysis.pace) {
        (Some(Topic::Opportunity(index)), Some(pace)) => {
            let near_ns = focus
                .iter()
                .flat_map(|f| &f.example)
                .map(|e| e.host.start)
                .next();
            Prediction::new(model, Wish::Opportunity(index), pace.steps.process, near_ns)
        }
        _ => None,
    };
    let prediction = prediction.as_ref().or(model.prediction);
    let (list, size) = draw(
        Model {
            prediction,
            ..model
        },
        focus.as_ref(),
        options,
    )?;
    let mut hasher = DefaultHasher::new();
    options.hash(&mut hasher);
    Ok(svg::write(&list, size, hasher.finish() as u32))
}

fn view_of(model: Model, focus: Option<&Focus>, scope: &Scope) -> Result<Option<View>, Error> {
    let (end_ns, steps) = (model.timeline.end_ns, &model.annotations.steps);
    Ok(match scope {
        Scope::Time(times) if times.is_empty() => return Err(Error::EmptyRange),
        Scope::Time(times) if times.start >= end_ns || times.end <= 0 => {
            return Err(Error::OutsideRun { end_ns });
        }
        Scope::Time(times) => Some(View::around(times.start..times.end.min(end_ns), 0.0)),
        Scope::Step => steps.times(steps.typical).map(View::of_step),
        Scope::Opportunity(_) => {
            let predicted = model.prediction.map(|prediction| prediction.real.clone());
            predicted
                .or(focus.and_then(|focus| focus.times(model)))
                .map(View::of_step)
        }
        _ => (focus.and_then(|focus| focus.times(model))).map(|times| View::around(times, 0.2)),
    })
}

fn draw(model: Model, focus: Option<&Focus>, options: &Options) -> Result<(DrawList, Vec2), Error> {
    let overview = Overview::new(model.trace, model.timeline);
    let view = view_of(model, focus, &options.scope)?.unwrap_or(overview.whole);
    let mut arrangement = Arrangement::new(model);
    let density = Density::fitting(model, &arrangement, 700.0);
    let marked = Vec::from_iter(focus.iter().flat_map(|focus| &focus.marked).map(|m| m.item));
    for &item in &marked {
        arrangement.expose(model, model.lane_of(item), model.place_of(item), density);
    }
    if let Some(prediction) = model.prediction {
        arrangement.expose(model, prediction.lane, None, density);
    }

    let (palette, width) = (Palette::new(options.theme), options.width as f32);
    // The room below the last lane is for the label of a marked span.
    let lanes_height =
        density.total_height(model, &arrangement) + if focus.is_some() { 16.0 } else { 0.0 };
    let mut list = DrawList::default();
    let is_cut = lanes_height > MOST_LANES_HEIGHT;
    let steps = &model.annotations.steps;
    let step = steps
        .span_of(model.trace, steps.typical)
        .filter(|_| options.scope == Scope::Step);
    let topic = (focus.map(|focus| focus.topic)).or(step.map(|step| Topic::Span(Item::Step(step))));
    let top = caption::draw(model, topic, is_cut, width, &palette, &mut list);
    let height = CHROME_HEIGHT + lanes_height.min(MOST_LANES_HEIGHT);
    let area = Area {
        rect: Rect::from_min_size(pos2(0.0, top), vec2(width, height)),
        density,
        is_bare: false,
    };
    if is_cut {
        arrangement.pinned = marked.iter().map(|&item| model.lane_of(item)).collect();
        arrangement.pinned.sort_unstable();
        arrangement.pinned.dedup();
    }
    let layout = Layout::new(model, &arrangement, &|_| true, area, 0.0);
    let scene = Scene {
        model,
        overview: &overview,
        layout: &layout,
        scale: Scale::new(view, layout.plot_xs),
        palette: &palette,
        pixels_per_point: 1.0,
        emphasis: Emphasis {
            focus,
            ..Emphasis::default()
        },
    };
    scene.draw(&mut list);
    Ok((list, area.rect.max.to_vec2()))
}

fn topic(analysis: &Analysis, scope: &Scope) -> Result<Option<Topic>, Error> {
    let findings = analysis.hazards.findings.len();
    let opportunities = analysis
        .pace
        .as_ref()
        .map_or(0, |pace| pace.opportunities.len());
    let (sort, index, count, topic) = match *scope {
        Scope::Whole | Scope::Time(_) | Scope::Step => return Ok(None),
        Scope::Finding(i) => ("finding", i, findings, Topic::Finding(i)),
        Scope::Stall(i) => ("stall", i, analysis.waits.stalls.len(), Topic::Stall(i)),
        Scope::Opportunity(i) => ("opportunity", i, opportunities, Topic::Opportunity(i)),
    };
    match index < count {
        true => Ok(Some(topic)),
        false => Err(Error::NoSuch { sort, index, count }),
    }
}
