//! The keyboard, and the overlay that lists it.

use super::navigation::Destination;
use super::search::Search;
use super::session::{Page, Session};
use super::style::section_title;
use crate::scene::{Layout, View};
use egui::{Event, Grid, Key, Modal, Modifiers, Ui};

const ZOOM_PER_SECOND: f32 = 3.2;
const VIEWS_PER_SECOND: f32 = 1.1;
const SCROLL_PER_SECOND: f32 = 700.0;

const HELP: [(&str, &[(&str, &str)]); 2] = [
    (
        "Moving",
        &[
            ("Wheel, pinch", "Zoom at the pointer"),
            ("W, S", "Zoom in, out"),
            ("Drag, A, D", "Pan"),
            ("↑, ↓", "Scroll lanes, as does the wheel over their names"),
            ("F, double-click", "Fit the selection or the range"),
            ("0, Home", "Show the whole run"),
            ("], [, T", "Next, previous, typical step"),
            ("Lane name", "Click to collapse, drag to reorder"),
            ("Track name", "Click to unfold all its rows"),
            ("R", "Fold or open all ranks"),
            ("1, 2, 3", "Summary, timeline, comparison"),
            ("Ctrl+O", "Open files"),
            ("?, F1", "This help"),
        ],
    ),
    (
        "Asking",
        &[
            ("Click, ←, →", "Select a span, or its neighbour"),
            (". and ,", "Next, previous span of the same name"),
            ("N, Shift+N", "Next, previous finding or opportunity"),
            ("X", "What if the selection were twice as fast"),
            ("O", "Shade by order around the selection"),
            ("C", "Highlight the critical path"),
            ("/, Ctrl+F", "Search"),
            ("Enter, Shift+Enter", "Next, previous match"),
            ("Shift+drag, M", "Measure a range, or the selection"),
            ("Ctrl+C", "Copy the details or statistics"),
            ("Esc", "Clear range, search, what-if, selection"),
            ("End", "Follow the end of a live trace again"),
            ("Ctrl+Plus, Minus", "Enlarge or shrink everything"),
        ],
    ),
];

/// Returns whether it stays open.
pub fn show_help(context: &egui::Context) -> bool {
    let modal = Modal::new(egui::Id::unique("help")).show(context, |ui| {
        ui.set_max_width(context.content_rect().width() - 40.0);
        ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
        egui::Frame::new().inner_margin(12).show(ui, |ui| {
            ui.heading("Keys and mouse");
            ui.add_space(6.0);
            Grid::new("keys").spacing([18.0, 6.0]).show(ui, |ui| {
                for (title, _) in HELP {
                    section_title(ui, title);
                    ui.label("");
                }
                ui.end_row();
                for (left, right) in HELP[0].1.iter().zip(HELP[1].1) {
                    for (keys, meaning) in [left, right] {
                        ui.monospace(*keys);
                        ui.weak(*meaning);
                    }
                    ui.end_row();
                }
            });
        });
    });
    !modal.should_close()
}

/// `layout` is the timeline's, if that has been drawn.
pub fn follow(ui: &Ui, session: &mut Session, layout: Option<&Layout>, has_baseline: bool) {
    let consume = |modifiers, key| ui.input_mut(|input| input.consume_key(modifiers, key));
    let pressed = |key| consume(Modifiers::NONE, key);
    if ui.ctx().text_edit_focused() || ui.ctx().any_popup_open() {
        return;
    }
    let pages = [
        (Key::Num1, Page::Summary),
        (Key::Num2, Page::Timeline),
        (Key::Num3, Page::Comparison),
    ];
    for (key, page) in pages.into_iter().take(2 + usize::from(has_baseline)) {
        if pressed(key) {
            session.page = page;
        }
    }
    let forward = !ui.input(|input| input.modifiers.shift);
    if pressed(Key::N) {
        session.page = Page::Timeline;
        session.step_verdict(forward);
    }
    if pressed(Key::T) {
        session.go(Destination::Step(
            session.run().model().annotations.steps.typical,
        ));
    }
    if consume(Modifiers::COMMAND, Key::F) || pressed(Key::Slash) {
        // The key's own character is not part of the search.
        ui.input_mut(|input| {
            input
                .events
                .retain(|event| !matches!(event, Event::Text(_)))
        });
        ui.memory_mut(|memory| memory.request_focus(Search::field_id()));
        session.page = Page::Timeline;
    }
    let Some(layout) = layout.filter(|_| session.page == Page::Timeline) else {
        return;
    };
    if ui.input(|input| input.events.contains(&Event::Copy)) {
        ui.copy_text(session.text());
    }
    if pressed(Key::Escape) {
        if session.measured.is_some() {
            session.measure(None);
        } else if session.search.matches.is_some() {
            session.search.set_text(&session.document, String::new());
        } else if session.document.prediction.is_some() {
            session.drop_prediction();
        } else {
            session.select(None);
        }
    }
    follow_held(ui, session, layout);
    if session.search.matches.is_some() && pressed(Key::Enter) {
        session.search.request_step(forward);
    }
    let backward_keys = [Key::ArrowLeft, Key::Comma, Key::OpenBracket];
    let forward_keys = [Key::ArrowRight, Key::Period, Key::CloseBracket];
    for ([in_row, by_name, step], forward) in [(backward_keys, false), (forward_keys, true)] {
        if pressed(in_row) {
            session.step_from_selection(forward, false);
        }
        if pressed(by_name) {
            session.step_from_selection(forward, true);
        }
        if pressed(step) {
            session.step_through_steps(forward);
        }
    }
    if pressed(Key::R) {
        session.lanes.toggle_ranks(session.document.model());
    }
    if pressed(Key::X) {
        session.wish_faster(0.5);
    }
    if pressed(Key::Num0) || pressed(Key::Home) {
        session.camera.show_whole();
    }
    if pressed(Key::F) {
        match session.measured.clone() {
            Some(times) => session.camera.fly_to(View::around(times, 0.03)),
            None => session.frame_selection(),
        }
    }
    if pressed(Key::M) {
        let model = session.document.model();
        session.measure(session.focus.as_ref().and_then(|focus| focus.times(model)));
    }
    if pressed(Key::O) {
        session.shows_order ^= true;
        session.update_order();
    }
    session.shows_critical_path ^= pressed(Key::C);
}

/// Keys that move the view for as long as they are down.
fn follow_held(ui: &Ui, session: &mut Session, layout: &Layout) {
    let axis = |less, more| {
        ui.input(|input| {
            let held =
                |key| !input.modifiers.command && (input.key_down(key) || input.key_pressed(key));
            (f32::from(held(more)) - f32::from(held(less))) * input.stable_dt.min(0.1)
        })
    };
    let (zoom, pan, scroll) = (
        axis(Key::S, Key::W),
        axis(Key::A, Key::D),
        axis(Key::ArrowUp, Key::ArrowDown),
    );
    if zoom != 0.0 {
        let pointer = ui
            .ctx()
            .pointer_hover_pos()
            .filter(|&at| layout.plot(layout.whole.y_range()).contains(at));
        let pivot = pointer.map_or(0.5, |at| layout.share_of_plot(at.x));
        session.camera.zoom((zoom * ZOOM_PER_SECOND).exp(), pivot);
    }
    if pan != 0.0 {
        session.camera.pan(pan * VIEWS_PER_SECOND);
    }
    session.lanes.scroll += scroll * SCROLL_PER_SECOND;
    if [zoom, pan, scroll] != [0.0; 3] {
        ui.ctx().request_repaint();
    }
}
