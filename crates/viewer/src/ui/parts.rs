//! A run that is too big to load whole. The timeline draws whichever part the view is in.

use super::Files;
use super::document::{Document, Stage};
use super::session::Session;
use super::task::Task;
use crate::index::{StepTable, Topic};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use streamscope_analysis::{Analysis, analyse};
use streamscope_trace::Trace;
use streamscope_trace::load::Recording;

/// The width that an outline of the whole run is made for.
pub const OUTLINE_PIXELS: usize = 2_000;
/// A part reaches this share of the view beyond each side, so that a small pan needs no load.
const MARGIN: f64 = 0.5;
/// An outline serves a view that is no more than this many times shorter.
const MOST_ENLARGEMENT: f64 = 3.0;

/// The recording, what stands for all of it, and the loads under way.
pub struct Parts {
    recording: Arc<Recording>,
    /// The outline of the whole run, and then its digest: the windows that hold its verdicts.
    pub run: Document,
    /// The times of the part that is drawn, or is on its way.
    times: Range<i64>,
    percent: Arc<AtomicU32>,
    pub error: Option<String>,
    digest_task: Task<Result<Document, String>>,
    load_task: Task<Result<Document, String>>,
    analysis_task: Task<Document>,
}

impl Parts {
    pub fn new(
        context: &egui::Context,
        files: Arc<dyn Files>,
        recording: Recording,
        outline: Document,
    ) -> Self {
        let mut parts = Self {
            times: recording.times(),
            recording: Arc::new(recording),
            run: outline,
            percent: Arc::default(),
            error: None,
            digest_task: Task::new(context),
            load_task: Task::new(context),
            analysis_task: Task::new(context),
        };
        let recording = parts.recording.clone();
        let (percent, overview, context) = (
            parts.percent.clone(),
            parts.run.overview.clone(),
            context.clone(),
        );
        parts.digest_task.start(move || {
            let (trace, analysis) = files.digest(&recording, &|share| {
                if percent.fetch_max((share * 100.0) as u32, Relaxed) < (share * 100.0) as u32 {
                    context.request_repaint_after_secs(0.2);
                }
            })?;
            let mut digest = Document::new(trace).with_analysis(analysis).completed();
            digest.overview = overview;
            Ok(digest)
        });
        parts
    }

    pub fn is_working(&self) -> bool {
        self.digest_task.is_pending() || self.is_loading() || self.analysis_task.is_pending()
    }

    pub fn is_loading(&self) -> bool {
        self.load_task.is_pending()
    }

    /// How far the analysis is.
    pub fn percent(&self) -> u32 {
        self.percent.load(Relaxed)
    }

    /// Starts to load `view` and its margins.
    fn load(&mut self, view: &Range<i64>, pixels: usize) {
        let margin_ns = ((view.end - view.start) as f64 * MARGIN) as i64;
        self.times = view.start - margin_ns..view.end + margin_ns;
        let recording = self.recording.clone();
        let (run, times) = (self.run.clone(), self.times.clone());
        self.analysis_task.cancel();
        self.load_task.start(move || {
            let pixels = (pixels as f64 * (1.0 + 2.0 * MARGIN)) as usize;
            let mut view = (recording.view(times, pixels)).map_err(|e| e.to_string())?;
            if !view.is_outline {
                complete(&mut view.trace);
            }
            let mut part = Document::new(view.trace).into_part_of(&run, Analysis::default());
            if view.is_outline {
                part.stage = Stage::Outline;
            }
            Ok(part)
        });
    }
}

/// Adds what is worked out from a recording's rows, as the command line does for a whole trace.
pub fn complete(trace: &mut Trace) {
    streamscope_analysis::time_host_copies(trace);
    streamscope_analysis::memory::add_counters(trace);
}

impl Session {
    pub fn receive_parts(&mut self) {
        let Some(parts) = &mut self.parts else {
            return;
        };
        match parts.digest_task.poll() {
            Some(Ok(digest)) => {
                // What is drawn lacks the steps and flags that the run now has.
                (parts.run, parts.times) = (digest, 0..0);
                parts.load_task.cancel();
                parts.analysis_task.cancel();
                return self.take_in_run();
            }
            Some(Err(error)) => parts.error = Some(error),
            None => {}
        }
        let loaded = match parts.load_task.poll() {
            Some(Ok(part)) if part.stage == Stage::Outline => Some(part),
            Some(Ok(part)) => {
                let (own, run) = (part.clone(), parts.run.clone());
                parts.analysis_task.start(move || {
                    let analysis = analyse(own.model().trace);
                    own.into_part_of(&run, analysis)
                        .studied(Some(&StepTable::default()))
                });
                Some(part)
            }
            Some(Err(error)) => {
                parts.error = Some(error);
                None
            }
            None => parts.analysis_task.poll(),
        };
        if let Some(part) = loaded {
            self.show(part);
        }
    }

    /// Asks for what a view that is `pixels` wide needs.
    pub fn keep_part_in_view(&mut self, pixels: usize) {
        let is_on_verdict = self
            .topic()
            .is_some_and(|topic| !matches!(topic, Topic::Span(_)));
        let Some(parts) = &mut self.parts else {
            return;
        };
        let (times, whole) = (self.camera.destination().times(), parts.recording.times());
        let view = whole.start.max(*times.start())..whole.end.min(*times.end() + 1);
        let length_ns = |times: &Range<i64>| times.end.saturating_sub(times.start).max(0) as f64;
        let excerpt = parts
            .run
            .model()
            .trace
            .excerpt
            .as_ref()
            .filter(|_| parts.run.is_analysed());
        let windows = excerpt.iter().flat_map(|excerpt| &excerpt.windows);
        let shared = windows
            .map(|window| length_ns(&(window.start.max(view.start)..window.end.min(view.end))));
        // A verdict is marked only in the digest, which is therefore kept while it has much to show.
        let needed = if is_on_verdict { 0.3 } else { 1.0 };
        if parts.run.is_analysed() && shared.sum::<f64>() >= needed * length_ns(&view) {
            parts.times = 0..0;
            parts.load_task.cancel();
            parts.analysis_task.cancel();
            return self.show_run();
        }
        let is_coarse = (self.document.stage == Stage::Outline || parts.is_loading())
            && length_ns(&parts.times) > MOST_ENLARGEMENT * length_ns(&view);
        let is_held = parts.times.start <= view.start && view.end <= parts.times.end;
        if (is_coarse || !is_held) && !view.is_empty() && parts.error.is_none() {
            parts.load(&view, pixels);
        }
    }
}
