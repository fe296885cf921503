//! The latest chunks of a run, still compressed.

use super::prologue::Prologue;
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use streamscope_format::{Chunk, ChunkKind, ChunkWriter};

/// The sampler writes of a process that does not move at least this often.
const SILENCE_NS: i64 = 6 * super::SECOND_NS;
/// What an entry costs beside its body.
const ENTRY_BYTES: u64 = size_of::<Entry>() as u64 + 16;

struct Entry {
    /// Its body is empty here.
    head: Chunk<'static>,
    body: Box<[u8]>,
    time_ns: i64,
    /// On the clock that stands still while the program does no work.
    worked_ns: i64,
}

impl Entry {
    fn chunk(&self) -> Chunk<'_> {
        Chunk {
            body: &self.body,
            ..self.head
        }
    }
}

/// A place in the run, with what the chunks before it have left behind.
#[derive(Clone, Default)]
pub struct Place {
    /// How many chunks came before.
    number: u64,
    time_ns: i64,
    swept_ns: i64,
    /// By source.
    prologues: BTreeMap<u64, Prologue>,
}

impl Place {
    fn pass(&mut self, entry: &Entry) {
        self.number += 1;
        self.time_ns = self.time_ns.max(entry.time_ns);
        let prologue = self.prologues.entry(entry.head.source).or_default();
        prologue.fold(&entry.chunk());
    }

    /// Forgets the processes that have ended, unless the ring has more of them.
    fn sweep(&mut self, rest: &VecDeque<Entry>) {
        if self.time_ns - self.swept_ns > SILENCE_NS {
            self.swept_ns = self.time_ns;
            self.prologues.retain(|&source, prologue| {
                !prologue.is_gone() || rest.iter().rev().any(|entry| entry.head.source == source)
            });
        }
    }
}

/// Chunks in the order of their writing.
pub struct Ring {
    entries: VecDeque<Entry>,
    oldest: Place,
    bytes: u64,
    max_bytes: u64,
    max_age_ns: i64,
}

impl Ring {
    pub fn new(max_age_ns: i64, max_bytes: u64) -> Self {
        Self {
            entries: VecDeque::new(),
            oldest: Place::default(),
            bytes: 0,
            max_bytes,
            max_age_ns,
        }
    }

    pub fn push(&mut self, chunk: &Chunk, time_ns: i64, worked_ns: i64) {
        self.bytes += chunk.body.len() as u64 + ENTRY_BYTES;
        self.entries.push_back(Entry {
            head: Chunk {
                kind: chunk.kind,
                source: chunk.source,
                sequence: chunk.sequence,
                raw_len: chunk.raw_len,
                body: &[],
            },
            body: chunk.body.into(),
            time_ns,
            worked_ns,
        });
    }

    pub fn make_room(&mut self, worked_ns: i64) {
        while let Some(entry) = self.entries.pop_front_if(|entry| {
            self.bytes > self.max_bytes || worked_ns - entry.worked_ns > self.max_age_ns
        }) {
            self.bytes -= entry.body.len() as u64 + ENTRY_BYTES;
            self.oldest.pass(&entry);
        }
        self.oldest.sweep(&self.entries);
    }

    pub fn oldest(&self) -> Place {
        self.oldest.clone()
    }

    /// `place` is not older than the ring.
    fn from(&self, place: &Place) -> impl Iterator<Item = &Entry> + use<'_> {
        (self.entries).range((place.number - self.oldest.number) as usize..)
    }

    /// Moves `place` past the chunks that ended before `time_ns`, and those that the ring has lost.
    pub fn advance(&self, place: &mut Place, time_ns: i64) {
        if place.number < self.oldest.number {
            *place = self.oldest();
        }
        for entry in self.from(place).take_while(|entry| entry.time_ns < time_ns) {
            place.pass(entry);
        }
        place.sweep(&self.entries);
    }

    /// From when on the chunks hold no more than this, once decompressed.
    pub fn time_of_last(&self, raw_bytes: usize) -> i64 {
        let mut total = 0;
        let too_old = self.entries.iter().rev().find(|entry| {
            total += entry.head.raw_len;
            total > raw_bytes
        });
        too_old.map_or(i64::MIN, |entry| entry.time_ns + 1)
    }

    /// Writes chunks that need no others: each source's prologue, and its chunks from `place` on.
    pub fn write_from(
        &self,
        place: &Place,
        is_wanted: fn(ChunkKind) -> bool,
        file: &mut dyn Write,
    ) -> io::Result<()> {
        let entries = || self.from(place).filter(|entry| is_wanted(entry.head.kind));
        // Sequences begin afresh, and keep their holes.
        let mut shifts = BTreeMap::new();
        for (&source, prologue) in &place.prologues {
            let is_asleep = prologue.kind() == ChunkKind::SAMPLES
                && is_wanted(prologue.kind())
                && place.time_ns - prologue.checkpoint_ns() < SILENCE_NS;
            if is_asleep || entries().any(|entry| entry.head.source == source) {
                let (mut chunks, payloads) =
                    (ChunkWriter::new(source)?, prologue.payloads(place.time_ns));
                for payload in &payloads {
                    file.write_all(&chunks.frame(prologue.kind(), payload)?)?;
                }
                let shift = (payloads.len() as u32).wrapping_sub(prologue.next_sequence());
                shifts.insert(source, shift);
            }
        }
        entries().try_for_each(|entry| {
            let mut chunk = entry.chunk();
            let shift = shifts.get(&chunk.source).unwrap_or(&0);
            chunk.sequence = chunk.sequence.wrapping_add(*shift);
            file.write_all(&chunk.to_bytes())
        })
    }
}
