//! The flame graph and the bottom-up table of a range of time.

use super::document::Document;
use super::paint::Canvas;
use super::style::show_tooltip;
use super::task::Task;
use crate::index::Kind;
use crate::inspect::{Caller, Profile, Side};
use crate::scene::{DrawList, Font, Palette, text_on};
use egui::{
    Align, Label, Layout, Rangef, Rect, RichText, Role, ScrollArea, Sense, Ui, WidgetInfo, pos2,
    vec2,
};
use egui_extras::{Column, TableBuilder};
use std::ops::Range;
use streamscope_report::phrases::percent;
use streamscope_trace::units::{duration, printable};

const FONT: Font = Font::Mono(11.0);
const ROW_HEIGHT: f32 = 17.0;

/// A row of the bottom-up table, with the rows of its callers after it once it is opened.
struct Line {
    caller: Caller,
    depth: usize,
    is_open: bool,
}

/// The profile, and how the user has zoomed and opened it.
pub struct ProfilePanel {
    side: Side,
    /// What the profile is, or is about to be, computed for.
    asked: Option<(Range<i64>, Side)>,
    profile: Option<Profile>,
    /// The node that the flame graph is zoomed to.
    top: usize,
    lines: Vec<Line>,
    canvas: Canvas,
    task: Task<(Profile, Vec<Caller>)>,
}

impl ProfilePanel {
    pub fn new(context: &egui::Context) -> Self {
        Self {
            side: Side::Host {
                has_all_frames: false,
            },
            asked: None,
            profile: None,
            top: 0,
            lines: Vec::new(),
            canvas: Canvas::new(context),
            task: Task::new(context),
        }
    }

    pub fn is_pending(&self) -> bool {
        self.task.is_pending()
    }

    /// The profile is computed again when it is next shown.
    pub fn forget(&mut self) {
        self.asked = None;
    }

    pub fn receive_results(&mut self) {
        if let Some((profile, callers)) = self.task.poll() {
            (self.profile, self.top) = (Some(profile), 0);
            self.lines = lines(callers, 0).collect();
        }
    }

