//! The page that the window opens on: what is wrong, where a step goes, and what to do about it.

use super::charts;
use super::document::Document;
use super::miniature::Miniature;
use super::navigation::Destination;
use super::paint::Canvas;
use super::session::Session;
use super::style::{badge, card, clickable, page, prose};
use crate::index::{Ink, Kind, Model, Topic, process_name};
use crate::inspect::{self, Focus, Sheet};
use crate::scene::{Palette, View};
use egui::{Align, Button, Label, Layout, RichText, Sense, Ui, vec2};
use streamscope_analysis::idle::{Pace, Use};
use streamscope_report::phrases::percent;
use streamscope_trace::units::{duration, printable};

/// The rest are in the timeline's list.
const MOST_HAZARDS: usize = 5;
const MOST_STALLS: usize = 3;
const TWO_COLUMNS_FROM: f32 = 1000.0;

/// Each chart that has strips needs a canvas of its own.
pub struct SummaryPage {
    plain: Canvas,
    heat_map: Canvas,
    miniature: Canvas,
    hazard: Canvas,
    /// Where this frame's click leads.
    clicked: Option<Destination>,
}

impl SummaryPage {
    pub fn new(context: &egui::Context) -> Self {
        Self {
            plain: Canvas::new(context),
            heat_map: Canvas::new(context),
            miniature: Canvas::new(context),
            hazard: Canvas::new(context),
            clicked: None,
        }
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        session: &mut Session,
        palette: &Palette,
    ) -> Option<Destination> {
        let run = session.run().clone();
        let is_tall = ui.available_height() > 1000.0;
        page(ui, "summary", palette, |ui| {
            show_answers(ui, session, palette);
            self.show_verdicts(
                ui,
                "Hazards",
                &run,
                (0..run.hazards()).map(Topic::Finding),
                MOST_HAZARDS,
                palette,
            );
            self.show_first_hazard(ui, &run, palette);
            let pace = run.model().analysis.pace.as_ref();
            let has_steps = run.model().annotations.steady.is_some();
            // It goes where there is more room.
            let is_work_left =
                run.opportunities().len() <= 2 * usize::from(run.charts().ranks.len() > 1);
            let most_work = if is_tall { 8 } else { 4 };
            let mut show_column = |ui: &mut Ui, is_left: bool| match pace {
                Some(pace) if is_left => {
                    self.show_ledger(ui, run.model(), pace, palette);
                    self.show_opportunities(ui, &run, pace, palette);
                    if has_steps && is_work_left {
                        self.show_work(ui, run.model(), most_work, palette);
                    }
                }
                _ if is_left => {}
                // Under `check` the stalls are as distorted as the rest.
                None if run.model().trace.any(|own| own.measured_accesses) => {}
                _ if has_steps => {
                    self.show_steps(ui, &run, if is_tall { 240.0 } else { 118.0 }, palette);
                    self.show_ranks(ui, &run, &mut session.measure, palette);
                    if !is_work_left {
                        self.show_work(ui, run.model(), most_work, palette);
                    }
                }
                _ => {
                    let stalls = (0..run.model().analysis.waits.stalls.len()).map(Topic::Stall);
                    self.show_verdicts(ui, "Longest stalls", &run, stalls, MOST_STALLS, palette);
                }
            };
            let has_right = has_steps || !run.model().analysis.waits.stalls.is_empty();
            if ui.available_width() >= TWO_COLUMNS_FROM && pace.is_some() && has_right {
                ui.columns_const(|[left, right]| {
                    left.vertical(|ui| show_column(ui, true));
                    right.vertical(|ui| show_column(ui, false));
                });
            } else {
                [true, false]
                    .into_iter()
                    .for_each(|is_left| show_column(ui, is_left));
            }
            self.show_miniature(ui, &run, palette);
        });
        self.clicked.take()
    }

