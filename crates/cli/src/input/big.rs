//! Recordings that are read through their index, and not loaded whole.

use super::{Input, cannot_read, distinct};
use anyhow::{Context, anyhow};
use std::path::PathBuf;
use streamscope_analysis::parts::{self, Memory};
use streamscope_trace::load::{Recording, Storage};
use streamscope_trace::units;

const MEMORY: &str = "STREAMSCOPE_MEMORY";
/// However its graphs expand, a file comes to no more rows than this for each of its bytes.
const MOST_ROWS_PER_BYTE: u64 = 16;

/// What the user allows an analysis.
pub fn memory() -> anyhow::Result<Memory> {
    let text = std::env::var(MEMORY).ok().filter(|text| !text.is_empty());
    let bytes = text.as_deref().map(crate::launch::parse_size).transpose();
    let bytes = bytes.map_err(|cause| anyhow!("cannot use {MEMORY}: {cause}"))?;
    Ok(Memory { bytes })
}

/// Of any size. What is gzipped or comes through a pipe is held in memory.
pub fn recording(paths: &[PathBuf], progress: &dyn Fn(f64)) -> anyhow::Result<Recording> {
    complete(indexed(paths, progress)?)
}

fn indexed(paths: &[PathBuf], progress: &dyn Fn(f64)) -> anyhow::Result<Recording> {
    let mut storages = Vec::new();
    for path in distinct(paths) {
        let storage = Input::open(path).and_then(|input| {
            anyhow::ensure!(
                input.is_recording,
                "it is another tool's trace, and no .sscope file"
            );
            Ok(match path.is_file() && !input.is_gzipped {
                true => Storage::File(path.clone()),
                false => Storage::Memory(input.content()?.to_vec()),
            })
        });
        storages.push(storage.with_context(|| cannot_read(path))?);
    }
    Recording::open(storages, progress).with_context(|| match paths {
        [path] => cannot_read(path),
        _ => format!("cannot merge the {} traces", paths.len()),
    })
}

fn complete(mut recording: Recording) -> anyhow::Result<Recording> {
    let memory = memory()?;
    if !memory.holds(recording.rows()) {
        recording.save_indexes();
    }
    recording.add_missing_symbols(crate::symbols::find_later);
    parts::line_up(&mut recording, memory)?;
    Ok(recording)
}

/// `None` if the files are to be loaded whole: because they fit, or are not all plain recordings.
pub fn open_big(paths: &[PathBuf], progress: &dyn Fn(f64)) -> anyhow::Result<Option<Recording>> {
    let plain_bytes = |path: &PathBuf| {
        // A pipe can be read only once.
        let input = path.is_file().then(|| Input::open(path))?.ok()?;
        (input.is_recording && !input.is_gzipped).then_some(input.bytes)
    };
    let memory = memory()?;
    match distinct(paths).map(plain_bytes).sum::<Option<u64>>() {
        Some(bytes) if !memory.holds(bytes.saturating_mul(MOST_ROWS_PER_BYTE)) => {
            let recording = indexed(paths, progress)?;
            let is_big = !memory.holds(recording.rows());
            is_big.then(|| complete(recording)).transpose()
        }
        _ => Ok(None),
    }
}

/// Refuses to load rows that alone would fill the machine, since that can only end in a crash.
pub fn ensure_room(rows: u64) -> anyhow::Result<()> {
    const BYTES_PER_ROW: u64 = 40;
    let needed = rows.saturating_mul(BYTES_PER_ROW);
    if let Some(installed) = installed_bytes().filter(|&installed| installed < needed) {
        anyhow::bail!(
            "that would load {rows} rows at once, which takes over {}, and this machine has {}: choose a part with --from and --to",
            units::bytes(needed),
            units::bytes(installed)
        );
    }
    Ok(())
}

#[cfg(unix)]
fn installed_bytes() -> Option<u64> {
    // SAFETY: it only reads a setting.
    let setting = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok();
    setting(libc::_SC_PHYS_PAGES)?.checked_mul(setting(libc::_SC_PAGESIZE)?)
}

#[cfg(not(unix))]
fn installed_bytes() -> Option<u64> {
    None
}
