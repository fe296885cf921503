//! The records of one sampled process, and the file that they go to.

use crate::clock::{self, MILLISECOND};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use streamscope_format::*;

const WRITE_PERIOD_NS: i64 = 250 * MILLISECOND;
/// A process that does not move still shows that it is alive this often.
const IDLE_PERIOD_NS: i64 = 5000 * MILLISECOND;
/// Past this many, what is known is forgotten, and defined again when it is next met.
const MAX_KNOWN: usize = 100_000;
/// Times lose their last bits, which mean nothing and do not compress.
const TIME_GRAIN_NS: i64 = 1 << 14;

/// The trace, which the program's processes append to as well.
pub struct TraceFile {
    pub file: File,
    pub max_bytes: Option<u64>,
}

impl TraceFile {
    pub fn append(&mut self, chunk: &[u8]) -> io::Result<()> {
        let length = self.file.metadata()?.len() + chunk.len() as u64;
        match self.max_bytes.filter(|&max| length > max) {
            Some(max) => Err(io::Error::other(format!(
                "the trace reached its limit of {max} bytes"
            ))),
            None => self.file.write_all(chunk),
        }
    }
}

/// What a sample says of a thread.
#[derive(Clone, Copy, PartialEq)]
pub struct Sighting {
    pub stack: u32,
    pub state: ThreadState,
    pub holds_gil: bool,
}

impl Sighting {
    pub const ENDED: Self = Self {
        stack: 0,
        state: ThreadState::Ended,
        holds_gil: false,
    };
}

/// Ids of one kind.
struct Ids<Key> {
    known: FxHashMap<Key, u32>,
    last: u32,
}

impl<Key: std::hash::Hash + Eq> Ids<Key> {
    fn new() -> Self {
        Self {
            known: FxHashMap::default(),
            last: 0,
        }
    }

    fn of(&mut self, key: Key, define: impl FnOnce(u32)) -> u32 {
        if self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        *self.known.entry(key).or_insert_with(|| {
            self.last += 1;
            define(self.last);
            self.last
        })
    }
}

/// One source of chunks. It writes nothing until it has a sample.
pub struct Output {
    /// Until it has been written.
    process: Option<Process>,
    chunks: ChunkWriter,
    records: SectionWriter,
    written_ns: i64,
    strings: Ids<String>,
    modules: Ids<(String, Vec<u8>)>,
    stacks: Ids<(u32, Frame)>,
    threads: u32,
}

impl Output {
    pub fn new(process: Process) -> io::Result<Self> {
        Ok(Self {
            chunks: ChunkWriter::new(RandomState::new().hash_one(process.pid))?,
            process: Some(process),
            records: SectionWriter::default(),
            written_ns: 0,
            strings: Ids::new(),
            modules: Ids::new(),
            stacks: Ids::new(),
            threads: 0,
        })
    }

    pub fn string(&mut self, text: String) -> u32 {
        let key = text.clone();
        (self.strings).of(key, |id| self.records.push(Record::String { id, text }))
    }

    pub fn module(&mut self, path: String, build_id: Vec<u8>) -> u32 {
        self.modules.of((path.clone(), build_id.clone()), |id| {
            self.records.push(Record::Module { id, path, build_id });
        })
    }

    /// The stack in which `caller` calls `frame`.
    pub fn stack(&mut self, caller: u32, frame: Frame) -> u32 {
        self.stacks.of((caller, frame), |id| {
            self.records.push(Record::Stack { id, caller, frame });
        })
    }

    pub fn new_thread(&mut self) -> u32 {
        self.threads += 1;
        self.threads
    }

    pub fn name_thread(&mut self, id: u32, os_id: u32, name: String) {
        self.records.push(Record::Thread { id, os_id, name });
    }

    pub fn sample(&mut self, thread: u32, time_ns: i64, seen: Sighting) {
        let time_ns = time_ns & !(TIME_GRAIN_NS - 1);
        if let Some(process) = self.process.take() {
            self.records.push(Record::Process(Process {
                start_ns: time_ns,
                unix_ns: clock::unix_ns_at(time_ns),
                ..process
            }));
        }
        self.records.push(Record::Sample {
            thread,
            stack: seen.stack,
            state: seen.state,
            time_ns,
            holds_gil: seen.holds_gil,
        });
    }

    pub fn is_due(&self, now_ns: i64) -> bool {
        let since_ns = now_ns - self.written_ns;
        since_ns >= IDLE_PERIOD_NS || (since_ns >= WRITE_PERIOD_NS && !self.records.is_empty())
    }

    /// The last samples stand until `time_ns`, when the process was last seen.
    pub fn write(&mut self, file: &mut TraceFile, time_ns: i64) -> io::Result<()> {
        if self.process.is_some() {
            return Ok(());
        }
        self.written_ns = clock::now_ns();
        self.records.push(Record::Checkpoint { time_ns });
        let mut payload = Vec::new();
        self.records.drain_into(Section::NO_THREAD, &mut payload);
        file.append(&self.chunks.frame(ChunkKind::SAMPLES, &payload)?)
    }
}
