//! How a value becomes bytes. `#[derive(Wire)]` is the only place that spells out a layout.
//!
//! ```text
//! struct   | length | field | field | …
//! enum     | tag | length | field | field | …      the tag is the variant's position
//! ```
//!
//! Tags and lengths are varints. A length lets a reader step over the variants and the trailing
//! fields of a later release, at any depth. Version 1 had the same bytes without the lengths, so
//! one set of types reads both, which is why this is no library's encoding.

mod primitives;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub use reader::{Fault, Reader};
pub(crate) use streamscope_format_derive::Wire;
pub use writer::Writer;

/// A value that a record can hold.
pub trait Encode {
    fn encode(&self, out: &mut Writer);

    /// A struct's fields, without their length.
    #[inline]
    fn encode_body(&self, out: &mut Writer) {
        self.encode(out);
    }
}

/// The reverse of [`Encode`].
pub trait Decode<'a>: Sized {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, Fault>;

    #[inline]
    fn decode_body(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        Self::decode(reader)
    }
}
