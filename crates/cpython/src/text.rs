//! How a `str` holds its characters.

use crate::layout::Layout;

/// Where the characters of a `str` are, in bytes from its start.
pub enum Characters {
    At(usize),
    PointedToFrom(usize),
}

/// The characters' place and the bytes of each, by the two bytes at [`crate::layout::STRING_STATE`].
#[inline]
pub fn form(state: u16, layout: &Layout) -> (Characters, usize) {
    const COMPACT: u8 = 1 << 5;
    const ASCII: u8 = 1 << 6;
    let state = (state >> layout.string_state_shift) as u8;
    let place = match (state & COMPACT != 0, state & ASCII != 0) {
        (true, true) => Characters::At(layout.ascii_size),
        (true, false) => Characters::At(layout.compact_size),
        (false, _) => Characters::PointedToFrom(layout.compact_size),
    };
    (place, usize::from(state >> 2 & 7))
}

pub fn decode(bytes: &[u8], width: usize) -> String {
    let mut utf8 = Vec::new();
    for unit in bytes.chunks(width.max(1)) {
        let point = (unit.iter().rev()).fold(0, |point, &byte| point << 8 | u32::from(byte));
        match char::from_u32(point) {
            Some(character) => utf8.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            // Python keeps the bytes of a file name that its locale cannot decode as surrogates.
            None => utf8.push(point as u8),
        }
    }
    String::from_utf8_lossy(&utf8).into()
}
