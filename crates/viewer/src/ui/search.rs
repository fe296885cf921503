//! The search box, with next, previous and the filter.

use super::document::Document;
use super::task::Task;
use crate::index::{Cursor, Item, Matches, Model};
use crate::scene::View;
use egui::{Button, Key, Role, TextEdit, Ui, WidgetInfo};

/// The search box, and what it has found.
pub struct Search {
    text: String,
    pub matches: Option<Matches>,
    pub only_matches: bool,
    /// The match that was last stepped to, and its number.
    current: Option<(Cursor, usize)>,
    /// Forward or back, to be taken once the matches are in.
    step: Option<bool>,
    task: Task<Matches>,
}

impl Search {
    pub fn new(context: &egui::Context) -> Self {
        Self {
            text: String::new(),
            matches: None,
            only_matches: false,
            current: None,
            step: None,
            task: Task::new(context),
        }
    }

    pub fn field_id() -> egui::Id {
        egui::Id::unique("search")
    }

    pub fn is_pending(&self) -> bool {
        self.task.is_pending() || self.step.is_some()
    }

    pub fn has_step_to_take(&self) -> bool {
        self.step.is_some() && !self.task.is_pending()
    }

    pub fn filter(&self) -> Option<&Matches> {
        self.matches.as_ref().filter(|_| self.only_matches)
    }

    pub fn set_text(&mut self, document: &Document, text: String) {
        let (document, query) = (document.clone(), text.trim().to_owned());
        (self.text, self.current) = (text, None);
        if query.is_empty() {
            self.task.cancel();
            self.matches = None;
        } else {
            (self.task).start(move || Matches::find(document.model(), &query));
        }
    }

    /// In another trace, which the matches so far do not fit.
    pub fn look_again(&mut self, document: &Document) {
        self.matches = None;
        self.set_text(document, self.text.clone());
    }

    pub fn request_step(&mut self, forward: bool) {
        self.step = Some(forward);
    }

    pub fn receive_results(&mut self) {
        if let Some(matches) = self.task.poll() {
            self.matches = Some(matches);
        }
    }

    /// The first step starts from the left edge of the view.
    pub fn take_step(&mut self, model: Model, view: View) -> Option<Item> {
        let forward = self.step.take_if(|_| !self.task.is_pending())?;
        let matches = self.matches.as_ref()?;
        let from = (self.current).map_or(Cursor::before(view.start_ns as i64), |(at, _)| at);
        let (cursor, item) = matches.step(model, from, forward)?;
        self.current = Some((cursor, matches.position(model, cursor)));
        Some(item)
    }

    pub fn show(&mut self, ui: &mut Ui, document: &Document) {
        let mut text = self.text.clone();
        let field = TextEdit::singleline(&mut text)
            .id(Self::field_id())
            .hint_text("Search names  ( / )")
            .return_key(None)
            .desired_width(150.0);
        let field = ui.add(field);
        ui.ctx()
            .accesskit_node_builder(field.id, |node| node.set_label("Search"));
        if text != self.text {
            self.set_text(document, text);
        }
        if field.has_focus() && ui.input(|input| input.key_pressed(Key::Enter)) {
            self.request_step(!ui.input(|input| input.modifiers.shift));
        }
        let Some(count) = self.matches.as_ref().map(|matches| matches.count) else {
            return;
        };
        for (symbol, name, forward) in [("‹", "Previous match", false), ("›", "Next match", true)]
        {
            let button = ui.add_enabled(count > 0, Button::new(symbol));
            button.widget_info(|| WidgetInfo::labeled(Role::Button, count > 0, name));
            if button.on_hover_text(name).clicked() {
                self.request_step(forward);
            }
        }
        let filter = ui.toggle_value(&mut self.only_matches, "Filter");
        filter.on_hover_text("Hide the spans and lanes that do not match");
        ui.weak(match (count, self.current) {
            _ if self.task.is_pending() => "searching…".into(),
            (0, _) => "no matches".into(),
            (_, Some((_, position))) => format!("{position} of {count}"),
            (1, None) => "1 match".into(),
            (_, None) => format!("{count} matches"),
        });
    }
}
