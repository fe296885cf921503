//! Lays a trace out as slices on tracks, for Chrome JSON and Perfetto alike.
//!
//! Nothing is gathered first: the tables are walked in order, with a little state for each track
//! and event, and one flag for each call. Only samples are first joined into spans.

mod device;
mod host;
mod lanes;
mod marks;
mod samples;
mod tracks;

pub use host::argument;

use crate::Source;
use std::io;
use streamscope_analysis::occupancy::Fits;
use tracks::Tracks;

/// Receives a timeline. Groups and tracks come before their first use, and each track's slices
/// come by start time and nest properly.
pub trait Sink {
    fn group(&mut self, group: &Group) -> io::Result<()>;
    fn track(&mut self, track: &Track) -> io::Result<()>;
    fn event(&mut self, event: &Event) -> io::Result<()>;
    /// Starts an arrow at a slice that has already been written.
    fn flow_from(&mut self, slice: Slice, flow: Flow) -> io::Result<()>;
    /// A counter of the group `pid` has this value from now on.
    fn reading(&mut self, pid: u32, name: &str, time_ns: i64, value: f64) -> io::Result<()>;
}

/// A process, or one of its GPUs.
pub struct Group<'a> {
    pub pid: u32,
    pub is_device: bool,
    pub name: &'a str,
    pub order: u32,
    pub args: &'a [Arg<'a>],
}

/// A row of slices in a group: a thread, a stream, or one beside those.
pub struct Track<'a> {
    pub id: TrackId,
    pub is_thread: bool,
    pub name: &'a str,
    pub order: u32,
    pub args: &'a [Arg<'a>],
}

/// The numbers by which both formats know a track.
#[derive(Debug, Clone, Copy)]
pub struct TrackId {
    pub pid: u32,
    pub tid: u32,
}

/// Where an event is drawn.
#[derive(Debug, Clone, Copy)]
pub struct Slice {
    pub track: TrackId,
    pub start_ns: i64,
    pub end_ns: i64,
}

/// A slice or an instant, with its words and the ends of its arrows.
pub struct Event<'a> {
    pub slice: Slice,
    pub is_instant: bool,
    pub category: &'a str,
    pub name: &'a str,
    pub args: &'a [Arg<'a>],
    pub flow_out: Option<Flow>,
    pub flows_in: &'a [Flow],
}

impl<'a> Event<'a> {
    fn span(slice: Slice, category: &'a str, name: &'a str, args: &'a [Arg<'a>]) -> Self {
        Self {
            slice,
            is_instant: false,
            category,
            name,
            args,
            flow_out: None,
            flows_in: &[],
        }
    }

    fn instant(
        track: TrackId,
        time_ns: i64,
        category: &'a str,
        name: &'a str,
        args: &'a [Arg<'a>],
    ) -> Self {
        let slice = Slice {
            track,
            start_ns: time_ns,
            end_ns: time_ns,
        };
        Self {
            is_instant: true,
            ..Self::span(slice, category, name, args)
        }
    }
}

/// Its id is unique across categories.
#[derive(Debug, Clone, Copy)]
pub struct Flow {
    pub category: &'static str,
    pub id: u64,
}

/// One without a value is left out.
pub type Arg<'a> = (&'a str, Option<Value<'a>>);

/// The value of an argument.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(untagged)]
pub enum Value<'a> {
    Flag(bool),
    Integer(i64),
    Real(f64),
    Text(&'a str),
    Extent([u32; 3]),
    Words(&'a [String]),
    Json(&'a serde_json::value::RawValue),
}

fn integer(value: impl TryInto<i64>) -> Option<Value<'static>> {
    value.try_into().ok().map(Value::Integer)
}

fn text(value: &str) -> Option<Value<'_>> {
    (!value.is_empty()).then_some(Value::Text(value))
}

fn flag(is_set: bool) -> Option<Value<'static>> {
    is_set.then_some(Value::Flag(true))
}

struct Timeline<'a, S> {
    source: Source<'a>,
    sink: &'a mut S,
    tracks: Tracks<'a>,
    fits: Fits<'a>,
    /// By call: an arrow leaves it, and has not yet arrived.
    launches: Vec<bool>,
    rows_done: usize,
}

pub fn write(source: Source, sink: &mut impl Sink) -> io::Result<()> {
    let tracks = Tracks::new(source, sink)?;
    let launches = device::launching_calls(source);
    let mut timeline = Timeline {
        source,
        sink,
        tracks,
        fits: Fits::new(source.trace),
        launches,
        rows_done: 0,
    };
    timeline.write_host()?;
    timeline.write_device()?;
    timeline.write_marks()?;
    timeline.write_samples()?;
    timeline.write_counters()?;
    (source.progress)(1.0);
    Ok(())
}

impl<S> Timeline<'_, S> {
    fn count_row(&mut self) {
        self.rows_done += 1;
        if self.rows_done.is_multiple_of(1 << 14) {
            let Source {
                trace,
                analysis,
                progress,
                ..
            } = self.source;
            let rows = trace.calls.len()
                + trace.slices.len()
                + trace.ops.len()
                + analysis.waits.waits.len();
            progress(self.rows_done as f64 / rows as f64);
        }
    }
}
