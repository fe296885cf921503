//! Colours. Compute is blue to violet, communication a dark red and copies a light yellow: that keeps
//! them apart with each kind of colour blindness.

use crate::index::{Ink, Kind, Marker, Model, Topic};
use ecolor::Color32;
use streamscope_analysis::hazards::Severity;
use streamscope_analysis::order::Relation;

/// The choice of palette.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Theme {
    #[default]
    Light,
    Dark,
}

/// The colours of one theme.
#[derive(Debug, Clone)]
pub struct Palette {
    pub canvas: Color32,
    pub panel: Color32,
    pub raised: Color32,
    pub grid: Color32,
    pub border: Color32,
    pub text: Color32,
    pub weak: Color32,
    pub accent: Color32,
    pub error: Color32,
    pub warning: Color32,
    pub note: Color32,
    pub stall: Color32,
    pub path: Color32,
    pub gain: Color32,
    pub plot: Color32,
    pub before: Color32,
    pub unordered: Color32,
    pub after: Color32,
    fills: [[Color32; Ink::TONES]; Kind::COUNT],
}

pub(super) const fn rgb(hex: u32) -> Color32 {
    Color32::from_rgb((hex >> 16) as u8, (hex >> 8) as u8, hex as u8)
}

const KERNELS: [u32; Ink::TONES] = [
    0x5aa7ee, 0x3f7fd9, 0x7fc8f0, 0x8c9cf4, 0x6c6fe0, 0x4cc3d9, 0x2f9fb8, 0x9f94f2, 0x8670e8,
    0x4fc4be, 0x8fb8fa, 0x2e8fd0,
];

/// In the order of [`Ink::of_use`].
const CAUSES: [u32; 11] = [
    0x43b56e, 0xcf72dc, 0xb9824f, 0xf07fa8, 0x3aa99c, 0xa3b13c, 0xd9b23a, 0xf59a4a, 0xee4f4b,
    0x7d8799, 0x9a9a9a,
];

impl Palette {
    pub fn new(theme: Theme) -> Self {
        let pick = |light, dark| rgb(if theme == Theme::Light { light } else { dark });
        let mut fills = [[Color32::BLACK; Ink::TONES]; Kind::COUNT];
        for (kind, light, dark) in [
            (Kind::Communication, 0xc8400a, 0xd4480f),
            (Kind::Upload, 0xf0cd2e, 0xf7d838),
            (Kind::Download, 0xf2c468, 0xf5c76b),
            (Kind::DeviceCopy, 0xe9dc74, 0xf5e98c),
            (Kind::HostCopy, 0xd3d95c, 0xd5de6a),
            (Kind::Memset, 0xdcd29a, 0xdcd29a),
            (Kind::HostFunction, 0x7358d0, 0x7a5fdb),
            (Kind::Opaque, 0x9a9a9a, 0x8d8d8d),
            (Kind::RuntimeCall, 0xaab5c9, 0x55627e),
            (Kind::DriverCall, 0xcfd6e3, 0x3a4459),
            (Kind::SyncCall, 0xd3bfa4, 0x72624f),
            (Kind::FailedCall, 0xc93c2c, 0xc94434),
            (Kind::Range, 0xbcdcd8, 0x2d5559),
            (Kind::Operator, 0xd5d0ee, 0x4b4278),
            (Kind::Module, 0xc3dbf2, 0x2b4c6d),
            (Kind::UserFunction, 0xefdcae, 0x6e5a2c),
            (Kind::LibraryFunction, 0xdfe2d6, 0x3b4238),
            (Kind::Record, 0x39445a, 0xd3dae8),
            (Kind::Wait, 0x39445a, 0xd3dae8),
            (Kind::Mark, 0x7b8599, 0x8f99ad),
        ] {
            let base = pick(light, dark);
            let lighter = base.lerp_to_gamma(Color32::WHITE, 0.3 * base.intensity().powi(2) + 0.04);
            let shades = [base, lighter, base.lerp_to_gamma(Color32::BLACK, 0.1)];
            fills[kind as usize] = std::array::from_fn(|tone| shades[tone % shades.len()]);
        }
        let states = [
            pick(0x58b177, 0x4a9e68),
            pick(0xd5d9e2, 0x333a4a),
            rgb(CAUSES[3]),
        ];
        let steps = [
            pick(0xdfe4ee, 0x2d3546),
            pick(0xcdd4e2, 0x384257),
            pick(0xf6cfa8, 0x7a4f28),
            pick(0xeff1f5, 0x20252f),
            pick(0xb9e6c8, 0x22603c),
        ];
        fills[Kind::Kernel as usize] = KERNELS.map(rgb);
        fills[Kind::Idle as usize][..CAUSES.len()].copy_from_slice(&CAUSES.map(rgb));
        fills[Kind::State as usize][..states.len()].copy_from_slice(&states);
        fills[Kind::Step as usize][..steps.len()].copy_from_slice(&steps);
        Self {
            canvas: pick(0xffffff, 0x11141b),
            panel: pick(0xf6f7fa, 0x181c25),
            raised: pick(0xeaedf3, 0x222835),
            grid: pick(0xeef0f5, 0x1c212c),
            border: pick(0xd9dde6, 0x2b3242),
            text: pick(0x10151f, 0xe9edf5),
            weak: pick(0x525c70, 0x9ba5b9),
            accent: pick(0x1667d0, 0x7db9ff),
            error: pick(0xcf2438, 0xff707a),
            warning: pick(0xa86a00, 0xffc94d),
            note: pick(0x44699e, 0x9cbbe8),
            stall: pick(0xc4500e, 0xff9457),
            path: pick(0xb81f96, 0xff7ae0),
            gain: pick(0x1a8046, 0x56d18a),
            plot: pick(0x1c8571, 0x52c7b0),
            before: pick(0x4f8fe0, 0x5b96e8),
            unordered: pick(0xf29d12, 0xffb232),
            after: pick(0x1c8571, 0x238a78),
            fills,
        }
    }

