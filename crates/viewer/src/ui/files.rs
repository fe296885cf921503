//! Opening and exporting, in the background.

use super::document::{Document, Stage};
use super::parts::OUTLINE_PIXELS;
use super::session::Session;
use super::task::Task;
use crate::index::Topic;
use crate::picture::{self, Scope, Theme};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use streamscope_analysis::Analysis;
use streamscope_trace::Trace;
use streamscope_trace::load::Recording;
use streamscope_trace::units::printable;

/// How traces are read and written. An error is a message for the user.
pub trait Files: Send + Sync {
    /// `progress` hears the share done, from 0 to 1.
    fn open(&self, paths: &[PathBuf], progress: &(dyn Fn(f64) + Sync)) -> Result<Trace, String>;

    /// `None` if the run is small enough for [`Files::open`].
    fn open_big(
        &self,
        paths: &[PathBuf],
        progress: &(dyn Fn(f64) + Sync),
    ) -> Result<Option<Recording>, String>;

    /// Opens files that may still be written to.
    fn open_growing(&self, paths: &[PathBuf]) -> Result<Recording, String>;

    /// Names the native frames of files that have no symbols yet.
    fn add_symbols(&self, recording: &mut Recording);

    /// Analyses all of a big run, and gives the parts of it that hold its verdicts.
    fn digest(
        &self,
        recording: &Recording,
        progress: &(dyn Fn(f64) + Sync),
    ) -> Result<(Trace, Analysis), String>;

    fn formats(&self) -> Vec<Format>;

    /// `format` is an index into [`Files::formats`].
    fn export(
        &self,
        trace: &Trace,
        analysis: &Analysis,
        format: usize,
        path: &Path,
    ) -> Result<(), String>;
}

/// A format in the export menu.
pub struct Format {
    pub label: &'static str,
    pub extension: &'static str,
}

/// Both block until the user has chosen, and give `None` if the user cancels.
pub trait Dialogs: Send + Sync {
    fn choose_traces(&self) -> Option<Vec<PathBuf>>;
    fn choose_output(&self, name: &str) -> Option<PathBuf>;
}

/// Files that are being opened in the background.
pub struct Loading {
    pub name: String,
    percent: Arc<AtomicU32>,
    /// With its recording, the document is the outline of a big run.
    pub task: Task<Result<(Document, Option<Recording>), String>>,
}

/// `rank0.sscope and 3 more`.
pub fn name_of(paths: &[PathBuf]) -> String {
    let first = paths.first().and_then(|path| path.file_name());
    let first = printable(&first.unwrap_or_default().to_string_lossy()).into_owned();
    match paths.len() {
        ..=1 => first,
        count => format!("{first} and {} more", count - 1),
    }
}

impl Loading {
    pub fn start(context: &egui::Context, files: Arc<dyn Files>, paths: Vec<PathBuf>) -> Self {
        let name = name_of(&paths);
        let (percent, mut task) = (Arc::new(AtomicU32::new(0)), Task::new(context));
        let (shared, context) = (percent.clone(), context.clone());
        task.start(move || {
            // The last tenth is for the index.
            let report = |share: f64| {
                let percent = (share * 90.0) as u32;
                if shared.fetch_max(percent, Ordering::Relaxed) < percent {
                    // Drawing every step would take a core from the load.
                    context.request_repaint_after_secs(0.1);
                }
            };
            let Some(recording) = files.open_big(&paths, &report)? else {
                return Ok((Document::new(files.open(&paths, &report)?), None));
            };
            let outline = recording.outline(recording.times(), OUTLINE_PIXELS);
            let mut outline = Document::new(outline.map_err(|error| error.to_string())?);
            outline.stage = Stage::Outline;
            Ok((outline, Some(recording)))
        });
        Self {
            name,
            percent,
            task,
        }
    }

    pub fn share(&self) -> f32 {
        self.percent.load(Ordering::Relaxed) as f32 / 100.0
    }
}

/// What the user chose to save: a picture, or the trace in the format of this index.
#[derive(Debug, Clone, Copy)]
pub enum Export {
    Png,
    Svg,
    Trace(usize),
}

impl Export {
    /// The job that asks where to write, writes, and says what came of it.
    pub fn job(
        self,
        session: &Session,
        theme: Theme,
        (files, dialogs): (Arc<dyn Files>, Arc<dyn Dialogs>),
    ) -> impl FnOnce() -> Option<Result<String, String>> + use<> {
        let extension = match self {
            Self::Png => "png",
            Self::Svg => "svg",
            Self::Trace(format) => files.formats()[format].extension,
        };
        let name = Path::new(session.name.trim_end_matches(".gz")).with_extension(extension);
        let name = name.to_string_lossy().into_owned();
        let (document, times) = (session.document.clone(), session.camera.view.times());
        let options = picture::Options {
            theme,
            scope: match session.topic() {
                Some(Topic::Finding(index)) => Scope::Finding(index),
                Some(Topic::Stall(index)) => Scope::Stall(index),
                Some(Topic::Opportunity(index)) => Scope::Opportunity(index),
                _ => Scope::Time(*times.start()..*times.end()),
            },
            ..picture::Options::default()
        };
        move || {
            let path = dialogs.choose_output(&name)?;
            let (trace, analysis) = (document.model().trace, document.model().analysis);
            let save = |bytes: Result<Vec<u8>, picture::Error>| {
                let bytes = bytes.map_err(|error| error.to_string())?;
                std::fs::write(&path, bytes)
                    .map_err(|error| format!("cannot write {}: {error}", path.display()))
            };
            let written = match self {
                Self::Png => save(picture::png_of(document.model(), &options)),
                Self::Svg => {
                    save(picture::svg_of(document.model(), &options).map(String::into_bytes))
                }
                Self::Trace(format) => files.export(trace, analysis, format, &path),
            };
            Some(written.map(|()| format!("Wrote {}", path.display())))
        }
    }
}
