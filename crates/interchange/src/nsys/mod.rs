//! Reads the SQLite export of a Nsight Systems report.
//!
//! Its schema differs with the version, and a table exists only if it has rows. So every table and
//! nearly every column is optional, and nothing rests on the version's number.

mod calls;
mod database;
mod memory;
mod nvtx;
mod payloads;
mod places;
mod pytorch;
mod samples;
mod stacks;
mod syncs;
mod waits;
mod work;

use crate::imported::add_unstated_syncs;
use database::Database;
use places::Places;
use std::path::Path;
use streamscope_trace::{Builder, Capabilities, NoticeKind, Trace};

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
const REPORT_MAGIC: &[u8] = b"NVIDIA Tegra Profiler Report";
/// The profiler can repeat a warning for each of many processes, with their numbers in it.
const MOST_WARNINGS: usize = 5;

/// Why a file was refused.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("SQLite says: {0}; export the report again")]
    Damaged(String),
    #[error("this database has none of the tables that `nsys export -t sqlite` writes")]
    NotAnExport,
    #[error("its table {table} has no column `{column}`")]
    MissingColumn { table: String, column: String },
}

impl From<rusqlite::Error> for ImportError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

type Result<T> = std::result::Result<T, ImportError>;

/// Whether a file that starts with these bytes is for [`import`].
pub fn is_export(head: &[u8]) -> bool {
    head.starts_with(SQLITE_MAGIC)
}

/// Whether it is a `.nsys-rep` or `.qdrep` file, which only `nsys` can read.
pub fn is_report(head: &[u8]) -> bool {
    head.starts_with(REPORT_MAGIC)
}

/// The trace so far, on the file's clock.
struct Importer<'a> {
    file: &'a Database<'a>,
    trace: Builder,
    places: Places,
    /// Rows with no start, or that end before it.
    flawed_rows: u64,
}

/// `path` is absolute. `progress` hears the share done, from 0 to 1.
///
/// Time zero is the first thing that was captured, and `run.unix_ns` that moment on the wall clock.
pub fn import(path: &Path, progress: &dyn Fn(f64)) -> Result<Trace> {
    let file = Database::open(path, progress)?;
    let mut trace = Builder::default();
    let mut importer = Importer {
        places: Places::read(&file, &mut trace)?,
        file: &file,
        trace,
        flawed_rows: 0,
    };
    let calls = importer.read_calls()?;
    let sightings = importer.read_nvtx()?;
    importer.add_python_stacks(sightings.at_calls);
    importer.read_work(&calls)?;
    let blind_waits = importer.read_syncs(&calls)?;
    importer.read_memory(&calls)?;
    importer.read_samples(sightings.of_threads)?;
    importer.read_warnings()?;
    drop(calls);

    let Importer {
        mut trace,
        places,
        flawed_rows,
        ..
    } = importer;
    waits::infer(&mut trace, &blind_waits);
    trace.ops.sort_by_key(|op| op.start_ns);
    trace.sort();
    add_unstated_syncs(&mut trace);
    start_at_zero(&mut trace);
    trace.run.capabilities = Capabilities::IMPORTED;
    places.describe_run(&mut trace);
    if flawed_rows > 0 {
        let text = format!("rows with no valid time: {flawed_rows}; their time is not counted");
        trace.add_notice(NoticeKind::Limitation, text);
    }
    if trace.ops.is_empty() {
        let text = "the file has no GPU work; Nsight Systems records it with `--trace=cuda`";
        trace.add_notice(NoticeKind::Limitation, text);
    }
    Ok(trace.finish())
}

/// What was open when the capture began has a time before the file's zero, and is cut.
fn start_at_zero(trace: &mut Builder) {
    let calls = trace.calls.iter().map(|call| call.start_ns);
    let work = calls.chain(trace.ops.iter().map(|op| op.start_ns));
    let slices = trace.slices.iter().map(|slice| slice.start_ns);
    let others = slices.chain(trace.samples.iter().map(|sample| sample.time_ns));
    let zero_ns = work.chain(others.map(|ns| ns.max(0))).min().unwrap_or(0);
    trace.shift(-zero_ns);
    trace.run.unix_ns = trace.run.unix_ns.saturating_add(zero_ns);
    for slice in &mut trace.slices {
        (slice.start_ns, slice.end_ns) = (slice.start_ns.max(0), slice.end_ns.max(0));
    }
    for sample in &mut trace.samples {
        sample.time_ns = sample.time_ns.max(0);
    }
}

impl Importer<'_> {
    /// The start and end in a row's first two columns.
    fn span(&mut self, row: &database::Row) -> Option<std::ops::Range<i64>> {
        let (start_ns, end_ns) = (row.time(0), row.time(1));
        self.flawed_rows += u64::from(start_ns.is_none() || end_ns < start_ns);
        Some(start_ns?..end_ns.max(start_ns)?)
    }

    fn read_warnings(&mut self) -> Result<()> {
        const WARNING: i64 = 2;
        const ERROR: i64 = 3;
        let mut texts = Vec::new();
        let columns = "severity globalPid text";
        self.file.each("DIAGNOSTIC_EVENT", columns, |row| {
            // Each helper process that it was injected into is said to lack CUDA events.
            let is_of_ours = self.places.is_cuda_process(&self.trace, row.get(1));
            let text = row.text(2).unwrap_or_default().into_owned();
            if matches!(row.get(0), Some(WARNING | ERROR))
                && is_of_ours
                && text.contains("CUDA")
                && texts.len() < MOST_WARNINGS
                && !texts.contains(&text)
            {
                texts.push(text);
            }
        })?;
        for text in texts {
            let text = format!("Nsight Systems warned: {}", text.trim_end_matches('.'));
            self.trace.add_notice(NoticeKind::Limitation, text);
        }
        Ok(())
    }
}
