//! Records and chunks of the `.sscope` file.
//!
//! A file is a [`FileHeader`] followed by chunks that any number of processes append. A chunk of
//! kind [`ChunkKind::RECORDS`] holds [`Section`]s, and a section holds one thread's [`Record`]s.
//!
//! The types here are the wire format, in which variants and fields go by position. A released
//! type gains variants at its end, and fields at its end with `#[wire(added)]`. Neither needs a new
//! [`VERSION`].

mod call;
mod chunk;
mod gpu;
mod header;
mod record;
mod section;
mod threads;
mod tracks;
mod wire;
mod work;

pub mod index;
pub mod ownership;
pub mod schedule;
pub mod settings;
pub mod switch;

pub use call::*;
pub use chunk::{Chunk, ChunkKind, ChunkWriter, Chunks, Damage, MAX_CHUNK_BYTES};
pub use gpu::*;
pub use header::{FileHeader, HeaderError, VERSION};
pub use record::*;
pub use section::{DecodeError, EncodedAction, Section, SectionWriter, Sections, Visitor};
pub use threads::*;
pub use tracks::*;
pub use work::*;
