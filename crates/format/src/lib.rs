//! Records and chunks of the `.sscope` file.
//!
//! A file is a [`FileHeader`] followed by chunks that any number of processes append. A chunk of
//! kind [`ChunkKind::RECORDS`] holds [`Section`]s, and a section holds one thread's [`Record`]s.
//!
//! The types here are the wire format. postcard numbers enum variants and struct fields by
//! position, so a released type may only gain variants at its end, with a new [`VERSION`].

mod chunk;
mod header;
mod record;
mod section;
mod work;

pub mod settings;

pub use chunk::{Chunk, ChunkKind, ChunkWriter, Chunks, Damage, MAX_CHUNK_BYTES};
pub use header::{FileHeader, HeaderError, VERSION};
pub use record::*;
pub use section::{DecodeError, Records, Section, SectionWriter, Sections};
pub use work::*;