    fn show_verdicts(
        &mut self,
        ui: &mut Ui,
        title: &str,
        run: &Document,
        topics: impl ExactSizeIterator<Item = Topic>,
        most: usize,
        palette: &Palette,
    ) {
        let (model, count) = (run.model(), topics.len());
        if count == 0 {
            return;
        }
        card(ui, title, palette, |ui| {
            for (number, topic) in (1..).zip(topics.take(most)) {
                let sheet = inspect::sheet(model, topic);
                let (sort, _) = sheet.tag.split_once('[').unwrap_or_default();
                let is_clicked = clickable(
                    ui,
                    &format!("{sort} {number}: {}", sheet.title),
                    palette,
                    |ui| {
                        ui.horizontal_wrapped(|ui| {
                            badge(ui, &sheet.tag, palette.topic(model, topic));
                            ui.label(prose(&sheet.title, 14.0, palette.text));
                        });
                        show_lines_and_fix(ui, &sheet, palette);
                    },
                );
                self.clicked = self
                    .clicked
                    .or(is_clicked.then_some(Destination::Topic(topic)));
            }
            if count > most
                && ui
                    .link(format!("{} more, in the timeline's list", count - most))
                    .clicked()
            {
                self.clicked = Some(Destination::Timeline);
            }
        });
    }

    fn show_first_hazard(&mut self, ui: &mut Ui, run: &Document, palette: &Palette) {
        let focus = (run.hazards() > 0).then(|| Focus::new(run.model(), Topic::Finding(0)));
        let Some((focus, times)) = focus
            .as_ref()
            .and_then(|f| Some((f, f.times(run.model())?)))
        else {
            return;
        };
        let miniature = Miniature {
            name: "The first hazard",
            document: run,
            origin_ns: times.start,
            view: View::around(times, 0.2),
            has_host: false,
            focus: Some(focus),
        };
        card(ui, miniature.name, palette, |ui| {
            if miniature.show(ui, &mut self.hazard, palette).0.clicked() {
                self.clicked = Some(Destination::Topic(focus.topic));
            }
        });
    }

    fn show_ledger(&mut self, ui: &mut Ui, model: Model, pace: &Pace, palette: &Palette) {
        let (lines, mean_ns) = (charts::mean_step(pace), pace.steps.mean_ns());
        let process = Some(pace.steps.process).filter(|_| model.timeline.has_several_processes());
        let whose = process.map_or(String::new(), |id| {
            format!(" of {}", printable(&process_name(model.trace, id)))
        });
        let title = match model.annotations.steady {
            Some(_) => format!(
                "Where a step of {} goes on the GPU{whose}",
                duration(mean_ns)
            ),
            None => format!(
                "Where the {} after start-up go on the GPU{whose}",
                duration(mean_ns)
            ),
        };
        card(ui, &title, palette, |ui| {
            let mut clicked = charts::ledger_bar(ui, &mut self.plain, &lines, mean_ns, palette);
            ui.horizontal_wrapped(|ui| {
                ui.spacing_mut().item_spacing = vec2(12.0, 2.0);
                for &(used, ns) in lines.iter().filter(|line| line.1 >= mean_ns / 200) {
                    let idle = if used.is_own_work() { "" } else { "idle: " };
                    let mut text = prose("`■` ", 14.0, palette.fill(Ink::of_use(used)));
                    let label = format!(
                        "{idle}{} {} ({})",
                        used.id(),
                        duration(ns),
                        percent(ns, mean_ns)
                    );
                    let format =
                        egui::TextFormat::simple(egui::FontId::proportional(13.0), palette.text);
                    text.append(&label, 0.0, format);
                    let key = ui.add(
                        Button::new(text)
                            .frame(false)
                            .wrap_mode(egui::TextWrapMode::Extend),
                    );
                    if key
                        .on_hover_cursor(egui::CursorIcon::PointingHand)
                        .clicked()
                    {
                        clicked = Some(used);
                    }
                }
            });
            self.clicked = self.clicked.or(clicked.map(Destination::Use));
        });
    }

