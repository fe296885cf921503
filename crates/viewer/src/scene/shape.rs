//! The draw list, which the window paints and a picture writes as SVG.

use ecolor::Color32;
use emath::{Align, Pos2, Rect};
use streamscope_trace::units::printable;

/// The distance between the lines of a hatch, along either axis.
pub const HATCH_PITCH: f32 = 8.0;
pub const DASH: [f32; 2] = [5.0, 4.0];

/// One step of drawing, which the window and SVG both know how to take.
#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    /// Limits the shapes that follow.
    Clip(Rect),
    Fill {
        rect: Rect,
        radius: f32,
        color: Color32,
    },
    /// Drawn inside `rect`.
    Outline {
        rect: Rect,
        radius: f32,
        width: f32,
        color: Color32,
    },
    Hatch {
        rect: Rect,
        color: Color32,
    },
    /// Equal columns across `rect`, one for each physical pixel.
    Strip {
        rect: Rect,
        columns: Vec<Color32>,
    },
    /// Equal columns across `rect`, each rising from its bottom by a share of its height.
    Bars {
        rect: Rect,
        bars: Vec<(f32, Color32)>,
    },
    Line {
        points: Vec<Pos2>,
        width: f32,
        color: Color32,
        dashed: bool,
    },
    /// Convex.
    Polygon {
        points: Vec<Pos2>,
        color: Color32,
    },
    /// One line, centred on `at.y`.
    Text {
        at: Pos2,
        align: Align,
        text: String,
        font: Font,
        color: Color32,
    },
}

/// The rectangles of [`Shape::Bars`], with equal neighbours joined.
pub fn bar_rects(rect: Rect, bars: &[(f32, Color32)]) -> impl Iterator<Item = (Rect, Color32)> {
    let (step, mut passed) = (rect.width() / bars.len() as f32, 0);
    bars.chunk_by(|a, b| a == b).filter_map(move |run| {
        let (left, (share, color)) = (rect.left() + passed as f32 * step, run[0]);
        passed += run.len();
        let xs = left..=left + run.len() as f32 * step;
        let ys = rect.bottom() - share * rect.height()..=rect.bottom();
        (share > 0.0).then(|| (Rect::from_x_y_ranges(xs, ys), color))
    })
}

/// A typeface and its size.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Font {
    Sans(f32),
    Mono(f32),
}

impl Font {
    /// Exact for the monospaced font, and a slight overestimate for the other.
    fn advance(self, c: char) -> f32 {
        match self {
            Self::Mono(size) => size * 0.6021,
            Self::Sans(size) => match c {
                ' ' | 'i' | 'j' | 'l' | '.' | ',' | ':' | '·' | 'I' | '\'' => size * 0.26,
                'f' | 'r' | 't' | '-' | '(' | ')' => size * 0.38,
                'm' | 'w' | 'M' | 'W' | '%' | '…' => size * 0.88,
                'A'..='Z' => size * 0.66,
                _ => size * 0.57,
            },
        }
    }

    pub fn width(self, text: &str) -> f32 {
        text.chars().map(|c| self.advance(c)).sum()
    }

    /// Like [`Self::fit`], but it first drops the leading parts of a path such as `a.b.c`.
    pub fn fit_path(self, path: &str, room: f32) -> String {
        let tails = path.match_indices('.').map(|(at, _)| &path[at..]);
        let mut choices = std::iter::once(path).chain(tails);
        let last = path.rsplit('.').next().unwrap_or(path);
        self.fit(
            choices
                .find(|text| self.width(text) <= room)
                .unwrap_or(last),
            room,
        )
    }

    /// `text`, made printable and cut with an ellipsis to fit `room`.
    pub fn fit(self, text: &str, room: f32) -> String {
        // Names run to kilobytes, of which few are ever in view.
        let most = (room / self.advance(' ')) as usize + 2;
        let end = text.char_indices().nth(most).map_or(text.len(), |(i, _)| i);
        let text = printable(&text[..end]);
        if self.width(&text) <= room + 0.01 {
            return text.into_owned();
        }
        let mut left = room - self.advance('…');
        let fits = |&c: &char| {
            left -= self.advance(c);
            left >= 0.0
        };
        text.chars().take_while(fits).chain(['…']).collect()
    }
}

/// The shapes of a frame, from back to front.
#[derive(Debug, Default)]
pub struct DrawList {
    pub shapes: Vec<Shape>,
}

impl DrawList {
    pub fn clip(&mut self, rect: Rect) {
        self.shapes.push(Shape::Clip(rect));
    }

    pub fn fill(&mut self, rect: Rect, radius: f32, color: Color32) {
        self.shapes.push(Shape::Fill {
            rect,
            radius,
            color,
        });
    }

    pub fn outline(&mut self, rect: Rect, radius: f32, width: f32, color: Color32) {
        self.shapes.push(Shape::Outline {
            rect,
            radius,
            width,
            color,
        });
    }

    pub fn hatch(&mut self, rect: Rect, color: Color32) {
        self.shapes.push(Shape::Hatch { rect, color });
    }

    pub fn line(&mut self, points: Vec<Pos2>, width: f32, color: Color32, dashed: bool) {
        self.shapes.push(Shape::Line {
            points,
            width,
            color,
            dashed,
        });
    }

    pub fn polygon(&mut self, points: impl Into<Vec<Pos2>>, color: Color32) {
        let points = points.into();
        self.shapes.push(Shape::Polygon { points, color });
    }

    /// Text from a trace must have been through [`Font::fit`].
    pub fn text(&mut self, at: Pos2, align: Align, text: String, font: Font, color: Color32) {
        self.shapes.push(Shape::Text {
            at,
            align,
            text,
            font,
            color,
        });
    }

    /// One pixel wide.
    pub fn vertical_rule(&mut self, x: f32, ys: emath::Rangef, color: Color32) {
        let x = x.floor();
        self.fill(Rect::from_x_y_ranges(x..=x + 1.0, ys), 0.0, color);
    }

    pub fn horizontal_rule(&mut self, xs: emath::Rangef, y: f32, color: Color32) {
        self.fill(Rect::from_x_y_ranges(xs, y..=y + 1.0), 0.0, color);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_to_its_room_and_made_printable() {
        let font = Font::Mono(10.0);
        assert_eq!(font.fit("consume", font.width("consume")), "consume");
        assert_eq!(font.fit("consume", 31.0), "cons…");
        assert_eq!(font.fit(&"é".repeat(9000), 20.0), "éé…");
        assert_eq!(font.fit("a\nb", 99.0), "a\\nb");
    }
}
