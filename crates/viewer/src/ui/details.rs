//! The bottom panel: the details of the selection, or statistics.

use super::session::{Session, Tab};
use super::style::{badge, panel_frame, prose, section_title};
use crate::index::Topic;
use crate::inspect::{Excerpt, Sheet};
use crate::scene::{Palette, exact_time};
use egui::text::LayoutJob;
use egui::{Align, Color32, FontId, Label, Layout, RichText, ScrollArea, TextFormat, Ui, vec2};
use streamscope_trace::units::duration;

const FACT_NAME_WIDTH: f32 = 96.0;
/// Longer values, such as the full names of kernels, are cut. Copying gives all of them.
const MOST_FACT_ROWS: usize = 6;

pub fn show(ui: &mut Ui, session: &mut Session, palette: &Palette) {
    ui.horizontal(|ui| {
        ui.selectable_value(&mut session.tab, Tab::Details, "Details");
        ui.selectable_value(&mut session.tab, Tab::Statistics, "Statistics");
        ui.weak(match (session.tab, &session.measured) {
            (Tab::Details, _) if session.focus.is_some() => String::new(),
            (Tab::Details, _) => "Click a span or a finding. Press ? for the keys.".into(),
            (Tab::Statistics, None) => "Whole run. Drag along the ruler to measure a range.".into(),
            (Tab::Statistics, Some(times)) => format!(
                "{}, from {} to {}",
                duration(times.end - times.start),
                exact_time(times.start),
                exact_time(times.end)
            ),
        });
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            if ui
                .button("Copy")
                .on_hover_text("Copy this as text")
                .clicked()
            {
                ui.copy_text(session.text());
            }
            if session.tab == Tab::Details
                && session.focus.is_some()
                && ui.button("Zoom to it").clicked()
            {
                session.frame_selection();
            }
        });
    });
    if session.tab == Tab::Statistics {
        let (document, window) = (&session.document, session.measured.clone());
        if let Some(name) = session.statistics.show(ui, document, window) {
            session.search.set_text(document, name);
        }
        return ui.take_available_space();
    }
    let model = session.document.model();
    let color = match session.topic() {
        Some(Topic::Span(item)) => palette.fill(model.extent(item).ink),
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

fn show_excerpt(ui: &mut Ui, excerpt: &Excerpt, accent: Color32, palette: &Palette) {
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
