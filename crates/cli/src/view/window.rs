//! Opens the window, and lends it this crate's ways to read and write files.

use super::{Args, Theme};
use crate::export;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use streamscope_analysis::Analysis;
use streamscope_trace::Trace;
use streamscope_viewer::ui::{Files, Format};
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
    window::run(Arc::new(CommandLineFiles), args.files.clone(), theme)
}

struct CommandLineFiles;

impl Files for CommandLineFiles {
    fn open(&self, paths: &[PathBuf], progress: &(dyn Fn(f64) + Sync)) -> Result<Trace, String> {
        crate::input::open(paths, progress).map_err(|error| format!("{error:#}"))
    }

    fn open_start(&self, paths: &[PathBuf]) -> Option<Trace> {
        crate::input::open_start(paths)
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
        export::save(trace, analysis, FORMATS[format].0, path).map_err(|error| format!("{error:#}"))
    }
}
