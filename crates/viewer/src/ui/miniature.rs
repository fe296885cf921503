//! A few lanes of a timeline, set into a page.

use super::document::{Document, Stage};
use super::paint::Canvas;
use super::style::show_tooltip;
use super::timeline::describe;
use crate::index::{LaneId, Model, Owner, Topic};
use crate::inspect::Focus;
use crate::scene::{
    Area, Arrangement, Density, DrawList, Emphasis, Entry, Layout, Palette, RULER_HEIGHT, Scale,
    Scene, View,
};
use egui::{CursorIcon, Response, Role, Sense, Ui, WidgetInfo};

const MOST_STREAMS: usize = 4;

/// What a miniature shows.
pub struct Miniature<'a> {
    pub name: &'a str,
    pub document: &'a Document,
    pub view: View,
    /// The ruler counts from here.
    pub origin_ns: i64,
    pub has_host: bool,
    /// With this it has the lanes of what is marked, and no others.
    pub focus: Option<&'a Focus>,
}

/// Of the process that sets the pace: its GPU, its first lively streams, and the loop's thread.
fn chosen_lanes(model: Model, has_host: bool) -> Vec<LaneId> {
    let steps = model.analysis.pace.as_ref().map(|pace| &pace.steps);
    let process = (steps.map(|steps| steps.process)).or(model.timeline.processes.first().copied());
    let lanes = model
        .timeline
        .lanes
        .iter()
        .enumerate()
        .filter(|&(id, lane)| {
            Some(lane.process) == process
                && !model.annotations.is_quiet(id)
                && model.tracks(id).next().is_some()
        });
    let of_sort = |is_wanted: fn(Owner) -> bool| {
        lanes
            .clone()
            .filter(move |(_, l)| is_wanted(l.owner))
            .map(|(id, _)| id)
    };
    let thread = (steps.map(|steps| steps.thread.index()))
        .or(of_sort(|o| matches!(o, Owner::Thread(_))).next());
    (of_sort(|owner| matches!(owner, Owner::Device(_))).take(1))
        .chain(of_sort(|owner| matches!(owner, Owner::Stream(_))).take(MOST_STREAMS))
        .chain(thread.filter(|_| has_host))
        .collect()
}

impl Miniature<'_> {
    /// Also returns where the times lie.
    pub fn show(&self, ui: &mut Ui, canvas: &mut Canvas, palette: &Palette) -> (Response, Scale) {
        let model = Model {
            prediction: None,
            ..self.document.model()
        };
        let mut arrangement = Arrangement::new(model);
        let density = if self.focus.is_some() {
            Density::ROOMY
        } else {
            Density::COMPACT
        };
        let marked = self
            .focus
            .iter()
            .flat_map(|focus| &focus.marked)
            .map(|marked| marked.item);
        for item in marked.clone() {
            arrangement.expose(model, model.lane_of(item), model.place_of(item), density);
        }
        let lanes = match self.focus {
            Some(_) => marked.map(|item| model.lane_of(item)).collect(),
            None => chosen_lanes(model, self.has_host),
        };
        arrangement
            .collapsed
            .retain(|entry| !matches!(entry, Entry::Process(_)));
        let lay_out = |rect| {
            let area = Area {
                rect,
                density,
                is_bare: true,
            };
            Layout::new(
                model,
                &arrangement,
                &|lane| lanes.contains(&lane),
                area,
                0.0,
            )
        };
        let bands = lay_out(ui.available_rect_before_wrap()).bands;
        // The labels of marked spans need room too.
        let height = RULER_HEIGHT
            + self.focus.map_or(0.0, |_| 22.0)
            + bands.iter().map(|band| band.ys.span()).sum::<f32>();
        let (rect, response) = ui.allocate_exact_size(
            [ui.available_width(), height].into(),
            Sense::CLICK | Sense::DRAG,
        );
        response.widget_info(|| WidgetInfo::labeled(Role::Canvas, true, self.name));
        let layout = lay_out(rect);
        let mut scene = Scene {
            model,
            overview: &self.document.overview,
            layout: &layout,
            scale: Scale::new(self.view, layout.plot_xs),
            palette,
            pixels_per_point: ui.pixels_per_point(),
            emphasis: Emphasis {
                origin_ns: self.origin_ns,
                focus: self.focus,
                ..Emphasis::default()
            },
        };
        let picked = response.hover_pos().and_then(|at| scene.pick(at));
        if let Some(picked) = picked.filter(|_| self.document.stage != Stage::Outline)
            && let Topic::Span(item) = picked.topic
        {
            scene.emphasis.hovered = Some(item);
            show_tooltip(&response, |ui| {
                describe(ui, model, item, picked.is_one_of_many)
            });
        }
        if ui.is_rect_visible(rect) {
            let mut list = DrawList::default();
            scene.draw(&mut list);
            list.clip(rect);
            list.outline(rect, 0.0, 1.0, palette.border);
            canvas.paint(&ui.painter_at(rect), list);
        }
        (
            response.on_hover_cursor(CursorIcon::PointingHand),
            scene.scale,
        )
    }
}
