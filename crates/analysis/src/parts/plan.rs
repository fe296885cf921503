//! How a recording is divided, so that its parts fit in memory side by side.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use streamscope_trace::ALWAYS;
use streamscope_trace::load::{Closeup, Recording};

/// What a row takes at the peak of loading and analysing its part, and of doing so with a whole file.
const PART_BYTES_PER_ROW: u64 = 170;
const WHOLE_BYTES_PER_ROW: u64 = 128;
const DEFAULT_BYTES: u64 = 2 << 30;
const DEFAULT_BYTES_PER_PROCESS: u64 = 6 << 20;
/// Larger parts are no quicker, and fewer fit.
const PART_ROWS: u64 = 2_500_000;
/// Each process needs several steps in a part.
const PART_ROWS_PER_PROCESS: u64 = 40_000;
/// A part is loaded with this fraction of itself before it, and with less after it.
const LEAD_IN: u64 = 16;
const LEAD_OUT: u64 = 64;
const LONGEST_LEAD_IN: u64 = 4;

/// How much memory an analysis may take.
#[derive(Debug, Clone, Copy, Default)]
pub struct Memory {
    /// By default 2 GiB, and a little more for each process.
    pub bytes: Option<u64>,
}

impl Memory {
    fn bytes_for(self, processes: usize) -> u64 {
        let default =
            DEFAULT_BYTES + DEFAULT_BYTES_PER_PROCESS * (processes as u64).saturating_sub(1);
        self.bytes.unwrap_or(default)
    }

    /// Whether this many rows can be loaded and analysed at once.
    pub fn holds(self, rows: u64) -> bool {
        rows <= self.bytes_for(1) / WHOLE_BYTES_PER_ROW
    }
}

/// A stretch of the run, and what is loaded to judge it.
#[derive(Debug, Clone)]
pub struct Part {
    pub own: Range<i64>,
    pub window: Range<i64>,
}

/// What is to be loaded as one trace, and what of that counts.
#[derive(Default, Clone)]
pub struct Choice {
    pub windows: Vec<Range<i64>>,
    pub closeups: Vec<Closeup>,
    pub own: Vec<Range<i64>>,
}

impl From<&Part> for Choice {
    fn from(part: &Part) -> Self {
        Self {
            windows: vec![part.window.clone()],
            closeups: Vec::new(),
            own: vec![part.own.clone()],
        }
    }
}

/// It does not depend on the number of cores, so neither do the results.
pub struct Plan<'r> {
    pub recording: &'r Recording,
    pub part_rows: u64,
    /// How many rows fit in memory at once.
    pub most_rows: u64,
    fits: bool,
}

impl<'r> Plan<'r> {
    pub fn new(recording: &'r Recording, memory: Memory) -> Self {
        let most_rows =
            (memory.bytes_for(recording.processes()) / PART_BYTES_PER_ROW).max(2 * LEAD_OUT);
        let wanted = PART_ROWS.max(PART_ROWS_PER_PROCESS * recording.processes() as u64);
        Self {
            recording,
            part_rows: wanted.min(most_rows / 2),
            most_rows,
            fits: memory.holds(recording.rows()),
        }
    }

    /// Does `work` with each part of `times` and its number, on as many cores as memory allows.
    pub fn map<T: Send, E: Send>(
        &self,
        times: &Range<i64>,
        progress: &(dyn Fn(f64) + Sync),
        work: impl Fn(usize, &Part) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        let parts = self.parts(times);
        let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let take_parts = || {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let results = numbers
                .take_while(|&number| number < parts.len())
                .map(|number| {
                    // After a failure the others take no more.
                    let result = work(number, &parts[number]);
                    let result =
                        result.inspect_err(|_| next.store(parts.len(), Ordering::Relaxed))?;
                    progress(
                        (done.fetch_add(1, Ordering::Relaxed) + 1) as f64 / parts.len() as f64,
                    );
                    Ok((number, result))
                });
            results.collect::<Result<Vec<_>, E>>()
        };
        let mut all = Vec::new();
        std::thread::scope(|scope| {
            let workers = (0..self.workers().min(parts.len())).map(|_| scope.spawn(take_parts));
            Vec::from_iter(workers).into_iter().try_for_each(|worker| {
                let results =
                    (worker.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                results.map(|results| all.extend(results))
            })
        })?;
        all.sort_by_key(|&(number, _)| number);
        Ok(all.into_iter().map(|(_, result)| result).collect())
    }

    fn workers(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        cores.min((self.most_rows / self.part_rows) as usize)
    }

    pub fn fits(&self) -> bool {
        self.fits
    }

    pub fn lead_in_rows(&self) -> u64 {
        self.part_rows / LEAD_IN
    }

    /// `times`, with this many rows more before and after it.
    pub fn widen(&self, times: &Range<i64>, [before, after]: [u64; 2]) -> Range<i64> {
        let recording = self.recording;
        let start_ns = match recording.rows_before(times.start).checked_sub(before) {
            Some(rows @ 1..) => recording.time_after(rows).min(times.start),
            _ => i64::MIN,
        };
        let end_ns = match recording.rows_before(times.end).saturating_add(after) {
            rows if rows >= recording.rows() => i64::MAX,
            rows => recording.time_after(rows).max(times.end),
        };
        start_ns..end_ns
    }

    /// What is loaded to judge `times`. Work that was queued before it may run in it.
    pub fn context(&self, times: &Range<i64>) -> Range<i64> {
        let usual = self.widen(times, [self.lead_in_rows(), self.part_rows / LEAD_OUT]);
        let earliest_ns = self
            .widen(times, [self.part_rows / LONGEST_LEAD_IN, 0])
            .start;
        let queued = self
            .recording
            .windows_for(times.start..times.start.saturating_add(1));
        let queued_ns = (queued.iter().map(|window| window.start)).find(|&ns| ns >= earliest_ns);
        usual.start.min(queued_ns.unwrap_or(earliest_ns))..usual.end
    }

    /// They are of equal size, and own all of `times` between them.
    fn parts(&self, times: &Range<i64>) -> Vec<Part> {
        if self.fits {
            let (own, window) = (times.clone(), ALWAYS);
            return vec![Part { own, window }];
        }
        let (first, rows) = (
            self.recording.rows_before(times.start),
            self.recording.rows_in(times),
        );
        let count = rows.div_ceil(self.part_rows).max(1);
        let inner = (1..count).map(|part| self.recording.time_after(first + rows / count * part));
        let inner = inner.filter(|time_ns| times.contains(time_ns));
        let mut edges_ns =
            Vec::from_iter([times.start].into_iter().chain(inner).chain([times.end]));
        edges_ns.dedup();
        let part = |edges_ns: &[i64]| {
            let own = edges_ns[0]..edges_ns[1];
            let window = self.context(&own);
            Part { own, window }
        };
        edges_ns.windows(2).map(part).collect()
    }
}
