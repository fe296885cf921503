//! Opens the files that a command is given.

mod big;
mod file;
mod nsys;
#[cfg(test)]
mod tests;

pub use big::{memory, open_big, recording};
pub use file::is_recording;

use anyhow::Context;
use file::{Format, Input};
use indicatif::{ProgressBar, ProgressStyle};
use memmap2::Mmap;
use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;
use streamscope_analysis::idle::Question;
use streamscope_analysis::steps::Focus;
use streamscope_analysis::{Analysis, analyse_with, parts};
use streamscope_interchange::chrome;
use streamscope_trace::Trace;
use streamscope_trace::load::{TraceFile, load_all};

/// A load that is quicker than this shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(500);

/// Merges the files into one trace. `progress` hears the share done, from 0 to 1.
pub fn open(paths: &[PathBuf], progress: &(dyn Fn(f64) + Sync)) -> anyhow::Result<Trace> {
    let inputs = distinct(paths).map(|path| Input::open(path).with_context(|| cannot_read(path)));
    let inputs = inputs.collect::<anyhow::Result<Vec<_>>>()?;

    let total_bytes = inputs.iter().map(|input| input.bytes).sum::<u64>().max(1) as f64;
    let report = |bytes: f64| progress((bytes / total_bytes).min(1.0));
    let (recordings, imports): (Vec<_>, Vec<_>) = inputs.into_iter().partition(|i| i.is_recording);

    let mut traces = Vec::new();
    let mut done = recordings.iter().map(|input| input.bytes).sum::<u64>() as f64;
    if !recordings.is_empty() {
        traces.push(load_recordings(recordings, &|share| report(share * done))?);
    }
    for input in imports {
        let Input { path, bytes, .. } = input;
        let trace = if input.format == Format::Chrome {
            let content = input.reader().with_context(|| cannot_read(path))?;
            chrome::import(content, &|bytes| report(done + bytes as f64)).map_err(Into::into)
        } else {
            nsys::import(input, &|share| report(done + share * bytes as f64))
        };
        traces.push(trace.with_context(|| cannot_read(path))?);
        done += bytes as f64;
    }
    let mut trace = Trace::merge(traces);
    streamscope_analysis::collectives::complete(&mut trace);
    streamscope_analysis::memory::add_counters(&mut trace);
    Ok(trace)
}

/// Overlapping patterns name a file twice, which would double all its figures.
fn distinct(paths: &[PathBuf]) -> impl Iterator<Item = &PathBuf> {
    let mut seen = HashSet::new();
    (paths.iter()).filter(move |&path| seen.insert(path.canonicalize().unwrap_or(path.into())))
}

/// Like [`open`], with a progress bar.
pub fn open_with_bar(paths: &[PathBuf]) -> anyhow::Result<Trace> {
    with_bar("reading", |bar| open(paths, bar))
}

/// The trace and its analysis. Of a recording that is too big to load, that is its digest.
pub fn analysed(
    paths: &[PathBuf],
    focus: &Focus,
    questions: &[Question],
) -> anyhow::Result<(Trace, Analysis)> {
    if let Some(recording) = with_bar("indexing", |bar| open_big(paths, bar))? {
        let memory = memory()?;
        let digest = |bar: Progress| parts::digest(&recording, focus, questions, memory, bar);
        return Ok(with_bar("analysing", digest)?);
    }
    let trace = open_with_bar(paths)?;
    let analysis = analyse_with(&trace, focus, questions);
    Ok((trace, analysis))
}

/// Like [`open_with_bar`], but of a recording that is too big to load only what ran in `period`.
pub fn open_around(paths: &[PathBuf], period: Option<Range<i64>>) -> anyhow::Result<Trace> {
    let recording = with_bar("indexing", |bar| open_big(paths, bar))?;
    match (recording, period) {
        (Some(recording), Some(period)) => {
            big::ensure_room(recording.rows_in(&period))?;
            return Ok(parts::load_around(&recording, period, memory()?)?);
        }
        (Some(recording), None) => big::ensure_room(recording.rows())?,
        (None, _) => {}
    }
    open_with_bar(paths)
}

/// It hears the share done, from 0 to 1.
pub type Progress<'a> = &'a (dyn Fn(f64) + Sync);

/// Shows the progress of `work` on stderr, if that is a terminal and the work is slow.
pub fn with_bar<T>(doing: &'static str, work: impl FnOnce(Progress) -> T) -> T {
    const STEPS: u64 = 1000;
    let style = ProgressStyle::with_template("{prefix} {bar:40} {percent}%");
    let bar = ProgressBar::new(STEPS).with_style(style.expect("a fixed template"));
    let outcome = work(&|share| {
        if bar.elapsed() > PATIENCE {
            bar.set_prefix(doing);
            bar.set_position((share * STEPS as f64) as u64);
        }
    });
    bar.finish_and_clear();
    outcome
}

pub fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: traces are only ever appended to and binaries are replaced, not rewritten, so the
    // mapped bytes do not change.
    unsafe { Mmap::map(file) }
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn load_recordings(inputs: Vec<Input>, progress: &dyn Fn(f64)) -> anyhow::Result<Trace> {
    let paths: Vec<_> = inputs.iter().map(|input| input.path).collect();
    let mut contents = Vec::new();
    for (input, path) in inputs.into_iter().zip(&paths) {
        contents.push(input.content().with_context(|| cannot_read(path))?);
    }
    let mut files = Vec::new();
    for (content, path) in contents.iter().zip(&paths) {
        let mut file = TraceFile::parse(content).with_context(|| cannot_read(path))?;
        crate::symbols::add_if_missing(&mut file);
        files.push(file);
    }
    let mut trace = load_all(&files, progress).with_context(|| match paths[..] {
        [path] => cannot_read(path),
        _ => format!("cannot merge the {} traces", paths.len()),
    })?;
    streamscope_analysis::time_host_copies(&mut trace);
    Ok(trace)
}
