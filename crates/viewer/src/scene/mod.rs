//! Draws a timeline into a list of plain shapes.

mod arrangement;
mod columns;
mod flags;
mod headers;
mod lanes;
mod layout;
mod legend;
mod overlay;
mod overview;
mod palette;
mod pick;
mod plots;
mod ruler;
mod shape;
mod view;

pub use arrangement::{Arrangement, Density, Entry};
pub use headers::pin_button;
pub use layout::{Area, CHROME_HEIGHT, Layout, RULER_HEIGHT};
pub use overview::Overview;
pub use palette::{Palette, Theme, text_on};
pub use ruler::exact_time;
pub use shape::{DASH, DrawList, Font, HATCH_PITCH, Shape, bar_rects};
pub use view::{Scale, View};

use crate::index::{Ink, Item, Kind, Matches, Model};
use crate::inspect::{Focus, OrderView};
use ecolor::Color32;
use std::ops::Range;

/// What is drawn differently from the plain timeline.
#[derive(Clone, Default)]
pub struct Emphasis<'a> {
    pub focus: Option<&'a Focus>,
    pub order: Option<&'a OrderView>,
    pub matches: Option<&'a Matches>,
    /// What does not match is left out, not just faded.
    pub only_matches: bool,
    pub critical_path: bool,
    pub measured: Option<Range<i64>>,
    pub hovered: Option<Item>,
    pub hovered_header: Option<Entry>,
    /// The ruler counts from here.
    pub origin_ns: i64,
}

/// Everything that one frame is drawn from.
pub struct Scene<'a> {
    pub model: Model<'a>,
    pub overview: &'a Overview,
    pub layout: &'a Layout,
    pub scale: Scale,
    pub palette: &'a Palette,
    pub pixels_per_point: f32,
    pub emphasis: Emphasis<'a>,
}

impl Scene<'_> {
    pub fn draw(&self, list: &mut DrawList) {
        let ruler = ruler::Ruler::new(self.scale, self.emphasis.origin_ns);
        list.clip(self.layout.whole);
        list.fill(self.layout.whole, 0.0, self.palette.canvas);
        self.draw_grid(&ruler, list);
        self.draw_headers(list);
        self.draw_lanes(list);
        self.draw_collectives(list);
        self.draw_focus(list);
        self.draw_ruler(&ruler, list);
        if !self.layout.is_bare {
            self.draw_lane_markers(list);
            self.draw_overview(list);
            self.draw_flags(list);
            self.draw_measurement(list);
            self.draw_legend(list);
        }
    }
}

impl Model<'_> {
    /// The colour of an ink, which the program may have chosen.
    #[inline]
    pub fn color(&self, palette: &Palette, ink: Ink) -> Color32 {
        match ink.kind {
            Kind::Coloured => palette::rgb(self.timeline.inks.colours[usize::from(ink.tone)]),
            _ => palette.fill(ink),
        }
    }
}
