//! The index of a file: where each stretch of time lies, what outlasts it, and its outline.
//!
//! ```text
//! | blob | blob | … | directory | trailer |
//! ```
//!
//! Each is one or more chunks. They end the file that they describe, or make a file beside it.
//! Times are those of the records, on each source's own clock.

use crate::wire::{Decode, Encode, Reader, Wire, Writer};
use crate::{DecodeError, Memory, Process, SliceKind};

/// An index of another version is made anew. It rises whenever the same file would get another
/// index, as when a further kind of record outlasts its chunk.
pub const VERSION: u32 = 1;

/// The source of an index's chunks.
pub const SOURCE: u64 = u64::from_le_bytes(*b"SS-INDEX");

/// How many nodes one of the next level sums up.
pub const FAN_OUT: usize = 4;

/// The last chunk, by which the rest is found.
#[derive(Debug, Clone, Copy, PartialEq, Wire)]
pub struct Trailer {
    pub version: u32,
    /// The length of the file without its index, and the [`fingerprint`] of that much.
    pub file_bytes: u64,
    pub fingerprint: u32,
    /// From the start of the index. The trailer follows it.
    pub directory: Place,
}

/// Some whole chunks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Wire)]
pub struct Place {
    pub offset: u64,
    pub bytes: u64,
}

/// All that is known of a file without reading its calls.
#[derive(Debug, Clone, Default, PartialEq, Wire)]
pub struct Directory {
    pub damaged_bytes: u64,
    pub is_cut: bool,
    /// The chunks of the file that belong to no process, such as the launcher's.
    pub run_chunks: Vec<Place>,
    pub sources: Vec<Source>,
}

/// The chunks of one process image, or of its samples.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Source {
    pub is_sampled: bool,
    pub process: Option<Process>,
    pub first_ns: i64,
    /// Blobs of all its records that have no time.
    pub definitions: Vec<Place>,
    pub leaves: Vec<Leaf>,
    /// The first level has a node for each leaf, and each other one for every [`FAN_OUT`] nodes of
    /// the level before.
    pub levels: Vec<Vec<Node>>,
}

/// Consecutive chunks of a source, which are read together.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Leaf {
    /// In the file, each with whether one is missing before it.
    pub chunks: Vec<(Place, bool)>,
    /// Whatever it holds began in this interval, or was submitted in it. The end never falls from
    /// one leaf to the next.
    pub from_ns: i64,
    pub until_ns: i64,
    /// The longest time from one of its calls to the end of that call's work.
    pub lag_ns: i64,
    pub checkpoint_ns: Option<i64>,
    pub has_loss: bool,
    /// How many rows it comes to, and how many of those are operations.
    pub rows: u64,
    pub ops: u64,
}

/// The summary of some leaves.
#[derive(Debug, Clone, Copy, PartialEq, Wire)]
pub struct Node {
    /// A blob of the records that begin something which outlasts these leaves, or end something
    /// older than they are.
    pub lasting: Place,
    /// A blob of an [`Outline`], which covers this time and is this fine.
    pub outline: Place,
    pub start_ns: i64,
    pub end_ns: i64,
    pub grain_ns: i64,
}

/// When each lane was busy, and mostly with what.
#[derive(Debug, Clone, Default, PartialEq, Wire)]
pub struct Outline {
    pub unit_ns: i64,
    pub labels: Vec<Label>,
    pub tracks: Vec<Track>,
}

/// The pieces of one lane, column by column, in units of the outline.
#[derive(Debug, Clone, PartialEq, Wire)]
pub struct Track {
    pub lane: Lane,
    /// From the end of the piece before, or from 0.
    pub gaps: Vec<i64>,
    pub lengths: Vec<i64>,
    pub idle: Vec<i64>,
    /// Positions among the labels.
    pub labels: Vec<u32>,
}

/// Where spans lie, by the source's id of the thread or stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Wire)]
pub enum Lane {
    Calls(u32),
    Slices(u32),
    Work(u32),
}

/// What a span is. A number is a string id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Wire)]
pub enum Label {
    Call(u32),
    Slice { name: u32, kind: SliceKind },
    Kernel(u32),
    Copy { source: Memory, destination: Memory },
    Memset,
    Other,
}

/// Tells a file from another of the same length, by some of its first and last bytes.
pub fn fingerprint(first: &[u8], last: &[u8]) -> u32 {
    crc32fast::hash(&[first, last].concat())
}

macro_rules! payloads {
    ($($payload:ty),*) => {$(
        impl $payload {
            pub fn to_bytes(&self) -> Vec<u8> {
                let mut bytes = Vec::new();
                Writer::append_to(&mut bytes, |out| self.encode(out));
                bytes
            }

            pub fn parse(bytes: &[u8]) -> Result<Self, DecodeError> {
                Self::decode(&mut Reader::new(bytes, true)).map_err(|_| DecodeError)
            }
        }
    )*};
}

payloads!(Trailer, Directory, Outline);
