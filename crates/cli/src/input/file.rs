//! Tells what one file is from its first bytes, and gives its content.

use anyhow::{anyhow, bail};
use flate2::read::MultiGzDecoder;
use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::ops::Deref;
use std::path::Path;
use streamscope_format::{FileHeader, HeaderError};
use streamscope_interchange::{chrome, nsys};

/// Enough to tell formats apart, leading white space included.
const HEAD_BYTES: u64 = 4096;

/// What a file holds, once it is unpacked.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Recording,
    Chrome,
    NsysExport,
    NsysReport,
}

/// A file of a known format. It is closed until it is read, since a job can have more ranks than
/// a process can have descriptors.
pub struct Input<'a> {
    pub path: &'a Path,
    /// 0 for a pipe.
    pub bytes: u64,
    pub format: Format,
    pub is_recording: bool,
    pub is_gzipped: bool,
    /// What cannot be opened twice: the bytes that were read, and the rest.
    pipe: Option<(Vec<u8>, File)>,
}

impl<'a> Input<'a> {
    pub fn open(path: &'a Path) -> anyhow::Result<Self> {
        if path.is_dir() {
            let pattern = path.join("*.sscope");
            bail!(
                "it is a folder: name the traces in it, as in {}",
                pattern.display()
            );
        }
        let file = File::open(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                anyhow!("there is no such file: check the path, or make a trace with `streamscope record`")
            }
            ErrorKind::PermissionDenied => anyhow!("permission denied: ask its owner for read access"),
            _ => error.into(),
        })?;
        let head = head_of(&file)?;
        let unzipped = unzipped(&head);
        let content = unzipped.as_ref().unwrap_or(&head);
        let format = match FileHeader::parse(content) {
            Ok(_) => Format::Recording,
            Err(HeaderError::NotATrace) if chrome::recognises(content) => Format::Chrome,
            Err(HeaderError::NotATrace) if nsys::is_export(content) => Format::NsysExport,
            Err(HeaderError::NotATrace) if nsys::is_report(content) => Format::NsysReport,
            Err(HeaderError::Empty | HeaderError::Cut) if unzipped.is_some() => {
                bail!("the gzip data is empty, damaged or cut short: copy the file again")
            }
            Err(error @ HeaderError::NotATrace) => bail!(
                "{error}: give a file made by `streamscope record`, a Chrome JSON trace such as PyTorch's profiler writes, or a report or SQLite export of Nsight Systems"
            ),
            Err(error @ (HeaderError::Empty | HeaderError::Cut)) => {
                bail!("{error}: if it is a copy, copy it again; otherwise record again")
            }
            Err(error) => bail!(error),
        };
        let metadata = file.metadata()?;
        Ok(Self {
            path,
            bytes: metadata.len(),
            format,
            is_recording: format == Format::Recording,
            is_gzipped: unzipped.is_some(),
            pipe: (!metadata.is_file()).then_some((head, file)),
        })
    }

    /// The bytes as they are stored.
    pub fn reader(self) -> io::Result<impl Read + use<>> {
        let (head, file) = match self.pipe {
            Some(pipe) => pipe,
            None => (Vec::new(), File::open(self.path)?),
        };
        Ok(Cursor::new(head).chain(file))
    }

    /// The whole of a recording.
    pub fn content(self) -> io::Result<Box<dyn Deref<Target = [u8]>>> {
        if self.is_gzipped {
            return Ok(Box::new(gunzip(self.reader()?, u64::MAX)?));
        }
        if self.pipe.is_none() {
            return Ok(Box::new(super::map(&File::open(self.path)?)?));
        }
        let mut content = Vec::new();
        self.reader()?.read_to_end(&mut content)?;
        Ok(Box::new(content))
    }
}

/// Of any version, gzipped or not.
pub fn is_recording(path: &Path) -> bool {
    File::open(path)
        .and_then(|file| head_of(&file))
        .is_ok_and(|head| {
            let head = unzipped(&head).unwrap_or(head);
            head.len() >= FileHeader::BYTES
                && FileHeader::parse(&head) != Err(HeaderError::NotATrace)
        })
}

fn head_of(file: &File) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

fn unzipped(head: &[u8]) -> Option<Vec<u8>> {
    (head.starts_with(chrome::GZIP_MAGIC)).then(|| gunzip(head, HEAD_BYTES).unwrap_or_default())
}

/// Stops without an error where the data is cut or damaged: any prefix of a recording loads, and
/// says that it is one.
fn gunzip(packed: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    match MultiGzDecoder::new(packed)
        .take(limit)
        .read_to_end(&mut content)
    {
        Err(error)
            if !matches!(
                error.kind(),
                ErrorKind::UnexpectedEof | ErrorKind::InvalidInput
            ) =>
        {
            Err(error)
        }
        _ => Ok(content),
    }
}
