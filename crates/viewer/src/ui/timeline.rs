//! The timeline panel: draws the scene, and answers the pointer.

use super::document::Stage;
use super::paint::Canvas;
use super::session::Session;
use super::style::{prose, show_tooltip};
use crate::index::{Item, LaneId, Model, Topic};
use crate::inspect;
use crate::scene::{DrawList, Emphasis, Entry, Layout, Palette, Scale, Scene, View, pin_button};
use egui::{CursorIcon, MouseWheelSource, Pos2, Rect, Response, Role, Sense, Ui, WidgetInfo};
use streamscope_report::use_phrase;
use streamscope_trace::units::{duration, printable};

const ZOOM_PER_POINT: f32 = 0.006;
/// A click on an outline, in which there is nothing to select, zooms in this much.
const OUTLINE_ZOOM: f32 = 8.0;
const SCROLLBAR_WIDTH: f32 = 9.0;

/// What the drag in progress does.
#[derive(Clone, Copy)]
enum Drag {
    Pan,
    Measure { from_ns: i64 },
    Overview,
    Lane(LaneId),
}

/// The part of the window that draws the scene and takes the pointer.
pub struct TimelinePanel {
    canvas: Canvas,
    drag: Option<Drag>,
    /// As last drawn.
    pub layout: Option<Layout>,
}

pub fn scene<'a>(
    pixels_per_point: f32,
    session: &'a Session,
    layout: &'a Layout,
    palette: &'a Palette,
) -> Scene<'a> {
    let matches = session.search.matches.as_ref();
    Scene {
        model: session.document.model(),
        overview: &session.document.overview,
        layout,
        scale: Scale::new(session.camera.view, layout.plot_xs),
        palette,
        pixels_per_point,
        emphasis: Emphasis {
            focus: session.focus.as_ref(),
            // Each takes over the colours, and a search was asked for.
            order: session.order.as_ref().filter(|_| matches.is_none()),
            matches,
            only_matches: session.search.only_matches,
            critical_path: session.shows_critical_path,
            measured: session.measured.clone(),
            ..Emphasis::default()
        },
    }
}

impl TimelinePanel {
    pub fn new(context: &egui::Context) -> Self {
        Self {
            canvas: Canvas::new(context),
            drag: None,
            layout: None,
        }
    }

    /// For a new trace, whose lanes have other ids.
    pub fn forget_lanes(&mut self) {
        self.layout = None;
        self.drag.take_if(|drag| matches!(drag, Drag::Lane(_)));
    }

    pub fn show(&mut self, ui: &mut Ui, session: &mut Session, palette: &Palette) {
        let (rect, response) =
            ui.allocate_exact_size(ui.available_size(), Sense::CLICK | Sense::DRAG);
        response.widget_info(|| WidgetInfo::labeled(Role::Canvas, true, "Timeline"));
        if let Some(layout) = self.layout.take() {
            self.follow_drag(ui, &response, session, &layout, palette);
            follow_wheel(ui, &response, session, &layout);
            follow_click(ui, &response, session, &layout, palette);
        }
        session.camera.advance(ui.input(|input| input.stable_dt));
        session.keep_part_in_view((rect.width() * ui.pixels_per_point()) as usize);
        if session.camera.is_flying() {
            ui.ctx().request_repaint();
        }
        let (model, filter) = (session.document.model(), session.search.filter());
        let layout = session.lanes.layout(model, filter, rect);
        let mut scene = scene(ui.pixels_per_point(), session, &layout, palette);
        if let Some(Drag::Lane(lane)) = self.drag {
            scene.emphasis.hovered_header = Some(Entry::Lane(lane));
        } else if let Some(at) = response.hover_pos().filter(|_| self.drag.is_none()) {
            hover(ui, &response, &mut scene, at, session);
        }
        let mut list = DrawList::default();
        scene.draw(&mut list);
        self.canvas.paint(&ui.painter_at(rect), list);
        if layout.bands.is_empty() {
            let text = if filter.is_some() {
                "Nothing matches."
            } else {
                "The trace has no calls or device work."
            };
            let (at, font) = (layout.body.center(), egui::FontId::proportional(15.0));
            (ui.painter()).text(at, egui::Align2::CENTER_CENTER, text, font, palette.weak);
        }
        show_scrollbar(ui, &mut session.lanes.scroll, &layout, palette);
        self.layout = Some(layout);
    }

