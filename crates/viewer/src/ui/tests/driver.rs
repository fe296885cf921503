//! Drives the whole interface as a user would, with no window.

use crate::index::{Item, Model};
use crate::scene::{Entry, Layout, Palette, Scene, Theme};
use crate::ui::session::Session;
use crate::ui::{Dialogs, Files, Format, Status, Viewer, timeline};
use egui::{Event, Key, Modifiers, OutputCommand, PointerButton, Pos2, Rect};
use egui_kittest::Harness;
use egui_kittest::kittest::Queryable;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use streamscope_analysis::Analysis;
use streamscope_trace::Trace;
use tempfile::TempDir;

pub fn recording(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../samples/recordings");
    folder.join(format!("{name}.sscope"))
}

struct SlowLoad {
    start: Trace,
    outcome: Mutex<Receiver<Result<Trace, String>>>,
}

/// Files are real, unless a trace is given to stand for them. Dialogs answer at once.
struct Desktop {
    trace: Option<Trace>,
    slow: Option<SlowLoad>,
    folder: PathBuf,
}

impl Files for Desktop {
    fn open(&self, paths: &[PathBuf], _: &(dyn Fn(f64) + Sync)) -> Result<Trace, String> {
        if let Some(slow) = &self.slow {
            return slow.outcome.lock().unwrap().recv().unwrap();
        }
        self.trace.clone().map(Ok).unwrap_or_else(|| {
            let bytes = std::fs::read(&paths[0]).map_err(|error| error.to_string())?;
            streamscope_trace::load::load(&bytes).map_err(|error| error.to_string())
        })
    }

    fn open_start(&self, _: &[PathBuf]) -> Option<Trace> {
        self.slow.as_ref().map(|slow| slow.start.clone())
    }

    fn formats(&self) -> Vec<Format> {
        vec![Format {
            label: "as JSON",
            extension: "json",
        }]
    }

    fn export(&self, _: &Trace, _: &Analysis, _: usize, _: &Path) -> Result<(), String> {
        Err("the disk is full".into())
    }
}

impl Dialogs for Desktop {
    fn choose_traces(&self) -> Option<Vec<PathBuf>> {
        Some(vec![recording("cpp.host_copies.broken")])
    }

    fn choose_output(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.join(name))
    }
}

/// Drives the viewer by keys and pointer, with no display.
pub struct User {
    pub harness: Harness<'static, Option<Viewer>>,
    pub folder: TempDir,
    clipboard: String,
}

impl User {
    pub fn opens(path: PathBuf) -> Self {
        Self::new(path, None, None)
    }

    pub fn opens_trace(trace: Trace) -> Self {
        Self::new("scenario.sscope".into(), Some(trace), None)
    }

    /// The load ends with what is sent.
    pub fn opens_large(start: Trace) -> (Self, Sender<Result<Trace, String>>) {
        let (sender, outcome) = channel();
        let slow = SlowLoad {
            start,
            outcome: outcome.into(),
        };
        (Self::new("large.sscope".into(), None, Some(slow)), sender)
    }

    pub fn waits_for_the_rest(&mut self) {
        while self.viewer().status() == Status::LoadingRest {
            self.harness.step();
        }
        self.waits();
    }

    fn new(path: PathBuf, trace: Option<Trace>, slow: Option<SlowLoad>) -> Self {
        let folder = TempDir::new().unwrap();
        let desktop = Arc::new(Desktop {
            trace,
            slow,
            folder: folder.path().into(),
        });
        let show = move |ui: &mut egui::Ui, viewer: &mut Option<Viewer>| {
            let start = || {
                let mut viewer = Viewer::new(ui.ctx(), desktop.clone(), desktop.clone());
                viewer.open(vec![path.clone()]);
                viewer
            };
            viewer.get_or_insert_with(start).show(ui);
        };
        let builder = Harness::builder().with_size([1280.0, 720.0]);
        let harness = builder.with_step_dt(0.1).with_max_steps(100);
        let mut user = Self {
            harness: harness.build_ui_state(show, None),
            folder,
            clipboard: String::new(),
        };
        user.waits();
        user
    }