    /// A line for each path and its self time in nanoseconds, as flame graph tools read it.
    pub fn folded_stacks(&self) -> String {
        let Some(profile) = &self.profile else {
            return String::new();
        };
        let nodes = profile
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.self_ns > 0);
        let lines = nodes.map(|(index, node)| {
            let mut path = Vec::from_iter(
                profile
                    .path(index)
                    .map(|n| printable(&profile.nodes[n].name)),
            );
            path.reverse();
            format!("{} {}\n", path.join(";"), node.self_ns)
        });
        lines.collect()
    }

    /// Separated by tabs, as a spreadsheet takes it.
    pub fn table_text(&self) -> String {
        let lines = self.lines.iter().map(|line| {
            let (name, cells) = (printable(&line.caller.name), self.cells(&line.caller));
            format!("{}{name}\t{}\n", "  ".repeat(line.depth), cells.join("\t"))
        });
        format!("Name\tSelf\tShare\tTotal\n{}", lines.collect::<String>())
    }

    fn cells(&self, caller: &Caller) -> [String; 3] {
        let all_ns = self
            .profile
            .as_ref()
            .map_or(0, |profile| profile.nodes[0].total_ns);
        let total = caller.total_ns.map(duration).unwrap_or_default();
        [
            duration(caller.self_ns),
            percent(caller.self_ns, all_ns),
            total,
        ]
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        document: &Document,
        window: Option<Range<i64>>,
        is_table: bool,
        palette: &Palette,
    ) {
        let model = document.model();
        ui.horizontal(|ui| {
            ui.spacing_mut().item_spacing.x = 4.0;
            let host = |has_all_frames| Side::Host { has_all_frames };
            ui.selectable_value(&mut self.side, host(false), "Host");
            if !model.trace.samples.is_empty() {
                ui.selectable_value(&mut self.side, host(true), "Host, all frames");
            }
            ui.selectable_value(&mut self.side, Side::Device, "GPU, by what launched it");
            if self.is_pending() {
                ui.weak("counting…");
            }
        });
        let times = window.or(model.annotations.steady.clone());
        let asked = (
            times.unwrap_or(model.timeline.start_ns..model.timeline.end_ns),
            self.side,
        );
        if self.asked.as_ref() != Some(&asked) {
            let (document, (times, side)) = (document.clone(), self.asked.insert(asked).clone());
            self.task.start(move || {
                let profile = Profile::new(document.model(), times, side);
                let callers = profile.bottom_up();
                (profile, callers)
            });
        }
        match &self.profile {
            None => {}
            Some(profile) if profile.nodes[0].total_ns == 0 => {
                _ = ui.weak("Nothing ran in this range.")
            }
            Some(_) if is_table => self.show_table(ui),
            Some(_) => {
                let area = ScrollArea::vertical()
                    .auto_shrink(false)
                    .min_scrolled_height(0.0);
                area.show(ui, |ui| self.show_flames(ui, document, palette));
            }
        }
    }

    /// Callers are above what they call. A click zooms to a function, or back to one above it.
    fn show_flames(&mut self, ui: &mut Ui, document: &Document, palette: &Palette) {
        let Some(profile) = &self.profile else {
            return;
        };
        let (nodes, area) = (&profile.nodes, ui.available_rect_before_wrap());
        let above = Vec::from_iter(profile.path(self.top).chain([0]));
        let mut boxes = Vec::from_iter(
            (above.iter().rev().enumerate()).map(|(depth, &node)| (node, depth, area.x_range())),
        );
        let per_ns = area.width() / nodes[self.top].total_ns as f32;
        let mut next = boxes.len() - 1;
        while let Some(&(node, depth, xs)) = boxes.get(next) {
            let widths = nodes[node]
                .children
                .iter()
                .map(|&child| (child, nodes[child].total_ns as f32 * per_ns));
            let mut left = xs.min;
            for (child, width) in widths.take_while(|&(_, width)| width >= 1.0) {
                boxes.push((child, depth + 1, Rangef::new(left, left + width)));
                left += width;
            }
            next += 1;
        }
        let rows = boxes.last().map_or(0, |&(_, depth, _)| depth + 1);
        let (rect, response) =
            ui.allocate_exact_size(vec2(area.width(), rows as f32 * ROW_HEIGHT), Sense::click());
        response.widget_info(|| WidgetInfo::labeled(Role::Canvas, true, "Flames"));

        let (mut list, mut hovered) = (DrawList::default(), None);
        for (index, depth, xs) in boxes {
            let (node, top) = (&nodes[index], rect.top() + depth as f32 * ROW_HEIGHT);
            let place = Rect::from_x_y_ranges(
                xs.min..=(xs.max - 1.0).max(xs.min + 0.5),
                top..=top + ROW_HEIGHT - 1.0,
            );
            // A range's own colour is an index into the document that the profile was made from.
            let colours = document.model().timeline.inks.colours.len();
            let is_known = node.ink.kind != Kind::Coloured || usize::from(node.ink.tone) < colours;
            let fill = if is_known {
                document.model().color(palette, node.ink)
            } else {
                palette.raised
            };
            list.fill(place, 2.0, fill);
            if xs.span() > 30.0 && ui.is_rect_visible(place) {
                let (name, room) = (FONT.fit(&node.name, xs.span() - 9.0), xs.span() - 9.0);
                let long = format!("{name}  {}", percent(node.total_ns, nodes[0].total_ns));
                let label = if FONT.width(&long) <= room {
                    long
                } else {
                    name
                };
                list.text(
                    pos2(xs.min + 4.0, place.center().y),
                    Align::Min,
                    label,
                    FONT,
                    text_on(fill),
                );
            }
            if response.hover_pos().is_some_and(|at| place.contains(at)) {
                list.outline(place, 2.0, 1.0, palette.text);
                hovered = Some(index);
            }
        }
        self.canvas.paint(&ui.painter_at(rect), list);
        if let Some(index) = hovered {
            let node = &nodes[index];
            show_tooltip(&response, |ui| {
                ui.monospace(FONT.fit(&node.name, 1200.0));
                ui.weak(format!(
                    "{}, of which {} in itself",
                    duration(node.total_ns),
                    duration(node.self_ns)
                ));
            });
            self.top = if response.clicked() { index } else { self.top };
        }
    }

    fn show_table(&mut self, ui: &mut Ui) {
        let mut clicked = None;
        ui.style_mut().interaction.selectable_labels = false;
        let from_left = Layout::left_to_right(Align::Center);
        TableBuilder::new(ui)
            .striped(true)
            .sense(Sense::click())
            .min_scrolled_height(0.0)
            .cell_layout(Layout::right_to_left(Align::Center))
            .column(Column::remainder().at_least(90.0).clip(true))
            .columns(Column::exact(76.0), 3)
            .header(20.0, |mut header| {
                header.col(|ui| {
                    _ = ui.with_layout(from_left, |ui| ui.weak("Name. Click for its callers."))
                });
                for title in ["Self", "Share", "Total"] {
                    header.col(|ui| _ = ui.weak(title));
                }
            })
            .body(|body| {
                body.rows(19.0, self.lines.len(), |mut row| {
                    let line = &self.lines[row.index()];
                    row.col(|ui| {
                        ui.with_layout(from_left, |ui| {
                            ui.add_space(line.depth as f32 * 14.0);
                            let mark = if line.is_open { '▾' } else { '▸' };
                            let name = format!("{mark} {}", printable(&line.caller.name));
                            ui.add(Label::new(RichText::new(name).monospace()).truncate());
                        });
                    });
                    for cell in self.cells(&line.caller) {
                        row.col(|ui| _ = ui.monospace(cell));
                    }
                    clicked = clicked.or(row.response().clicked().then(|| row.index()));
                });
            });
        if let Some((index, profile)) = clicked.zip(self.profile.as_ref()) {
            let (line, rest) = (&self.lines[index], &self.lines[index + 1..]);
            let open = rest
                .iter()
                .take_while(|other| other.depth > line.depth)
                .count();
            let callers = if line.is_open {
                Vec::new()
            } else {
                profile.callers(&line.caller)
            };
            let depth = line.depth + 1;
            self.lines
                .splice(index + 1..index + 1 + open, lines(callers, depth));
            self.lines[index].is_open ^= true;
        }
    }
}

fn lines(callers: Vec<Caller>, depth: usize) -> impl Iterator<Item = Line> {
    callers.into_iter().map(move |caller| Line {
        caller,
        depth,
        is_open: false,
    })
}
