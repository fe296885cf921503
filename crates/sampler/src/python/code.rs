//! The names and lines of code objects.

use crate::memory::{Memory, int_at, word_at};
use crate::output::Output;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::Path;
use streamscope_cpython::layout::*;
use streamscope_cpython::lines::Lines;
use streamscope_cpython::text::{self, Characters};
use streamscope_format::Frame;

const MAX_KNOWN: usize = 20_000;
const MAX_NAME_LENGTH: usize = 4096;
const MAX_TABLE_BYTES: usize = 16 << 20;

/// What tells a code object from an earlier one at the same address.
#[derive(Clone, Copy, PartialEq)]
struct Fingerprint {
    name: usize,
    file: usize,
    line_table: usize,
    first_line: i32,
    version: Option<i32>,
}

/// One code object.
pub struct Code {
    fingerprint: Fingerprint,
    function: u32,
    file: u32,
    lines: Lines,
    /// Where a frame of it can be.
    pub offsets: Range<i64>,
    pub first_traceable: i64,
}

impl Code {
    pub fn frame_at(&self, byte_offset: i64) -> Frame {
        Frame::Python {
            function: self.function,
            file: self.file,
            line: self.lines.at(byte_offset),
        }
    }
}

/// The code objects of a process that have been met, by address.
pub struct Codes {
    pub memory: Memory,
    layout: Layout,
    code_type: usize,
    known: FxHashMap<usize, Code>,
}

impl Codes {
    pub fn new(memory: Memory, layout: Layout, code_type: usize) -> Self {
        Self {
            memory,
            layout,
            code_type,
            known: FxHashMap::default(),
        }
    }

    pub fn get(&self, address: usize) -> Option<&Code> {
        self.known.get(&address)
    }

    /// Makes sure that what is known of each address is of the object there now.
    pub fn load(&mut self, addresses: &[usize], output: &mut Output) -> Option<()> {
        if self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        let mut addresses = addresses.to_vec();
        addresses.sort_unstable();
        addresses.dedup();
        let size = self.layout.code_size;
        let mut objects = vec![0; addresses.len() * size];
        self.memory.gather(&addresses, &mut objects).ok()?;
        for (&address, object) in addresses.iter().zip(objects.chunks(size)) {
            let fingerprint = self.fingerprint(object)?;
            if self.get(address).map(|code| code.fingerprint) != Some(fingerprint) {
                let code = self.read(object, fingerprint, output)?;
                self.known.insert(address, code);
            }
        }
        Some(())
    }

    fn fingerprint(&self, object: &[u8]) -> Option<Fingerprint> {
        let layout = &self.layout;
        word_at(object, layout.past_header(OBJECT_TYPE))
            .filter(|&its_type| its_type == self.code_type)?;
        Some(Fingerprint {
            name: word_at(object, layout.code_name)?,
            file: word_at(object, layout.code_file)?,
            line_table: word_at(object, layout.identity.line_table)?,
            first_line: int_at(object, layout.identity.first_line)?,
            version: layout.identity.version.and_then(|at| int_at(object, at)),
        })
    }

    fn read(&self, object: &[u8], fingerprint: Fingerprint, output: &mut Output) -> Option<Code> {
        let table = fingerprint.line_table;
        let length_at = self.layout.past_header(OBJECT_LENGTH);
        let length = (self.memory.word(table, length_at)).filter(|&n| n <= MAX_TABLE_BYTES)?;
        let table = self
            .memory
            .vector(table + self.layout.past_header(BYTES_DATA), length)?;
        let (end, first_traceable) = match self.layout.position {
            Position::Index(_) => (i64::MAX, i64::MIN),
            Position::Pointer {
                code_first_traceable,
                ..
            } => (
                2 * i64::from(int_at(object, length_at)?),
                2 * i64::from(int_at(object, code_first_traceable)?),
            ),
        };
        let (function, file) = (self.text(fingerprint.name)?, self.text(fingerprint.file)?);
        Some(Code {
            fingerprint,
            function: output.string(function),
            file: output.string(self.whole_path(&file).unwrap_or(file)),
            lines: Lines::parse(&table, fingerprint.first_line, &self.layout),
            offsets: -2..end,
            first_traceable,
        })
    }

    fn text(&self, object: usize) -> Option<String> {
        let head = (self.memory).array::<{ STRING_STATE + 2 }>(self.layout.past_header(object))?;
        let state = u16::from_ne_bytes(*head.last_chunk()?);
        let length = word_at(&head, OBJECT_LENGTH)?.min(MAX_NAME_LENGTH);
        let (place, width @ (1 | 2 | 4)) = text::form(state, &self.layout) else {
            return None;
        };
        let data = match place {
            Characters::At(offset) => object + offset,
            Characters::PointedToFrom(offset) => self.memory.word(object, offset)?,
        };
        Some(text::decode(
            &self.memory.vector(data, length * width)?,
            width,
        ))
    }

    /// None for `<string>` and its like, which are no files.
    fn whole_path(&self, file: &str) -> Option<String> {
        let path = match file.chars().next()? {
            '<' => return None,
            '/' => Path::new(file).to_owned(),
            _ => (std::fs::read_link(format!("/proc/{}/cwd", self.memory.0)).ok()?).join(file),
        };
        Some(std::path::absolute(path).ok()?.to_string_lossy().into())
    }
}
