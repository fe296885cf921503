//! The list of hazards, opportunities and stalls.

use super::session::Session;
use super::style::{badge, panel_frame, prose, section_title};
use crate::index::{Model, Topic};
use crate::inspect::site;
use crate::scene::{Font, Palette};
use egui::{
    Align, Label, Layout, Rect, RichText, Role, ScrollArea, Sense, Ui, UiBuilder, WidgetInfo, vec2,
};
use streamscope_report::phrases::counted;
use streamscope_trace::units::{duration, printable};

/// Cards are of one height, so that only those in view are laid out.
const CARD_HEIGHT: f32 = 84.0;

struct Card {
    badge: String,
    rule: &'static str,
    message: String,
    site: Option<String>,
    count: u64,
}

impl Card {
    fn of(model: Model, topic: Topic) -> Option<Self> {
        match topic {
            Topic::Finding(index) => {
                let finding = &model.annotations.words.findings[index];
                Some(Self {
                    badge: format!("{} {}", finding.severity.id(), index + 1),
                    rule: finding.rule.id(),
                    message: printable(&finding.message).into(),
                    site: (finding.operations.last()).and_then(|op| site(model.trace, op.stack)),
                    count: finding.count,
                })
            }
            Topic::Stall(index) => {
                let stall = &model.analysis.waits.stalls[index];
                let words = &model.annotations.words.stalls[index];
                // A word that is longer than a line would leave nothing of itself.
                let awaited = words
                    .waited_for
                    .split(' ')
                    .map(|word| Font::Sans(13.0).fit(word, 170.0));
                let message = format!(
                    "`{}` waited for {}",
                    words.call,
                    Vec::from_iter(awaited).join(" ")
                );
                Some(Self {
                    badge: format!("stall {}: {}", index + 1, duration(stall.lost_ns)),
                    rule: stall.cause.id(),
                    message: printable(&message).into(),
                    site: site(model.trace, stall.stack),
                    count: stall.count,
                })
            }
            Topic::Opportunity(index) => {
                let one = &model.analysis.pace.as_ref()?.opportunities[index];
                let words = &model.annotations.words.opportunities[index];
                Some(Self {
                    badge: format!("opportunity {}", index + 1),
                    rule: one.cause.id(),
                    message: words.title.clone(),
                    site: site(model.trace, one.line).or((words
                        .place
                        .as_deref()
                        .or(words.mostly_in.as_deref()))
                    .map(|p| printable(p).into())),
                    count: 1,
                })
            }
            Topic::Span(_) => None,
        }
    }

    /// Returns whether it was clicked.
    fn show(
        &self,
        ui: &mut Ui,
        color: egui::Color32,
        is_selected: bool,
        palette: &Palette,
    ) -> bool {
        let size = vec2(ui.available_width(), CARD_HEIGHT);
        let (rect, response) = ui.allocate_exact_size(size, Sense::click());
        let name = || format!("{}: {}", self.badge, self.message);
        response.widget_info(|| WidgetInfo::selected(Role::Button, true, is_selected, name()));
        let (fill, stroke) = match (is_selected, response.hovered()) {
            (true, _) => (palette.faded(color, 0.1), color),
            (_, true) => (palette.raised, palette.border),
            _ => (palette.canvas, palette.border),
        };
        (ui.painter()).rect(rect, 6, fill, (1.0, stroke), egui::StrokeKind::Inside);

        let inside = rect.shrink2(vec2(9.0, 7.0));
        let mut card = ui.new_child(UiBuilder::new().max_rect(inside));
        card.style_mut().interaction.selectable_labels = false;
        card.spacing_mut().item_spacing.y = 3.0;
        card.spacing_mut().interact_size.y = 15.0;
        card.horizontal(|ui| {
            badge(ui, &self.badge, color);
            ui.add(Label::new(RichText::new(self.rule).small().weak()).truncate());
        });
        let mut message = prose(&self.message, 13.0, palette.text);
        (message.wrap.max_rows, message.wrap.max_width) = (2, inside.width());
        let message = card.painter().layout_job(message);
        card.label(message);
        let footer = inside.with_min_y(inside.bottom() - 14.0);
        let layout = Layout::left_to_right(Align::Center);
        let count = (self.count > 1).then(|| format!("×{}", self.count));
        let parts: Vec<_> = self.site.iter().cloned().chain(count).collect();
        let text = RichText::new(parts.join(" ")).monospace().size(11.0).weak();
        let mut footer = card.new_child(UiBuilder::new().max_rect(footer).layout(layout));
        footer.add(Label::new(text).truncate());
        response
            .on_hover_cursor(egui::CursorIcon::PointingHand)
            .clicked()
    }
}

pub fn show(ui: &mut Ui, session: &mut Session, palette: &Palette) {
    ui.take_available_space();
    let run = session.run().clone();
    if !run.is_analysed() {
        return section_title(ui, "Looking for hazards and stalls…");
    }
    let (model, selected) = (run.model(), session.topic());
    section_title(ui, &model.annotations.words.headline);

    let mut wants_coverage = false;
    let footer = egui::Panel::bottom("coverage").show_separator_line(false);
    footer
        .frame(panel_frame(palette.panel, 0, 2))
        .show(ui, |ui| {
            let limits = model.annotations.words.limits.len();
            let label = format!("Coverage: {}", counted(limits, "blind spot"));
            let button = ui
                .button(label)
                .on_hover_text("What the analysis could and could not see");
            wants_coverage = button.clicked();
        });

    let (mut clicked, pitch) = (None, CARD_HEIGHT + ui.spacing().item_spacing.y);
    let scroll_to = run
        .verdicts()
        .position(|topic| session.selection_moved && Some(topic) == selected);
    let area = ScrollArea::vertical().auto_shrink(false);
    area.show_rows(ui, CARD_HEIGHT, run.verdicts().count(), |ui, rows| {
        if let Some(row) = scroll_to {
            let offset = vec2(0.0, (row as f32 - rows.start as f32) * pitch);
            ui.scroll_to_rect(
                Rect::from_min_size(ui.cursor().min + offset, vec2(1.0, CARD_HEIGHT)),
                None,
            );
        }
        for topic in run.verdicts().skip(rows.start).take(rows.len()) {
            let (color, is_selected) = (palette.topic(model, topic), selected == Some(topic));
            if Card::of(model, topic).is_some_and(|card| card.show(ui, color, is_selected, palette))
            {
                clicked = Some(topic);
            }
        }
    });
    session.selection_moved = false;
    if let Some(topic) = clicked {
        session.go_to(topic);
    } else if wants_coverage {
        session.select(None);
        session.tab = super::session::Tab::Details;
    }
}
