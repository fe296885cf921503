//! The summary's charts: a ledger as a bar, the steps' times, and the heat map of ranks.

use super::document::Document;
use super::navigation::Destination;
use super::paint::Canvas;
use super::style::show_tooltip;
use crate::index::{Ink, Model, process_name};
use crate::inspect::Measure;
use crate::scene::{DrawList, Font, Palette, Shape, text_on};
use egui::{
    Align, Color32, CursorIcon, Rangef, Rect, Response, Role, Sense, Ui, WidgetInfo, pos2, vec2,
};
use streamscope_analysis::idle::{Idle, Pace, Use};
use streamscope_report::phrases::percent;
use streamscope_report::use_phrase;
use streamscope_trace::units::duration;

const FONT: Font = Font::Mono(11.0);
const AXIS: Font = Font::Mono(10.0);
const AXIS_HEIGHT: f32 = 16.0;
/// Left of the plot of steps and of the heat map, so that their columns line up.
const AXIS_WIDTH: f32 = 76.0;

fn allocate(ui: &mut Ui, name: &str, height: f32) -> (Rect, Response) {
    let (rect, response) =
        ui.allocate_exact_size(vec2(ui.available_width(), height), Sense::click());
    response.widget_info(|| WidgetInfo::labeled(Role::Canvas, true, name));
    (rect, response.on_hover_cursor(CursorIcon::PointingHand))
}

/// The uses of the GPU in a mean step: its work first, then its idle time by size.
pub fn mean_step(pace: &Pace) -> Vec<(Use, i64)> {
    let lines = pace.ledgers[0].lines.iter();
    let mut lines = Vec::from_iter(lines.map(|&(used, ns)| (used, ns / pace.steps.count() as i64)));
    lines.sort_by_key(|(used, _)| !used.is_own_work());
    lines
}

/// `full_ns` takes the whole width. Returns the line that was clicked.
pub fn ledger_bar(
    ui: &mut Ui,
    canvas: &mut Canvas,
    lines: &[(Use, i64)],
    full_ns: i64,
    palette: &Palette,
) -> Option<Use> {
    let (rect, response) = allocate(ui, "Ledger", 30.0);
    let total_ns: i64 = lines.iter().map(|line| line.1).sum();
    let (mut list, mut left, mut hovered) = (DrawList::default(), rect.left(), None);
    for &(used, ns) in lines {
        let xs = Rangef::new(
            left,
            left + rect.width() * ns as f32 / full_ns.max(1) as f32,
        );
        let part = Rect::from_x_y_ranges(xs.min..=(xs.max - 1.0).max(xs.min + 0.5), rect.y_range());
        let (ink, share) = (Ink::of_use(used), percent(ns, total_ns));
        list.fill(part, 3.0, palette.in_ledger(ink));
        list.fill(part.with_min_y(part.bottom() - 3.0), 0.0, palette.fill(ink));
        let labels = [format!("{} {share}", used.id()), share];
        if let Some(label) = labels
            .into_iter()
            .find(|label| FONT.width(label) + 8.0 < xs.span())
        {
            list.text(
                part.center(),
                Align::Center,
                label,
                FONT,
                text_on(palette.in_ledger(ink)),
            );
        }
        if response.hover_pos().is_some_and(|at| xs.contains(at.x)) {
            list.outline(part, 3.0, 1.0, palette.text);
            hovered = Some((used, ns));
        }
        left = xs.max;
    }
    canvas.paint(&ui.painter_at(rect), list);
    let (used, ns) = hovered?;
    show_tooltip(&response, |ui| {
        _ = ui.label(format!(
            "For {} the GPU {}.",
            duration(ns),
            use_phrase(used)
        ))
    });
    response.clicked().then_some(used)
}

/// A name with its figures, and a bar as long as its share. Returns whether it was clicked.
pub fn share_row(
    ui: &mut Ui,
    canvas: &mut Canvas,
    (name, figures, share): (&str, &str, f32),
    color: Color32,
    palette: &Palette,
) -> bool {
    const BAR_WIDTH: f32 = 110.0;
    let label = FONT.fit(
        name,
        ui.available_width() - BAR_WIDTH - FONT.width(figures) - 24.0,
    );
    let (rect, response) = allocate(ui, &label, 16.0);
    let (mut list, y) = (DrawList::default(), rect.center().y);
    if response.hovered() {
        list.fill(rect, 3.0, palette.raised);
    }
    list.text(
        pos2(rect.left(), y),
        Align::Min,
        figures.into(),
        FONT,
        palette.text,
    );
    let left = rect.left() + FONT.width(figures) + 10.0;
    let xs = left..=left + (BAR_WIDTH * share).max(1.0);
    list.fill(
        Rect::from_x_y_ranges(xs, rect.y_range().shrink(3.0)),
        2.0,
        color,
    );
    list.text(
        pos2(left + BAR_WIDTH + 10.0, y),
        Align::Min,
        label,
        FONT,
        palette.text,
    );
    canvas.paint(&ui.painter_at(rect), list);
    response.clicked()
}

