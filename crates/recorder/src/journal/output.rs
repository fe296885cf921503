//! The trace file, which other processes of the run append to as well.

use crate::config::{APPEND_BY_PRELOAD, config};
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use streamscope_format::{ChunkKind, ChunkWriter, FileHeader, GapReason, settings};

/// Appends this process's chunks to the file.
pub struct Output {
    path: PathBuf,
    chunks: ChunkWriter,
}

fn create(path: &Path) -> io::Result<()> {
    File::create_new(path)?.write_all(&FileHeader::CURRENT.to_bytes())
}

/// Makes the file before the program starts, so that all of its processes write to the same one.
pub fn share_output_with_children() {
    let Some(path) =
        std::env::var_os(settings::OUTPUT).and_then(|path| std::path::absolute(path).ok())
    else {
        return;
    };
    if std::env::var_os(settings::APPEND).is_none() && create(&path).is_ok() {
        // SAFETY: a preloaded library is initialised before the program has a second thread.
        unsafe {
            std::env::set_var(settings::OUTPUT, path);
            std::env::set_var(settings::APPEND, APPEND_BY_PRELOAD);
        }
    }
}

impl Output {
    pub fn open(source: u64) -> Result<Self, String> {
        let unset = || format!("set {} to the trace file to write", settings::OUTPUT);
        let path = config().output.clone().ok_or_else(unset)?;
        let opened = match std::env::var_os(settings::APPEND) {
            Some(_) => OpenOptions::new().append(true).open(&path).map(drop),
            None => create(&path),
        };
        let chunks = opened
            .and_then(|()| ChunkWriter::new(source))
            .map_err(|error| {
                format!(
                    "cannot write {}: {error}; set {} to a new file in a writable folder",
                    path.display(),
                    settings::OUTPUT
                )
            })?;
        Ok(Self { path, chunks })
    }

    /// Appends a chunk, unless the file would pass `max_bytes`.
    pub fn append(
        &mut self,
        payload: &[u8],
        max_bytes: Option<u64>,
    ) -> Result<(), (GapReason, String)> {
        let failed = |error| {
            (
                GapReason::WriteFailed,
                format!("writing the trace failed: {error}"),
            )
        };
        // No descriptor is kept: the program may close ours and reuse the number for a file of its own.
        let mut file = OpenOptions::new()
            .append(true)
            .open(&self.path)
            .map_err(failed)?;
        let bytes = self
            .chunks
            .frame(ChunkKind::RECORDS, payload)
            .map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len();
        let appended = match max_bytes {
            Some(max) if length + bytes.len() as u64 > max => Err((
                GapReason::SizeLimit,
                format!("the trace reached its limit of {max} bytes"),
            )),
            _ => file.write_all(&bytes).map_err(failed),
        };
        appended.inspect_err(|_| self.chunks.take_back())
    }
}
