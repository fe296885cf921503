//! Where the bytes of a recording are.

use crate::load::LoadError;
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use streamscope_format::index::{self, Place};

const FINGERPRINT_BYTES: u64 = 4096;

/// A file is read and not mapped, since mapped pages count as the reader's memory. It is open only
/// meanwhile, since a job can have more ranks than a process can have descriptors.
pub enum Storage {
    File(PathBuf),
    Memory(Vec<u8>),
}

impl Storage {
    pub(super) fn len(&self) -> Result<u64, LoadError> {
        match self {
            Self::File(path) => Ok(path.metadata().map_err(|e| self.unreadable(e))?.len()),
            Self::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    /// As much of the place as there is.
    pub(super) fn read(&self, place: Place) -> Result<Cow<'_, [u8]>, LoadError> {
        let path = match self {
            Self::File(path) => path,
            Self::Memory(bytes) => return Ok(within(bytes, place).into()),
        };
        let read = || {
            let mut file = File::open(path)?;
            let rest = file.metadata()?.len().saturating_sub(place.offset);
            let mut bytes = Vec::with_capacity(place.bytes.min(rest) as usize);
            file.seek(SeekFrom::Start(place.offset))?;
            file.take(place.bytes).read_to_end(&mut bytes)?;
            Ok(bytes.into())
        };
        read().map_err(|error| self.unreadable(error))
    }

    /// Of the first `length` bytes.
    pub(super) fn fingerprint(&self, length: u64) -> Result<u32, LoadError> {
        let bytes = length.min(FINGERPRINT_BYTES);
        let [first, last] = [0, length - bytes].map(|offset| self.read(Place { offset, bytes }));
        Ok(index::fingerprint(&first?, &last?))
    }

    /// Hidden, so that a pattern such as `rank*` does not take it for a trace.
    pub(super) fn index_beside(&self) -> Option<PathBuf> {
        let Self::File(path) = self else {
            return None;
        };
        let mut name = std::ffi::OsString::from(".");
        name.push(path.file_name()?);
        name.push(".index");
        Some(path.with_file_name(name))
    }

    fn unreadable(&self, error: io::Error) -> LoadError {
        LoadError::Unreadable(match self {
            Self::File(path) => format!("{}: {error}", path.display()),
            Self::Memory(_) => error.to_string(),
        })
    }
}

/// As much of the place as `bytes` has.
pub fn within(bytes: &[u8], place: Place) -> &[u8] {
    let rest = &bytes[place.offset.min(bytes.len() as u64) as usize..];
    &rest[..place.bytes.min(rest.len() as u64) as usize]
}
