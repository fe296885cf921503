//! Paints a draw list with egui.

use crate::scene::{DASH, DrawList, Font, HATCH_PITCH, Shape, bar_rects};
use egui::{
    Align, Align2, Color32, ColorImage, FontId, Rect, Stroke, StrokeKind, TextureHandle,
    TextureOptions, pos2,
};

/// Paints draw lists with egui, and keeps the textures for that.
pub struct Canvas {
    /// One row for each strip of the frame. As rectangles, their pixels would take most of it.
    strips: TextureHandle,
    hatch: TextureHandle,
}

impl Canvas {
    pub fn new(context: &egui::Context) -> Self {
        const SIDE: usize = 2 * HATCH_PITCH as usize;
        let stripe = |index: usize| match (index / SIDE + index) % SIDE {
            0 | 5 => Color32::from_white_alpha(128),
            1..=4 => Color32::WHITE,
            _ => Color32::TRANSPARENT,
        };
        let hatch = ColorImage::new([SIDE; 2], (0..SIDE * SIDE).map(stripe).collect());
        let blank = ColorImage::new([1, 1], vec![Color32::TRANSPARENT]);
        Self {
            strips: context.load_texture("strips", blank, TextureOptions::NEAREST),
            hatch: context.load_texture("hatch", hatch, TextureOptions::LINEAR_REPEAT),
        }
    }

    pub fn paint(&mut self, whole: &egui::Painter, list: DrawList) {
        let widths = list.shapes.iter().filter_map(|shape| match shape {
            Shape::Strip { columns, .. } => Some(columns.len()),
            _ => None,
        });
        let size = [widths.clone().max().unwrap_or(0), widths.count()];
        let mut pixels = Vec::with_capacity(size[0] * size[1]);
        let mut painter = whole.clone();
        let mut batch = Vec::new();
        for shape in list.shapes {
            batch.push(match shape {
                Shape::Clip(rect) => {
                    painter.extend(batch.drain(..));
                    painter = whole.with_clip_rect(rect);
                    continue;
                }
                Shape::Strip { rect, columns } => {
                    let row = pixels.len() / size[0];
                    let right = columns.len() as f32 / size[0] as f32;
                    let middle = (row as f32 + 0.5) / size[1] as f32;
                    pixels.extend(columns);
                    pixels.resize((row + 1) * size[0], Color32::TRANSPARENT);
                    let uv = Rect::from_min_max(pos2(0.0, middle), pos2(right, middle));
                    egui::Shape::image(self.strips.id(), rect, uv, Color32::WHITE)
                }
                Shape::Bars { rect, bars } => {
                    let mut mesh = egui::Mesh::default();
                    bar_rects(rect, &bars)
                        .for_each(|(bar, color)| mesh.add_colored_rect(bar, color));
                    mesh.into()
                }
                Shape::Hatch { rect, color } => {
                    egui::Shape::image(self.hatch.id(), rect, rect / HATCH_PITCH, color)
                }
                Shape::Fill {
                    rect,
                    radius,
                    color,
                } => egui::Shape::rect_filled(rect, radius, color),
                Shape::Outline {
                    rect,
                    radius,
                    width,
                    color,
                } => egui::Shape::rect_stroke(rect, radius, (width, color), StrokeKind::Inside),
                Shape::Line {
                    points,
                    width,
                    color,
                    dashed,
                } => match dashed {
                    true => {
                        egui::Shape::dashed_line(&points, (width, color), DASH[0], DASH[1]).into()
                    }
                    false => egui::Shape::line(points, Stroke::new(width, color)),
                },
                Shape::Polygon { points, color } => {
                    egui::Shape::convex_polygon(points, color, Stroke::NONE)
                }
                Shape::Text {
                    at,
                    align,
                    text,
                    font,
                    color,
                } => {
                    let font = match font {
                        Font::Sans(size) => FontId::proportional(size),
                        Font::Mono(size) => FontId::monospace(size),
                    };
                    // Laid out with no colour, so that one cached layout serves them all.
                    let galley = painter.layout_no_wrap(text, font, Color32::PLACEHOLDER);
                    let rect = Align2([align, Align::Center]).anchor_size(at, galley.size());
                    egui::Shape::galley(rect.min, galley, color)
                }
            });
        }
        painter.extend(batch);
        if !pixels.is_empty() {
            (self.strips).set(ColorImage::new(size, pixels), TextureOptions::NEAREST);
        }
    }
}
