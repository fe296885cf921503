//! The launcher's side of the trace file: creating it, and its first and last records.

use anyhow::{Context, anyhow, ensure};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use streamscope_format::{ChunkKind, ChunkWriter, FileHeader, Record, Section, SectionWriter};
use tempfile::TempPath;

/// Until [`TraceFile::keep`], dropping it undoes its creation: a mistyped command costs nothing.
pub struct TraceFile {
    path: PathBuf,
    file: File,
    chunks: ChunkWriter,
    is_kept: bool,
    /// Where the other sources write instead.
    spool: Option<PathBuf>,
    /// What `--force` moved out of the way.
    replaced: Option<TempPath>,
}

impl TraceFile {
    pub fn create(path: &Path, force: bool) -> anyhow::Result<Self> {
        let name = path.display();
        let Ok(existing) = path.metadata() else {
            return Self::create_new(path).map_err(|error| cannot_write(path, &error));
        };
        ensure!(
            existing.is_file(),
            "cannot write the trace to {name}: it is not a regular file\nGive -o a file's name."
        );
        ensure!(
            force,
            "{name} already exists\nPass --force to replace it, or give -o another name."
        );
        Self::replace(path).map_err(|error| cannot_write(path, &error))
    }

    /// `stem.sscope`, or the first of `stem-2.sscope`, `stem-3.sscope`… that is free.
    pub fn create_numbered(stem: &str, force: bool) -> anyhow::Result<Self> {
        let mut path = PathBuf::from(format!("{stem}.sscope"));
        if force {
            return Self::create(&path, force);
        }
        let mut number = 1u64;
        loop {
            match Self::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                other => return other.map_err(|error| cannot_write(&path, &error)),
            }
            path = format!("{stem}-{number}.sscope").into();
        }
    }

    /// The old file is not truncated, since a viewer may have it mapped.
    fn replace(path: &Path) -> io::Result<Self> {
        let path = &if path.is_symlink() {
            path.canonicalize()?
        } else {
            path.to_owned()
        };
        let folder = path.parent().unwrap_or(Path::new("."));
        let aside = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
        fs::rename(path, &aside)?;
        match Self::create_new(path) {
            Ok(mut created) => {
                created.replaced = Some(aside);
                Ok(created)
            }
            Err(error) => aside.persist(path).map_err(Into::into).and(Err(error)),
        }
    }

    fn create_new(path: &Path) -> io::Result<Self> {
        let mut created = Self {
            chunks: ChunkWriter::new(RandomState::new().hash_one(std::process::id()))?,
            file: File::options().append(true).create_new(true).open(path)?,
            path: path.to_owned(),
            is_kept: false,
            spool: None,
            replaced: None,
        };
        created.file.write_all(&FileHeader::CURRENT.to_bytes())?;
        Ok(created)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// From now on, other sources append to `spool`.
    pub fn divert(&mut self, spool: &Path) {
        self.spool = Some(spool.to_owned());
    }

    /// What other sources append to.
    pub fn shared_path(&self) -> &Path {
        self.spool.as_ref().unwrap_or(&self.path)
    }

    pub fn share(&self) -> io::Result<File> {
        match &self.spool {
            Some(spool) => File::options().append(true).open(spool),
            None => self.file.try_clone(),
        }
    }

    /// `write` appends whole chunks.
    pub fn append_with(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        write(&mut self.file).map_err(|error| cannot_write(&self.path, &error))
    }

    pub fn keep(&mut self) {
        self.is_kept = true;
        self.replaced = None;
    }

    pub fn append(&mut self, record: Record) -> anyhow::Result<()> {
        let chunk = chunk_of(&mut self.chunks, record).context("cannot compress a record")?;
        self.append_with(|file| file.write_all(&chunk))
    }
}

pub fn chunk_of(chunks: &mut ChunkWriter, record: Record) -> io::Result<Vec<u8>> {
    let (mut section, mut payload) = (SectionWriter::default(), Vec::new());
    section.push(record);
    section.drain_into(Section::NO_THREAD, &mut payload);
    chunks.frame(ChunkKind::RECORDS, &payload)
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        if !self.is_kept {
            // The error that brought us here is the one to show.
            let _ = fs::remove_file(&self.path);
            let _ = self.replaced.take().map(|old| old.persist(&self.path));
        }
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> anyhow::Error {
    let remedy = match error.kind() {
        io::ErrorKind::NotFound => "Create its folder first, or give -o another path.",
        io::ErrorKind::AlreadyExists => "If ranks share the name, put %p or %q{VAR} in it.",
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "Free some space, or give -o a path on another disk."
        }
        _ => "Give -o a path that you can write to.",
    };
    anyhow!(
        "cannot write the trace to {}: {error}\n{remedy}",
        path.display()
    )
}
