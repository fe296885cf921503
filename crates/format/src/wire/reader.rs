//! Takes varints and lengths off the front of some bytes.

/// Why bytes gave no value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Malformed,
    /// It holds a variant of a later release, and has been stepped over.
    Unknown,
}

/// The bytes that are yet to be decoded.
#[derive(Debug, Clone, Copy)]
pub struct Reader<'a> {
    pub bytes: &'a [u8],
    /// False in version 1.
    pub has_lengths: bool,
    /// The bytes of the action that the next call most likely has, or none.
    pub likely_action: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8], has_lengths: bool) -> Self {
        Self {
            bytes,
            has_lengths,
            likely_action: &[],
        }
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8, Fault> {
        let byte = self.bytes.split_off_first();
        byte.copied().ok_or(Fault::Malformed)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Fault> {
        let first = self.byte()?;
        if first < 0x80 {
            return Ok(first.into());
        }
        let (mut value, mut shift) = (u64::from(first & 0x7f), 7);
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
        let length = usize::try_from(self.varint()?).map_err(|_| Fault::Malformed)?;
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
    #[inline(always)]
    pub fn added<T: Default>(
        &mut self,
        field: fn(&mut Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if self.has_lengths && !self.bytes.is_empty() {
            field(self)
        } else {
            Ok(T::default())
        }
    }

    /// Without a length, nothing says where the value ends.
    #[inline(always)]
    pub fn unknown_tag(&self) -> Fault {
        if self.has_lengths {
            Fault::Unknown
        } else {
            Fault::Malformed
        }
    }
}
