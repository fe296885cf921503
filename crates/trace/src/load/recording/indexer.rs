//! Builds the index of a file, and adds to it as the file grows.

use super::index::{Blobs, Index};
use super::lasting;
use super::launches::Launches;
use super::packer::Packer;
use super::pieces::{Piece, Pieces, grain_ns, tame};
use super::scan::{self, Remark, Scan};
use super::storage::Storage;
use crate::load::LoadError;
use crate::load::batch::{Measurements, Step, Steps};
use crate::load::layout::{Opening, Sequence, check_inflation};
use crate::load::reader::read;
use crate::load::workers::in_order;
use rustc_hash::FxHashMap;
use std::io;
use streamscope_format::index::{self, FAN_OUT, Label, Lane, Leaf, Node, Place, Source};
use streamscope_format::{
    Chunk, ChunkKind, Chunks, FileHeader, MAX_CHUNK_BYTES, NoticeKind, Record, Section,
};

/// The file is read this much at a time.
const READ_BYTES: u64 = 32 << 20;
/// A leaf is closed once it has this many rows, where each chunk counts as some.
const LEAF_ROWS: u64 = 8 << 10;
const ROWS_PER_CHUNK: u64 = 16;
/// A span's call is written by then, however the clocks disagree.
const MOST_SKEW_NS: i64 = 1_000_000_000;

/// What it takes to go on from where an index ends.
pub struct Indexer {
    /// Where the next chunk is expected.
    offset: u64,
    claimed_bytes: u64,
    writers: FxHashMap<u64, Writer>,
    /// For each source of the directory.
    open: Vec<OpenSource>,
    packer: Packer,
    leaf_rows: u64,
}

#[derive(Default)]
struct Writer {
    sequence: Sequence,
    /// Unless it has only written what the launcher does.
    source: Option<usize>,
    has_written: bool,
}

#[derive(Default)]
struct OpenSource {
    definitions: Vec<Record>,
    launches: Launches,
    nodes_of: FxHashMap<u32, u64>,
    node_labels: FxHashMap<u64, Label>,
    /// When each host function that has not begun was submitted.
    host_functions: FxHashMap<u64, i64>,
    /// The first record of each slice that is open, with its thread.
    slices: FxHashMap<u64, Vec<(u32, Record)>>,
    open_since_ns: Option<i64>,
    /// The rest is of the last leaf, while it has no node.
    lasting: Steps,
    pieces: Pieces,
    busiest: u64,
}

fn unwritable(error: io::Error) -> LoadError {
    LoadError::Unreadable(format!("cannot index it: {error}"))
}

impl Indexer {
    pub fn new(file: &Storage, leaf_rows: Option<u64>) -> Result<Self, LoadError> {
        let (offset, bytes) = (0, FileHeader::BYTES as u64);
        FileHeader::parse(&file.read(Place { offset, bytes })?)?;
        Ok(Self {
            offset: bytes,
            claimed_bytes: 0,
            writers: FxHashMap::default(),
            open: Vec::new(),
            packer: Packer::new(index::SOURCE, ChunkKind::INDEX).map_err(unwritable)?,
            leaf_rows: leaf_rows.unwrap_or(LEAF_ROWS),
        })
    }

    /// Brings `index` up to the end of the file. `progress` hears how many bytes that has covered.
    pub fn advance(
        &mut self,
        index: &mut Index,
        file: &Storage,
        progress: &dyn Fn(u64),
    ) -> Result<(), LoadError> {
        let (length, mut wanted) = (file.len()?, READ_BYTES);
        while self.offset < length {
            let (offset, bytes) = (self.offset, wanted.min(length - self.offset));
            self.add_chunks(index, &file.read(Place { offset, bytes })?, length)?;
            progress(self.offset);
            if self.offset > offset {
                wanted = READ_BYTES;
            } else if offset + bytes == length {
                break;
            } else if wanted < 3 * MAX_CHUNK_BYTES as u64 {
                wanted *= 2;
            } else {
                // A chunk that began in this much would have ended in what was read.
                self.offset += MAX_CHUNK_BYTES as u64;
                index.directory.damaged_bytes += MAX_CHUNK_BYTES as u64;
            }
        }
        for (source, open) in index.directory.sources.iter_mut().zip(&mut self.open) {
            (open.pause(source, &mut index.blobs, &mut self.packer)).map_err(unwritable)?;
        }
        index.directory.is_cut = self.offset < length;
        (index.file_bytes, index.fingerprint) = (length, file.fingerprint(length)?);
        Ok(())
    }

