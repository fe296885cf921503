//! The interface, in egui: one module for each panel.

mod camera;
mod charts;
mod comparison;
mod details;
mod document;
mod files;
mod findings;
mod follow;
mod keys;
mod lanes;
mod miniature;
mod navigation;
mod paint;
mod parts;
mod profile;
mod search;
mod session;
mod statistics;
mod style;
mod summary;
mod task;
#[cfg(test)]
mod tests;
mod timeline;
mod toolbar;

pub use files::{Dialogs, Files, Format};

use crate::index::Topic;
use crate::scene::Palette;
use comparison::ComparisonPage;
use document::Document;
use egui::{CentralPanel, Color32, Key, Modifiers, Panel, ProgressBar, Ui, ViewportCommand};
use files::Loading;
use follow::{Follower, Sight};
use parts::Parts;
use session::{Page, Session};
use std::path::PathBuf;
use std::sync::Arc;
use style::{panel_frame, prose};
use summary::SummaryPage;
use task::Task;
use timeline::TimelinePanel;

/// The whole window.
pub struct Viewer {
    context: egui::Context,
    files: Arc<dyn Files>,
    dialogs: Arc<dyn Dialogs>,
    /// A trace stays open until the next one has loaded.
    session: Option<Session>,
    loading: Option<Loading>,
    follower: Option<Follower>,
    comparison: Option<ComparisonPage>,
    summary: SummaryPage,
    timeline: TimelinePanel,
    /// What came of the last attempt to open or export.
    message: Option<Result<String, String>>,
    dialog_task: Task<Option<Vec<PathBuf>>>,
    export_task: Task<Option<Result<String, String>>>,
    shows_findings: bool,
    shows_details: bool,
    shows_help: bool,
}

/// What to open.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// They are merged into one trace.
    pub paths: Vec<PathBuf>,
    /// An earlier run to compare with.
    pub baseline: Vec<PathBuf>,
    /// The files are still being written.
    pub follows: bool,
}

impl From<Vec<PathBuf>> for Request {
    fn from(paths: Vec<PathBuf>) -> Self {
        Self {
            paths,
            ..Self::default()
        }
    }
}

/// How far the viewer is with its trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Loading,
    /// The view has moved to a part of a big run that is not loaded yet.
    LoadingPart,
    /// The timeline is drawn, and something is being worked out in the background.
    Working,
    Idle,
}

impl Viewer {
    pub fn new(context: &egui::Context, files: Arc<dyn Files>, dialogs: Arc<dyn Dialogs>) -> Self {
        style::install(context);
        Self {
            context: context.clone(),
            files,
            dialogs,
            session: None,
            loading: None,
            follower: None,
            comparison: None,
            summary: SummaryPage::new(context),
            timeline: TimelinePanel::new(context),
            message: None,
            dialog_task: Task::new(context),
            export_task: Task::new(context),
            shows_findings: true,
            shows_details: true,
            shows_help: false,
        }
    }

    /// Starts to load, unless there are no paths.
    pub fn open(&mut self, request: impl Into<Request>) {
        let (request, context, files) = (request.into(), &self.context, &self.files);
        if request.paths.is_empty() {
            return;
        }
        (self.message, self.follower, self.loading) = (None, None, None);
        self.comparison = (!request.baseline.is_empty())
            .then(|| ComparisonPage::new(context, files.clone(), request.baseline));
        if request.follows {
            self.session = None;
            self.follower = Some(Follower::new(context, files.clone(), request.paths));
        } else {
            self.loading = Some(Loading::start(context, files.clone(), request.paths));
        }
    }

    /// Waiting for a followed file to grow is no work.
    pub fn status(&self) -> Status {
        let is_working = self.session.as_ref().is_some_and(Session::is_working)
            || self
                .comparison
                .as_ref()
                .is_some_and(ComparisonPage::is_working)
            || self.dialog_task.is_pending()
            || self.export_task.is_pending();
        let parts = self
            .session
            .as_ref()
            .and_then(|session| session.parts.as_ref());
        match self.loading {
            Some(_) => Status::Loading,
            None if parts.is_some_and(Parts::is_loading) => Status::LoadingPart,
            None if is_working => Status::Working,
            None => Status::Idle,
        }
    }

    /// Draws one frame.
    pub fn show(&mut self, ui: &mut Ui) {
        self.follow_input(ui);
        self.receive_results();
        let palette = Palette::new(style::theme(ui));
        let toolbar = Panel::top("toolbar").frame(panel_frame(palette.panel, 6, 5));
        toolbar.show(ui, |ui| self.show_toolbar(ui));
        if self.session.is_some() && (self.loading.is_none() || self.follower.is_some()) {
            self.show_banners(ui, &palette);
            self.show_session(ui, &palette);
        } else {
            let center = CentralPanel::no_frame().frame(panel_frame(palette.canvas, 24, 24));
            center.show(ui, |ui| self.show_start(ui, &palette));
        }
        if self.shows_help {
            self.shows_help = keys::show_help(&self.context);
        }
    }

