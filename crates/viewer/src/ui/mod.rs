//! The interface, in egui: one module for each panel.

mod camera;
mod details;
mod document;
mod files;
mod findings;
mod keys;
mod lanes;
mod paint;
mod search;
mod session;
mod statistics;
mod style;
mod task;
#[cfg(test)]
mod tests;
mod timeline;
mod toolbar;

pub use files::{Dialogs, Files, Format};

use crate::scene::Palette;
use egui::{CentralPanel, Color32, Key, Modifiers, Panel, ProgressBar, Ui, ViewportCommand};
use files::Loading;
use session::Session;
use std::path::PathBuf;
use std::sync::Arc;
use streamscope_trace::units::duration;
use style::{panel_frame, prose};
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
    timeline: TimelinePanel,
    /// What came of the last attempt to open or export.
    message: Option<Result<String, String>>,
    dialog_task: Task<Option<Vec<PathBuf>>>,
    export_task: Task<Option<Result<String, String>>>,
    shows_findings: bool,
    shows_details: bool,
    shows_help: bool,
}

/// How far the viewer is with its trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Loading,
    /// The start of the run is drawn, and the rest is loading.
    LoadingRest,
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
            timeline: TimelinePanel::new(context),
            message: None,
            dialog_task: Task::new(context),
            export_task: Task::new(context),
            shows_findings: true,
            shows_details: true,
            shows_help: false,
        }
    }

    /// Starts to load the files, as one trace.
    pub fn open(&mut self, paths: Vec<PathBuf>) {
        if !paths.is_empty() {
            self.loading = Some(Loading::start(&self.context, self.files.clone(), paths));
            self.message = None;
            self.take_partial_session();
        }
    }

    pub fn status(&self) -> Status {
        let is_working = self.session.as_ref().is_some_and(Session::is_working)
            || self.dialog_task.is_pending()
            || self.export_task.is_pending();
        let is_partial = self.session.as_ref().is_some_and(|s| s.document.is_partial);
        match self.loading {
            Some(_) if is_partial => Status::LoadingRest,
            Some(_) => Status::Loading,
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
        if self.session.is_some() && self.status() != Status::Loading {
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
            files.map(|file| file.path().to_owned()).collect()
        });
        self.open(dropped);
        let consume = |modifiers, key| ui.input_mut(|input| input.consume_key(modifiers, key));
        if consume(Modifiers::COMMAND, Key::O) {
            self.choose_traces();
        }
        self.shows_help ^= consume(Modifiers::NONE, Key::F1)
            || !self.context.text_edit_focused() && consume(Modifiers::NONE, Key::Questionmark);
        if let (Some(session), Some(layout), false) =
            (&mut self.session, &self.timeline.layout, self.shows_help)
        {
            keys::follow(ui, session, layout);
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
        if let Some(session) = &mut self.session {
            session.receive_results();
        }
    }

    fn receive_documents(&mut self) {
        let Some(loading) = &mut self.loading else {
            return;
        };
        let document = match loading.task.poll() {
            Some(Ok(document)) => document,
            Some(Err(error)) => {
                (self.loading, self.message) = (None, Some(Err(error)));
                self.take_partial_session();
                return;
            }
            None => match loading.start_task.poll().flatten() {
                Some(start) => start,
                None => return,
            },
        };
        let title = format!("{} - streamscope", loading.name);
        (self.context).send_viewport_cmd(ViewportCommand::Title(title));
        let mut session = Session::new(&self.context, loading.name.clone(), document);
        if !session.document.is_partial {
            self.loading = None;
        }
        if let Some(start) = self.take_partial_session() {
            session.carry_on_from(&start);
        }
        let previous = self.session.replace(session);
        self.timeline.forget_lanes();
        // Freeing gigabytes takes several frames.
        std::thread::spawn(move || drop(previous));
    }

    /// The start of a run is shown only while its rest is loading.
    fn take_partial_session(&mut self) -> Option<Session> {
        self.session.take_if(|session| session.document.is_partial)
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
        if let (Some(loading), Some(session)) = (&self.loading, &self.session) {
            let timeline = session.document.model().timeline;
            let text = format!(
                "This is the first {} of the run. The rest is loading: {:.0}%",
                duration(timeline.end_ns - timeline.start_ns),
                loading.share() * 100.0
            );
            let text = prose(&text, 13.5, palette.text);
            banner("loading", palette.accent).show(ui, |ui| ui.label(text));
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
        let size = ui.available_size();
        // A panel keeps its size by its name, so that a maximised window has roomier ones.
        let (findings, width) = match size.x > 1700.0 {
            true => ("wide findings", 350.0),
            false => ("findings", 290.0),
        };
        let (details, height) = match size.y > 920.0 {
            true => ("tall details", 350.0),
            false => ("details", 240.0),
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
