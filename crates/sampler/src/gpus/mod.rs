//! Writes down the state of each GPU that is in use: its clocks, power, throttling and processes.
//!
//! It has a thread of its own, which nobody waits for, since NVML can take seconds to start and can
//! hang on a GPU that has failed.

mod nvml;

use crate::clock::{self, MILLISECOND};
use crate::output::TraceFile;
use crate::{Options, Window};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use streamscope_format::{ChunkKind, ChunkWriter, GpuState, Record, Section, SectionWriter};

const PERIOD_NS: i64 = 50 * MILLISECOND;
/// Listing a GPU's processes costs the driver most, so only one round in this many does.
const ROUNDS_PER_LISTING: u64 = 4;
/// NVML takes locks of the driver that the program needs too, so we rest this many times as long.
const REST_PER_COST: i64 = 50;
const LONGEST_REST_NS: i64 = 1000 * MILLISECOND;
const WRITE_PERIOD_NS: i64 = 1000 * MILLISECOND;

/// One source of chunks.
struct Output {
    file: TraceFile,
    chunks: ChunkWriter,
    records: SectionWriter,
    written_ns: i64,
}

impl Output {
    fn write(&mut self) -> io::Result<()> {
        self.written_ns = clock::now_ns();
        if self.records.is_empty() {
            return Ok(());
        }
        let mut payload = Vec::new();
        self.records.drain_into(Section::NO_THREAD, &mut payload);
        let chunk = self.chunks.frame(ChunkKind::RECORDS, &payload)?;
        self.file.append(&chunk)
    }
}

/// Its thread ends once the output is gone.
pub struct Watcher(Arc<Mutex<Option<Output>>>);

impl Watcher {
    pub fn start(options: &Options) -> io::Result<Self> {
        let output = Arc::new(Mutex::new(Some(Output {
            file: TraceFile {
                file: options.file.try_clone()?,
                max_bytes: options.max_bytes,
            },
            chunks: ChunkWriter::new(RandomState::new().hash_one("GPUs"))?,
            records: SectionWriter::default(),
            written_ns: clock::now_ns(),
        })));
        let window = match &options.window {
            Window::During(times) => times.clone(),
            Window::Recorders => 0..i64::MAX,
        };
        let shared = output.clone();
        let thread = std::thread::Builder::new().name("sscope-gpus".into());
        thread.spawn(move || watch(&shared, window))?;
        Ok(Self(output))
    }

    /// A file that cannot be written is the sampler's to report.
    pub fn finish(self) {
        if let Some(mut output) = self.0.lock().ok().and_then(|mut output| output.take()) {
            _ = output.write();
        }
    }
}

fn watch(output: &Mutex<Option<Output>>, window: Range<i64>) -> Option<()> {
    let gpus = nvml::gpus()?;
    let mut last = vec![GpuState::default(); gpus.len()];
    for round in 0.. {
        let time_ns = clock::now_ns();
        if time_ns >= window.end {
            break;
        }
        let mut changed = Vec::new();
        for (gpu, last) in gpus.iter().zip(&mut last) {
            let processes = match last.processes {
                _ if time_ns < window.start => continue,
                Some(count) if round % ROUNDS_PER_LISTING != 0 => Some(count),
                _ => gpu.processes(),
            };
            let state = match processes {
                Some(0) => GpuState::default(),
                _ => gpu.state(),
            };
            let state = GpuState { processes, ..state };
            if std::mem::replace(last, state) != state && processes != Some(0) {
                changed.push(GpuState { time_ns, ..state });
            }
        }
        let cost_ns = clock::now_ns() - time_ns;
        {
            let mut output = output.lock().ok()?;
            let output = output.as_mut()?;
            for state in changed {
                output.records.push(Record::GpuState(Box::new(state)));
            }
            if time_ns - output.written_ns >= WRITE_PERIOD_NS {
                output.write().ok()?;
            }
        }
        let rest_ns = (REST_PER_COST * cost_ns).clamp(PERIOD_NS, LONGEST_REST_NS);
        std::thread::sleep(Duration::from_nanos(rest_ns as u64));
    }
    Some(())
}
