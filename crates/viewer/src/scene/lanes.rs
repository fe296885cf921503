//! The spans in the lanes.

use super::columns::Columns;
use super::layout::{Band, Slot};
use super::{DrawList, Entry, Font, Scene, Shape, text_on};
use crate::index::{Ink, Item, Kind, LaneId, Owner, Piece, Role, Row, Track};
use crate::inspect::{OrderView, site};
use ecolor::Color32;
use emath::{Align, Pos2, Rangef, Rect, pos2, vec2};
use streamscope_trace::units::duration;
use streamscope_trace::{Outcome, Timing};

const LABEL: Font = Font::Mono(11.0);
/// From this width on a span is a box with a label. Narrower ones are pixels of a strip.
const BOX_FROM: f32 = 38.0;
/// Marks are symbols while they have this much room on average, and ticks after that.
const ROOM_PER_SYMBOL: f32 = 20.0;
const FADED: f32 = 0.24;
/// How much coarser a faded strip is. It pays for the second pass of a search, and for the
/// look-ups of the order view.
const FADED_GRAIN: i64 = 3;

/// How many lanes a collapsed heading draws.
const MOST_MERGED: usize = 32;
/// A ledger that is this tall shows how busy each column is by its height.
const BARS_FROM: f32 = 20.0;

/// Which of a lane's spans a pass draws.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    All,
    Faded,
    Matches,
}

struct Painter<'a, 'b> {
    scene: &'a Scene<'a>,
    list: &'b mut DrawList,
    columns: Columns,
    /// Kept back so that no hatch crosses them.
    labels: DrawList,
}

impl Scene<'_> {
    pub(super) fn draw_lanes(&self, list: &mut DrawList) {
        let pixels = (self.scale.xs.span() * self.pixels_per_point).round() as usize;
        let mut painter = Painter {
            scene: self,
            list,
            columns: Columns::new(self.scale.view, pixels),
            labels: DrawList::default(),
        };
        for (band, visible) in self.layout.visible_bands() {
            painter.list.clip(self.layout.plot(visible));
            match band.entry {
                Entry::Lane(lane) => painter.lane(band, visible, lane),
                _ if band.collapsed => painter.hidden_lanes(band, visible),
                _ => {}
            }
        }
    }

    /// The track as the filter leaves it.
    pub(super) fn shown_track(&self, lane: LaneId, role: Role) -> Option<&Track> {
        match self.emphasis.matches {
            Some(matches) if self.emphasis.only_matches => matches.track(lane, role),
            _ => self.model.track(lane, role),
        }
    }

    pub(super) fn rect_between(&self, start_ns: i64, end_ns: i64, ys: Rangef) -> Rect {
        Rect::from_x_y_ranges(self.scale.x(start_ns)..=self.scale.x(end_ns), ys)
    }

    #[inline]
    fn color(&self, role: Role, piece: &Piece, pass: Pass) -> Color32 {
        let (palette, emphasis) = (self.palette, &self.emphasis);
        let own = match role {
            Role::Use => palette.in_ledger(piece.ink),
            _ => self.model.color(palette, piece.ink),
        };
        let item = role.item(piece.id);
        let related = |order: &OrderView| order.relation(self.model.trace, item);
        match (pass, emphasis.order.map(related)) {
            (Pass::Faded, _) => palette.faded(own, FADED),
            (Pass::All, None) if emphasis.critical_path => palette.faded(own, 0.55),
            (_, None) => own,
            (_, Some(None)) => palette.faded(own, 0.55),
            // Calls stay behind the operations, which the order is about.
            (_, Some(Some(relation))) if role == Role::Calls => {
                palette.faded(palette.relation(relation), 0.42)
            }
            (_, Some(Some(relation))) => palette.relation(relation),
        }
    }
}

impl Painter<'_, '_> {
    fn lane(&mut self, band: &Band, visible: Rangef, lane: LaneId) {
        let (scene, emphasis) = (self.scene, &self.scene.emphasis);
        let slots = scene.layout.slots(scene.model, band, lane);
        let own = &scene.model.timeline.lanes[lane];
        if let Owner::Counter(index) = own.owner {
            let series = &scene.model.timeline.counters[index];
            return scene.draw_plot(series, slots[0].ys(0), self.list);
        }
        let is_thread = own.is_thread();
        scene.draw_order_zones(lane, band.ys, self.list);
        if !is_thread {
            self.waits(lane, &slots);
        }
        for slot in &slots {
            let shown = scene.shown_track(lane, slot.role);
            match emphasis.matches {
                Some(matches) if !emphasis.only_matches => {
                    self.track(shown, slot, visible, Pass::Faded);
                    self.track(matches.track(lane, slot.role), slot, visible, Pass::Matches);
                }
                _ => self.track(shown, slot, visible, Pass::All),
            }
        }
        if is_thread {
            self.waits(lane, &slots);
        }
        if own.owner == Owner::Prediction {
            self.gain(band.ys);
        }
        if emphasis.critical_path {
            self.critical_path(lane, band.ys);
        }
        self.list.shapes.append(&mut self.labels.shapes);
    }