    /// Moves on to the end of the last whole chunk in `bytes`.
    fn add_chunks(
        &mut self,
        index: &mut Index,
        bytes: &[u8],
        length: u64,
    ) -> Result<(), LoadError> {
        let mut admitted = Vec::new();
        for item in Chunks::new(bytes) {
            let (offset, bytes) = match item {
                Ok(chunk) => (self.offset, chunk.stored_len() as u64),
                Err(damage) if damage.is_tail => break,
                Err(damage) => (self.offset, damage.bytes as u64),
            };
            self.offset += bytes;
            let Ok(chunk) = item else {
                index.directory.damaged_bytes += bytes;
                continue;
            };
            let writer = self.writers.entry(chunk.source).or_default();
            if let Some(follows_loss) = writer.sequence.admit(&chunk) {
                self.claimed_bytes += chunk.raw_len as u64;
                admitted.push((chunk, Place { offset, bytes }, follows_loss));
            }
        }
        check_inflation(self.claimed_bytes, length)?;
        let scan = |(chunk, ..): &(Chunk, _, _)| Scan::of(chunk);
        let added = in_order(&admitted, scan, |scans| {
            let mut all = admitted.iter().zip(scans);
            all.try_for_each(|((chunk, place, loss), scan)| {
                self.add_chunk(index, chunk, (*place, *loss), scan)
            })
        });
        added.map_err(unwritable)
    }

    fn add_chunk(
        &mut self,
        index: &mut Index,
        chunk: &Chunk,
        (place, mut follows_loss): (Place, bool),
        scan: Scan,
    ) -> io::Result<()> {
        let directory = &mut index.directory;
        directory.damaged_bytes += if scan.is_malformed {
            chunk.body.len() as u64
        } else {
            0
        };
        let writer = self.writers.entry(chunk.source).or_default();
        if writer.source.is_none() {
            let mut opening = Opening::default();
            read(chunk, &mut opening);
            follows_loss |= std::mem::replace(&mut writer.has_written, true);
            if let Some(first_ns) = opening.first_ns {
                writer.source = Some(self.open.len());
                self.open.push(OpenSource::default());
                directory.sources.push(Source {
                    is_sampled: chunk.kind == ChunkKind::SAMPLES,
                    process: opening.process,
                    first_ns,
                    definitions: Vec::new(),
                    leaves: Vec::new(),
                    levels: Vec::new(),
                });
            }
        }
        let Some(position) = writer.source else {
            directory.run_chunks.push(place);
            return Ok(());
        };
        let (source, open) = (&mut directory.sources[position], &mut self.open[position]);
        let leaf = open.add(source, (place, follows_loss), scan);
        if leaf.rows + ROWS_PER_CHUNK * leaf.chunks.len() as u64 >= self.leaf_rows {
            open.close_leaf(source, &mut index.blobs, &mut self.packer)?;
        }
        Ok(())
    }
}

fn has_open_leaf(source: &Source) -> bool {
    source.leaves.len() > source.levels.first().map_or(0, Vec::len)
}