    fn show_opportunities(&mut self, ui: &mut Ui, run: &Document, pace: &Pace, palette: &Palette) {
        let (model, listed) = (run.model(), run.opportunities());
        if listed.is_empty() && model.annotations.steady.is_none() {
            return;
        }
        card(ui, "Opportunities, by predicted gain", palette, |ui| {
            if listed.is_empty() {
                ui.weak("No change on the host would gain 2% of a step.");
            } else if pace.unrecorded_step_ns < pace.steps.mean_ns() / 100 * 97 {
                let plain = duration(pace.unrecorded_step_ns);
                ui.weak(format!(
                    "Gains are measured from {plain}, the time without the recorder."
                ));
            }
            for index in listed {
                let (topic, one) = (Topic::Opportunity(index), &pace.opportunities[index]);
                let (sheet, color) = (
                    inspect::sheet(model, topic),
                    palette.fill(Ink::of_use(Use::Idle(one.cause))),
                );
                let is_clicked = clickable(
                    ui,
                    &format!("opportunity {}: {}", index + 1, sheet.title),
                    palette,
                    |ui| {
                        ui.horizontal(|ui| {
                            badge(ui, one.cause.id(), color);
                            ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                                show_gain(
                                    ui,
                                    one.predicted_step_ns,
                                    pace.unrecorded_step_ns,
                                    palette,
                                );
                                ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                                    ui.add(
                                        Label::new(prose(&sheet.title, 14.0, palette.text))
                                            .truncate(),
                                    );
                                });
                            });
                        });
                        if sheet.excerpts.is_empty() {
                            let words = &model.annotations.words.opportunities[index];
                            let place = words
                                .place
                                .iter()
                                .chain(&words.mostly_in)
                                .take(1)
                                .map(|place| format!("in `{}`", printable(place)));
                            for place in place {
                                ui.add(Label::new(prose(&place, 13.0, palette.text)).truncate());
                            }
                        }
                        show_lines_and_fix(ui, &sheet, palette);
                    },
                );
                self.clicked = self
                    .clicked
                    .or(is_clicked.then_some(Destination::Topic(topic)));
            }
        });
    }

    fn show_steps(&mut self, ui: &mut Ui, run: &Document, height: f32, palette: &Palette) {
        card(ui, "Step times", palette, |ui| {
            let clicked = charts::step_plot(ui, &mut self.plain, run, height, palette);
            self.clicked = self.clicked.or(clicked);
            let slow = run
                .model()
                .analysis
                .pace
                .as_ref()
                .and_then(|pace| pace.slow_steps);
            if let Some(slow) = slow {
                let count = streamscope_report::phrases::counted(slow.count, "slow step");
                let (mean, more) = (duration(slow.mean_ns), duration(slow.because.1));
                ui.weak(format!(
                    "{count} of {mean} had {more} more of {}.",
                    slow.because.0.id()
                ));
            }
        });
    }

    fn show_ranks(&mut self, ui: &mut Ui, run: &Document, chosen: &mut usize, palette: &Palette) {
        let (model, measures) = (run.model(), &run.charts().measures);
        let Some(measure) = measures.get(*chosen).or(measures.first()) else {
            return;
        };
        card(
            ui,
            &ranks_title(model, run.charts().ranks.len()),
            palette,
            |ui| {
                ui.horizontal(|ui| {
                    ui.spacing_mut().item_spacing.x = 4.0;
                    for (index, measure) in measures.iter().enumerate() {
                        ui.selectable_value(chosen, index, measure.title);
                    }
                    ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                        charts::heat_key(ui, measure, palette)
                    });
                });
                let clicked = charts::heat_map(ui, &mut self.heat_map, run, measure, palette);
                self.clicked = self.clicked.or(clicked);
            },
        );
    }

    /// The operators and kernels that take most of a step.
    fn show_work(&mut self, ui: &mut Ui, model: Model, most: usize, palette: &Palette) {
        let Some(pace) = model
            .analysis
            .pace
            .as_ref()
            .filter(|pace| !pace.works.is_empty())
        else {
            return;
        };
        card(ui, "What the GPU runs in a step", palette, |ui| {
            ui.spacing_mut().item_spacing.y = 1.0;
            let largest = pace.operators.iter().take(1).chain(&pace.works[..1]);
            let full_ns = largest.map(|&(_, ns)| ns).max().unwrap_or(0).max(1);
            for (times, kind) in [
                (&pace.operators, Kind::Operator),
                (&pace.works, Kind::Kernel),
            ] {
                for &(name, ns) in times.iter().take(most) {
                    let work = model.trace.works.iter().find(|(_, work)| work.name == name);
                    let own = work
                        .filter(|_| kind == Kind::Kernel)
                        .map(|(id, _)| model.timeline.inks.work(id));
                    let color = palette.fill(own.unwrap_or(model.timeline.inks.named(kind, name)));
                    let figures = format!(
                        "{:>8} {:>5}",
                        duration(ns),
                        percent(ns, pace.steps.mean_ns())
                    );
                    let row = (
                        model.trace.name(name),
                        figures.as_str(),
                        ns as f32 / full_ns as f32,
                    );
                    if charts::share_row(ui, &mut self.plain, row, color, palette) {
                        self.clicked = Some(Destination::Work(name));
                    }
                }
                ui.add_space(4.0);
            }
        });
    }

    fn show_miniature(&mut self, ui: &mut Ui, run: &Document, palette: &Palette) {
        let (model, steps) = (run.model(), &run.model().annotations.steps);
        let after_start_up = model.analysis.pace.as_ref().map(|pace| pace.steps.extent());
        let (name, destination, times) = match (steps.times(steps.typical), after_start_up) {
            (Some(times), _) => (
                "A typical step",
                Destination::Step(steps.typical),
                Some(times),
            ),
            (_, Some(times)) => ("The run after start-up", Destination::Timeline, Some(times)),
            _ => ("The run", Destination::Timeline, None),
        };
        let miniature = Miniature {
            name,
            document: run,
            origin_ns: times.as_ref().map_or(0, |times| times.start),
            view: times.map_or(run.overview.whole, View::of_step),
            has_host: true,
            focus: None,
        };
        card(ui, name, palette, |ui| {
            let (response, _) = miniature.show(ui, &mut self.miniature, palette);
            self.clicked = self.clicked.or(response.clicked().then_some(destination));
        });
    }
}

