//! The timeline as an SVG or PNG picture, with no display or GPU.

mod caption;
mod raster;
mod svg;

pub use crate::scene::Theme;

use crate::index::{Annotations, Model, Timeline, Topic};
use crate::inspect::Focus;
use crate::scene::{
    Arrangement, CHROME_HEIGHT, Density, DrawList, Emphasis, Layout, Overview, Palette, Scale,
    Scene, View,
};
use emath::{Rect, Vec2, pos2, vec2};
use std::ops::{Range, RangeInclusive};
use streamscope_analysis::Analysis;
use streamscope_trace::Trace;
use streamscope_trace::units::duration;

pub const WIDTHS: RangeInclusive<u32> = 480..=16_384;
/// Lanes below this are left out, and the picture says so.
const MOST_LANES_HEIGHT: f32 = 8_000.0;

/// What a picture shows, and how.
#[derive(Debug, Clone, PartialEq)]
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
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Whole,
    /// In nanoseconds from the start of the run.
    Time(Range<i64>),
    /// An index, from 0, into the analysis' findings. The picture explains it too.
    Finding(usize),
    /// Likewise, into its stalls.
    Stall(usize),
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
    let (list, size) = draw(trace, analysis, options)?;
    Ok(svg::write(&list, size))
}

pub fn png(trace: &Trace, analysis: &Analysis, options: &Options) -> Result<Vec<u8>, Error> {
    raster::png(&svg(trace, analysis, options)?).map_err(|error| Error::Render(error.to_string()))
}

fn draw(trace: &Trace, analysis: &Analysis, options: &Options) -> Result<(DrawList, Vec2), Error> {
    if !WIDTHS.contains(&options.width) {
        return Err(Error::Width(options.width));
    }
    let timeline = Timeline::new(trace);
    let model = Model {
        trace,
        timeline: &timeline,
        analysis,
        annotations: &Annotations::new(trace, &timeline, analysis),
    };
    let topic = topic(analysis, &options.scope)?;
    let focus = topic.map(|topic| Focus::new(model, topic));
    let overview = Overview::new(model);
    let view = match &options.scope {
        Scope::Time(times) if times.is_empty() => return Err(Error::EmptyRange),
        Scope::Time(times) if times.start >= timeline.end_ns || times.end <= 0 => {
            let end_ns = timeline.end_ns;
            return Err(Error::OutsideRun { end_ns });
        }
        Scope::Time(times) => View::around(times.start..times.end.min(timeline.end_ns), 0.0),
        _ => (focus.as_ref().and_then(|focus| focus.times(model)))
            .map_or(overview.whole, |times| View::around(times, 0.2)),
    };

    let (palette, width) = (Palette::new(options.theme), options.width as f32);
    let density = Density::fitting(model, 900.0);
    // The room below the last lane is for the label of a marked span.
    let lanes_height = density.total_height(model) + if focus.is_some() { 16.0 } else { 0.0 };
    let mut list = DrawList::default();
    let is_cut = lanes_height > MOST_LANES_HEIGHT;
    let top = caption::draw(model, topic, is_cut, width, &palette, &mut list);
    let height = CHROME_HEIGHT + lanes_height.min(MOST_LANES_HEIGHT);
    let whole = Rect::from_min_size(pos2(0.0, top), vec2(width, height));
    let mut arrangement = Arrangement::new(&timeline);
    if let Some(focus) = focus.as_ref().filter(|_| is_cut) {
        arrangement.pinned = focus.marked.iter().map(|m| model.lane_of(m.item)).collect();
        arrangement.pinned.sort_unstable();
        arrangement.pinned.dedup();
    }
    let layout = Layout::new(model, &arrangement, &|_| true, (whole, density), 0.0);
    let scene = Scene {
        model,
        overview: &overview,
        layout: &layout,
        scale: Scale::new(view, layout.plot_xs),
        palette: &palette,
        pixels_per_point: 1.0,
        emphasis: Emphasis {
            focus: focus.as_ref(),
            ..Emphasis::default()
        },
    };
    scene.draw(&mut list);
    Ok((list, whole.max.to_vec2()))
}

fn topic(analysis: &Analysis, scope: &Scope) -> Result<Option<Topic>, Error> {
    let (sort, index, count, topic) = match *scope {
        Scope::Whole | Scope::Time(_) => return Ok(None),
        Scope::Finding(i) => (
            "finding",
            i,
            analysis.hazards.findings.len(),
            Topic::Finding(i),
        ),
        Scope::Stall(i) => ("stall", i, analysis.waits.stalls.len(), Topic::Stall(i)),
    };
    match index < count {
        true => Ok(Some(topic)),
        false => Err(Error::NoSuch { sort, index, count }),
    }
}
