//! The look of the panels, from the timeline's palette.

use crate::scene::{Palette, Theme, text_on};
use egui::text::LayoutJob;
use egui::{
    Color32, CursorIcon, FontId, Frame, Margin, Response, RichText, Role, Sense, Stroke,
    TextFormat, TextStyle, Ui, UiBuilder, WidgetInfo, vec2,
};

pub fn theme(ui: &Ui) -> Theme {
    match ui.visuals().dark_mode {
        true => Theme::Dark,
        false => Theme::Light,
    }
}

pub fn install(context: &egui::Context) {
    for (slot, theme) in [
        (egui::Theme::Light, Theme::Light),
        (egui::Theme::Dark, Theme::Dark),
    ] {
        context.style_mut_of(slot, |style| apply(style, &Palette::new(theme)));
    }
}

fn apply(style: &mut egui::Style, palette: &Palette) {
    style.text_styles.extend([
        (TextStyle::Body, FontId::proportional(13.5)),
        (TextStyle::Button, FontId::proportional(13.5)),
        (TextStyle::Small, FontId::proportional(11.5)),
        (TextStyle::Heading, FontId::proportional(22.0)),
        (TextStyle::Monospace, FontId::monospace(12.0)),
    ]);
    style.spacing.item_spacing = vec2(8.0, 5.0);
    style.spacing.button_padding = vec2(8.0, 3.0);
    style.spacing.scroll = egui::style::ScrollStyle::thin();

    let visuals = &mut style.visuals;
    (visuals.panel_fill, visuals.window_fill) = (palette.panel, palette.panel);
    visuals.window_stroke = Stroke::new(1.0, palette.border);
    visuals.extreme_bg_color = palette.canvas;
    visuals.faint_bg_color = palette.panel.lerp_to_gamma(palette.raised, 0.6);
    visuals.weak_text_color = Some(palette.weak);
    visuals.selection.bg_fill = palette.panel.lerp_to_gamma(palette.accent, 0.26);
    visuals.selection.stroke = Stroke::new(1.0, palette.text);
    // A blinking cursor would keep an idle window drawing.
    visuals.text_cursor.blink = false;
    let widgets = &mut visuals.widgets;
    widgets.noninteractive.bg_stroke = Stroke::new(1.0, palette.border);
    for (widget, fill) in [
        (&mut widgets.noninteractive, palette.panel),
        (&mut widgets.inactive, palette.raised),
        (&mut widgets.hovered, palette.border),
        (&mut widgets.active, palette.border),
        (&mut widgets.open, palette.raised),
    ] {
        (widget.bg_fill, widget.weak_bg_fill) = (fill, fill);
        widget.fg_stroke.color = palette.text;
        widget.corner_radius = 4.into();
    }
}

pub fn panel_frame(fill: Color32, x: i8, y: i8) -> Frame {
    Frame::new()
        .fill(fill)
        .inner_margin(Margin::symmetric(x, y))
}

/// Sets what is between backticks as code.
pub fn prose(text: &str, size: f32, color: Color32) -> LayoutJob {
    let mut job = LayoutJob::default();
    for (index, part) in text.split('`').enumerate() {
        let font = match index % 2 {
            0 => FontId::proportional(size),
            _ => FontId::monospace(size - 1.0),
        };
        let format = TextFormat {
            valign: egui::Align::Center,
            ..TextFormat::simple(font, color)
        };
        job.append(part, 0.0, format);
    }
    job
}

pub fn badge(ui: &mut Ui, text: &str, color: Color32) {
    panel_frame(color, 5, 1).corner_radius(3).show(ui, |ui| {
        let text = RichText::new(text).monospace().size(11.0);
        ui.add(egui::Label::new(text.color(text_on(color))).extend());
    });
}

pub fn section_title(ui: &mut Ui, text: &str) {
    ui.label(RichText::new(text).size(12.0).weak());
}

/// At the pointer, at once, for a widget that says itself what is under the pointer.
pub fn show_tooltip(response: &Response, contents: impl FnOnce(&mut Ui)) {
    let (context, anchor) = (response.ctx.clone(), egui::PopupAnchor::Pointer);
    let tooltip = egui::Tooltip::always_open(context, response.layer_id, response.id, anchor);
    tooltip.gap(14.0).show(|ui| {
        ui.set_max_width(440.0);
        ui.style_mut().interaction.selectable_labels = false;
        contents(ui);
    });
}

/// A titled box of a page.
pub fn card<T>(
    ui: &mut Ui,
    title: &str,
    palette: &Palette,
    contents: impl FnOnce(&mut Ui) -> T,
) -> T {
    let frame = panel_frame(palette.panel, 14, 11).stroke((1.0, palette.border));
    let shown = frame.corner_radius(8).show(ui, |ui| {
        ui.set_width(ui.available_width());
        ui.spacing_mut().item_spacing = vec2(8.0, 5.0);
        ui.label(prose(title, 15.0, palette.text));
        contents(ui)
    });
    shown.inner
}

/// Contents that are one button, named `name`. Returns whether it was clicked.
pub fn clickable(
    ui: &mut Ui,
    name: &str,
    palette: &Palette,
    contents: impl FnOnce(&mut Ui),
) -> bool {
    let shown = ui.scope_builder(UiBuilder::new().id_salt(name).sense(Sense::click()), |ui| {
        let is_hovered = ui.response().hovered();
        let stroke = if is_hovered {
            palette.accent
        } else {
            palette.border
        };
        let frame = panel_frame(palette.canvas, 10, 7).stroke((1.0, stroke));
        frame.corner_radius(6).show(ui, |ui| {
            ui.set_width(ui.available_width());
            ui.style_mut().interaction.selectable_labels = false;
            ui.spacing_mut().item_spacing.y = 3.0;
            contents(ui);
        });
    });
    let response = shown.response.on_hover_cursor(CursorIcon::PointingHand);
    response.widget_info(|| WidgetInfo::labeled(Role::Button, true, name));
    response.clicked()
}

/// A page that scrolls, and is no wider than can be read.
pub fn page(ui: &mut Ui, name: &str, palette: &Palette, contents: impl FnOnce(&mut Ui)) {
    const MOST_WIDTH: f32 = 1900.0;
    let center = egui::CentralPanel::no_frame().frame(panel_frame(palette.canvas, 0, 0));
    center.show(ui, |ui| {
        let area = egui::ScrollArea::vertical()
            .id_salt(name)
            .auto_shrink(false);
        area.show(ui, |ui| {
            let whole = ui.available_rect_before_wrap();
            let margin = ((whole.width() - MOST_WIDTH) / 2.0).max(18.0).round();
            ui.scope_builder(
                UiBuilder::new().max_rect(whole.shrink2(vec2(margin, 0.0))),
                |ui| {
                    ui.spacing_mut().item_spacing = vec2(12.0, 10.0);
                    ui.add_space(12.0);
                    contents(ui);
                    ui.add_space(4.0);
                },
            );
        });
    });
}
