//! Reads `str` objects in place. Asking the interpreter for UTF-8 would allocate.

use super::layout::{Layout, OBJECT_LENGTH, STRING_STATE, field};
use streamscope_cpython::text::{self, Characters};

/// The characters of a Python string, where they lie.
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
        // SAFETY: the caller's promise. The characters follow a compact string, and others point to them.
        unsafe {
            let (place, width) =
                text::form(field(object, layout.past_header(STRING_STATE)), layout);
            let data = match place {
                Characters::At(offset) => object + offset,
                Characters::PointedToFrom(offset) => field(object, offset),
            };
            let length: usize = field(object, layout.past_header(OBJECT_LENGTH));
            Self {
                bytes: crate::ffi::c_array(data as *const u8, length * width),
                width,
            }
        }
    }

    pub fn decode(&self) -> String {
        text::decode(self.bytes, self.width)
    }
}
