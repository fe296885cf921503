//! Two runs: a typical step of each on one scale, and what changed.

use super::Files;
use super::camera::Camera;
use super::charts;
use super::document::{Document, Stage};
use super::files::name_of;
use super::miniature::Miniature;
use super::navigation::Destination;
use super::paint::Canvas;
use super::session::Session;
use super::style::{card, page, prose};
use super::task::Task;
use crate::scene::{Palette, View};
use egui::{Align, Label, Layout, Rect, RichText, Sense, Ui, vec2};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use streamscope_report::Comparison;
use streamscope_trace::units::{duration, printable};

/// Of each kind.
const MOST_CHANGES: usize = 15;

/// The baseline, and how it compares with the open run.
pub struct ComparisonPage {
    name: String,
    baseline: Option<Result<Document, String>>,
    /// The run that `comparison` is, or is about to be, of.
    compared: Option<Document>,
    comparison: Option<Comparison>,
    /// In times from the start of each step.
    camera: Option<Camera>,
    canvases: [Canvas; 2],
    load_task: Task<Result<Document, String>>,
    compare_task: Task<Comparison>,
}

/// A typical step, or else the run after its start-up.
fn shown_times(run: &Document) -> Range<i64> {
    let (model, steps) = (run.model(), &run.model().annotations.steps);
    let on_device = |span: usize| steps.spans[span].extent;
    let typical = steps.span_of(model.trace, steps.typical).map(on_device);
    let after_start_up = model.analysis.pace.as_ref().map(|pace| pace.steps.extent());
    (typical
        .map(|step| step.start_ns..step.end_ns)
        .or(after_start_up))
    .unwrap_or(model.timeline.start_ns..model.timeline.end_ns)
}

impl ComparisonPage {
    pub fn new(context: &egui::Context, files: Arc<dyn Files>, paths: Vec<PathBuf>) -> Self {
        let (name, mut load_task) = (name_of(&paths), Task::new(context));
        load_task.start(move || {
            let document = match files.open_big(&paths, &|_| ())? {
                Some(recording) => {
                    let (trace, analysis) = files.digest(&recording, &|_| ())?;
                    Document::new(trace).with_analysis(analysis)
                }
                None => Document::new(files.open(&paths, &|_| ())?),
            };
            Ok(document.completed())
        });
        Self {
            name,
            baseline: None,
            compared: None,
            comparison: None,
            camera: None,
            canvases: [(); 2].map(|()| Canvas::new(context)),
            load_task,
            compare_task: Task::new(context),
        }
    }

    pub fn is_working(&self) -> bool {
        self.load_task.is_pending() || self.compare_task.is_pending()
    }

    pub fn receive_results(&mut self, run: &Document) {
        if let Some(baseline) = self.load_task.poll() {
            self.baseline = Some(baseline);
        }
        if let Some(comparison) = self.compare_task.poll() {
            self.comparison = Some(comparison);
        }
        let is_new = self
            .compared
            .as_ref()
            .is_none_or(|compared| !compared.has_trace_of(run));
        if let Some(Ok(baseline)) = self
            .baseline
            .as_ref()
            .filter(|_| is_new && run.stage == Stage::Studied)
        {
            let runs = [baseline.clone(), self.compared.insert(run.clone()).clone()];
            let longest_ns = runs
                .iter()
                .map(shown_times)
                .map(|times| times.end - times.start)
                .max();
            self.camera = Some(Camera::new(View::of_step(0..longest_ns.unwrap_or(0))));
            self.compare_task.start(move || {
                let [old, new] = runs
                    .each_ref()
                    .map(|run| (run.model().trace, run.model().analysis));
                Comparison::new(old, new)
            });
        }
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        session: &mut Session,
        palette: &Palette,
    ) -> Option<Destination> {
        let mut destination = None;
        let has_host = ui.available_height() > 1000.0;
        page(ui, "comparison", palette, |ui| {
            match (self.baseline.clone(), self.comparison.is_some()) {
                (Some(Err(error)), _) => {
                    ui.heading("The baseline could not be opened");
                    ui.label(prose(&error, 14.0, palette.error));
                }
                (Some(Ok(baseline)), true) => {
                    let verdict = self
                        .comparison
                        .iter()
                        .map(|comparison| printable(&comparison.verdict));
                    verdict.for_each(|verdict| _ = ui.label(prose(&verdict, 17.0, palette.text)));
                    for caveat in self
                        .comparison
                        .iter()
                        .flat_map(|comparison| &comparison.caveats)
                    {
                        ui.label(prose(&printable(caveat), 13.0, palette.warning));
                    }
                    let titles = [
                        format!("Baseline: {}", self.name),
                        format!("This run: {}", session.name),
                    ];
                    for (side, run) in [&baseline, session.run()].into_iter().enumerate() {
                        if self.show_step(ui, side, &titles[side], run, has_host, palette)
                            && side == 1
                        {
                            destination =
                                Some(Destination::Step(run.model().annotations.steps.typical));
                        }
                    }
                    self.show_changes(ui, [&baseline, session.run()], palette);
                }
                _ => _ = ui.weak(format!("Comparing with {}…", self.name)),
            }
        });
        destination
    }

