//! SVG to PNG, with the window's own fonts.

use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg::{self, Font, FontData, FontFamily, FontKey, FontResolver};

const SANS: FontKey = FontKey(0);
const MONO: FontKey = FontKey(1);

struct BundledFonts;

impl FontResolver for BundledFonts {
    fn select_font(&self, font: &Font) -> Option<FontKey> {
        let is_mono = font.families().contains(&FontFamily::Monospace);
        Some(if is_mono { MONO } else { SANS })
    }

    fn select_fallback(&self, _: char, _: &Font, used: &[FontKey]) -> Option<FontKey> {
        [SANS, MONO].into_iter().find(|key| !used.contains(key))
    }

    fn load(&self, key: FontKey) -> Option<FontData> {
        let bytes = match key {
            MONO => epaint_default_fonts::HACK_REGULAR,
            _ => epaint_default_fonts::UBUNTU_LIGHT,
        };
        Some(FontData::new(bytes, 0))
    }
}

pub fn png(svg: &str) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let resolvers = usvg::Resolvers {
        font: &BundledFonts,
        ..usvg::Resolvers::default()
    };
    let tree = usvg::Tree::from_str(svg, &usvg::Options::default(), &resolvers)?;
    let size = tree.size().to_int_size();
    let mut pixmap = Pixmap::new(size.width(), size.height()).ok_or("it is too large")?;
    resvg::render(&tree, Transform::identity(), &mut pixmap.as_mut());
    Ok(pixmap.encode_png()?)
}
