//! Numbers, text and containers. These never gain a field, so they carry no length of their own.

use super::{Decode, Encode, Fault, Reader, Writer};
use smallvec::SmallVec;

/// Gives a type the encoding of another.
macro_rules! encoded_as {
    ($($own:ty => $other:ty: $to:expr, $from:expr;)*) => {$(
        impl Encode for $own {
            #[inline(always)]
            fn encode(&self, out: &mut Writer) {
                let to: fn($own) -> $other = $to;
                to(*self).encode(out);
            }
        }

        impl Decode<'_> for $own {
            #[inline(always)]
            fn decode(reader: &mut Reader) -> Result<Self, Fault> {
                let from: fn($other) -> Option<$own> = $from;
                from(<$other>::decode(reader)?).ok_or(Fault::Malformed)
            }
        }
    )*};
}

encoded_as! {
    bool => u8: u8::from, |byte| (byte < 2).then_some(byte == 1);
    u16 => u64: u64::from, |wide| wide.try_into().ok();
    u32 => u64: u64::from, |wide| wide.try_into().ok();
    i32 => i64: i64::from, |wide| wide.try_into().ok();
    // The sign goes into the lowest bit, which keeps small differences short.
    i64 => u64: |n| ((n << 1) ^ (n >> 63)) as u64, |n| Some((n >> 1) as i64 ^ -((n & 1) as i64));
    f64 => [u8; 8]: f64::to_le_bytes, |bytes| Some(f64::from_le_bytes(bytes));
}

impl Encode for u8 {
    #[inline(always)]
    fn encode(&self, out: &mut Writer) {
        out.byte(*self);
    }
}

impl Decode<'_> for u8 {
    #[inline(always)]
    fn decode(reader: &mut Reader) -> Result<Self, Fault> {
        reader.byte()
    }
}

impl Encode for u64 {
    #[inline(always)]
    fn encode(&self, out: &mut Writer) {
        out.varint(*self);
    }
}

impl Decode<'_> for u64 {
    #[inline(always)]
    fn decode(reader: &mut Reader) -> Result<Self, Fault> {
        reader.varint()
    }
}

impl Encode for String {
    fn encode(&self, out: &mut Writer) {
        out.varint(self.len() as u64);
        self.bytes().for_each(|byte| out.byte(byte));
    }
}

impl Decode<'_> for String {
    fn decode(reader: &mut Reader) -> Result<Self, Fault> {
        let text = str::from_utf8(reader.counted()?);
        text.map(String::from).map_err(|_| Fault::Malformed)
    }
}

impl<T: Encode> Encode for &T {
    #[inline]
    fn encode(&self, out: &mut Writer) {
        T::encode(self, out);
    }
}

impl<T: Encode> Encode for Box<T> {
    fn encode(&self, out: &mut Writer) {
        T::encode(self, out);
    }

    fn encode_body(&self, out: &mut Writer) {
        T::encode_body(self, out);
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Box<T> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        T::decode(reader).map(Box::new)
    }

    fn decode_body(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        T::decode_body(reader).map(Box::new)
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, out: &mut Writer) {
        self.is_some().encode(out);
        self.iter().for_each(|value| value.encode(out));
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Option<T> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        bool::decode(reader)?.then(|| T::decode(reader)).transpose()
    }
}

impl<A: Encode, B: Encode> Encode for (A, B) {
    fn encode(&self, out: &mut Writer) {
        self.0.encode(out);
        self.1.encode(out);
    }
}

impl<'a, A: Decode<'a>, B: Decode<'a>> Decode<'a> for (A, B) {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        Ok((A::decode(reader)?, B::decode(reader)?))
    }
}

impl<T: Encode, const COUNT: usize> Encode for [T; COUNT] {
    #[inline(always)]
    fn encode(&self, out: &mut Writer) {
        for item in self {
            item.encode(out);
        }
    }
}

impl<'a, T: Decode<'a> + Default + Copy, const COUNT: usize> Decode<'a> for [T; COUNT] {
    #[inline]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        let mut items = [T::default(); COUNT];
        for item in &mut items {
            *item = T::decode(reader)?;
        }
        Ok(items)
    }
}

/// A count, and that many items.
macro_rules! list {
    ($list:ty, $item:ty, $($parameter:tt)*) => {
        impl<$($parameter)*> Encode for $list where $item: Encode {
            #[inline(always)]
            fn encode(&self, out: &mut Writer) {
                out.varint(self.len() as u64);
                for item in self {
                    item.encode(out);
                }
            }
        }

        impl<'a, $($parameter)*> Decode<'a> for $list where $item: Decode<'a> {
            #[inline]
            fn decode(reader: &mut Reader<'a>) -> Result<Self, Fault> {
                // No room is set aside: the count is only the file's word.
                let mut items = Self::new();
                for _ in 0..reader.varint()? {
                    items.push(<$item>::decode(reader)?);
                }
                Ok(items)
            }
        }
    };
}

list!(Vec<T>, T, T);
list!(SmallVec<A>, A::Item, A: smallvec::Array);