    /// Both steps zoom and pan together. Returns whether it was clicked.
    fn show_step(
        &mut self,
        ui: &mut Ui,
        side: usize,
        title: &str,
        run: &Document,
        has_host: bool,
        palette: &Palette,
    ) -> bool {
        let (Some(camera), times) = (&mut self.camera, shown_times(run)) else {
            return false;
        };
        let what = if run.model().annotations.steady.is_some() {
            "a typical step"
        } else {
            "the run"
        };
        ui.spacing_mut().item_spacing.y = 4.0;
        let heading = format!("{title}, {what} of {}", duration(times.end - times.start));
        ui.add(Label::new(RichText::new(heading).size(13.0).weak()).truncate());
        let miniature = Miniature {
            name: title,
            document: run,
            view: View {
                start_ns: camera.view.start_ns + times.start as f64,
                ..camera.view
            },
            origin_ns: times.start,
            has_host,
            focus: None,
        };
        let (response, scale) = miniature.show(ui, &mut self.canvases[side], palette);
        // What follows the shorter step is its neighbours, which are not what is compared.
        for xs in [
            scale.xs.min..=scale.x(times.start),
            scale.x(times.end)..=scale.xs.max,
        ] {
            let outside = Rect::from_x_y_ranges(xs, response.rect.y_range().shrink(1.0));
            let plot = Rect::from_x_y_ranges(scale.xs, response.rect.y_range());
            let veil = outside
                .intersect(plot)
                .with_min_y(plot.top() + crate::scene::RULER_HEIGHT);
            ui.painter()
                .rect_filled(veil, 0, palette.canvas.gamma_multiply(0.8));
        }
        ui.add_space(6.0);
        if let Some(at) = response.hover_pos()
            && let zoom = ui.input(|input| input.zoom_delta())
            && zoom != 1.0
        {
            camera.zoom(zoom, emath::remap_clamp(at.x, scale.xs, 0.0..=1.0));
        }
        if response.dragged() {
            camera.pan(-response.drag_delta().x / scale.xs.span());
        }
        response.clicked()
    }

    fn show_changes(&mut self, ui: &mut Ui, runs: [&Document; 2], palette: &Palette) {
        let Some(comparison) = &self.comparison else {
            return;
        };
        card(ui, "What changed in a mean step", palette, |ui| {
            let paces = runs
                .iter()
                .filter_map(|run| run.model().analysis.pace.as_ref());
            let full_ns = paces
                .clone()
                .map(|pace| pace.steps.mean_ns())
                .max()
                .unwrap_or(0);
            for (pace, name) in paces.zip(["baseline", "this run"]) {
                ui.horizontal(|ui| {
                    cell(ui, 70.0, Align::Min, RichText::new(name).weak());
                    charts::ledger_bar(
                        ui,
                        &mut self.canvases[0],
                        &charts::mean_step(pace),
                        full_ns,
                        palette,
                    );
                });
            }
            let kinds = comparison.changes.chunk_by(|a, b| a.kind == b.kind);
            let changes = Vec::from_iter(kinds.flat_map(|same| same.iter().take(MOST_CHANGES)));
            if changes.is_empty() {
                ui.weak("Nothing changed by more than the steps differ among themselves.");
            }
            let most_ns = changes
                .iter()
                .map(|change| (change.new_ns - change.old_ns).abs())
                .max();
            ui.spacing_mut().item_spacing.y = 1.0;
            for change in changes {
                let more_ns = change.new_ns - change.old_ns;
                let (color, sign) = if more_ns > 0 {
                    (palette.error, "+")
                } else {
                    (palette.gain, "")
                };
                let figure = |text: String| RichText::new(text).monospace();
                ui.horizontal(|ui| {
                    cell(
                        ui,
                        70.0,
                        Align::Max,
                        figure(format!("{sign}{}", duration(more_ns))).color(color),
                    );
                    let (bar, _) = ui.allocate_exact_size(vec2(110.0, 8.0), Sense::hover());
                    let share = more_ns.abs() as f32 / most_ns.unwrap_or(0).max(1) as f32;
                    ui.painter().rect_filled(
                        bar.with_max_x(bar.left() + (bar.width() * share).max(1.0)),
                        2,
                        color,
                    );
                    let both = format!("{} → {}", duration(change.old_ns), duration(change.new_ns));
                    cell(ui, 140.0, Align::Max, figure(both));
                    cell(ui, 80.0, Align::Min, RichText::new(change.kind).weak());
                    let counts = change.counts.filter(|[old, new]| (old - new).abs() >= 0.5);
                    let counts = counts.map_or(String::new(), |[old, new]| {
                        format!("×{old:.0} → ×{new:.0}  ")
                    });
                    ui.add(Label::new(figure(counts + &printable(&change.name))).truncate());
                });
            }
            for gone in &comparison.gone {
                ui.add_space(4.0);
                ui.label(prose(
                    &format!("Gone: {}", printable(gone)),
                    13.0,
                    palette.text,
                ));
            }
        });
    }
}

fn cell(ui: &mut Ui, width: f32, align: Align, text: RichText) {
    let layout = match align {
        Align::Max => Layout::right_to_left(Align::Center),
        _ => Layout::left_to_right(Align::Center),
    };
    ui.allocate_ui_with_layout(vec2(width, ui.spacing().interact_size.y), layout, |ui| {
        ui.set_width(width);
        ui.add(Label::new(text).truncate());
    });
}
