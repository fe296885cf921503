//! The index of one file: its directory, its blobs, and their form on disk.

use super::packer::Packer;
use super::storage::{Storage, within};
use crate::load::batch::{Batch, Steps};
use std::io::{self, Write};
use std::ops::Range;
use streamscope_format::index::{
    self, Directory, FAN_OUT, Node, Outline, Place, Source, Trailer, VERSION,
};
use streamscope_format::{Chunk, ChunkKind, Chunks, FileHeader};

/// The trailer lies within this many bytes of the end.
const TRAILER_BYTES: u64 = 128;

/// It is held in memory, at a few hundredths of the file's size.
#[derive(Default)]
pub struct Index {
    pub directory: Directory,
    pub blobs: Blobs,
    /// How much of the file it describes, and the fingerprint of that.
    pub file_bytes: u64,
    pub fingerprint: u32,
}

/// The chunks that a directory points to.
#[derive(Default)]
pub struct Blobs(pub Vec<u8>);

impl Blobs {
    pub fn add(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Place> {
        let offset = self.0.len() as u64;
        write(&mut self.0)?;
        let bytes = self.0.len() as u64 - offset;
        Ok(Place { offset, bytes })
    }

    /// Of a blob of records.
    pub fn chunks(&self, place: Place) -> impl Iterator<Item = Chunk<'_>> {
        let (kind, chunks) = (ChunkKind::RECORDS, Chunks::new(within(&self.0, place)));
        chunks.flatten().map(move |chunk| Chunk { kind, ..chunk })
    }

    pub fn add_lasting_to(&self, node: &Node, steps: &mut Steps) {
        for chunk in self.chunks(node.lasting) {
            steps.append(&Batch::unsorted(&chunk).steps);
        }
    }

    pub fn outline(&self, node: &Node) -> Outline {
        let payload = self.payload(node.outline).unwrap_or_default();
        Outline::parse(&payload).unwrap_or_default()
    }

    fn payload(&self, place: Place) -> Option<Vec<u8>> {
        let mut payload = Vec::new();
        for chunk in self.chunks(place) {
            payload.extend(chunk.decompress().ok()?);
        }
        Some(payload)
    }
}

impl Index {
    /// The one at the end of the file or beside it, if it is whole and describes the file as it is.
    pub fn find(file: &Storage) -> Option<Self> {
        let length = file.len().ok()?;
        let inside = || {
            Self::read(file, file, |trailer| {
                (trailer.file_bytes, trailer.file_bytes)
            })
        };
        inside().or_else(|| {
            let beside = file.index_beside().filter(|path| path.is_file())?;
            Self::read(&Storage::File(beside), file, |_| (0, length))
        })
    }

    /// `expected` gives where the index begins in `holder`, and how much it must describe.
    fn read(
        holder: &Storage,
        file: &Storage,
        expected: impl Fn(&Trailer) -> (u64, u64),
    ) -> Option<Self> {
        let length = holder.len().ok()?;
        let (offset, bytes) = (length.saturating_sub(TRAILER_BYTES), TRAILER_BYTES);
        let end = holder.read(Place { offset, bytes }).ok()?;
        let last = Chunks::new(&end).last()?.ok()?;
        let payload = (last.kind == ChunkKind::INDEX_TRAILER).then(|| last.decompress())?;
        let trailer = Trailer::parse(&payload.ok()?).ok()?;
        let (offset, file_bytes) = expected(&trailer);
        let bytes = (length - last.stored_len() as u64).checked_sub(offset)?;
        if (trailer.version, trailer.file_bytes) != (VERSION, file_bytes)
            || file_bytes < FileHeader::BYTES as u64
            || trailer
                .directory
                .offset
                .checked_add(trailer.directory.bytes)
                != Some(bytes)
            || file.fingerprint(file_bytes).ok()? != trailer.fingerprint
        {
            return None;
        }
        let mut blobs = Blobs(holder.read(Place { offset, bytes }).ok()?.into_owned());
        let mut claimed = 0;
        for chunk in Chunks::new(&blobs.0) {
            claimed += chunk.ok().filter(|c| c.kind == ChunkKind::INDEX)?.raw_len as u64;
        }
        crate::load::layout::check_inflation(claimed, bytes).ok()?;
        let directory = Directory::parse(&blobs.payload(trailer.directory)?).ok()?;
        blobs.0.truncate(trailer.directory.offset as usize);
        directory.sources.iter().all(is_sound).then_some(Self {
            directory,
            blobs,
            file_bytes,
            fingerprint: trailer.fingerprint,
        })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (mut packer, mut directory) = (Packer::new(index::SOURCE, ChunkKind::INDEX)?, vec![]);
        packer.write_payload(ChunkKind::INDEX, &self.directory.to_bytes(), &mut directory)?;
        let trailer = Trailer {
            version: VERSION,
            file_bytes: self.file_bytes,
            fingerprint: self.fingerprint,
            directory: Place {
                offset: self.blobs.0.len() as u64,
                bytes: directory.len() as u64,
            },
        };
        out.write_all(&self.blobs.0)?;
        out.write_all(&directory)?;
        packer.write_payload(ChunkKind::INDEX_TRAILER, &trailer.to_bytes(), out)
    }
}

/// Whether it keeps the promises that readers rely on.
fn is_sound(source: &Source) -> bool {
    let sizes = std::iter::successors(Some(source.leaves.len()), |size| Some(size / FAN_OUT));
    let is_tame = |ns: i64| ns == super::pieces::tame(ns);
    source
        .levels
        .iter()
        .map(Vec::len)
        .eq(sizes.take_while(|&size| size > 0))
        && source.leaves.is_sorted_by_key(|leaf| leaf.until_ns)
        && source.leaves.iter().all(|leaf| {
            let times_ns = [leaf.from_ns, leaf.until_ns, leaf.lag_ns];
            times_ns.into_iter().all(is_tame) && leaf.rows.max(leaf.ops) < 1 << 40
        })
}

/// The fewest nodes that cover these leaves, in order, each as its level and its position there.
pub fn cover(source: &Source, mut leaves: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    let levels = source.levels.len();
    std::iter::from_fn(move || {
        let size = |level: usize| FAN_OUT.pow(level as u32);
        let fits = |&level: &usize| {
            leaves.start.is_multiple_of(size(level)) && size(level) <= leaves.len()
        };
        let level = (0..levels).rev().find(fits)?;
        leaves.start += size(level);
        Some((level, leaves.start / size(level) - 1))
    })
}
