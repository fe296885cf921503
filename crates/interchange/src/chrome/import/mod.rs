//! Reads a Chrome trace as a stream.

use std::io::Read;
use streamscope_trace::Trace;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Whether a file that starts with these bytes is for [`import`]: gzip, or a JSON object or array.
pub fn recognises(head: &[u8]) -> bool {
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head);
    matches!(
        text.trim_ascii_start(),
        [0x1f, 0x8b, ..] | [b'{' | b'[', ..]
    )
}

/// Reads one file, plain or gzipped. `progress` hears how many bytes of `input` have been read.
///
/// Pass the file itself, not a mapping of it, which would count as memory in use. Time zero is the
/// first event, and `run.unix_ns` is its time on the file's clock, which lines up several files.
pub fn import(_input: impl Read, _progress: &dyn Fn(u64)) -> Result<Trace, ImportError> {
    Err(std::io::Error::other("reading Chrome traces is not built yet").into())
}
