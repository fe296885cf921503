//! Who wrote which chunks of a file, and what was said of the run as a whole.

use super::LoadError;
use super::batch::Batch;
use super::process::{StandIn, fact_time_ns};
use super::reader::{CallStep, Visitor, read};
use super::symbols::Symbols;
use crate::{Capabilities, Ending, Notice};
use indexmap::IndexMap;
use std::sync::{Arc, Mutex};
use streamscope_format::{BackEnd, Chunk, ChunkKind, Chunks, FileHeader, Process, Record};

/// Chunks may decompress to this many bytes, plus some for each byte of the file.
const INFLATION_ALLOWANCE: u64 = 128 << 20;
const MAX_INFLATION: u64 = 1024;

pub fn check_inflation(claimed: u64, file_bytes: u64) -> Result<(), LoadError> {
    let limit = INFLATION_ALLOWANCE + MAX_INFLATION * file_bytes;
    match claimed > limit {
        true => Err(LoadError::Inflated { claimed, limit }),
        false => Ok(()),
    }
}

/// A chunk of records, and where it stands among the others.
#[derive(Clone)]
pub struct Entry<'a> {
    pub content: Content<'a>,
    /// A chunk of the same source is missing just before it.
    pub follows_loss: bool,
    /// How far into the file it lies, from 0 to 1.
    pub place: f64,
}

/// The records of an [`Entry`].
#[derive(Clone)]
pub enum Content<'a> {
    Stored(Chunk<'a>),
    /// They were picked for a window, and can be taken once.
    Picked(Arc<Mutex<Batch>>),
}

impl Entry<'_> {
    pub fn batch(&self) -> Batch {
        match &self.content {
            Content::Stored(chunk) => Batch::decode(chunk),
            Content::Picked(batch) => std::mem::take(&mut batch.lock().expect("no panic with it")),
        }
    }

    pub fn checkpoint_ns(&self) -> Option<i64> {
        match &self.content {
            Content::Stored(chunk) => Batch::unsorted(chunk).checkpoint_ns,
            Content::Picked(batch) => batch.lock().expect("no panic with it").checkpoint_ns,
        }
    }

    pub fn stored(&self) -> Option<&Chunk<'_>> {
        match &self.content {
            Content::Stored(chunk) => Some(chunk),
            Content::Picked(_) => None,
        }
    }
}

/// The chunks of one process image.
#[derive(Clone)]
pub struct Source<'a> {
    pub chunks: Vec<Entry<'a>>,
    pub is_sampled: bool,
    /// What is drawn in place of its calls and operations, in an outline of the run.
    pub stand_ins: Vec<StandIn>,
    /// Missing when the first chunk was lost.
    pub process: Option<Process>,
    /// The earliest time in the first chunk. Calls may begin before the recorder does.
    pub first_ns: i64,
}

/// A file's chunks by writer, and what the launcher wrote.
#[derive(Clone, Default)]
pub struct Layout<'a> {
    pub bytes: usize,
    pub processes: Vec<Source<'a>>,
    /// What the sampler saw of these processes and of others.
    pub sampled: Vec<Source<'a>>,
    pub damaged_bytes: u64,
    pub is_cut: bool,
    is_checked: bool,
    pub command: Vec<String>,
    pub ending: Option<Ending>,
    pub notices: Vec<Notice>,
    /// By time.
    pub gpu_states: Vec<streamscope_format::GpuState>,
    pub symbols: Arc<Symbols>,
    /// The file itself has them, as opposed to the machine that opens it.
    holds_symbols: bool,
}

#[derive(Default)]
struct Found<'a> {
    chunks: Vec<Entry<'a>>,
    sequence: Sequence,
}

/// How far the chunks of one source have come.
#[derive(Default)]
pub struct Sequence {
    next: u64,
    has_hole: bool,
}