impl OpenSource {
    fn add<'s>(&mut self, source: &'s mut Source, chunk: (Place, bool), scan: Scan) -> &'s Leaf {
        if !has_open_leaf(source) {
            let until_ns = source.leaves.last().map_or(source.first_ns, |l| l.until_ns);
            source.leaves.push(Leaf {
                chunks: Vec::new(),
                from_ns: tame(until_ns),
                until_ns: tame(until_ns),
                lag_ns: 0,
                checkpoint_ns: None,
                has_loss: false,
                rows: 0,
                ops: 0,
            });
        }
        let position = source.leaves.len() - 1;
        let leaf = &mut source.leaves[position];
        leaf.chunks.push(chunk);
        leaf.from_ns = leaf.from_ns.min(scan.from_ns);
        leaf.until_ns = leaf.until_ns.max(scan.until_ns);
        leaf.checkpoint_ns = scan.checkpoint_ns.or(leaf.checkpoint_ns);
        leaf.has_loss |= chunk.1 || scan.is_malformed;
        (leaf.rows, leaf.ops) = (leaf.rows + scan.rows, leaf.ops + scan.ops);
        for remark in scan.remarks {
            self.take_remark(leaf, remark);
        }
        self.definitions.extend(scan.definitions);
        if scan.has_unknown_records {
            let (kind, text) = (NoticeKind::Limitation, crate::load::NEWER_RECORDS.into());
            self.definitions.push(Record::Notice { kind, text });
        }
        if scan.checkpoint_ns.is_some() || scan.open_since_ns.is_some() {
            self.open_since_ns = scan.open_since_ns;
        }
        self.add_long_slices(&scan.lasting);
        self.lasting.append(&scan.lasting);
        self.pieces.append(scan.pieces);
        self.busiest += scan.busiest;
        self.launches.add(scan.launches, position);
        self.join(&mut source.leaves, scan.measurements);
        &source.leaves[position]
    }

    fn take_remark(&mut self, leaf: &mut Leaf, remark: Remark) {
        match remark {
            Remark::Graph { executable, nodes } => {
                self.nodes_of.insert(executable, nodes.len() as u64);
                self.node_labels.extend(nodes);
            }
            Remark::GraphLaunch(executable) => {
                let nodes = self.nodes_of.get(&executable).unwrap_or(&1);
                (leaf.rows, leaf.ops) = (leaf.rows + nodes, leaf.ops + nodes);
            }
            Remark::HostFunction {
                token,
                submitted_ns,
            } => drop(self.host_functions.insert(token, submitted_ns)),
            Remark::HostFunctionRuns(token) => {
                let submitted_ns = self.host_functions.remove(&token);
                leaf.from_ns = leaf.from_ns.min(submitted_ns.unwrap_or(i64::MAX));
            }
        }
    }

    /// Those that began in one chunk and ended in another.
    fn add_long_slices(&mut self, lasting: &Steps) {
        for step in &lasting.steps {
            let Step::Fact { thread, index, .. } = *step else {
                continue;
            };
            match lasting.facts[index as usize] {
                ref begin @ Record::RangeBegin { key, .. } => {
                    (self.slices.entry(key).or_default()).push((thread, begin.clone()));
                }
                Record::RangeEnd { key, time_ns, .. } => {
                    let mut open = self.slices.remove(&key).unwrap_or_default();
                    let ended = open.pop();
                    if let Some((lane, piece)) =
                        ended.and_then(|(t, b)| scan::slice(t, &b, time_ns))
                    {
                        self.pieces.add(lane, piece);
                    }
                    if !open.is_empty() {
                        self.slices.insert(key, open);
                    }
                }
                _ => {}
            }
        }
    }

    /// A window that holds a call needs the last leaf too, if that has the call's measurements.
    fn join(&mut self, leaves: &mut [Leaf], found: Measurements) {
        let last = leaves.len() - 1;
        let latest_ns = tame(leaves[last].until_ns + MOST_SKEW_NS);
        let (mut from_ns, mut until_ns) = (leaves[last].from_ns, leaves[last].until_ns);
        for span in found.spans.iter().filter(|span| span.start_ns != 0) {
            let Some((launch, leaf)) = self.launches.find(span.correlation, true) else {
                until_ns = until_ns.max(span.start_ns.min(latest_ns));
                continue;
            };
            let of_node = || self.node_labels.get(&span.node).copied();
            let label = launch.label.or_else(of_node).unwrap_or(Label::Other);
            let piece = Piece::new(span.start_ns, span.end_ns, label);
            from_ns = from_ns.min(launch.start_ns);
            leaves[leaf].lag_ns = leaves[leaf].lag_ns.max(piece.end_ns - launch.start_ns);
            self.pieces.add(Lane::Work(launch.stream), piece);
        }
        for footprint in found.footprints {
            if let Some((launch, _)) = self.launches.find(footprint.correlation, false) {
                from_ns = from_ns.min(launch.start_ns);
            }
        }
        (leaves[last].from_ns, leaves[last].until_ns) = (from_ns, until_ns);
    }

    /// Leaves the source's part of the index whole.
    fn pause(&mut self, source: &mut Source, blobs: &mut Blobs, to: &mut Packer) -> io::Result<()> {
        if has_open_leaf(source) {
            self.close_leaf(source, blobs, to)?;
        }
        // A call that never returned is only in the last chunk.
        if let (Some(leaf), Some(since_ns)) = (source.leaves.last_mut(), self.open_since_ns) {
            leaf.from_ns = leaf.from_ns.min(since_ns);
        }
        self.write_definitions(source, blobs, to)
    }

    fn write_definitions(
        &mut self,
        source: &mut Source,
        blobs: &mut Blobs,
        packer: &mut Packer,
    ) -> io::Result<()> {
        let mut definitions = std::mem::take(&mut self.definitions);
        if !definitions.is_empty() {
            definitions.sort_by_key(crate::load::batch::definition_order);
            let records = (definitions.into_iter()).map(|record| (Section::NO_THREAD, record));
            (source.definitions).push(blobs.add(|out| packer.write(records, out))?);
        }
        Ok(())
    }

    fn close_leaf(
        &mut self,
        source: &mut Source,
        blobs: &mut Blobs,
        packer: &mut Packer,
    ) -> io::Result<()> {
        if self.definitions.len() as u64 >= LEAF_ROWS {
            self.write_definitions(source, blobs, packer)?;
        }
        let mut ends_ns = source.leaves.iter().rev().map(|leaf| leaf.until_ns);
        let length_ns =
            ends_ns.next().unwrap_or(0) - ends_ns.next().unwrap_or(tame(source.first_ns));
        let on_streams = (self.pieces.0.iter()).filter(|(lane, _)| matches!(lane, Lane::Work(_)));
        let spans = on_streams.map(|(_, spans)| spans.len() as u64);
        let mut grain_ns = grain_ns(
            length_ns,
            spans.fold(std::mem::take(&mut self.busiest), u64::max),
        );
        let mut pieces = std::mem::take(&mut self.pieces);
        let mut steps = std::mem::take(&mut self.lasting);
        for level in 0.. {
            pieces.thin(grain_ns);
            let (start_ns, end_ns) = pieces.extent();
            let outline = pieces.to_outline(grain_ns).to_bytes();
            let left = lasting::of(&steps, |_| true).records();
            let node = Node {
                lasting: blobs.add(|out| packer.write(left, out))?,
                outline: blobs.add(|out| packer.write_payload(ChunkKind::INDEX, &outline, out))?,
                start_ns,
                end_ns,
                grain_ns,
            };
            source
                .levels
                .resize(source.levels.len().max(level + 1), Vec::new());
            let nodes = &mut source.levels[level];
            nodes.push(node);
            if !nodes.len().is_multiple_of(FAN_OUT) {
                break;
            }
            (pieces, steps, grain_ns) = (Pieces::default(), Steps::default(), 0);
            for child in &nodes[nodes.len() - FAN_OUT..] {
                pieces.add_outline(&blobs.outline(child), i64::MIN, i64::MAX);
                blobs.add_lasting_to(child, &mut steps);
                grain_ns = tame(grain_ns + child.grain_ns);
            }
        }
        Ok(())
    }
}
