//! The first bytes of a file.
//!
//! ```text
//! 0        8             12
//! | magic  | version u32 |     little-endian
//! ```

/// The newest format version that this build reads, and the one that it writes.
pub const VERSION: u32 = 2;

const MAGIC: &[u8; 8] = b"SSCOPE\r\n";

/// What a file starts with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileHeader {
    pub version: u32,
}

/// Why bytes are no trace that this build can read.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum HeaderError {
    #[error("the file is empty")]
    Empty,
    #[error("the file ends inside its header")]
    Cut,
    #[error("not a streamscope trace")]
    NotATrace,
    #[error(
        "the trace has format version {found}, and this streamscope reads up to version {VERSION}: upgrade streamscope"
    )]
    TooNew { found: u32 },
}

impl FileHeader {
    pub const BYTES: usize = 12;
    pub const CURRENT: Self = Self { version: VERSION };

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..8].copy_from_slice(MAGIC);
        bytes[8..].copy_from_slice(&self.version.to_le_bytes());
        bytes
    }

    pub fn parse(file: &[u8]) -> Result<Self, HeaderError> {
        if file.is_empty() {
            return Err(HeaderError::Empty);
        }
        if !MAGIC.starts_with(&file[..file.len().min(MAGIC.len())]) {
            return Err(HeaderError::NotATrace);
        }
        let version = file.get(MAGIC.len()..).and_then(<[u8]>::first_chunk);
        match u32::from_le_bytes(*version.ok_or(HeaderError::Cut)?) {
            0 => Err(HeaderError::NotATrace),
            found if found > VERSION => Err(HeaderError::TooNew { found }),
            version => Ok(Self { version }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_bad_header_is_named() {
        let good = FileHeader::CURRENT.to_bytes();
        assert_eq!(FileHeader::parse(&good), Ok(FileHeader::CURRENT));
        assert_eq!(FileHeader::parse(&[]), Err(HeaderError::Empty));
        assert_eq!(FileHeader::parse(&good[..5]), Err(HeaderError::Cut));
        assert_eq!(FileHeader::parse(&good[..10]), Err(HeaderError::Cut));
        assert_eq!(FileHeader::parse(b"{}"), Err(HeaderError::NotATrace));
        let newer = FileHeader { version: 900 }.to_bytes();
        assert_eq!(
            FileHeader::parse(&newer),
            Err(HeaderError::TooNew { found: 900 })
        );
    }
}