    fn follow_input(&mut self, ui: &Ui) {
        let dropped = ui.input(|input| {
            let files = input.raw.dropped_files.iter();
            Vec::from_iter(files.map(|file| file.path().to_owned()))
        });
        self.open(dropped);
        let consume = |modifiers, key| ui.input_mut(|input| input.consume_key(modifiers, key));
        if consume(Modifiers::COMMAND, Key::O) {
            self.choose_traces();
        }
        self.shows_help ^= consume(Modifiers::NONE, Key::F1)
            || !self.context.text_edit_focused() && consume(Modifiers::NONE, Key::Questionmark);
        let Some(session) = self.session.as_mut().filter(|_| !self.shows_help) else {
            return;
        };
        keys::follow(
            ui,
            session,
            self.timeline.layout.as_ref(),
            self.comparison.is_some(),
        );
        if let Some(follower) = &mut self.follower {
            follower.notice_moves(session);
            if !self.context.text_edit_focused() && consume(Modifiers::NONE, Key::End) {
                follower.track(session);
            }
        }
    }

    fn choose_traces(&mut self) {
        if !self.dialog_task.is_pending() {
            let dialogs = self.dialogs.clone();
            self.dialog_task.start(move || dialogs.choose_traces());
        }
    }

    fn receive_results(&mut self) {
        if let Some(paths) = self.dialog_task.poll().flatten() {
            self.open(paths);
        }
        if let Some(message) = self.export_task.poll() {
            self.message = message;
        }
        self.receive_documents();
        self.receive_growth();
        if let Some(session) = &mut self.session {
            session.receive_results();
            session.receive_parts();
            if let Some(comparison) = &mut self.comparison {
                comparison.receive_results(session.run());
            }
        }
    }

    fn receive_documents(&mut self) {
        let Some(loaded) = self
            .loading
            .as_mut()
            .and_then(|loading| loading.task.poll())
        else {
            return;
        };
        let name = self
            .loading
            .take()
            .map(|loading| loading.name)
            .unwrap_or_default();
        let was_live = self.follower.take().filter(|_| self.session.is_some());
        let (document, recording) = match loaded {
            Ok(loaded) => loaded,
            Err(error) => return self.message = Some(Err(error)),
        };
        match (&mut self.session, was_live) {
            // Someone who has stopped to look at something stays there.
            (Some(session), Some(follower)) if !follower.is_tracking && recording.is_none() => {
                session.show(document);
                session.take_in_run();
                self.timeline.forget_lanes();
            }
            (_, was_live) => {
                let files = self.files.clone();
                let parts =
                    recording.map(|big| Parts::new(&self.context, files, big, document.clone()));
                let page = self
                    .session
                    .as_ref()
                    .and_then(|session| was_live.map(|_| session.page));
                self.start_session(name, document, parts, page);
            }
        }
    }

    fn start_session(
        &mut self,
        name: String,
        document: Document,
        parts: Option<Parts>,
        page: Option<Page>,
    ) {
        (self.context).send_viewport_cmd(ViewportCommand::Title(format!("{name} - streamscope")));
        let mut session = Session::new(&self.context, name, document, parts);
        let compares = self.comparison.as_ref().map(|_| Page::Comparison);
        session.page = page.or(compares).unwrap_or(Page::Summary);
        let previous = self.session.replace(session);
        self.timeline.forget_lanes();
        // Freeing gigabytes takes several frames.
        std::thread::spawn(move || drop(previous));
    }

    fn receive_growth(&mut self) {
        // A verdict or a what-if is of one load, so that stays while it is being read.
        let is_reading = |session: &Session| {
            let is_verdict = |topic| !matches!(topic, Topic::Span(_));
            session.topic().is_some_and(is_verdict) || session.document.prediction.is_some()
        };
        if self.session.as_ref().is_some_and(is_reading) {
            return;
        }
        let Some((sight, follower)) = self.follower.as_mut().and_then(|f| Some((f.poll()?, f)))
        else {
            return;
        };
        match (sight, &mut self.session) {
            (Sight::Missing(_), _) => return,
            (Sight::Ended, _) => {
                let (files, paths) = (self.files.clone(), follower.paths.clone());
                return self.loading = Some(Loading::start(&self.context, files, paths));
            }
            (Sight::Grown(document), Some(session)) => {
                session.show(*document);
                self.timeline.forget_lanes();
            }
            (Sight::Grown(document), None) => {
                let name = files::name_of(&follower.paths);
                self.start_session(name, *document, None, Some(Page::Timeline));
            }
        }
        if let (Some(follower), Some(session)) = (&mut self.follower, &mut self.session)
            && follower.is_tracking
        {
            follower.track(session);
        }
    }

