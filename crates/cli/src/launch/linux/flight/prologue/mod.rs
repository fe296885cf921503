//! What one source's later chunks need of its earlier ones, which are themselves thrown away.
//!
//! That is its definitions and whatever is still [`alive`]. They are written as though made in one
//! instant just before the later chunks, so that the timeline is only as long as what was kept.

mod alive;
mod names;

use alive::Alive;
use names::Names;
use std::collections::BTreeMap;
use streamscope_analysis::collectives::creates_communicator;
use streamscope_format::*;
use streamscope_trace::load::fact_time_ns;

/// A call that began just before a checkpoint may not be mentioned there.
const MARGIN_NS: i64 = 1_000_000;
/// The sampler writes a thread's move at most this much later.
const SAMPLE_DELAY_NS: i64 = 250_000_000;
const PAYLOAD_BYTES: usize = 8 << 20;
/// Threads and streams may come and go with each request. Past so many, the middle ones go.
const MAX_PASSING: usize = 20_000;

/// What the chunks of one source have left behind so far.
#[derive(Clone, Default)]
pub struct Prologue {
    is_samples: bool,
    next_sequence: u32,
    process: Option<Process>,
    names: Names,
    /// The other definitions, as sections.
    definitions: Vec<Vec<u8>>,
    threads: BTreeMap<u32, Record>,
    streams: BTreeMap<u32, Record>,
    alive: Alive,
    in_progress: Vec<(u32, Call)>,
    /// A gap whose end is yet to be written.
    open_gap: Option<Record>,
    ending: Option<Record>,
    checkpoint_ns: i64,
    /// The end of the last call or fact that was thrown away.
    dropped_until_ns: i64,
}

struct Folder<'a> {
    prologue: &'a mut Prologue,
    thread: u32,
    definitions: SectionWriter,
}

impl<'a> Visitor<'a> for Folder<'_> {
    fn call(&mut self, call: Call<EncodedAction<'a>>) -> Result<(), DecodeError> {
        let prologue = &mut *self.prologue;
        prologue.dropped_until_ns = prologue.dropped_until_ns.max(call.end_ns);
        let call = call.with_action(call.action.decode()?);
        prologue.alive.hear_call(self.thread, call);
        Ok(())
    }

    fn span(&mut self, _: DeviceSpan) {}

    fn other(&mut self, record: Record) {
        let prologue = &mut *self.prologue;
        match record {
            Record::Process(process) => prologue.process = Some(process),
            Record::String { id, text } => prologue.names.define(id, text),
            Record::Thread { id, .. } => keep_bounded(&mut prologue.threads, id, record),
            Record::Stream(Stream { id, .. }) => drop(prologue.streams.insert(id, record)),
            Record::CallInProgress(call) => prologue.in_progress.push((self.thread, call)),
            Record::Checkpoint { time_ns } => prologue.checkpoint_ns = time_ns,
            Record::Gap { end_ns, .. } => {
                prologue.open_gap = (end_ns == i64::MAX).then_some(record)
            }
            Record::ProcessEnd { .. } => prologue.ending = Some(record),
            Record::Dropped { .. } | Record::Footprint(_) => {}
            Record::StreamName { .. } => prologue.alive.hear_fact(self.thread, 0, record),
            _ => match fact_time_ns(&record) {
                Some(time_ns) => {
                    prologue.dropped_until_ns = prologue.dropped_until_ns.max(time_ns);
                    prologue.names.count_uses(&record);
                    prologue.alive.hear_fact(self.thread, time_ns, record);
                }
                // A source that is no process writes readings, which nothing later refers to.
                None if prologue.process.is_some() || prologue.is_samples => {
                    self.definitions.push(record)
                }
                None => {}
            },
        }
    }
}

/// The first ones usually last, and the latest are those that the ring has.
fn keep_bounded(all: &mut BTreeMap<u32, Record>, id: u32, record: Record) {
    all.insert(id, record);
    if all.len() > MAX_PASSING {
        let middle = Vec::from_iter(
            all.keys()
                .copied()
                .skip(MAX_PASSING / 4)
                .take(MAX_PASSING / 4),
        );
        middle.iter().for_each(|id| drop(all.remove(id)));
    }
}

impl Prologue {
    pub fn kind(&self) -> ChunkKind {
        match self.is_samples {
            true => ChunkKind::SAMPLES,
            false => ChunkKind::RECORDS,
        }
    }

