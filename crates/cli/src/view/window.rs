//! Opens the window, and lends it this crate's ways to read and write files.

use super::{Args, Theme};
use crate::{export, input};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use streamscope_analysis::steps::Focus;
use streamscope_analysis::{Analysis, parts};
use streamscope_format::Record;
use streamscope_trace::Trace;
use streamscope_trace::load::Recording;
use streamscope_viewer::ui::{Files, Format, Request};
use streamscope_viewer::{picture, window};

const FORMATS: [(export::Format, &str, &str); 3] = [
    (export::Format::Chrome, "as Chrome JSON", "json"),
    (export::Format::Perfetto, "for Perfetto", "pftrace"),
    (export::Format::Parquet, "as Parquet tables", "parquet"),
];

pub fn run(args: &Args) -> Result<(), String> {
    let theme = args.theme.map(|theme| match theme {
        Theme::Light => picture::Theme::Light,
        Theme::Dark => picture::Theme::Dark,
    });
    let request = Request {
        paths: args.files.clone(),
        baseline: args.baseline.clone(),
        follows: args.follow,
    };
    window::run(Arc::new(CommandLineFiles::default()), request, theme)
}

#[derive(Default)]
struct CommandLineFiles {
    /// The symbols that were last found for each growing file, and when to look again.
    symbols: Mutex<(Vec<Vec<Record>>, Option<Instant>)>,
}

fn message(error: impl Into<anyhow::Error>) -> String {
    format!("{:#}", error.into())
}

impl Files for CommandLineFiles {
    fn open(&self, paths: &[PathBuf], progress: &(dyn Fn(f64) + Sync)) -> Result<Trace, String> {
        input::open(paths, progress).map_err(message)
    }

    fn open_big(
        &self,
        paths: &[PathBuf],
        progress: &(dyn Fn(f64) + Sync),
    ) -> Result<Option<Recording>, String> {
        input::open_big(paths, progress).map_err(message)
    }

    fn open_growing(&self, paths: &[PathBuf]) -> Result<Recording, String> {
        *self.symbols.lock().expect("no panic") = Default::default();
        input::recording(paths, &|_| ()).map_err(message)
    }

    /// Reading a large library takes seconds, so that gets only a share of the time.
    fn add_symbols(&self, recording: &mut Recording) {
        const REST_PER_WORK: u32 = 5;
        let (known, due) = &mut *self.symbols.lock().expect("no panic");
        let began = Instant::now();
        if due.is_some_and(|due| began < due) {
            let mut known = known.iter().cloned();
            return recording.add_missing_symbols(|_| known.next().unwrap_or_default());
        }
        known.clear();
        recording.add_missing_symbols(|survey| {
            let records = crate::symbols::find_later(survey);
            known.push(records.clone());
            records
        });
        *due = (!known.is_empty()).then(|| Instant::now() + began.elapsed() * REST_PER_WORK);
    }

    fn digest(
        &self,
        recording: &Recording,
        progress: &(dyn Fn(f64) + Sync),
    ) -> Result<(Trace, Analysis), String> {
        let memory = input::memory().map_err(message)?;
        parts::digest(recording, &Focus::default(), &[], memory, progress).map_err(message)
    }

    fn formats(&self) -> Vec<Format> {
        let describe = |(_, label, extension)| Format { label, extension };
        FORMATS.map(describe).into()
    }

    fn export(
        &self,
        trace: &Trace,
        analysis: &Analysis,
        format: usize,
        path: &Path,
    ) -> Result<(), String> {
        export::save(trace, analysis, FORMATS[format].0, path).map_err(message)
    }
}