    /// Of any ink but a range's own: see [`Model::color`].
    #[inline]
    pub fn fill(&self, ink: Ink) -> Color32 {
        self.fills[ink.kind as usize][ink.tone as usize % Ink::TONES]
    }

    pub fn severity(&self, severity: Severity) -> Color32 {
        match severity {
            Severity::Error => self.error,
            Severity::Warning => self.warning,
            Severity::Note => self.note,
        }
    }

    #[inline]
    pub fn relation(&self, relation: Relation) -> Color32 {
        match relation {
            Relation::Before => self.before,
            Relation::Unordered => self.unordered,
            Relation::After => self.after,
            Relation::Itself => self.text,
        }
    }

    pub fn topic(&self, model: Model, topic: Topic) -> Color32 {
        match topic {
            Topic::Span(_) => self.text,
            Topic::Finding(index) => self.severity(model.analysis.hazards.findings[index].severity),
            Topic::Stall(_) => self.stall,
            Topic::Opportunity(_) => self.gain,
        }
    }

    pub fn marker(&self, marker: &Marker) -> Color32 {
        (marker.severity).map_or(self.stall, |severity| self.severity(severity))
    }

    /// Idle time is a tint of its cause's colour, so that work stands out from it.
    #[inline]
    pub fn in_ledger(&self, ink: Ink) -> Color32 {
        match ink.kind {
            Kind::Idle => self.faded(self.fill(ink), 0.46),
            _ => self.fill(ink),
        }
    }

    /// Opaque, so that what it is drawn over does not show through.
    #[inline]
    pub fn faded(&self, color: Color32, strength: f32) -> Color32 {
        self.canvas.lerp_to_gamma(color, strength)
    }
}

pub fn text_on(fill: Color32) -> Color32 {
    match fill.intensity() > 0.52 {
        true => rgb(0x0b0f17),
        false => rgb(0xf7f9fc),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ecolor::Rgba;

    /// Normal sight, then Machado, Oliveira and Fernandes's protanopia, deuteranopia and tritanopia.
    #[rustfmt::skip]
    const SIGHTS: [[[f32; 3]; 3]; 4] = [
        [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ];

    /// In CIE L*a*b*.
    fn seen(color: Color32, sight: [[f32; 3]; 3]) -> [f32; 3] {
        let times = |matrix: [[f32; 3]; 3], [r, g, b]: [f32; 3]| {
            matrix.map(|row| (row[0] * r + row[1] * g + row[2] * b).clamp(0.0, 1.0))
        };
        let to_xyz = [
            [0.434, 0.376, 0.190],
            [0.213, 0.715, 0.072],
            [0.018, 0.109, 0.873],
        ];
        let linear = Rgba::from(color);
        let [x, y, z] =
            times(to_xyz, times(sight, [linear.r(), linear.g(), linear.b()])).map(f32::cbrt);
        [116.0 * y - 16.0, 500.0 * (x - y), 200.0 * (y - z)]
    }

    #[test]
    fn compute_communication_and_copies_differ_for_every_kind_of_sight() {
        let copies = [
            Kind::Upload,
            Kind::Download,
            Kind::DeviceCopy,
            Kind::HostCopy,
            Kind::Memset,
        ];
        let tones = |kind| Vec::from_iter((0..Ink::TONES as u8).map(|tone| Ink::new(kind, tone)));
        let families = [
            tones(Kind::Kernel),
            tones(Kind::Communication),
            copies.map(Ink::from).into(),
        ];
        for (theme, sight) in [Theme::Light, Theme::Dark]
            .into_iter()
            .flat_map(|t| SIGHTS.map(|s| (t, s)))
        {
            let palette = Palette::new(theme);
            for (one, other) in [(0, 1), (0, 2), (1, 2)] {
                for (&a, &b) in families[one]
                    .iter()
                    .flat_map(|a| families[other].iter().map(move |b| (a, b)))
                {
                    let [p, q] = [a, b].map(|ink| seen(palette.fill(ink), sight));
                    let distance = (0..3)
                        .map(|axis| (p[axis] - q[axis]).powi(2))
                        .sum::<f32>()
                        .sqrt();
                    assert!(
                        distance > 20.0,
                        "{a:?} {b:?} {theme:?} {sight:?}: {distance}"
                    );
                }
            }
        }
    }
}
