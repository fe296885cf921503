//! Drives the whole interface as a user would, with no window.

use crate::index::{Item, LaneId, Model, Role};
use crate::scene::{DrawList, Entry, Layout, Palette, Scene, Shape, Theme};
use crate::ui::session::Session;
use crate::ui::{Dialogs, Files, Format, Request, Status, Viewer, parts, timeline};
use egui::{Event, Key, Modifiers, OutputCommand, PointerButton, Pos2, Rect};
use egui_kittest::Harness;
use egui_kittest::kittest::Queryable;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use streamscope_analysis::Analysis;
use streamscope_analysis::parts::{Memory, digest};
use streamscope_analysis::steps::Focus;
use streamscope_interchange::chrome;
use streamscope_trace::Trace;
use streamscope_trace::load::{Recording, Storage};
use tempfile::TempDir;

pub fn recording(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../samples/recordings");
    folder.join(format!("{name}.sscope"))
}

/// A real recording of a program that has steps.
pub fn run(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/recordings")
        .join(name)
}

/// Files are real, unless a trace is given to stand for them. Dialogs answer at once.
struct Desktop {
    trace: Option<Trace>,
    /// With this, every run counts as too big to load whole.
    memory: Option<Memory>,
    folder: PathBuf,
}

impl Files for Desktop {
    fn open(&self, paths: &[PathBuf], _: &(dyn Fn(f64) + Sync)) -> Result<Trace, String> {
        self.trace.clone().map(Ok).unwrap_or_else(|| {
            let bytes = std::fs::read(&paths[0]).map_err(|error| error.to_string())?;
            if bytes.starts_with(chrome::GZIP_MAGIC) {
                return chrome::import(&bytes[..], &|_| ()).map_err(|error| error.to_string());
            }
            let mut trace =
                streamscope_trace::load::load(&bytes).map_err(|error| error.to_string())?;
            parts::complete(&mut trace);
            Ok(trace)
        })
    }

    fn open_big(
        &self,
        paths: &[PathBuf],
        _: &(dyn Fn(f64) + Sync),
    ) -> Result<Option<Recording>, String> {
        self.memory.map(|_| self.open_growing(paths)).transpose()
    }

    fn open_growing(&self, paths: &[PathBuf]) -> Result<Recording, String> {
        let files = paths.iter().cloned().map(Storage::File).collect();
        Recording::open(files, &|_| ()).map_err(|error| error.to_string())
    }

    fn add_symbols(&self, _: &mut Recording) {}

    fn digest(
        &self,
        recording: &Recording,
        progress: &(dyn Fn(f64) + Sync),
    ) -> Result<(Trace, Analysis), String> {
        let memory = self.memory.unwrap();
        Ok(digest(recording, &Focus::default(), &[], memory, progress).unwrap())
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
    /// And turns to the timeline.
    pub fn opens(path: PathBuf) -> Self {
        Self::asks_for(vec![path].into()).on_the_timeline()
    }

    pub fn opens_trace(trace: Trace) -> Self {
        Self::opens_summary_of(trace).on_the_timeline()
    }

    pub fn opens_summary_of(trace: Trace) -> Self {
        Self::new(vec!["scenario.sscope".into()].into(), Some(trace), None)
    }

    /// And stays on the page that the window opens on.
    pub fn asks_for(request: Request) -> Self {
        Self::new(request, None, None)
    }

    pub fn opens_in_parts(path: PathBuf, bytes: u64) -> Self {
        Self::new(vec![path].into(), None, Some(Memory { bytes: Some(bytes) }))
    }

    fn on_the_timeline(mut self) -> Self {
        self.presses(Key::Num2);
        self
    }

    fn new(request: Request, trace: Option<Trace>, memory: Option<Memory>) -> Self {
        let folder = TempDir::new().unwrap();
        let desktop = Arc::new(Desktop {
            trace,
            memory,
            folder: folder.path().into(),
        });
        let show = move |ui: &mut egui::Ui, viewer: &mut Option<Viewer>| {
            let start = || {
                let mut viewer = Viewer::new(ui.ctx(), desktop.clone(), desktop.clone());
                viewer.open(request.clone());
                viewer
            };
            viewer.get_or_insert_with(start).show(ui);
        };
        let builder = Harness::builder().with_size([1366.0, 768.0]);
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
            if self.viewer().status() == Status::Idle {
                return;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// For what a followed file brings, which no status tells of.
    pub fn waits_until(&mut self, has_happened: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(300);
        while !has_happened(self) {
            assert!(Instant::now() < deadline, "it never happened");
            std::thread::sleep(Duration::from_millis(20));
            self.waits();
        }
    }

    pub fn viewer(&self) -> &Viewer {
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

    /// The longest span of a role that lies wholly in view and passes `filter`.
    pub fn longest(&self, role: Role, filter: impl Fn(Item) -> bool) -> Item {
        let (model, times) = (self.model(), self.session().camera.view.times());
        let lanes = self
            .layout()
            .bands
            .iter()
            .flat_map(|band| match band.entry {
                Entry::Lane(lane) => vec![lane],
                _ if band.collapsed => self.layout().lanes_under(model, band.entry),
                _ => Vec::<LaneId>::new(),
            });
        let rows = lanes
            .filter_map(|lane| model.track(lane, role))
            .flat_map(|track| &track.rows);
        let items = rows.flat_map(|row| row.ids()).map(|&id| role.item(id));
        let is_inside = |&item: &Item| {
            [model.extent(item).start_ns, model.extent(item).end_ns]
                .iter()
                .all(|ns| times.contains(ns))
        };
        let longest = items
            .filter(is_inside)
            .filter(|&item| filter(item))
            .max_by_key(|&item| model.extent(item).duration_ns());
        longest.unwrap_or_else(|| panic!("no such span of {role:?} is in view"))
    }

    pub fn clicks_on(&mut self, item: Item) {
        self.clicks_at(self.rect_of(item).center());
    }

    pub fn shapes(&self) -> Vec<Shape> {
        let mut list = DrawList::default();
        self.with_scene(|scene| scene.draw(&mut list));
        list.shapes
    }

    /// Whether the timeline has drawn a text that starts with this.
    pub fn sees(&self, start: &str) -> bool {
        let mut shapes = self.shapes().into_iter();
        shapes.any(|shape| matches!(shape, Shape::Text { text, .. } if text.starts_with(start)))
    }

    /// Where the widget of this name is.
    pub fn place_of(&self, label: &str) -> Rect {
        let mut all = self
            .harness
            .query_all_by_label(label)
            .map(|node| node.rect());
        all.next_back().expect(label)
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
        let band = self.layout().band_of(self.model(), lane).unwrap();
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
