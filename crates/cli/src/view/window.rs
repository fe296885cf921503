//! Opens the window, and lends it this crate's ways to read and write files.

use super::{Args, Theme};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use streamscope_analysis::Analysis;
use streamscope_trace::Trace;
use streamscope_viewer::ui::{Files, Format};
use streamscope_viewer::{picture, window};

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

    fn formats(&self) -> Vec<Format> {
        Vec::new()
    }

    fn export(&self, _: &Trace, _: &Analysis, _: usize, _: &Path) -> Result<(), String> {
        unreachable!("no format is offered")
    }
}
