//! Gathers records into chunks.

use std::collections::BTreeMap;
use std::io::{self, Write};
use streamscope_format::{ChunkKind, ChunkWriter, Record, SectionWriter};

/// A chunk is written once it holds this much.
pub const CHUNK_BYTES: usize = 4 << 20;

/// Writes the chunks of one source.
pub struct Packer {
    chunks: ChunkWriter,
    kind: ChunkKind,
    /// By thread.
    sections: BTreeMap<u32, SectionWriter>,
    bytes: usize,
}

impl Packer {
    pub fn new(source: u64, kind: ChunkKind) -> io::Result<Self> {
        Ok(Self {
            chunks: ChunkWriter::new(source)?,
            kind,
            sections: BTreeMap::new(),
            bytes: 0,
        })
    }

    /// Writes them all.
    pub fn write(
        &mut self,
        records: impl IntoIterator<Item = (u32, Record)>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        for (thread, record) in records {
            let section = self.sections.entry(thread).or_default();
            self.bytes -= section.len();
            section.push(record);
            self.bytes += section.len();
            if self.bytes >= CHUNK_BYTES {
                self.flush(out)?;
            }
        }
        self.flush(out)
    }

    pub fn write_payload(
        &mut self,
        kind: ChunkKind,
        payload: &[u8],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut parts = payload.chunks(CHUNK_BYTES);
        parts.try_for_each(|part| out.write_all(&self.chunks.frame(kind, part)?))
    }

    /// Leaves a hole in the sequence, by which a reader knows of a loss.
    pub fn skip_chunk(&mut self) -> io::Result<()> {
        self.chunks.frame(self.kind, &[]).map(drop)
    }

    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if std::mem::take(&mut self.bytes) == 0 {
            return Ok(());
        }
        let mut payload = Vec::new();
        for (thread, mut section) in std::mem::take(&mut self.sections) {
            section.drain_into(thread, &mut payload);
        }
        out.write_all(&self.chunks.frame(self.kind, &payload)?)
    }
}
