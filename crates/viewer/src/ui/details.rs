//! The bottom panel: the details of the selection, or what a range of time holds.

use super::document::Stage;
use super::session::{Session, Tab};
use super::style::{badge, panel_frame, prose, section_title};
use crate::index::Topic;
use crate::inspect::{Excerpt, Sheet};
use crate::scene::{Palette, exact_time};
use egui::text::LayoutJob;
use egui::{Align, Color32, FontId, Label, Layout, RichText, ScrollArea, TextFormat, Ui, vec2};
use streamscope_trace::units::duration;

const FACT_NAME_WIDTH: f32 = 112.0;
/// Longer values, such as the full names of kernels, are cut. Copying gives all of them.
const MOST_FACT_ROWS: usize = 6;

pub fn show(ui: &mut Ui, session: &mut Session, palette: &Palette) {
    ui.horizontal(|ui| {
        ui.spacing_mut().item_spacing.x = 4.0;
        for (tab, title) in [
            (Tab::Details, "Details"),
            (Tab::Statistics, "Statistics"),
            (Tab::FlameGraph, "Flame graph"),
            (Tab::BottomUp, "Bottom-up"),
        ] {
            ui.selectable_value(&mut session.tab, tab, title);
        }
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            show_buttons(ui, session);
            ui.with_layout(Layout::left_to_right(Align::Center), |ui| {
                ui.add_space(6.0);
                ui.add(Label::new(RichText::new(hint(session)).weak()).truncate());
            });
        });
    });
    if session.tab != Tab::Details {
        let (document, window) = (&session.document, session.measured.clone());
        let name = match session.tab {
            _ if document.stage == Stage::Outline => {
                ui.weak("This is an outline. Zoom in until the spans themselves are loaded.");
                None
            }
            Tab::Statistics => session.statistics.show(ui, document, window),
            tab => {
                session
                    .profile
                    .show(ui, document, window, tab == Tab::BottomUp, palette);
                None
            }
        };
        if let Some(name) = name {
            session.search.set_text(document, name);
        }
        return ui.take_available_space();
    }
    let model = session.document.model();
    let color = match session.topic() {
        Some(Topic::Span(item)) => model.color(palette, model.extent(item).ink),
        Some(topic) => palette.topic(model, topic),
        None => palette.border,
    };
    let accent = match session.topic() {
        Some(Topic::Span(_)) | None => palette.accent,
        Some(_) => color,
    };
    let (sheet, topic) = (&session.sheet, session.topic());
    let scrolled = |side| {
        ScrollArea::vertical()
            .id_salt((side, topic))
            .auto_shrink(false)
            .min_scrolled_height(0.0)
    };
    if sheet.excerpts.is_empty() && sheet.stack.is_empty() {
        scrolled(0).show(ui, |ui| show_words(ui, sheet, color, palette));
        return;
    }
    ui.spacing_mut().item_spacing.x = 14.0;
    ui.columns_const(|[left, right]| {
        scrolled(0).show(left, |ui| {
            ui.vertical(|ui| show_words(ui, sheet, color, palette))
        });
        scrolled(1).show(right, |ui| {
            ui.vertical(|ui| show_code(ui, sheet, accent, palette))
        });
    });
}

/// From right to left.
fn show_buttons(ui: &mut Ui, session: &mut Session) {
    if ui
        .button("Copy")
        .on_hover_text("Copy this as text")
        .clicked()
    {
        ui.copy_text(session.text());
    }
    if session.tab != Tab::Details || session.focus.is_none() {
        return;
    }
    if ui.button("Zoom to it").clicked() {
        session.frame_selection();
    }
    let model = session.document.model();
    if matches!(session.topic(), Some(Topic::Span(item)) if model.target_of(item).is_some()) {
        ui.add_space(8.0);
        let meaning = "Predict a step in which every span of this name is like that";
        for (label, factor) in [("gone", 0.0), ("10× faster", 0.1), ("2× faster", 0.5)] {
            if ui.button(label).on_hover_text(meaning).clicked() {
                session.wish_faster(factor);
            }
        }
        ui.weak("What if it were");
    }
}