    fn follow_drag(
        &mut self,
        ui: &Ui,
        response: &Response,
        session: &mut Session,
        layout: &Layout,
        palette: &Palette,
    ) {
        let scene = scene(ui.pixels_per_point(), session, layout, palette);
        let (scale, overview) = (scene.scale, scene.overview_scale());
        let time_at = |at: Pos2| scale.time_ns(layout.plot_xs.clamp(at.x)).round() as i64;
        let mut delta = response.drag_delta();
        if let Some(origin) = ui
            .input(|i| i.pointer.press_origin())
            .filter(|_| response.drag_started())
        {
            delta = ui
                .input(|input| input.pointer.total_drag_delta())
                .unwrap_or(delta);
            let on_ruler = layout.ruler.union(layout.flags).contains(origin);
            self.drag = match scene.entry_at(origin.y) {
                Some(Entry::Lane(lane)) if origin.x < layout.plot_xs.min => Some(Drag::Lane(lane)),
                _ if origin.x < layout.plot_xs.min => None,
                _ if layout.overview.contains(origin) => Some(Drag::Overview),
                _ if on_ruler || ui.input(|input| input.modifiers.shift) => Some(Drag::Measure {
                    from_ns: time_at(origin),
                }),
                _ => Some(Drag::Pan),
            };
        }
        match self.drag.zip(response.interact_pointer_pos()) {
            Some((Drag::Pan, _)) => {
                ui.ctx().set_cursor_icon(CursorIcon::Grabbing);
                session.camera.pan(-delta.x / layout.plot_xs.span());
                session.lanes.scroll -= delta.y;
            }
            Some((Drag::Measure { from_ns }, at)) => {
                session.measure(Some(from_ns.min(time_at(at))..from_ns.max(time_at(at))));
            }
            Some((Drag::Overview, at)) => center_on(session, overview.time_ns(at.x)),
            Some((Drag::Lane(lane), at)) => {
                ui.ctx().set_cursor_icon(CursorIcon::Grabbing);
                session.lanes.drag(layout, lane, at.y);
            }
            None => {}
        }
        if !response.dragged() {
            self.drag = None;
        }
    }
}

fn center_on(session: &mut Session, time_ns: f64) {
    let view = session.camera.view;
    let start_ns = time_ns - view.span_ns / 2.0;
    session.camera.jump_to(View { start_ns, ..view });
}

/// A wheel zooms over the plot and scrolls over the headers. A trackpad pans, and pinches.
fn follow_wheel(ui: &Ui, response: &Response, session: &mut Session, layout: &Layout) {
    let Some(at) = response.hover_pos() else {
        return;
    };
    let (delta, mut zoom, source) =
        ui.input(|i| (i.smooth_scroll_delta(), i.zoom_delta(), i.scroll_source()));
    let is_trackpad = matches!(
        source,
        Some(MouseWheelSource::Trackpad | MouseWheelSource::Momentum)
    );
    if is_trackpad || at.x < layout.plot_xs.min {
        session.lanes.scroll -= delta.y;
    } else if delta.y.abs() > delta.x.abs() {
        zoom *= (delta.y * ZOOM_PER_POINT).exp();
    }
    if delta.x != 0.0 {
        session.camera.pan(-delta.x / layout.plot_xs.span());
    }
    if zoom != 1.0 {
        session.camera.zoom(zoom, layout.share_of_plot(at.x));
    }
}

fn follow_click(
    ui: &Ui,
    response: &Response,
    session: &mut Session,
    layout: &Layout,
    palette: &Palette,
) {
    let Some(at) = response
        .interact_pointer_pos()
        .filter(|_| response.clicked())
    else {
        return;
    };
    let scene = scene(ui.pixels_per_point(), session, layout, palette);
    let (entry, picked) = (
        scene.entry_at(at.y),
        scene.pick(at).map(|picked| picked.topic),
    );
    let overview_ns = scene.overview_scale().time_ns(at.x);
    let (is_in_header, fold) = (at.x < layout.plot_xs.min, scene.fold_button_at(at));
    let is_outline = session.document.stage == Stage::Outline;
    match (entry, picked) {
        _ if let Some(track) = fold => session.lanes.toggle_unfolded(track),
        (Some(Entry::Lane(lane)), _) if is_on_pin(layout, at) => session.lanes.toggle_pinned(lane),
        (_, Some(Topic::Span(_))) if is_outline => {
            session
                .camera
                .zoom(OUTLINE_ZOOM, layout.share_of_plot(at.x));
        }
        (Some(entry), None) if is_in_header || !matches!(entry, Entry::Lane(_)) => {
            session.lanes.toggle_collapsed(entry);
        }
        (_, Some(topic @ Topic::Span(_))) if !response.double_clicked() => {
            session.select(Some(topic))
        }
        (_, Some(topic)) => session.go_to(topic),
        _ if layout.overview.contains(at) && (is_in_header || response.double_clicked()) => {
            session.camera.show_whole();
        }
        _ if layout.overview.contains(at) => center_on(session, overview_ns),
        _ if layout.body.contains(at) => session.select(None),
        _ => session.measure(None),
    }
}