    /// Until the background is done and the interface asks for no more frames, which also shows
    /// that it comes to rest.
    pub fn waits(&mut self) {
        loop {
            self.harness.step();
            for command in &self.harness.output().platform_output.commands {
                if let OutputCommand::CopyText(text) = command {
                    self.clipboard = text.clone();
                }
            }
            self.harness.run();
            match self.viewer().status() {
                Status::Idle => return,
                Status::LoadingRest if !self.session().is_working() => return,
                _ => {}
            }
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    }

    fn viewer(&self) -> &Viewer {
        self.harness.state().as_ref().unwrap()
    }

    pub fn session(&self) -> &Session {
        self.viewer().session.as_ref().unwrap()
    }

    pub fn model(&self) -> Model<'_> {
        self.session().document.model()
    }

    pub fn layout(&self) -> &Layout {
        self.viewer().timeline.layout.as_ref().unwrap()
    }

    pub fn with_scene<T>(&self, look: impl FnOnce(&Scene) -> T) -> T {
        let palette = Palette::new(Theme::Dark);
        look(&timeline::scene(
            1.0,
            self.session(),
            self.layout(),
            &palette,
        ))
    }

    /// The first operation of this name.
    pub fn op(&self, name: &str) -> Item {
        let mut ops = self.model().trace.ops.keys().map(Item::Op);
        ops.find(|&op| self.model().name(op) == name).expect(name)
    }

    pub fn rect_of(&self, item: Item) -> Rect {
        self.with_scene(|scene| scene.rect_of(item)).unwrap()
    }

    pub fn sees_all_of(&self, item: Item) -> bool {
        let plot = self.layout().plot(self.layout().body.y_range());
        plot.contains_rect(self.rect_of(item))
    }

    pub fn reads(&self, text: &str) -> bool {
        self.harness.query_all_by_label_contains(text).count() > 0
    }

    /// The lanes in view, top to bottom.
    pub fn lanes(&self) -> Vec<&str> {
        let bands = self.layout().visible_bands();
        let titles = bands.filter_map(|(band, _)| match band.entry {
            Entry::Lane(lane) => Some(self.model().timeline.lanes[lane].title.as_str()),
            _ => None,
        });
        titles.collect()
    }

    pub fn header_of(&self, title: &str) -> Rect {
        let lanes = &self.model().timeline.lanes;
        let lane = lanes.iter().position(|lane| lane.title == title).unwrap();
        let band = self.layout().band_of(self.model().timeline, lane).unwrap();
        self.layout().header(band.ys)
    }

    pub fn clicks(&mut self, label: &str) {
        let node = self.harness.query_by_label(label);
        let node = node.or_else(|| self.harness.query_all_by_label_contains(label).next());
        node.expect(label).click();
        self.waits();
    }

    fn button(&self, pos: Pos2, pressed: bool) {
        self.harness.event(Event::PointerButton {
            pos,
            button: PointerButton::Primary,
            pressed,
            modifiers: Modifiers::NONE,
        });
    }

    pub fn clicks_at(&mut self, at: Pos2) {
        // Long enough for no two clicks to make a double one.
        self.harness.run_steps(6);
        self.drags(at, at);
    }

    pub fn drags(&mut self, from: Pos2, to: Pos2) {
        self.harness.hover_at(from);
        self.button(from, true);
        self.harness.hover_at(from.lerp(to, 0.5));
        self.harness.hover_at(to);
        self.button(to, false);
        self.waits();
    }

    pub fn presses(&mut self, key: Key) {
        self.harness.key_press(key);
        self.waits();
    }

    pub fn searches(&mut self, text: &str) {
        self.presses(Key::Slash);
        self.harness.event(Event::Text(text.into()));
        self.waits();
    }

    pub fn copies(&mut self) -> String {
        self.clicks("Copy");
        self.clipboard.clone()
    }
}