fn hint(session: &Session) -> String {
    let has_steps = session.document.model().annotations.steady.is_some();
    let whole = match session.tab {
        Tab::Details if session.wish_failed => {
            return "The steps have nothing of this name.".into();
        }
        Tab::Details if session.focus.is_some() => return String::new(),
        Tab::Details => return "Click a span or a finding. Press ? for the keys.".into(),
        _ if session.parts.is_some() => "The part that is loaded",
        Tab::FlameGraph | Tab::BottomUp if has_steps => "The steady steps",
        _ => "Whole run",
    };
    match &session.measured {
        None => format!("{whole}. Drag along the ruler to measure a range."),
        Some(times) => {
            let [from, to] = [times.start, times.end].map(exact_time);
            format!("{}, from {from} to {to}", duration(times.end - times.start))
        }
    }
}

fn show_words(ui: &mut Ui, sheet: &Sheet, color: Color32, palette: &Palette) {
    ui.spacing_mut().item_spacing = vec2(8.0, 4.0);
    ui.horizontal_wrapped(|ui| {
        badge(ui, &sheet.tag, color);
        ui.label(prose(&sheet.title, 15.0, palette.text));
    });
    if let Some(explanation) = &sheet.explanation {
        ui.label(prose(explanation, 13.5, palette.text));
    }
    if let Some(fix) = &sheet.fix {
        let fill = palette.panel.lerp_to_gamma(palette.after, 0.2);
        panel_frame(fill, 8, 5).corner_radius(5).show(ui, |ui| {
            ui.set_width(ui.available_width());
            ui.label(prose(&format!("Fix: {fix}"), 13.5, palette.text));
        });
    }
    ui.spacing_mut().item_spacing.y = 2.0;
    for (name, value) in &sheet.facts {
        ui.horizontal_top(|ui| {
            ui.allocate_ui_with_layout(
                vec2(FACT_NAME_WIDTH, 0.0),
                Layout::top_down(Align::Min),
                |ui| {
                    ui.set_width(FACT_NAME_WIDTH);
                    ui.label(RichText::new(*name).size(13.0).weak());
                },
            );
            let mut value = prose(value, 13.0, palette.text);
            (value.wrap.max_rows, value.wrap.max_width) = (MOST_FACT_ROWS, ui.available_width());
            ui.label(ui.painter().layout_job(value));
        });
    }
}

fn show_code(ui: &mut Ui, sheet: &Sheet, accent: Color32, palette: &Palette) {
    for excerpt in &sheet.excerpts {
        let frame = panel_frame(palette.canvas, 8, 5).stroke((1.0, palette.border));
        frame.corner_radius(5).show(ui, |ui| {
            ui.set_width(ui.available_width());
            show_excerpt(ui, excerpt, accent, palette);
        });
    }
    if !sheet.stack.is_empty() {
        section_title(ui, "Stack");
    }
    ui.spacing_mut().item_spacing.y = 1.0;
    for line in &sheet.stack {
        let color = if line.is_user {
            palette.text
        } else {
            palette.weak
        };
        let text = RichText::new(&line.text)
            .monospace()
            .size(11.0)
            .color(color);
        ui.add(Label::new(text).truncate());
    }
}

pub fn show_excerpt(ui: &mut Ui, excerpt: &Excerpt, accent: Color32, palette: &Palette) {
    ui.spacing_mut().item_spacing.y = 1.0;
    let code = |color| TextFormat::simple(FontId::monospace(11.5), color);
    let mut heading = LayoutJob::single_section(excerpt.short_place.clone(), code(accent));
    let label = TextFormat::simple(FontId::proportional(12.5), palette.text);
    heading.append(&excerpt.label.replace('`', ""), 10.0, label);
    ui.label(heading).on_hover_text(&excerpt.place);
    for (number, text) in &excerpt.lines {
        let is_own = *number == excerpt.line;
        let mut line = LayoutJob::single_section(format!("{number:>4}"), code(palette.weak));
        line.append(
            text,
            12.0,
            code(if is_own { palette.text } else { palette.weak }),
        );
        let fill = if is_own {
            palette.faded(accent, 0.16)
        } else {
            Color32::TRANSPARENT
        };
        panel_frame(fill, 0, 1).corner_radius(2).show(ui, |ui| {
            ui.set_width(ui.available_width());
            let line = Label::new(line);
            ui.add(if is_own { line.wrap() } else { line.truncate() });
        });
    }
}
