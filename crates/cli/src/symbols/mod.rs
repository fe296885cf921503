//! Names for native frames, and the source around the user's lines.

mod debug_file;
#[cfg(target_os = "linux")]
mod lines;
mod native;
mod source;
#[cfg(all(test, target_os = "linux"))]
mod tests;

#[cfg(target_os = "linux")]
pub use lines::code_of;

use anyhow::Context;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};
use streamscope_format::{ChunkKind, ChunkWriter, Record, Section, SectionWriter};
use streamscope_trace::load::{Recording, Storage, Survey, TraceFile};
use streamscope_trace::names::{is_user_native, is_user_python};

/// With this many, a record stays far below the largest chunk.
const ADDRESSES_PER_RECORD: usize = 64;
const CHUNK_BYTES: usize = 4 << 20;
/// A smaller trace is indexed in a moment.
const INDEXED_FROM_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    /// The files on this machine are those that ran.
    AfterRun,
    /// They may have changed since, or be others of the same name.
    Later,
}

/// Appends symbols and source lines to a finished trace, so that it reads the same anywhere, and
/// then its index.
pub fn embed(path: &Path) -> anyhow::Result<()> {
    let append = || {
        let mut file = File::options().append(true).open(path)?;
        let mut recording = Recording::open(vec![Storage::File(path.into())], &|_| {})?;
        let records = (recording.surveys()).flat_map(|survey| resolve(survey, Occasion::AfterRun));
        let mut chunks = ChunkWriter::new(RandomState::new().hash_one(path))?;
        let mut section = SectionWriter::default();
        let mut records = Vec::from_iter(records).into_iter().peekable();
        while let Some(record) = records.next() {
            section.push(record);
            if section.len() >= CHUNK_BYTES || records.peek().is_none() {
                let mut payload = Vec::new();
                section.drain_into(Section::NO_THREAD, &mut payload);
                file.write_all(&chunks.frame(ChunkKind::RECORDS, &payload)?)?;
            }
        }
        if file.metadata()?.len() >= INDEXED_FROM_BYTES {
            recording.refresh()?;
            // Without its index a trace only opens more slowly.
            _ = recording.append_index(&mut file);
        }
        anyhow::Ok(())
    };
    append().with_context(|| format!("cannot add symbols to {}", path.display()))
}

/// Symbolises in memory a trace that was recorded without the launcher, or is still being written.
pub fn add_if_missing(trace: &mut TraceFile) {
    if !trace.has_symbols() {
        trace.add_symbols(find_later(trace.survey()));
    }
}

/// What this machine can say of a trace's frames, some time after the run.
pub fn find_later(survey: Survey) -> Vec<Record> {
    resolve(survey, Occasion::Later)
}

/// What cannot be found or read stays unnamed: the trace is of use without it.
fn resolve(survey: Survey, occasion: Occasion) -> Vec<Record> {
    let mut records = Vec::new();
    let mut user_lines = survey.python;
    user_lines.retain(|file, _| is_user_python(file));

    for ((path, build_id), addresses) in survey.native {
        if occasion == Occasion::Later && build_id.is_empty() {
            continue;
        }
        let addresses = Vec::from_iter(addresses);
        let found = native::symbolise(&path, &build_id, &addresses).unwrap_or_default();
        for frame in found.iter().flat_map(|address| &address.frames) {
            if frame.line != 0 && is_user_native(&path, &frame.function, &frame.file) {
                let lines = user_lines.entry(frame.file.clone()).or_default();
                lines.insert(frame.line);
            }
        }
        records.extend(
            found
                .chunks(ADDRESSES_PER_RECORD)
                .map(|part| Record::Symbols {
                    path: path.clone(),
                    build_id: build_id.clone(),
                    addresses: part.to_vec(),
                }),
        );
    }

    let run_began = SystemTime::UNIX_EPOCH + Duration::from_nanos(survey.unix_ns.max(0) as u64);
    let unchanged_since = (occasion == Occasion::Later).then_some(run_began);
    records.extend(source::excerpts(user_lines, unchanged_since));
    records
}

/// A trace may name any path, and opening a pipe or a device could block for good.
fn open_regular(path: &str) -> Option<File> {
    Path::new(path).is_file().then(|| File::open(path).ok())?
}
