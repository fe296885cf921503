//! Keeping up with a trace that is still being written.

use super::Files;
use super::document::Document;
use super::session::Session;
use super::task::Task;
use crate::scene::View;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use streamscope_trace::load::Recording;

const PAUSE: Duration = Duration::from_millis(200);
/// Of a longer run only the end is loaded, so that each look takes the same time.
const MOST_ROWS: u64 = 400_000;
/// How many steps the view holds while it follows them.
const STEPS_IN_VIEW: usize = 4;

/// What one look at the files gave.
pub enum Sight {
    /// They cannot be read yet, for this reason.
    Missing(String),
    Grown(Box<Document>),
    /// The run is over, and can be opened like any other.
    Ended,
}

/// Watches files in the background.
pub struct Follower {
    pub paths: Vec<PathBuf>,
    files: Arc<dyn Files>,
    /// Why there is nothing to show yet.
    pub waiting_for: Option<String>,
    /// The view moves with the end of the run, until the user moves it.
    pub is_tracking: bool,
    /// Where the view was last put.
    put_at: Option<View>,
    is_dropped: Arc<AtomicBool>,
    task: Task<(Option<Recording>, Sight)>,
}

impl Follower {
    pub fn new(context: &egui::Context, files: Arc<dyn Files>, paths: Vec<PathBuf>) -> Self {
        let mut follower = Self {
            paths,
            files,
            waiting_for: None,
            is_tracking: true,
            put_at: None,
            is_dropped: Arc::default(),
            task: Task::new(context),
        };
        follower.look(None);
        follower
    }

    /// The job ends only when it has news, so a file that stands still costs no frames.
    fn look(&mut self, mut recording: Option<Recording>) {
        let (files, paths) = (self.files.clone(), self.paths.clone());
        let (is_dropped, known) = (self.is_dropped.clone(), self.waiting_for.clone());
        self.task.start(move || {
            while !is_dropped.load(Relaxed) {
                match look(&*files, &paths, &mut recording) {
                    Ok(Some(sight)) => return (recording, sight),
                    // The file may have been replaced, so the next look starts afresh.
                    Err(error) if Some(&error) != known.as_ref() => {
                        return (None, Sight::Missing(error));
                    }
                    _ => std::thread::sleep(PAUSE),
                }
            }
            (None, Sight::Ended)
        });
    }

    pub fn poll(&mut self) -> Option<Sight> {
        let (recording, sight) = self.task.poll()?;
        self.waiting_for = match &sight {
            Sight::Missing(why) => Some(why.clone()),
            _ => None,
        };
        if !matches!(sight, Sight::Ended) {
            self.look(recording);
        }
        Some(sight)
    }

    /// Stops tracking if the user has moved the view, or selected something, since it was put.
    pub fn notice_moves(&mut self, session: &Session) {
        let has_moved = self
            .put_at
            .is_some_and(|view| view != session.camera.destination());
        self.is_tracking &= !has_moved && session.focus.is_none();
    }

    /// Puts the view on the last steps, or else on all there is.
    pub fn track(&mut self, session: &mut Session) {
        session.drop_prediction();
        session.select(None);
        let (model, whole) = (session.document.model(), session.document.overview.whole);
        let steps = model
            .analysis
            .pace
            .as_ref()
            .filter(|_| model.annotations.steady.is_some());
        let view = steps.map_or(whole, |pace| {
            // The last step that is whole may lie well before the last sample.
            let done_ns = &pace.steps.done_ns;
            let start_ns = done_ns[done_ns.len().saturating_sub(STEPS_IN_VIEW + 1)];
            View::around(start_ns..model.timeline.end_ns, 0.01)
        });
        session.camera.jump_to(view);
        (self.put_at, self.is_tracking) = (Some(session.camera.destination()), true);
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.is_dropped.store(true, Relaxed);
    }
}

fn look(
    files: &dyn Files,
    paths: &[PathBuf],
    known: &mut Option<Recording>,
) -> Result<Option<Sight>, String> {
    let recording = match known {
        Some(recording) => match recording.refresh().map_err(|error| error.to_string())? {
            true => recording,
            false => return Ok(None),
        },
        None => known.insert(files.open_growing(paths)?),
    };
    files.add_symbols(recording);
    let from_ns = match recording.rows().checked_sub(MOST_ROWS) {
        Some(earlier) => recording.time_after(earlier),
        None => 0,
    };
    let loaded = recording.load(std::slice::from_ref(&(from_ns..i64::MAX)));
    let mut trace = loaded.map_err(|error| error.to_string())?;
    if trace.run.ending.is_some() {
        return Ok(Some(Sight::Ended));
    }
    super::parts::complete(&mut trace);
    // It has not stopped early: it has not stopped.
    trace.losses.truncated = false;
    trace.excerpt.take_if(|_| from_ns == 0);
    Ok(Some(Sight::Grown(Box::new(
        Document::new(trace).completed(),
    ))))
}
