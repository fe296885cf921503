//! The unit of appending, checking and compressing.
//!
//! ```text
//! 0      4     8        16         20        24           28         32
//! | SSCK | kind | source | sequence | raw len | stored len | body crc | head crc | zstd body
//! ```
//!
//! Integers are little-endian. The head has a checksum of its own, so that a search for the next
//! chunk after damage costs a constant per candidate.

use std::io;

const MAGIC: &[u8; 4] = b"SSCK";
const HEAD_BYTES: usize = 36;
const COMPRESSION_LEVEL: i32 = 1;

/// The most that one chunk holds once decompressed. It bounds what a file can make us allocate.
pub const MAX_CHUNK_BYTES: usize = 64 << 20;

/// What a chunk's body holds. A reader skips the kinds that it does not know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ChunkKind(pub u32);

impl ChunkKind {
    /// Records without lengths, as version 1 wrote them. One file may hold both kinds.
    pub const VERSION_1_RECORDS: Self = Self(1);
    pub const RECORDS: Self = Self(2);
    /// The records of a process that was sampled from outside, which say nothing of its calls.
    pub const SAMPLES: Self = Self(3);
    /// A part of the file's [`crate::index`], and the last part.
    pub const INDEX: Self = Self(4);
    pub const INDEX_TRAILER: Self = Self(5);

    pub fn has_records(self) -> bool {
        matches!(
            self,
            Self::VERSION_1_RECORDS | Self::RECORDS | Self::SAMPLES
        )
    }
}

/// Frames the chunks of one source: a process image, or the launcher.
pub struct ChunkWriter {
    source: u64,
    sequence: u32,
    compressor: zstd::bulk::Compressor<'static>,
}

impl ChunkWriter {
    /// `source` must differ between all writers of one file.
    pub fn new(source: u64) -> io::Result<Self> {
        let compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
        Ok(Self {
            source,
            sequence: 0,
            compressor,
        })
    }

    /// The bytes to append, in one write so that other processes cannot split them.
    pub fn frame(&mut self, kind: ChunkKind, payload: &[u8]) -> io::Result<Vec<u8>> {
        if payload.len() > MAX_CHUNK_BYTES {
            return Err(io::Error::other("chunk too large"));
        }
        let body = self.compressor.compress(payload)?;
        let chunk = Chunk {
            kind,
            source: self.source,
            sequence: self.sequence,
            raw_len: payload.len(),
            body: &body,
        };
        self.sequence += 1;
        Ok(chunk.to_bytes())
    }

    /// The last framed chunk was not written, so the next one takes its place in the sequence.
    pub fn take_back(&mut self) {
        self.sequence = self.sequence.saturating_sub(1);
    }
}

/// A chunk whose checksums hold.
#[derive(Debug, Clone, Copy)]
pub struct Chunk<'a> {
    pub kind: ChunkKind,
    pub source: u64,
    /// Counts from 0 within a source, so a hole shows a lost chunk.
    pub sequence: u32,
    pub raw_len: usize,
    pub body: &'a [u8],
}

impl Chunk<'_> {
    /// With its head.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(HEAD_BYTES + self.body.len());
        bytes.extend(MAGIC);
        bytes.extend(self.kind.0.to_le_bytes());
        bytes.extend(self.source.to_le_bytes());
        bytes.extend(self.sequence.to_le_bytes());
        bytes.extend((self.raw_len as u32).to_le_bytes());
        bytes.extend((self.body.len() as u32).to_le_bytes());
        bytes.extend(crc32fast::hash(self.body).to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes.extend(self.body);
        bytes
    }

    /// How much of the file it takes.
    pub fn stored_len(&self) -> usize {
        HEAD_BYTES + self.body.len()
    }

    pub fn decompress(&self) -> io::Result<Vec<u8>> {
        zstd::bulk::decompress(self.body, self.raw_len)
    }
}

/// Bytes that are no intact chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Damage {
    /// From the end of the file header.
    pub offset: usize,
    pub bytes: usize,
    /// Nothing intact follows: the file was cut, or is still being written.
    pub is_tail: bool,
}

/// Walks the bytes after the file header, stepping over damage.
pub struct Chunks<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Chunks<'a> {
    pub fn new(after_header: &'a [u8]) -> Self {
        Self {
            bytes: after_header,
            offset: 0,
        }
    }

    /// The chunk that starts at `offset`, if it is whole and its checksums hold.
    fn chunk_at(&self, offset: usize) -> Option<Chunk<'a>> {
        let (head, rest) = self.bytes[offset..].split_first_chunk::<HEAD_BYTES>()?;
        let word =
            |at: usize| u32::from_le_bytes([head[at], head[at + 1], head[at + 2], head[at + 3]]);
        if !head.starts_with(MAGIC) || crc32fast::hash(&head[..32]) != word(32) {
            return None;
        }
        let raw_len = word(20) as usize;
        let body = rest.get(..word(24) as usize)?;
        (raw_len <= MAX_CHUNK_BYTES && crc32fast::hash(body) == word(28)).then(|| Chunk {
            kind: ChunkKind(word(4)),
            source: u64::from(word(8)) | u64::from(word(12)) << 32,
            sequence: word(16),
            raw_len,
            body,
        })
    }
}

impl<'a> Iterator for Chunks<'a> {
    type Item = Result<Chunk<'a>, Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        let offset = self.offset;
        if offset == self.bytes.len() {
            return None;
        }
        if let Some(chunk) = self.chunk_at(offset) {
            self.offset += HEAD_BYTES + chunk.body.len();
            return Some(Ok(chunk));
        }
        let resumed = memchr::memmem::find_iter(&self.bytes[offset + 1..], MAGIC)
            .map(|found| offset + 1 + found)
            .find(|&candidate| self.chunk_at(candidate).is_some());
        self.offset = resumed.unwrap_or(self.bytes.len());
        Some(Err(Damage {
            offset,
            bytes: self.offset - offset,
            is_tail: resumed.is_none(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn three_chunks() -> Vec<Vec<u8>> {
        let mut writer = ChunkWriter::new(7 << 40).unwrap();
        [b"first", b"other", b"third"]
            .map(|payload| writer.frame(ChunkKind::RECORDS, payload).unwrap())
            .into()
    }

    fn intact(bytes: &[u8]) -> Vec<(u32, Vec<u8>)> {
        Chunks::new(bytes)
            .flatten()
            .map(|c| (c.sequence, c.decompress().unwrap()))
            .collect()
    }

    #[test]
    fn any_prefix_gives_its_whole_chunks() {
        let chunks = three_chunks();
        let file = chunks.concat();
        for cut in 0..=file.len() {
            assert_eq!(intact(&file[..cut]).len(), cut / chunks[0].len());
        }
    }

    #[test]
    fn a_flipped_byte_costs_only_its_chunk() {
        let chunks = three_chunks();
        for at in chunks[0].len()..2 * chunks[0].len() {
            let mut file = chunks.concat();
            file[at] ^= 0x40;
            assert_eq!(
                intact(&file),
                [(0, b"first".to_vec()), (2, b"third".to_vec())]
            );
        }
    }
}
