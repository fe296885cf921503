//! How a value becomes bytes. `#[derive(Wire)]` is the only place that spells out a layout.
//!
//! ```text
//! struct   | length | field | field | …
//! enum     | tag | length | field | field | …      the tag is the variant's position
//! ```
//!
//! Tags and lengths are varints. A length lets a reader step over the variants and the trailing
//! fields of a later release, at any depth. Version 1 had the same bytes without the lengths,
//! which no other library's encoding could also read.

mod primitives;
#[cfg(test)]
mod tests;

pub(crate) use streamscope_format_derive::Wire;

/// Why bytes gave no value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Malformed,
    /// It holds a variant of a later release, and has been stepped over.
    Unknown,
}

/// A value that a record can hold.
pub trait Encode {
    fn encode(&self, out: &mut Vec<u8>);

    /// A struct's fields, without their length.
    #[inline]
    fn encode_body(&self, out: &mut Vec<u8>) {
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

/// Seven bits to a byte, the lowest first.
#[inline(always)]
fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
pub fn with_length(out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    let at = out.len();
    out.push(0);
    body(out);
    match out.len() - at - 1 {
        length @ ..0x80 => out[at] = length as u8,
        length => widen_length(out, at, length),
    }
}

#[cold]
fn widen_length(out: &mut Vec<u8>, at: usize, length: usize) {
    let end = out.len();
    put_varint(length as u64, out);
    let width = out.len() - end;
    out[at + 1..].rotate_right(width);
    out.remove(at);
}

#[inline(always)]
pub fn tagged(tag: u64, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    put_varint(tag, out);
    with_length(out, body);
}

/// The bytes that are yet to be decoded.
#[derive(Debug, Clone, Copy)]
pub struct Reader<'a> {
    pub bytes: &'a [u8],
    /// False in version 1.
    pub has_lengths: bool,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    fn byte(&mut self) -> Result<u8, Fault> {
        let byte = self.bytes.split_off_first();
        byte.copied().ok_or(Fault::Malformed)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Fault> {
        let (mut value, mut shift) = (0, 0);
        while shift < u64::BITS {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
            shift += 7;
        }
        Err(Fault::Malformed)
    }

    /// A length, and that many bytes.
    #[inline(always)]
    pub fn counted(&mut self) -> Result<&'a [u8], Fault> {
        let length = usize::decode(self)?;
        self.bytes.split_off(..length).ok_or(Fault::Malformed)
    }

    /// Decodes a body, and steps over what `body` leaves of it.
    #[inline(always)]
    pub fn within_length<T>(
        &mut self,
        body: impl FnOnce(&mut Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut inner = *self;
        if self.has_lengths {
            inner.bytes = self.counted()?;
        }
        let decoded = body(&mut inner);
        if !self.has_lengths {
            self.bytes = inner.bytes;
        }
        decoded
    }

    /// A field that earlier releases did not write.
    #[inline]
    pub fn added<T: Decode<'a> + Default>(&mut self) -> Result<T, Fault> {
        if self.has_lengths && !self.bytes.is_empty() {
            T::decode(self)
        } else {
            Ok(T::default())
        }
    }

    /// Without a length, nothing says where the value ends.
    pub fn unknown_tag(&self) -> Fault {
        if self.has_lengths {
            Fault::Unknown
        } else {
            Fault::Malformed
        }
    }
}