fn ranks_title(model: Model, count: usize) -> String {
    match model.straggler() {
        Some(rank) => format!(
            "{count} ranks: {} is the straggler",
            printable(&process_name(model.trace, rank))
        ),
        None if model.trace.processes.iter().all(|own| own.rank.is_none()) => {
            format!("{count} processes")
        }
        None => format!("{count} ranks"),
    }
}

fn show_answers(ui: &mut Ui, session: &Session, palette: &Palette) {
    let (run, trace) = (session.run(), session.run().model().trace);
    let title = match trace.run.command.is_empty() {
        true => session.name.clone(),
        false => inspect::run_heading(trace).title,
    };
    ui.add(Label::new(RichText::new(title).monospace().size(17.0)).truncate());
    if !run.is_analysed() {
        let percent = session
            .parts
            .as_ref()
            .map_or(String::new(), |parts| format!(" {}%", parts.percent()));
        ui.weak(format!(
            "Looking for hazards, steps and opportunities…{percent} The timeline is ready."
        ));
        return;
    }
    ui.vertical(|ui| {
        ui.spacing_mut().item_spacing.y = 3.0;
        for (name, text) in run.answers() {
            ui.horizontal_top(|ui| {
                let name = ui.label(RichText::new(*name).size(14.0).weak());
                ui.add_space((58.0 - name.rect.width()).max(0.0));
                ui.add(Label::new(prose(&printable(text), 14.0, palette.text)).wrap());
            });
        }
    });
}

/// Each line that a verdict names, on one row, and its fix.
fn show_lines_and_fix(ui: &mut Ui, sheet: &Sheet, palette: &Palette) {
    for excerpt in sheet.excerpts.iter().take(2) {
        let own = excerpt
            .lines
            .iter()
            .find(|(number, _)| *number == excerpt.line);
        let code = |color| egui::TextFormat::simple(egui::FontId::monospace(12.0), color);
        let mut text = egui::text::LayoutJob::single_section(
            excerpt.short_place.clone(),
            code(palette.accent),
        );
        text.append(
            own.map_or("", |(_, line)| line.trim()),
            10.0,
            code(palette.text),
        );
        ui.add(Label::new(text).truncate());
    }
    if let Some(fix) = &sheet.fix {
        ui.add(Label::new(prose(&format!("Fix: {fix}"), 13.0, palette.weak)).wrap());
    }
}

/// A step as it is, of which the part that would be gained is green.
fn show_gain(ui: &mut Ui, after_ns: i64, before_ns: i64, palette: &Palette) {
    let (rect, _) = ui.allocate_exact_size(vec2(96.0, 8.0), Sense::hover());
    let kept = (after_ns as f32 / before_ns.max(1) as f32).min(1.0);
    ui.painter().rect_filled(rect, 3, palette.border);
    ui.painter().rect_filled(
        rect.with_min_x(rect.left() + rect.width() * kept),
        3,
        palette.gain,
    );
    let gain = format!("-{}", duration(before_ns - after_ns));
    ui.label(RichText::new(gain).monospace().color(palette.gain));
}
