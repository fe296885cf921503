//! Turns `.sscope` files into a [`Trace`].
//!
//! Worker threads decode chunks into [`batch::Batch`]es, each sorted by time. One thread merges
//! them ([`timeline`]) and replays every process's calls in the order in which they began
//! ([`process`]), so rows are written once, in their final place. Memory holds the model and only
//! those batches that a later chunk could still add an earlier call to.
//!
//! A [`Recording`] gives the same loader only the batches of some windows of time.

mod batch;
mod budget;
mod clock;
mod gpu_states;
mod layout;
mod process;
mod reader;
mod recording;
mod samples;
mod survey;
mod symbols;
mod timeline;
mod workers;

pub use process::fact_time_ns;
pub use recording::{Closeup, Recording, Storage, View};
pub use survey::{ModuleAddresses, Survey};

use crate::*;
use batch::Batch;
use budget::{Budget, MAX_ROWS};
use clock::Clock;
use layout::{Layout, Source};
use process::ProcessLoader;
use streamscope_format::{HeaderError, Record};
use timeline::Timeline;

const NEWER_RECORDS: &str = "the trace has records that only a newer streamscope reads";

/// Why a file is refused. Damage is no reason.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum LoadError {
    #[error(transparent)]
    Header(#[from] HeaderError),
    #[error(
        "its chunks claim to hold {claimed} bytes, and a file of this size may hold {limit}: it is no genuine recording"
    )]
    Inflated { claimed: u64, limit: u64 },
    #[error(
        "its graph launches come to more than {limit} operations: record a shorter part of the run"
    )]
    TooManyGraphOps { limit: u64 },
    #[error("it has more than {MAX_ROWS} calls or operations: record a shorter part of the run")]
    TooManyRows,
    #[error("{0}")]
    Unreadable(String),
}

impl From<LoadError> for std::io::Error {
    fn from(error: LoadError) -> Self {
        Self::other(error)
    }
}

/// A file whose chunks have been found and checked, and not yet decoded.
pub struct TraceFile<'a>(Layout<'a>);

impl<'a> TraceFile<'a> {
    /// Any prefix of a trace that includes the header will do, and damage is stepped over.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, LoadError> {
        Layout::parse(bytes).map(Self)
    }

    /// Whether symbols or source lines have been added to the file.
    pub fn has_symbols(&self) -> bool {
        !self.0.symbols.is_empty()
    }

    /// What there is to symbolise. It decodes the file and builds no model.
    pub fn survey(&self) -> Survey {
        Survey::of(&self.0)
    }

    /// Takes `Symbols` and `Source` records as though the file held them.
    pub fn add_symbols(&mut self, records: Vec<Record>) {
        records.into_iter().for_each(|r| self.0.add_run_record(r));
    }
}

/// Loads one file.
pub fn load(bytes: &[u8]) -> Result<Trace, LoadError> {
    load_all(&[TraceFile::parse(bytes)?], &|_| {})
}