    /// The time between the end of the predicted step and that of the real one.
    fn gain(&mut self, ys: Rangef) {
        let (scene, color) = (self.scene, self.scene.palette.gain);
        let Some(prediction) = scene.model.prediction else {
            return;
        };
        let (end_ns, real) = (prediction.spans[0].extent.end_ns, &prediction.real);
        let rect = scene.rect_between(end_ns, real.end, ys.shrink(3.0));
        let seen = rect.x_range().intersection(scene.scale.xs);
        if seen.span() >= 2.0 {
            self.list.hatch(rect, color.gamma_multiply(0.22));
            self.list.outline(rect, 3.0, 1.0, color);
            let label = format!("{} gained", duration(real.end - end_ns));
            let size = vec2(LABEL.width(&label) + 12.0, 17.0);
            if size.x <= seen.span() {
                let pill = Rect::from_center_size(pos2(seen.center(), ys.center()), size);
                self.labels.fill(pill, 4.0, color);
                (self.labels).text(pill.center(), Align::Center, label, LABEL, text_on(color));
            }
        }
    }

    /// A collapsed heading shows the lanes under it as one: by a GPU's ledger if it has one.
    fn hidden_lanes(&mut self, band: &Band, visible: Rangef) {
        let (scene, model) = (self.scene, self.scene.model);
        let lanes = scene.layout.lanes_under(model, band.entry);
        let with_use = |&lane: &LaneId| Some((lane, scene.shown_track(lane, Role::Use)?));
        if let Some((lane, track)) = lanes.iter().find_map(with_use) {
            let slots = scene.layout.slots(model, band, lane);
            for slot in slots.iter().filter(|slot| slot.role == Role::Use) {
                let pass = scene.emphasis.matches.map_or(Pass::All, |_| Pass::Faded);
                self.track(Some(track), slot, visible, pass);
            }
            return self.list.shapes.append(&mut self.labels.shapes);
        }
        let is_process = matches!(band.entry, Entry::Process(_));
        let lanes = lanes.into_iter().map(|id| (id, &model.timeline.lanes[id]));
        for (id, lane) in lanes
            .filter(|(_, lane)| !(is_process && lane.is_thread()))
            .take(MOST_MERGED)
        {
            if let Some(track) = lane
                .main_track()
                .and_then(|main| scene.shown_track(id, main.role))
            {
                let color = |piece: &Piece| scene.color(track.role, piece, Pass::All);
                self.gather(
                    track.role,
                    &track.rows[0],
                    f32::INFINITY,
                    FADED_GRAIN,
                    color,
                );
            }
        }
        self.strip(Rangef::point(band.ys.center().round()).expand(3.0));
    }

    /// Puts narrow spans into the columns, and returns those at least `least_width` wide.
    /// Summaries may be `grain` times as long as usual.
    fn gather(
        &mut self,
        role: Role,
        row: &Row,
        least_width: f32,
        grain: i64,
        color: impl Fn(&Piece) -> Color32,
    ) -> Vec<Piece> {
        let (scale, extents) = (self.scene.scale, self.scene.model.extents(role));
        let (least_ns, mut wide) = (scale.ns_in(least_width) as f32, Vec::new());
        let merge_ns = self.columns.merge_ns().saturating_mul(grain);
        // The order view looks each colour up in the trace, and they change rarely along a row.
        // Otherwise a colour depends on the ink alone.
        let is_by_ink = self.scene.emphasis.order.is_none() || !role.is_ordered();
        let mut by_ink = [[None; Ink::TONES]; Kind::COUNT];
        let (mut shade, mut recolor_from_ns) = (Color32::TRANSPARENT, i64::MIN);
        row.walk(scale.view.times(), merge_ns, extents, |piece| {
            match !piece.is_summary && piece.busy_ns >= least_ns {
                true => wide.push(*piece),
                false => {
                    if piece.ink.kind == Kind::Coloured {
                        shade = color(piece);
                    } else if is_by_ink {
                        let known = &mut by_ink[piece.ink.kind as usize][piece.ink.tone as usize];
                        shade = *known.get_or_insert_with(|| color(piece));
                    } else if piece.start_ns >= recolor_from_ns {
                        (shade, recolor_from_ns) =
                            (color(piece), piece.start_ns.saturating_add(merge_ns));
                    }
                    self.columns.add(piece, shade);
                }
            }
        });
        wide
    }

