//! An export is written beside its destination, and takes that name only once it is whole.

use crate::input::is_recording;
use anyhow::{Context, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use streamscope_interchange::parquet;
use tempfile::TempDir;

/// A destination that has been found fit to write to.
pub struct Output {
    /// As the user gave it.
    path: PathBuf,
    /// Stdout, a pipe or a device has none, and is written directly.
    staging: Option<Staging>,
}

struct Staging {
    folder: TempDir,
    /// With links resolved, so that they keep pointing at the export.
    destination: PathBuf,
}

impl Staging {
    fn beside(path: &Path) -> io::Result<Self> {
        let destination = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let parent = destination.parent().unwrap_or(&destination);
        let folder = tempfile::Builder::new()
            .prefix(".streamscope-export-")
            .tempdir_in(parent);
        // tempfile's message names the scratch folder, which means nothing to the user.
        let folder = folder.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
            kind => kind.into(),
        })?;
        Ok(Self {
            folder,
            destination,
        })
    }

    fn new_path(&self) -> PathBuf {
        self.folder.path().join("new")
    }

    /// A folder cannot be renamed over another, so the old one steps aside first.
    fn replace_destination(self) -> io::Result<()> {
        let Ok(existing) = self.destination.metadata() else {
            return fs::rename(self.new_path(), &self.destination);
        };
        fs::set_permissions(self.new_path(), existing.permissions())?;
        if !existing.is_dir() {
            return fs::rename(self.new_path(), &self.destination);
        }
        let old = self.folder.path().join("old");
        fs::rename(&self.destination, &old)?;
        let outcome = fs::rename(self.new_path(), &self.destination);
        if outcome.is_err() && fs::rename(&old, &self.destination).is_err() {
            _ = self.folder.keep();
        }
        outcome
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

fn is_gzipped(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("gz"))
}

impl Output {
    pub fn file(path: &Path, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        Self::checked(path, || {
            if is_stdout(path) {
                ensure!(
                    !io::stdout().is_terminal(),
                    "stdout is a terminal: redirect it, or name a file"
                );
                return Ok(false);
            }
            let Ok(existing) = path.metadata() else {
                return Ok(true);
            };
            ensure!(!existing.is_dir(), "it is a folder: name a file");
            if existing.is_file() {
                let real = path.canonicalize()?;
                let is_input = inputs
                    .iter()
                    .any(|input| input.canonicalize().is_ok_and(|input| input == real));
                ensure!(!is_input, "it is one of the inputs: choose another name");
                ensure!(
                    !is_recording(path),
                    "it is a recording: choose another name"
                );
                ensure!(
                    !existing.permissions().readonly(),
                    "it is read-only: choose another name"
                );
            }
            Ok(existing.is_file())
        })
    }

    pub fn folder(path: &Path) -> anyhow::Result<Self> {
        Self::checked(path, || {
            if is_stdout(path) || (path.exists() && !path.is_dir()) {
                bail!("Parquet tables go into a folder: name a new one");
            }
            if path.exists() && !parquet::holds_only_tables(path)? {
                bail!("it holds something other than an earlier export: name a new folder");
            }
            let here = Path::new(".").canonicalize();
            let is_here = matches!((path.canonicalize(), here), (Ok(path), Ok(here)) if here.starts_with(&path));
            ensure!(
                !is_here,
                "the working folder cannot be replaced: name a new one"
            );
            ensure!(
                !is_gzipped(path),
                "Parquet is compressed already: leave out .gz"
            );
            Ok(true)
        })
    }

    /// `check` says whether to stage the output.
    fn checked(path: &Path, check: impl FnOnce() -> anyhow::Result<bool>) -> anyhow::Result<Self> {
        let staging =
            check().and_then(|stage| Ok(stage.then(|| Staging::beside(path)).transpose()?));
        Ok(Self {
            path: path.into(),
            staging: staging.with_context(|| cannot_write(path))?,
        })
    }

    pub fn write_file(
        self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let write = |out: &mut dyn Write| {
            if !is_gzipped(&self.path) {
                return write(out).and_then(|()| out.flush());
            }
            // Higher levels take much longer and save little on traces.
            let mut out = GzEncoder::new(out, Compression::new(2));
            write(&mut out)?;
            out.finish()?.flush()
        };
        let outcome = match &self.staging {
            Some(staging) => File::create_new(staging.new_path()).and_then(|mut file| {
                write(&mut file)?;
                file.sync_all()
            }),
            None if is_stdout(&self.path) => write(&mut io::stdout().lock()),
            None => File::create(&self.path).and_then(|mut file| write(&mut file)),
        };
        self.finish(outcome)
    }

    pub fn write_folder(self, write: impl FnOnce(&Path) -> io::Result<()>) -> anyhow::Result<()> {
        let folder = self
            .staging
            .as_ref()
            .expect("a folder is always staged")
            .new_path();
        self.finish(fs::create_dir(&folder).and_then(|()| write(&folder)))
    }

    fn finish(self, outcome: io::Result<()>) -> anyhow::Result<()> {
        let outcome =
            outcome.and_then(|()| self.staging.map_or(Ok(()), Staging::replace_destination));
        outcome.with_context(|| cannot_write(&self.path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use streamscope_format::FileHeader;

    fn refusal(output: anyhow::Result<Output>) -> String {
        format!("{:#}", output.err().unwrap())
    }

    #[test]
    fn a_failed_export_leaves_the_old_file_and_nothing_else() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("run.json");
        let export = |text: &'static str, outcome: io::Result<()>| {
            Output::file(&path, &[])
                .unwrap()
                .write_file(|out| out.write_all(text.as_bytes()).and(outcome))
        };
        export("first", Ok(())).unwrap();
        export("second", Ok(())).unwrap();
        export("half", Err(io::ErrorKind::StorageFull.into())).unwrap_err();
        assert_eq!(fs::read_to_string(&path).unwrap(), "second");
        assert_eq!(scratch.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn inputs_and_recordings_are_never_overwritten() {
        let scratch = tempfile::tempdir().unwrap();
        let [input, recording] = ["in.json", "other.sscope"].map(|name| scratch.path().join(name));
        fs::write(&input, "[]").unwrap();
        fs::write(&recording, FileHeader::CURRENT.to_bytes()).unwrap();
        let respelled = scratch.path().join("./in.json");
        assert!(refusal(Output::file(&respelled, &[input])).contains("one of the inputs"));
        assert!(refusal(Output::file(&recording, &[])).contains("it is a recording"));
        assert!(refusal(Output::folder(scratch.path())).contains("other than an earlier export"));
    }

    #[test]
    fn new_tables_replace_all_of_the_old_ones() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("tables");
        let export = |partition: &str, outcome: io::Result<()>| {
            Output::folder(&path)
                .unwrap()
                .write_folder(|folder| fs::create_dir_all(folder.join(partition)).and(outcome))
        };
        export("calls/rank=0", Ok(())).unwrap();
        export("calls/rank=1", Ok(())).unwrap();
        export("calls/rank=2", Err(io::ErrorKind::StorageFull.into())).unwrap_err();
        let ranks = path
            .join("calls")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        assert_eq!(ranks.collect::<Vec<_>>(), ["rank=1"]);
    }
}
