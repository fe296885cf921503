//! Writes a whole trace of a run that goes on.

use super::super::trace_file::chunk_of;
use anyhow::Context;
use std::fs::{File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use streamscope_format::{ChunkWriter, Chunks, Ending, FileHeader, Record, Trigger};

/// As a source of its own.
fn append(file: &mut dyn Write, record: Record) -> io::Result<()> {
    let mut chunks = ChunkWriter::new(RandomState::new().hash_one(0))?;
    file.write_all(&chunk_of(&mut chunks, record)?)
}

pub fn begin(file: &mut dyn Write, run: Record) -> io::Result<()> {
    file.write_all(&FileHeader::CURRENT.to_bytes())?;
    append(file, run)
}

/// The last chunk of `trace` may be half written.
pub fn copy_whole_chunks(trace: &Path, file: &mut dyn Write) -> io::Result<()> {
    let bytes = crate::input::map(&File::open(trace)?)?;
    let mut items = Chunks::new(bytes.get(FileHeader::BYTES..).unwrap_or_default());
    let tail = items.find_map(|item| item.err().filter(|damage| damage.is_tail));
    file.write_all(&bytes[..bytes.len() - tail.map_or(0, |tail| tail.bytes)])
}

/// For `run.sscope`, the first of `run.1-hang.sscope`, `run.2-request.sscope`… whose number is free.
fn name(trace: &Path, trigger: Trigger) -> PathBuf {
    const CAUSES: [&str; 4] = ["request", "hang", "slow-step", "crash"];
    let cause = CAUSES[match trigger {
        Trigger::Request => 0,
        Trigger::Hang { .. } => 1,
        Trigger::SlowStep { .. } => 2,
        Trigger::Crash { .. } => 3,
    }];
    let stem = match trace.extension() {
        Some(extension) if extension == "sscope" => trace.with_extension(""),
        _ => trace.to_owned(),
    };
    let named = |number: u64, cause| stem.with_added_extension(format!("{number}-{cause}.sscope"));
    let is_free = |&number: &u64| !CAUSES.iter().any(|cause| named(number, cause).exists());
    named((1..).find(is_free).unwrap_or_default(), &cause)
}

/// `write` gives all but the ending and the symbols. The file gets its name once it is whole.
pub fn save(
    trace: &Path,
    trigger: Trigger,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<PathBuf> {
    let path = name(trace, trigger);
    let save = || {
        let mut builder = tempfile::Builder::new();
        let unnamed = builder
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(trace.parent().unwrap_or(trace))?;
        let mut file = BufWriter::new(unnamed.as_file());
        write(&mut file)?;
        let (ending, time_ns) = (Ending::Saved(trigger), streamscope_sampler::now_ns());
        append(&mut file, Record::RunEnd { ending, time_ns })?;
        file.flush()?;
        drop(file);
        crate::symbols::embed(unnamed.path())?;
        anyhow::Ok(unnamed.persist(&path)?)
    };
    save().with_context(|| format!("cannot save {}", path.display()))?;
    Ok(path)
}