    fn strip(&mut self, ys: Rangef) {
        let rect = self.scene.layout.plot(ys);
        let strip = (self.columns.take()).map(|columns| Shape::Strip { rect, columns });
        self.list.shapes.extend(strip);
    }

    fn track(&mut self, track: Option<&Track>, slot: &Slot, visible: Rangef, pass: Pass) {
        let (Some(track), scene, role) = (track, self.scene, slot.role) else {
            return;
        };
        let color = |piece: &Piece| scene.color(role, piece, pass);
        let is_faded = pass == Pass::Faded || role == Role::Calls && scene.emphasis.order.is_some();
        let grain = if is_faded { FADED_GRAIN } else { 1 };
        for index in slot.rows_in(visible) {
            let (row, ys) = (&track.rows[index], slot.ys(index));
            if role.is_instant() {
                self.marks(role, row, ys, color);
                continue;
            }
            let boxes = self.gather(role, row, BOX_FROM, grain, color);
            match role {
                Role::Use if index == 1 && ys.span() >= BARS_FROM => {
                    let rect = scene.layout.plot(ys);
                    let bars = (self.columns.take_bars()).map(|bars| Shape::Bars { rect, bars });
                    self.list.shapes.extend(bars);
                }
                // Untimed work is hollow as a box, and half as tall as a strip.
                Role::Untimed => self.strip(ys.shrink(ys.span() / 4.0)),
                _ => self.strip(ys),
            }
            for piece in &boxes {
                self.span_box(role, piece, ys, color(piece), pass);
            }
        }
    }

    fn span_box(&mut self, role: Role, piece: &Piece, ys: Rangef, color: Color32, pass: Pass) {
        let (scene, item) = (self.scene, role.item(piece.id));
        let (palette, trace) = (scene.palette, scene.model.trace);
        let rect = scene.rect_between(piece.start_ns, piece.end_ns, ys);
        let rect = rect.with_max_x(rect.right() - 1.0);
        let is_untimed = role == Role::Untimed;
        let fill = if is_untimed {
            palette.faded(color, 0.2)
        } else {
            color
        };
        self.list.fill(rect, 2.5, fill);
        if is_untimed {
            self.list.outline(rect, 2.5, 1.0, color);
        } else if role == Role::Use && piece.ink.kind == Kind::Idle && pass == Pass::All {
            let edge = rect.with_min_y(rect.bottom() - 2.0);
            self.list.fill(edge, 0.0, palette.fill(piece.ink));
        }

        let xs = rect.x_range().intersection(scene.scale.xs).shrink(4.0);
        let is_covered = pass == Pass::Faded
            && (scene.emphasis.matches).is_some_and(|matches| matches.includes(scene.model, item));
        if ys.span() < 13.0 || xs.span() < 24.0 || is_covered {
            return;
        }
        let ink = match pass {
            Pass::Faded => palette.faded(palette.weak, 0.7),
            _ => text_on(fill),
        };
        let name = match piece.ink.kind {
            // What ends a module's path tells it from its neighbours.
            Kind::Module => LABEL.fit_path(scene.model.name(item), xs.span()),
            _ => LABEL.fit(scene.model.name(item), xs.span()),
        };
        let name_right = xs.min + LABEL.width(&name);
        (self.labels).text(pos2(xs.min, ys.center()), Align::Min, name, LABEL, ink);
        if xs.max - name_right < 64.0 {
            return;
        }
        let length = duration(piece.end_ns - piece.start_ns);
        let is_unfinished = match item {
            Item::Op(op) => trace.ops[op].timing == Timing::Running,
            Item::Call(call) => trace.calls[call].outcome == Outcome::UNFINISHED,
            _ => false,
        };
        let note = match (is_untimed, is_unfinished) {
            (true, _) => "untimed".into(),
            (_, true) => format!("unfinished after {length}"),
            _ => length,
        };
        let more = match item {
            Item::Stretch(_) => site(trace, scene.model.stack(item)),
            Item::Projection(index) if scene.model.annotations.projections[index].is_backward => {
                Some("backward".into())
            }
            _ => None,
        };
        let both = more.as_ref().map(|more| format!("{note}  {more}"));
        let notes = both.into_iter().chain(more).chain([note]);
        let fits = |note: &String| name_right + 10.0 + LABEL.width(note) <= xs.max;
        if let Some(note) = notes.into_iter().find(fits) {
            let (at, ink) = (
                pos2(name_right + 10.0, ys.center()),
                fill.lerp_to_gamma(ink, 0.72),
            );
            self.labels.text(at, Align::Min, note, LABEL, ink);
        }
    }

