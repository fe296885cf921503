//! Reads `str` objects in place. Asking the interpreter for UTF-8 would allocate.

use super::layout::{Layout, OBJECT_LENGTH, STRING_STATE, field};

pub struct Text<'a> {
    pub bytes: &'a [u8],
    /// Bytes per character.
    width: usize,
}

impl Text<'_> {
    /// # Safety
    /// `object` is a `str` that outlives the result.
    #[inline]
    pub unsafe fn of(object: usize, layout: &Layout) -> Self {
        const COMPACT: u8 = 1 << 5;
        const ASCII: u8 = 1 << 6;
        // SAFETY: the caller's promise. The characters follow a compact string, and others point to them.
        unsafe {
            let state: u8 = field(object, STRING_STATE);
            let width = usize::from(state >> 2 & 7);
            let data = match (state & COMPACT != 0, state & ASCII != 0) {
                (true, true) => object + layout.ascii_size,
                (true, false) => object + layout.compact_size,
                (false, _) => field(object, layout.compact_size),
            };
            let length: usize = field(object, OBJECT_LENGTH);
            Self {
                bytes: crate::ffi::c_array(data as *const u8, length * width),
                width,
            }
        }
    }

    pub fn decode(&self) -> String {
        let mut utf8 = Vec::new();
        for unit in self.bytes.chunks(self.width.max(1)) {
            let point = unit
                .iter()
                .rev()
                .fold(0, |point, &byte| point << 8 | u32::from(byte));
            match char::from_u32(point) {
                Some(character) => utf8.extend(character.encode_utf8(&mut [0; 4]).bytes()),
                // Python keeps the bytes of a file name that its locale cannot decode as surrogates.
                None => utf8.push(point as u8),
            }
        }
        String::from_utf8_lossy(&utf8).into()
    }
}