/// Loads files onto one timeline, with processes in order of rank. `progress` hears the share
/// done, from 0 to 1.
pub fn load_all(files: &[TraceFile], progress: &dyn Fn(f64)) -> Result<Trace, LoadError> {
    let layouts: Vec<_> = files.iter().map(|file| &file.0).collect();
    let mut pace = Pace::Streaming;
    loop {
        match Loader::new(&layouts).run(pace, progress)? {
            Some(trace) => return Ok(trace),
            None => pace = Pace::AllAtOnce,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Pace {
    /// Replays as far as the checkpoints allow after each chunk.
    Streaming,
    /// For a file with a call that began before a checkpoint which did not mention it.
    AllAtOnce,
    /// Replays each process once it has all of its chunks, and sorts the rows at the end. With
    /// hundreds of processes that is quicker than going back and forth between them.
    ByProcess,
}

struct Loader<'a> {
    files: &'a [&'a Layout<'a>],
    trace: Builder,
    processes: Table<ProcessId, ProcessLoader<'a>>,
    sampled: Vec<((&'a Layout<'a>, &'a Source<'a>), Clock)>,
    timeline: Timeline,
}

impl<'a> Loader<'a> {
    fn new(files: &'a [&'a Layout<'a>]) -> Self {
        let mut trace = Builder::new(describe_run(files));
        let clocks = clock::line_up(&mut trace, files);
        let sources = files
            .iter()
            .flat_map(|&file| file.sources().map(move |source| (file, source)));
        let (sampled, mut sources): (Vec<_>, Vec<_>) =
            (sources.zip(clocks)).partition(|((_, source), _)| source.is_sampled);
        sources.sort_by_key(|((_, source), clock)| {
            let rank = source.process.as_ref().and_then(|process| process.rank);
            (rank.is_none(), rank, clock.at(source.first_ns))
        });
        let processes = sources
            .into_iter()
            .map(|((file, source), clock)| ProcessLoader::new(&mut trace, file, source, clock))
            .collect();
        Self {
            files,
            trace,
            processes,
            sampled,
            timeline: Timeline::default(),
        }
    }

    /// `None` when streaming has run ahead of a call.
    fn run(mut self, pace: Pace, progress: &dyn Fn(f64)) -> Result<Option<Trace>, LoadError> {
        let mut budget = Budget::new(self.files.iter().map(|file| file.bytes as u64).sum());
        let mut chunks = Vec::new();
        for (id, process) in self.processes.iter_enumerated() {
            let of_process = process.source.chunks.iter();
            chunks.extend(of_process.map(|chunk| (id, chunk)));
            self.timeline.expect(id, process.horizon_ns());
        }
        // Files of one run advance at about the same rate.
        chunks.sort_by(|(_, a), (_, b)| a.place.total_cmp(&b.place));

        let stored = Vec::from_iter(chunks.iter().filter_map(|(_, entry)| entry.stored()));
        workers::in_order(
            &stored,
            |chunk| Batch::decode(chunk),
            |decoded| {
                for (done, &(id, chunk)) in chunks.iter().enumerate() {
                    let batch = (chunk.stored().and_then(|_| decoded.next()))
                        .unwrap_or_else(|| chunk.batch());
                    let process = &mut self.processes[id];
                    let steps = process.receive(&mut self.trace, chunk, batch);
                    budget.spend(id, &steps)?;
                    let is_in_time = self.timeline.add(id, process.clock, steps);
                    let horizon_ns = process.horizon_ns();
                    self.timeline.expect(id, horizon_ns);
                    match pace {
                        Pace::Streaming if !is_in_time => return Ok(None),
                        Pace::Streaming => self.replay(self.timeline.horizon_ns()),
                        Pace::ByProcess if horizon_ns == i64::MAX => self.replay(i64::MAX),
                        Pace::ByProcess | Pace::AllAtOnce => {}
                    }
                    progress(done as f64 / chunks.len() as f64);
                }
                self.replay(i64::MAX);
                progress(1.0);
                Ok(Some(self.finish()))
            },
        )
    }

    fn replay(&mut self, horizon_ns: i64) {
        self.timeline.advance(horizon_ns, |id, steps, until_ns| {
            self.processes[id].replay(&mut self.trace, steps, until_ns);
        });
    }

    fn finish(self) -> Trace {
        let mut trace = self.trace;
        let watched = self.processes.iter().map(ProcessLoader::watched).collect();
        gpu_states::add(&mut trace, &watched);
        let mut recorded = samples::Recorded::default();
        for (id, process) in self.processes.into_iter_enumerated() {
            recorded.add_process(&trace, id, process.life());
            process.finish(&mut trace);
        }
        recorded.add_threads(&trace);
        for ((file, source), clock) in self.sampled {
            samples::add(&mut trace, &recorded, file, source, clock);
        }
        for file in self.files {
            trace.losses.damaged_bytes += file.damaged_bytes;
            let never_began = file.processes.is_empty() && file.ending.is_none();
            trace.losses.truncated |= file.is_cut || never_began;
            file.symbols.add_sources_to(&mut trace);
        }
        trace.find_windows();
        trace.finish()
    }
}

fn describe_run(files: &[&Layout]) -> Run {
    let command = files.iter().find(|file| !file.command.is_empty());
    Run {
        command: command.map(|file| file.command.clone()).unwrap_or_default(),
        ending: crate::build::worst_ending(files.iter().map(|file| file.ending)),
        capabilities: files
            .first()
            .map_or_else(Default::default, |file| file.capabilities(None)),
        unix_ns: 0,
        notices: files.iter().flat_map(|file| file.notices.clone()).collect(),
    }
}
