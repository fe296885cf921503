//! Appends varints and lengths to a vector.

use std::mem::MaybeUninit;

/// Enough for nearly any record, so that few are written twice.
const USUAL_BYTES: usize = 256;

/// Writes into a vector's spare room, and only counts what does not fit. With no growing to do
/// between bytes, its position stays in a register.
pub struct Writer<'a> {
    room: &'a mut [MaybeUninit<u8>],
    /// If it is within `room`, all before it is written.
    length: usize,
}

impl Writer<'_> {
    #[inline(always)]
    pub fn append_to(bytes: &mut Vec<u8>, write: impl Fn(&mut Writer)) {
        let mut needed = USUAL_BYTES;
        loop {
            bytes.reserve(needed);
            let room = bytes.spare_capacity_mut();
            let mut writer = Writer { room, length: 0 };
            write(&mut writer);
            needed = writer.length;
            if needed <= writer.room.len() {
                // SAFETY: it all fitted, so that many bytes of the spare room were written.
                return unsafe { bytes.set_len(bytes.len() + needed) };
            }
        }
    }

    #[inline(always)]
    fn set(&mut self, at: usize, byte: u8) {
        if let Some(place) = self.room.get_mut(at) {
            place.write(byte);
        }
    }

    #[inline(always)]
    pub fn byte(&mut self, byte: u8) {
        self.set(self.length, byte);
        self.length += 1;
    }

    /// Seven bits to a byte, the lowest first.
    #[inline(always)]
    pub fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    #[inline(always)]
    pub fn with_length(&mut self, body: impl FnOnce(&mut Self)) {
        let at = self.length;
        self.length += 1;
        body(self);
        match self.length - at - 1 {
            length @ ..0x80 => self.set(at, length as u8),
            length => self.length = widen_length(self.room, at, length),
        }
    }

    #[inline(always)]
    pub fn tagged(&mut self, tag: u64, body: impl FnOnce(&mut Self)) {
        self.varint(tag);
        self.with_length(body);
    }
}

/// Moves a body out of the way of a length that needs more than its one byte, and gives its end.
#[cold]
fn widen_length(room: &mut [MaybeUninit<u8>], at: usize, body_bytes: usize) -> usize {
    let start = at + body_bytes.ilog2() as usize / 7 + 1;
    if start + body_bytes <= room.len() {
        room.copy_within(at + 1..=at + body_bytes, start);
        Writer { room, length: at }.varint(body_bytes as u64);
    }
    start + body_bytes
}
