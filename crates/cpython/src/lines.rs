//! From an instruction to its line, by a code object's `co_linetable`.

use crate::layout::{Layout, Position};

/// The lines of one code object. An instruction with none takes that of the one before it.
pub struct Lines {
    first: u32,
    /// Each line, and the byte offset at which its run of instructions ends.
    runs: Vec<(u32, u32)>,
}

impl Lines {
    pub fn parse(table: &[u8], first_line: i32, layout: &Layout) -> Self {
        let (mut end, mut line) = (0u32, first_line);
        let mut runs: Vec<(u32, u32)> = Vec::new();
        let add = |(bytes, change): (u32, i32)| {
            (end, line) = (end.saturating_add(bytes), line.wrapping_add(change));
            runs.pop_if(|last| last.0 == line as u32);
            runs.push((line.max(0) as u32, end));
        };
        match layout.position {
            Position::Index(_) => table.as_chunks().0.iter().map(pair).for_each(add),
            Position::Pointer { .. } => (table.chunk_by(|_, next| next & 0x80 == 0))
                .map(location)
                .for_each(add),
        }
        Self {
            first: first_line.max(0) as u32,
            runs,
        }
    }

    pub fn at(&self, byte_offset: i64) -> u32 {
        let run = (self.runs).partition_point(|&(_, end)| i64::from(end) <= byte_offset);
        let run = self.runs.get(run).filter(|_| byte_offset >= 0);
        run.map_or(self.first, |&(line, _)| line)
    }
}

/// An entry of 3.10: the bytes that it covers, and the change of line.
fn pair(&[bytes, change]: &[u8; 2]) -> (u32, i32) {
    const NO_LINE: i8 = -128;
    match change as i8 {
        NO_LINE => (bytes.into(), 0),
        change => (bytes.into(), change.into()),
    }
}

/// An entry from 3.11 on. Only its first byte has the top bit set.
fn location(entry: &[u8]) -> (u32, i32) {
    let change = match entry[0] >> 3 & 15 {
        form @ 10..=12 => i32::from(form) - 10,
        13 | 14 => signed_varint(&entry[1..]),
        _ => 0,
    };
    (2 * (u32::from(entry[0] & 7) + 1), change)
}

fn signed_varint(bytes: &[u8]) -> i32 {
    let mut digits = bytes.split_inclusive(|byte| byte & 64 == 0);
    let digits = digits.next().unwrap_or_default().iter().rev();
    let value = digits.fold(0u32, |value, byte| value << 6 | u32::from(byte & 63));
    let size = (value >> 1) as i32;
    if value & 1 == 1 { -size } else { size }
}
