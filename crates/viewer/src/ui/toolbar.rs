//! The menus and switches along the top.

use super::files::Export;
use super::lanes::Lanes;
use super::navigation::Destination;
use super::session::{Page, Session};
use super::{Viewer, style};
use crate::index::Topic;
use egui::{
    Align, Button, Label, Layout, RichText, Role, ThemePreference, Ui, ViewportCommand, WidgetInfo,
};

impl Viewer {
    pub(super) fn show_toolbar(&mut self, ui: &mut Ui) {
        egui::MenuBar::new().ui(ui, |ui| {
            ui.spacing_mut().button_padding = egui::vec2(7.0, 3.0);
            ui.spacing_mut().item_spacing.x = 4.0;
            ui.menu_button("File", |ui| self.show_file_menu(ui));
            ui.menu_button("View", |ui| self.show_view_menu(ui));
            self.shows_help |= ui.button("Help").clicked();
            let Some(session) = &mut self.session else {
                return;
            };
            ui.add_space(10.0);
            let pages = [
                (Page::Summary, "Summary"),
                (Page::Timeline, "Timeline"),
                (Page::Comparison, "Comparison"),
            ];
            for (page, title) in pages
                .into_iter()
                .take(2 + usize::from(self.comparison.is_some()))
            {
                ui.selectable_value(&mut session.page, page, title);
            }
            ui.add_space(10.0);
            if session.page == Page::Timeline {
                session.search.show(ui, &session.document);
            }
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                if session.page == Page::Timeline {
                    show_timeline_switches(ui, session);
                }
                if let Some(follower) = &mut self.follower {
                    let button = ui.selectable_label(follower.is_tracking, "Live");
                    if button
                        .on_hover_text("Follow the end of the run (End)")
                        .clicked()
                    {
                        follower.track(session);
                    }
                }
                ui.add_space(8.0);
                let status = match session.is_working() && session.run().is_analysed() {
                    true => format!("working…  {}", session.name),
                    false => session.name.clone(),
                };
                if ui.available_width() > 40.0 {
                    ui.add(Label::new(RichText::new(status).weak()).truncate());
                }
            });
        });
    }

    fn show_file_menu(&mut self, ui: &mut Ui) {
        if ui
            .add(Button::new("Open…").shortcut_text("Ctrl+O"))
            .clicked()
        {
            self.choose_traces();
        }
        ui.separator();
        let subject = match self.session.as_ref().and_then(|session| session.topic()) {
            Some(Topic::Finding(_)) => "this finding",
            Some(Topic::Stall(_)) => "this stall",
            Some(Topic::Opportunity(_)) => "this opportunity",
            _ => "this view",
        };
        let pictures = [("PNG", Export::Png), ("SVG", Export::Svg)]
            .map(|(format, export)| (format!("Export {subject} as {format}…"), export));
        let formats = self.files.formats().into_iter().enumerate();
        let traces =
            formats.map(|(i, format)| (format!("Export {}…", format.label), Export::Trace(i)));
        // An export has the findings in it, so it waits for them.
        let ready = (self.session.as_ref())
            .filter(|s| s.document.is_analysed() && !self.export_task.is_pending());
        for (label, export) in pictures.into_iter().chain(traces) {
            // Of a big run only a part is loaded, which is not what such an export promises.
            let ready = ready.filter(|s| s.parts.is_none() || !matches!(export, Export::Trace(_)));
            if ui
                .add_enabled(ready.is_some(), Button::new(label))
                .clicked()
                && let Some(session) = ready
            {
                let services = (self.files.clone(), self.dialogs.clone());
                self.export_task
                    .start(export.job(session, style::theme(ui), services));
                self.message = Some(Ok("Exporting…".into()));
            }
        }
        ui.separator();
        if ui.button("Quit").clicked() {
            ui.ctx().send_viewport_cmd(ViewportCommand::Close);
        }
    }

    fn show_view_menu(&mut self, ui: &mut Ui) {
        ui.checkbox(&mut self.shows_findings, "Findings panel");
        ui.checkbox(&mut self.shows_details, "Details panel");
        if let Some(session) = &mut self.session {
            if ui
                .checkbox(&mut session.shows_order, "Shade by order")
                .changed()
            {
                session.update_order();
            }
            ui.checkbox(
                &mut session.shows_critical_path,
                "Highlight the critical path",
            );
            if ui.button("Reset lanes").clicked() {
                session.lanes = Lanes::new(session.document.model());
            }
        }
        ui.separator();
        let current = ui.ctx().options(|options| options.theme_preference);
        for (theme, label) in [
            (ThemePreference::System, "Desktop's theme"),
            (ThemePreference::Light, "Light"),
            (ThemePreference::Dark, "Dark"),
        ] {
            if ui.radio(current == theme, label).clicked() {
                ui.ctx().set_theme(theme);
            }
        }
    }
}

/// From right to left, as many as there is room for. The keys and the menu have them all.
fn show_timeline_switches(ui: &mut Ui, session: &mut Session) {
    let has_room = |ui: &Ui, width: f32| ui.available_width() > width;
    if has_room(ui, 90.0) && ui.button("Whole run").clicked() {
        session.camera.show_whole();
    }
    if session.current_step().is_some() && has_room(ui, 160.0) {
        let mut step_button = |ui: &mut Ui, symbol, name: &str, forward| {
            let button = ui.button(symbol);
            button.widget_info(|| WidgetInfo::labeled(Role::Button, true, name));
            if button.on_hover_text(name).clicked() {
                session.step_through_steps(forward);
            }
        };
        step_button(ui, "›", "Next step", true);
        let is_clicked = ui.button("Typical step").clicked();
        step_button(ui, "‹", "Previous step", false);
        if is_clicked {
            session.go(Destination::Step(
                session.run().model().annotations.steps.typical,
            ));
        }
    }
    if has_room(ui, 200.0) {
        let path = ui.toggle_value(&mut session.shows_critical_path, "Critical path");
        path.on_hover_text("Highlight the chain of work that set the run's length (C)");
        let order = ui.toggle_value(&mut session.shows_order, "Order view");
        let meaning = "With an operation selected, shade the rest as guaranteed before it, guaranteed after it, or unordered with it (O)";
        if order.on_hover_text(meaning).changed() {
            session.update_order();
        }
    }
}