    pub fn next_sequence(&self) -> u32 {
        self.next_sequence
    }

    pub fn checkpoint_ns(&self) -> i64 {
        self.checkpoint_ns
    }

    /// Its process will write no more.
    pub fn is_gone(&self) -> bool {
        (self.process.as_ref()).is_some_and(|process| !super::health::is_running(process.pid))
    }

    pub fn fold(&mut self, chunk: &Chunk) {
        self.is_samples = chunk.kind == ChunkKind::SAMPLES;
        self.next_sequence = chunk.sequence.wrapping_add(1);
        self.in_progress.clear();
        let mut folder = Folder {
            prologue: self,
            thread: Section::NO_THREAD,
            definitions: SectionWriter::default(),
        };
        let payload = chunk.decompress().unwrap_or_default();
        for section in Sections::new(chunk.kind, &payload).flatten() {
            folder.thread = section.thread;
            // What does not decode could not have been read later either.
            let _ = section.visit(&mut folder);
        }
        let mut section = Vec::new();
        (folder.definitions).drain_into(Section::NO_THREAD, &mut section);
        match self.definitions.last_mut() {
            Some(last) if last.len() < PAYLOAD_BYTES => last.append(&mut section),
            _ => self.definitions.push(section),
        }
        // Those of NCCL say which rank this is in each communicator.
        self.alive
            .settle(|name| self.names.text(name).is_some_and(creates_communicator));
        self.names.forget_passing(self.alive.records());
        if self.streams.len() > MAX_PASSING + self.alive.len() {
            let is_default = |record: &Record| matches!(record, Record::Stream(stream) if stream.kind == StreamKind::Legacy);
            let mut older = self.streams.len() - MAX_PASSING / 2;
            self.streams.retain(|&id, record| {
                older = older.saturating_sub(1);
                older == 0 || is_default(record) || self.alive.has_stream(id)
            });
        }
    }

    /// The bodies of the chunks that stand in for all those folded. The ring begins at `cut_ns`.
    pub fn payloads(&self, cut_ns: i64) -> Vec<Vec<u8>> {
        let Some(process) = &self.process else {
            return Vec::new();
        };
        let checkpoint_ns = match self.is_samples {
            true => self.checkpoint_ns.max(cut_ns - SAMPLE_DELAY_NS),
            false => self.checkpoint_ns,
        };
        let starts = self.in_progress.iter().map(|(_, call)| call.start_ns);
        let instant_ns = starts.fold(checkpoint_ns.max(process.start_ns), i64::min) - MARGIN_NS;

        let mut payloads = Payloads::default();
        let process = Record::Process(Process {
            start_ns: instant_ns,
            unix_ns: process.unix_ns + (instant_ns - process.start_ns),
            ..process.clone()
        });
        payloads.add_all([process].into_iter().chain(self.names.records()));
        payloads.0.extend(self.definitions.iter().cloned());
        payloads.add_all(self.threads.values().chain(self.streams.values()).cloned());
        for (thread, record) in self.alive.as_of(instant_ns) {
            payloads.add(thread, record);
        }
        for (thread, call) in &self.in_progress {
            payloads.add(*thread, Record::CallInProgress(call.clone()));
        }
        // Threads are gathered one after another, so a call after the checkpoint may be among those dropped.
        let gap = (!self.is_samples).then_some(Record::Gap {
            reason: GapReason::Window,
            start_ns: 0,
            end_ns: self.dropped_until_ns.max(checkpoint_ns),
        });
        let last = [gap, self.open_gap.clone(), self.ending.clone()];
        payloads.add_all(last.into_iter().flatten());
        payloads.add_all([Record::Checkpoint {
            time_ns: checkpoint_ns,
        }]);
        payloads.0
    }
}

#[derive(Default)]
struct Payloads(Vec<Vec<u8>>);

impl Payloads {
    fn add(&mut self, thread: u32, record: Record) {
        let mut section = SectionWriter::default();
        section.push(record);
        match self.0.last_mut() {
            Some(last) if last.len() < PAYLOAD_BYTES => section.drain_into(thread, last),
            _ => section.drain_into(thread, self.0.push_mut(Vec::new())),
        }
    }

    fn add_all(&mut self, records: impl IntoIterator<Item = Record>) {
        for record in records {
            self.add(Section::NO_THREAD, record);
        }
    }
}