    fn marks(&mut self, role: Role, row: &Row, ys: Rangef, color: impl Fn(&Piece) -> Color32) {
        let (scale, extents) = (self.scene.scale, self.scene.model.extents(role));
        let mut pieces = Vec::new();
        let merge_ns = self.columns.merge_ns();
        row.walk(scale.view.times(), merge_ns, extents, |piece| {
            pieces.push(*piece)
        });
        if pieces.len() as f32 * ROOM_PER_SYMBOL > scale.xs.span() {
            for piece in &pieces {
                self.columns.add(piece, color(piece));
            }
            return self.strip(ys.shrink(ys.span() / 4.0));
        }
        for piece in &pieces {
            let at = pos2(scale.x(piece.start_ns), ys.center());
            draw_symbol(piece.ink.kind, at, ys.span() / 2.0, color(piece), self.list);
        }
    }

    /// The blocked part of a call is hatched over it, and a stream's wait fills the gap it made.
    fn waits(&mut self, lane: LaneId, slots: &[Slot]) {
        let (scene, model) = (self.scene, self.scene.model);
        let find = |role| slots.iter().find(|slot| slot.role == role);
        let slot = find(Role::Calls).or(find(Role::Work)).or(slots.first());
        let track = model.annotations.track(lane, Role::Waits);
        let (Some(track), Some(slot), None) = (track, slot, scene.emphasis.matches) else {
            return;
        };
        let (ys, color) = (slot.ys(0), scene.palette.stall);
        let underline = Rangef::new(ys.max - 2.0, ys.max);
        let wide = self.gather(Role::Waits, &track.rows[0], BOX_FROM, 1, |_| color);
        self.strip(underline);
        let mut reach_ns = i64::MIN;
        for piece in wide {
            // Waits may overlap, and would darken one another.
            let rect = scene.rect_between(piece.start_ns.max(reach_ns), piece.end_ns, ys);
            reach_ns = reach_ns.max(piece.end_ns);
            if rect.width() >= 1.0 {
                self.list.hatch(rect, color.gamma_multiply(0.42));
                self.list.fill(rect.with_min_y(underline.min), 0.0, color);
            }
        }
    }

    fn critical_path(&mut self, lane: LaneId, ys: Rangef) {
        let (scene, color) = (self.scene, self.scene.palette.path);
        let Some(track) = scene.model.annotations.track(lane, Role::Path) else {
            return;
        };
        let bar = Rangef::new(ys.max - 4.0, ys.max - 1.0);
        let wide = self.gather(Role::Path, &track.rows[0], 12.0, 1, |_| color);
        self.strip(bar);
        for piece in wide {
            let rect = scene.rect_between(piece.start_ns, piece.end_ns, ys);
            self.list.fill(rect, 0.0, color.gamma_multiply(0.16));
            self.list
                .fill(Rect::from_x_y_ranges(rect.x_range(), bar), 0.0, color);
        }
    }
}

/// A record is a solid diamond, a wait a hollow one, and any other mark a dot.
pub(super) fn draw_symbol(kind: Kind, at: Pos2, radius: f32, color: Color32, list: &mut DrawList) {
    let corners = [(0.0, -1.0), (1.0, 0.0), (0.0, 1.0), (-1.0, 0.0)];
    let diamond = |radius: f32| corners.map(|(x, y)| at + vec2(x, y) * radius);
    match kind {
        Kind::Record => list.polygon(diamond(radius), color),
        Kind::Wait => {
            let corners = diamond(radius - 0.6).into_iter().cycle();
            list.line(corners.take(5).collect(), 1.2, color, false);
        }
        _ => list.fill(Rect::from_center_size(at, vec2(5.0, 5.0)), 2.5, color),
    }
}