impl<'a> Layout<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, LoadError> {
        FileHeader::parse(bytes)?;
        let mut layout = Self {
            bytes: bytes.len(),
            ..Self::default()
        };
        let sources = layout.find_chunks(&bytes[FileHeader::BYTES..]);

        let chunks = sources.values().flat_map(|found| &found.chunks);
        let claimed = chunks.filter_map(Entry::stored).map(|c| c.raw_len as u64);
        check_inflation(claimed.sum(), bytes.len() as u64)?;

        for found in sources.into_values() {
            layout.add_source(found.chunks);
        }
        layout.settle();
        Ok(layout)
    }

    /// Notes what follows from all that the file itself says.
    pub fn settle(&mut self) {
        let is_checked = |process: &Process| process.back_end == BackEnd::Sanitizer;
        let has_checked = (self.sources()).any(|s| s.process.as_ref().is_some_and(is_checked));
        self.is_checked |= has_checked;
        self.holds_symbols = !self.symbols.is_empty() && !self.is_cut;
    }

    pub fn push(&mut self, source: Source<'a>) {
        match source.is_sampled {
            true => self.sampled.push(source),
            false => self.processes.push(source),
        }
    }

    /// A process whose description was lost is taken to be like the rest of its file.
    pub fn capabilities(&self, process: Option<&Process>) -> Capabilities {
        let is_checked = process.map_or(self.is_checked, |p| p.back_end == BackEnd::Sanitizer);
        Capabilities {
            symbols: self.holds_symbols,
            ..if is_checked {
                Capabilities::CHECKED
            } else {
                Capabilities::RECORDED
            }
        }
    }

    pub fn first_process(&self) -> Option<&Process> {
        self.sources().find_map(|s| s.process.as_ref())
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source<'a>> {
        self.processes.iter().chain(&self.sampled)
    }

    pub fn sources_mut(&mut self) -> impl Iterator<Item = &mut Source<'a>> {
        self.processes.iter_mut().chain(&mut self.sampled)
    }

    fn find_chunks(&mut self, bytes: &'a [u8]) -> IndexMap<u64, Found<'a>> {
        let mut sources = IndexMap::<u64, Found>::new();
        let mut passed = 0;
        for item in Chunks::new(bytes) {
            match item {
                Err(damage) if damage.is_tail => self.is_cut = true,
                Err(damage) => self.damaged_bytes += damage.bytes as u64,
                Ok(chunk) => {
                    passed += chunk.body.len();
                    let found = sources.entry(chunk.source).or_default();
                    found.add(chunk, passed as f64 / bytes.len() as f64);
                }
            }
        }
        sources
    }

    /// A source is a process unless it has only what the launcher writes.
    fn add_source(&mut self, chunks: Vec<Entry<'a>>) {
        for (index, entry) in chunks.iter().enumerate() {
            let Some(chunk) = entry.stored() else {
                continue;
            };
            let mut opening = Opening::default();
            let is_malformed = read(chunk, &mut opening).is_malformed;
            let Opening {
                process,
                first_ns,
                of_run,
            } = opening;
            of_run.into_iter().for_each(|r| self.add_run_record(r));
            if let Some(first_ns) = first_ns {
                let is_sampled = chunk.kind == ChunkKind::SAMPLES;
                let mut chunks = chunks;
                chunks.drain(..index);
                chunks[0].follows_loss |= index > 0;
                return self.push(Source {
                    chunks,
                    is_sampled,
                    stand_ins: Vec::new(),
                    process,
                    first_ns,
                });
            }
            if is_malformed {
                self.damaged_bytes += chunk.body.len() as u64;
            }
        }
    }

    pub fn add_run_record(&mut self, record: Record) {
        match record {
            Record::Run { command, back_end } => {
                self.command = command;
                self.is_checked |= back_end == BackEnd::Sanitizer;
            }
            Record::RunEnd { ending, .. } => self.ending = Some(ending),
            Record::Notice { kind, text } => self.notices.push(Notice { kind, text }),
            Record::GpuState(state) => self.gpu_states.push(*state),
            other => Arc::make_mut(&mut self.symbols).add(other),
        }
    }
}

impl<'a> Found<'a> {
    fn add(&mut self, chunk: Chunk<'a>, place: f64) {
        if let Some(follows_loss) = self.sequence.admit(&chunk) {
            self.chunks.push(Entry {
                content: Content::Stored(chunk),
                follows_loss,
                place,
            });
        }
    }
}

impl Sequence {
    /// For a chunk of new records, whether one is missing before it.
    pub fn admit(&mut self, chunk: &Chunk) -> Option<bool> {
        let sequence = u64::from(chunk.sequence);
        // A write that was retried may have left a chunk twice.
        if sequence < self.next {
            return None;
        }
        self.has_hole |= sequence > self.next;
        self.next = sequence + 1;
        (chunk.kind.has_records()).then(|| std::mem::take(&mut self.has_hole))
    }
}

/// What a chunk says of its source.
#[derive(Default)]
pub struct Opening {
    pub process: Option<Process>,
    /// The earliest time among the records that only a traced process writes.
    pub first_ns: Option<i64>,
    pub of_run: Vec<Record>,
}

impl Opening {
    fn see(&mut self, time_ns: i64) {
        self.first_ns = Some(time_ns.min(self.first_ns.unwrap_or(time_ns)));
    }
}

impl Visitor for Opening {
    fn call(&mut self, call: CallStep) {
        self.see(call.start_ns);
    }

    fn other(&mut self, _: u32, record: Record) {
        match record {
            Record::Process(process) => {
                self.see(process.start_ns);
                self.process = Some(process);
            }
            Record::CallInProgress(call) => self.see(call.start_ns),
            Record::Checkpoint { time_ns } => self.see(time_ns),
            Record::Run { .. }
            | Record::RunEnd { .. }
            | Record::Notice { .. }
            | Record::GpuState(_)
            | Record::Symbols { .. }
            | Record::Source { .. } => self.of_run.push(record),
            other => fact_time_ns(&other).into_iter().for_each(|at| self.see(at)),
        }
    }
}
