//! Colours. The hues of spans follow Okabe and Ito's set for colour-blind readers.

use crate::index::{Ink, Kind, Model, Topic};
use ecolor::Color32;
use streamscope_analysis::hazards::Severity;
use streamscope_analysis::order::Relation;

/// The choice of palette.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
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
    pub before: Color32,
    pub unordered: Color32,
    pub after: Color32,
    fills: [[Color32; Ink::TONES]; Kind::COUNT],
}

const fn rgb(hex: u32) -> Color32 {
    Color32::from_rgb((hex >> 16) as u8, (hex >> 8) as u8, hex as u8)
}

impl Palette {
    pub fn new(theme: Theme) -> Self {
        let pick = |light, dark| rgb(if theme == Theme::Light { light } else { dark });
        let mut fills = [[Color32::BLACK; Ink::TONES]; Kind::COUNT];
        for (kind, light, dark) in [
            (Kind::Kernel, 0x62aef0, 0x5aa7ee),
            (Kind::Upload, 0x3dbf98, 0x3cc39a),
            (Kind::Download, 0xf2a53a, 0xefa843),
            (Kind::DeviceCopy, 0xe294c2, 0xde8fbf),
            (Kind::HostCopy, 0xe6d44f, 0xeadd6a),
            (Kind::Memset, 0x8a7a2e, 0x85772f),
            (Kind::HostFunction, 0x7358d0, 0x7a5fdb),
            (Kind::Opaque, 0x9a9a9a, 0x8d8d8d),
            (Kind::RuntimeCall, 0xaab5c9, 0x55627e),
            (Kind::DriverCall, 0xcfd6e3, 0x3a4459),
            (Kind::SyncCall, 0xd3bfa4, 0x72624f),
            (Kind::FailedCall, 0xc93c2c, 0xc94434),
            (Kind::Range, 0xbcdcd8, 0x2d5559),
            (Kind::Operator, 0xd5d0ee, 0x484070),
            (Kind::Function, 0xdde3c4, 0x434c30),
            (Kind::Module, 0xc9dff2, 0x2c4a66),
            (Kind::Pause, 0xf3d3c6, 0x6b4336),
            (Kind::Record, 0x39445a, 0xd3dae8),
            (Kind::Wait, 0x39445a, 0xd3dae8),
            (Kind::Mark, 0x7b8599, 0x8f99ad),
        ] {
            let base = pick(light, dark);
            let lighter =
                base.lerp_to_gamma(Color32::WHITE, 0.35 * base.intensity().powi(2) + 0.03);
            fills[kind as usize] = [base, lighter, base.lerp_to_gamma(Color32::BLACK, 0.12)];
        }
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
            before: pick(0x4f8fe0, 0x5b96e8),
            unordered: pick(0xf29d12, 0xffb232),
            after: pick(0x1c8571, 0x238a78),
            fills,
        }
    }

    #[inline]
    pub fn fill(&self, ink: Ink) -> Color32 {
        self.fills[ink.kind as usize][ink.tone as usize]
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