/// The numbers of as many columns as fit.
fn draw_step_axis(list: &mut DrawList, plot: Rect, numbers: &[usize], palette: &Palette) {
    let (pitch, y) = (
        plot.width() / numbers.len() as f32,
        plot.bottom() + AXIS_HEIGHT / 2.0 + 1.0,
    );
    list.text(
        pos2(plot.left() - 8.0, y),
        Align::Max,
        "step".into(),
        AXIS,
        palette.weak,
    );
    let widest = numbers
        .last()
        .map_or(0.0, |last| AXIS.width(&last.to_string()));
    let stride = ((widest + 22.0) / pitch).ceil() as usize;
    for (column, number) in numbers.iter().enumerate().step_by(stride.max(1)) {
        let x = plot.left() + (column as f32 + 0.5) * pitch;
        if x + widest / 2.0 <= plot.right() {
            list.text(
                pos2(x, y),
                Align::Center,
                number.to_string(),
                AXIS,
                palette.weak,
            );
        }
    }
}

/// Each step as a bar of its ledger. Warm-up that is off the scale is cut short.
pub fn step_plot(
    ui: &mut Ui,
    canvas: &mut Canvas,
    run: &Document,
    height: f32,
    palette: &Palette,
) -> Option<Destination> {
    let (bars, table) = (&run.charts().steps, &run.model().annotations.steps);
    let steps = &run
        .model()
        .analysis
        .pace
        .as_ref()
        .filter(|_| !bars.is_empty())?
        .steps;
    let (rect, response) = allocate(ui, "Step times", height);
    let plot = Rect::from_min_max(
        rect.min + vec2(AXIS_WIDTH, 7.0),
        rect.max - vec2(0.0, AXIS_HEIGHT),
    );
    let top_ns = steps.lengths_ns().max()?.max(1) as f32 * 1.08;
    let y = |ns: i64| plot.bottom() - plot.height() * (ns as f32 / top_ns).min(1.0);
    let pitch = plot.width() / bars.len() as f32;
    let hovered = response
        .hover_pos()
        .and_then(|at| bars.get(((at.x - plot.left()) / pitch) as usize));

    let mut list = DrawList::default();
    let (median_ns, longest_ns) = (steps.median_ns(), (top_ns / 1.08) as i64);
    let is_apart = |ns: &i64| (y(*ns) - y(median_ns)).abs() > 12.0;
    for ns in [longest_ns].into_iter().filter(is_apart).chain([median_ns]) {
        let label = duration(ns);
        list.text(
            pos2(plot.left() - 8.0, y(ns)),
            Align::Max,
            label,
            AXIS,
            palette.weak,
        );
        list.horizontal_rule(plot.x_range(), y(ns), palette.border);
    }
    for (column, bar) in bars.iter().enumerate() {
        let center = plot.left() + (column as f32 + 0.5) * pitch;
        let xs = Rangef::point(center).expand((pitch * 0.42).min(22.0));
        let whole = Rect::from_x_y_ranges(xs, y(bar.length_ns)..=plot.bottom());
        if bar.number < table.steady.start {
            list.fill(whole, 0.0, palette.raised);
            list.hatch(whole, palette.weak.gamma_multiply(0.4));
        } else {
            list.fill(whole, 0.0, palette.faded(palette.weak, 0.55));
            let mut below_ns = 0;
            for &(used, ns) in &bar.parts {
                let part = Rect::from_x_y_ranges(xs, y(below_ns + ns)..=y(below_ns));
                list.fill(part, 0.0, palette.in_ledger(Ink::of_use(used)));
                below_ns += ns;
            }
        }
        if hovered.is_some_and(|other| other.number == bar.number) {
            list.outline(whole.expand(1.0), 0.0, 1.0, palette.text);
        } else if bar.number == table.typical {
            let tip = pos2(center, whole.top() - 1.0);
            list.polygon(
                [tip, tip + vec2(-4.0, -6.0), tip + vec2(4.0, -6.0)],
                palette.text,
            );
        }
    }
    let median = [plot.left(), plot.right()].map(|x| pos2(x, y(median_ns)));
    list.line(median.into(), 1.0, palette.weak, true);
    draw_step_axis(
        &mut list,
        plot,
        &Vec::from_iter(bars.iter().map(|bar| bar.number)),
        palette,
    );
    canvas.paint(&ui.painter_at(rect), list);

    let bar = hovered?;
    show_tooltip(&response, |ui| {
        let warm_up = if bar.number < table.steady.start {
            ", warm-up"
        } else {
            ""
        };
        ui.label(format!(
            "Step {}: {}{warm_up}",
            bar.number,
            duration(bar.length_ns)
        ));
        for &(used, ns) in bar.parts.iter().filter(|part| part.1 > bar.length_ns / 50) {
            ui.weak(format!("{} {}", used.id(), duration(ns)));
        }
    });
    response.clicked().then_some(Destination::Step(bar.number))
}

/// From the colour of no time to that of the most. Its lightness only ever moves one way.
fn heat(share: f32, palette: &Palette) -> Color32 {
    let hot = palette.fill(Ink::of_use(Use::Idle(Idle::Straggler)));
    palette.raised.lerp_to_gamma(hot, share.clamp(0.0, 1.0))
}