fn is_on_pin(layout: &Layout, at: Pos2) -> bool {
    let mut bands = layout.visible_bands();
    bands.any(|(band, _)| {
        matches!(band.entry, Entry::Lane(_)) && pin_button(layout.header(band.ys)).contains(at)
    })
}

fn hover(ui: &Ui, response: &Response, scene: &mut Scene, at: Pos2, session: &Session) {
    let (layout, model) = (scene.layout, scene.model);
    if at.x < layout.plot_xs.min {
        scene.emphasis.hovered_header = scene.entry_at(at.y);
        if let Some(Entry::Lane(lane)) = scene.emphasis.hovered_header {
            (response.clone()).on_hover_ui_at_pointer(|ui| describe_lane(ui, scene, lane, at));
        }
    } else if let Some(picked) = scene.pick(at) {
        ui.ctx().set_cursor_icon(CursorIcon::PointingHand);
        if let Topic::Span(item) = picked.topic {
            scene.emphasis.hovered = Some(item);
        }
        show_tooltip(response, |ui| match picked.topic {
            Topic::Span(_) if session.document.stage == Stage::Outline => {
                ui.label("An outline of many spans. Click or zoom in to load them.");
            }
            Topic::Span(item) => describe(ui, model, item, picked.is_one_of_many),
            topic => {
                let title = inspect::sheet(session.run().model(), topic).title;
                ui.label(prose(&title, 13.5, scene.palette.text));
            }
        });
    } else if let Some(reading) = scene.reading_at(at) {
        show_tooltip(response, |ui| _ = ui.label(printable(&reading)));
    } else if layout.ruler.contains(at) {
        ui.ctx().set_cursor_icon(CursorIcon::Text);
    }
}

fn describe_lane(ui: &mut Ui, scene: &Scene, id: LaneId, at: Pos2) {
    ui.style_mut().wrap_mode = Some(egui::TextWrapMode::Extend);
    if scene.fold_button_at(at).is_some() {
        ui.label("Show all the rows of this track, or fewer again");
        return;
    }
    if is_on_pin(scene.layout, at) {
        ui.label("Pin to the top, or unpin");
        return;
    }
    let lane = &scene.model.timeline.lanes[id];
    ui.label(printable(&format!("{}  {}", lane.title, lane.note)));
    if let Some(share) = scene.busy_share(id) {
        let state = if lane.is_thread() {
            "In CUDA calls"
        } else {
            "Busy"
        };
        ui.label(format!(
            "{state} for {:.1}% of the time in view",
            share * 100.0
        ));
    }
    ui.weak("Click to collapse, drag to reorder");
}

pub fn describe(ui: &mut Ui, model: Model, item: Item, is_one_of_many: bool) {
    ui.monospace(crate::scene::Font::Mono(12.0).fit(model.name(item), 1200.0));
    let length = match item {
        Item::Op(op) if model.trace.ops[op].timing == streamscope_trace::Timing::Untimed => {
            "untimed, drawn at its call".into()
        }
        _ => duration(model.extent(item).duration_ns()),
    };
    let place = inspect::site(model.trace, model.stack(item));
    ui.weak(
        std::iter::once(length)
            .chain(place)
            .collect::<Vec<_>>()
            .join(" · "),
    );
    if let Item::Stretch(index) = item {
        ui.label(format!(
            "The GPU {}.",
            use_phrase(model.usage.stretches[index].0.used)
        ));
    }
    if is_one_of_many {
        ui.weak("The longest of many here. Zoom in for the rest.");
    }
}

fn show_scrollbar(ui: &mut Ui, scroll: &mut f32, layout: &Layout, palette: &Palette) {
    let area = layout.scrolling;
    if layout.max_scroll <= 0.0 || area.height() < 40.0 {
        return;
    }
    let length = (area.height().powi(2) / (area.height() + layout.max_scroll)).max(24.0);
    let travel = (area.height() - length).max(1.0);
    let corner =
        area.right_top() + egui::vec2(-SCROLLBAR_WIDTH, travel * layout.scroll / layout.max_scroll);
    let thumb = Rect::from_min_size(corner, egui::vec2(SCROLLBAR_WIDTH, length));
    let response = ui.interact(thumb, ui.scope_id().with("scrollbar"), Sense::DRAG);
    *scroll += response.drag_delta().y * layout.max_scroll / travel;
    let strength = if response.hovered() || response.dragged() {
        0.9
    } else {
        0.55
    };
    (ui.painter()).rect_filled(thumb.shrink(2.0), 3, palette.weak.gamma_multiply(strength));
}