    fn show_banners(&mut self, ui: &mut Ui, palette: &Palette) {
        let banner = |id, color| {
            Panel::top(id).frame(panel_frame(palette.panel.lerp_to_gamma(color, 0.18), 12, 4))
        };
        if let Some(message) = self.message.clone() {
            let color: Color32 = if message.is_ok() {
                palette.accent
            } else {
                palette.error
            };
            banner("message", color).show(ui, |ui| {
                ui.horizontal_wrapped(|ui| {
                    ui.label(prose(
                        &message.unwrap_or_else(|error| error),
                        13.5,
                        palette.text,
                    ));
                    if ui.button("Dismiss").clicked() {
                        self.message = None;
                    }
                });
            });
        }
        let parts = self
            .session
            .as_ref()
            .and_then(|session| session.parts.as_ref());
        let unreadable = self.follower.as_ref().and_then(|f| f.waiting_for.as_ref());
        if let Some(error) = parts.and_then(|parts| parts.error.as_ref()).or(unreadable) {
            banner("error", palette.error)
                .show(ui, |ui| ui.label(prose(error, 13.5, palette.text)));
        }
        if let Some(session) = self.session.as_ref().filter(|s| !s.caveats.is_empty()) {
            let text = prose(&session.caveats.join("  "), 13.5, palette.text);
            banner("caveats", palette.warning).show(ui, |ui| ui.label(text));
        }
    }

    fn show_session(&mut self, ui: &mut Ui, palette: &Palette) {
        let Some(session) = &mut self.session else {
            return;
        };
        let destination = match (session.page, &mut self.comparison) {
            (Page::Comparison, Some(comparison)) => comparison.show(ui, session, palette),
            (Page::Timeline, _) => return self.show_timeline(ui, palette),
            _ => self.summary.show(ui, session, palette),
        };
        if let Some(destination) = destination {
            session.go(destination);
            self.context.request_repaint();
        }
    }

    fn show_timeline(&mut self, ui: &mut Ui, palette: &Palette) {
        let Some(session) = &mut self.session else {
            return;
        };
        let size = ui.available_size();
        // A panel keeps its size by its name, so that a maximised window has roomier ones.
        let (findings, width) = match size.x > 1700.0 {
            true => ("wide findings", 350.0),
            false => ("findings", 264.0),
        };
        let (details, height) = match size.y > 920.0 {
            true => ("tall details", 350.0),
            false => ("details", 196.0),
        };
        if self.shows_findings {
            Panel::right(findings)
                .frame(panel_frame(palette.panel, 8, 8))
                .default_size(width)
                .size_range(200.0..=(size.x * 0.45).max(200.0))
                .show(ui, |ui| findings::show(ui, session, palette));
        }
        if self.shows_details {
            Panel::bottom(details)
                .frame(panel_frame(palette.panel, 10, 6))
                .resizable(true)
                .default_size(height)
                .size_range(90.0..=(size.y * 0.6).max(90.0))
                .show(ui, |ui| details::show(ui, session, palette));
        }
        CentralPanel::no_frame().show(ui, |ui| self.timeline.show(ui, session, palette));
        // A step through the matches is taken at the start of the next frame.
        if session.search.has_step_to_take() {
            self.context.request_repaint();
        }
    }

    /// What fills the window while there is no timeline to show.
    fn show_start(&mut self, ui: &mut Ui, palette: &Palette) {
        ui.add_space(ui.available_height() * 0.3);
        ui.vertical_centered(|ui| {
            ui.set_max_width(ui.available_width().min(620.0));
            ui.spacing_mut().item_spacing.y = 14.0;
            if let Some(loading) = &self.loading {
                ui.heading(format!("Opening {}", loading.name));
                let bar = ProgressBar::new(loading.share()).fill(palette.accent);
                ui.add(bar.desired_height(6.0)).widget_info(|| {
                    egui::WidgetInfo::labeled(egui::Role::ProgressIndicator, true, "Progress")
                });
                return;
            }
            if let Some(follower) = &self.follower {
                ui.heading(format!("Waiting for {}", files::name_of(&follower.paths)));
                let why = follower.waiting_for.iter();
                return why.for_each(|why| _ = ui.label(prose(why, 14.0, palette.weak)));
            }
            if let Some(Err(error)) = &self.message {
                ui.heading("The trace could not be opened");
                ui.label(prose(error, 14.0, palette.error));
            } else {
                ui.heading("Drop a trace here");
                let how = "Record one with `streamscope record -- ./program`";
                ui.label(prose(how, 14.0, palette.weak));
            }
            if ui.button("Open a trace…").clicked() {
                self.choose_traces();
            }
        });
    }
}