pub fn heat_map(
    ui: &mut Ui,
    canvas: &mut Canvas,
    run: &Document,
    measure: &Measure,
    palette: &Palette,
) -> Option<Destination> {
    let (model, ranks) = (run.model(), &run.charts().ranks);
    let row_height = (256.0 / ranks.len() as f32).floor().clamp(1.0, 22.0);
    let (rect, response) = allocate(
        ui,
        "Ranks by steps",
        row_height * ranks.len() as f32 + AXIS_HEIGHT + 6.0,
    );
    let plot = Rect::from_min_max(
        rect.min + vec2(AXIS_WIDTH, 6.0),
        rect.max - vec2(0.0, AXIS_HEIGHT),
    );
    let row_ys = |row: usize| {
        Rangef::point(plot.top() + (row as f32 + 0.5) * row_height).expand(row_height / 2.0)
    };
    let (columns, scale) = (measure.cells[0].len(), &measure.scale_ns);
    let pitch = plot.width() / columns as f32;

    let mut list = DrawList::default();
    for (row, cells) in measure.cells.iter().enumerate() {
        let share = |ns: i64| (ns - scale.start) as f32 / (scale.end - scale.start).max(1) as f32;
        let shade = |cell: &Option<(i64, usize)>| {
            cell.map_or(palette.panel, |(ns, _)| heat(share(ns), palette))
        };
        list.shapes.push(Shape::Strip {
            rect: Rect::from_x_y_ranges(plot.x_range(), row_ys(row)),
            columns: cells.iter().map(shade).collect(),
        });
        if row_height >= 6.0 {
            list.horizontal_rule(plot.x_range(), row_ys(row).max - 1.0, palette.panel);
        }
    }
    for column in (1..columns).filter(|_| pitch >= 6.0) {
        list.vertical_rule(
            plot.left() + column as f32 * pitch,
            plot.y_range(),
            palette.panel,
        );
    }
    let straggler = ranks
        .iter()
        .position(|&rank| Some(rank) == model.straggler());
    draw_rank_axis(
        &mut list,
        model,
        ranks,
        straggler,
        |row| pos2(plot.left() - 8.0, row_ys(row).center()),
        palette,
    );
    if let Some(row) = straggler {
        let marked = Rect::from_x_y_ranges(
            plot.x_range(),
            row_ys(row).expand(if row_height < 6.0 { 2.0 } else { 0.0 }),
        );
        list.outline(marked, 0.0, 1.0, palette.text);
    }
    let steady = &model.annotations.steps.steady;
    let numbers = Vec::from_iter(steady.clone().step_by(steady.len().div_ceil(columns)));
    draw_step_axis(&mut list, plot, &numbers, palette);
    canvas.paint(&ui.painter_at(rect), list);

    let at = response.hover_pos().filter(|&at| plot.contains(at))? - plot.min;
    let row = (at.y / row_height) as usize;
    let (ns, number) = (*measure.cells.get(row)?.get((at.x / pitch) as usize)?)?;
    let name = Font::Sans(13.0).fit(&process_name(model.trace, ranks[row]), 300.0);
    show_tooltip(&response, |ui| {
        _ = ui.label(format!("{name}, step {number}: {}", duration(ns)))
    });
    response
        .clicked()
        .then_some(Destination::StepOfRank(number, ranks[row]))
}

/// The straggler's name, and those of as many other ranks as fit.
fn draw_rank_axis(
    list: &mut DrawList,
    model: Model,
    ranks: &[streamscope_trace::ProcessId],
    straggler: Option<usize>,
    place: impl Fn(usize) -> egui::Pos2,
    palette: &Palette,
) {
    let stride = ((14.0 / (place(1).y - place(0).y)).ceil() as usize).next_power_of_two();
    let is_clear =
        |&row: &usize| straggler.is_none_or(|other| (place(row).y - place(other).y).abs() >= 12.0);
    for row in (0..ranks.len())
        .step_by(stride)
        .filter(is_clear)
        .chain(straggler)
    {
        let color = if Some(row) == straggler {
            palette.error
        } else {
            palette.weak
        };
        let process = &model.trace.processes[ranks[row]];
        let name = (process.rank).map_or(format!("pid {}", process.pid), |rank| {
            format!("rank {rank}")
        });
        list.text(place(row), Align::Max, name, AXIS, color);
    }
}

/// The heat map's key: its least and greatest time, with the colours between.
pub fn heat_key(ui: &mut Ui, measure: &Measure, palette: &Palette) {
    const SHADES: usize = 8;
    ui.spacing_mut().item_spacing.x = 5.0;
    ui.small(duration(measure.scale_ns.end));
    let (rect, _) = ui.allocate_exact_size(vec2(56.0, 9.0), Sense::hover());
    for shade in 0..SHADES {
        let part = rect.with_min_x(rect.left() + rect.width() * shade as f32 / SHADES as f32);
        ui.painter()
            .rect_filled(part, 0, heat(shade as f32 / (SHADES - 1) as f32, palette));
    }
    ui.small(duration(measure.scale_ns.start));
}
