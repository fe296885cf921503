//! Reads a Chrome trace as a stream.
//!
//! Events come in any order and refer to each other by correlation id, so [`collect`] first keeps
//! each as a small row, and [`link`] then joins the rows into a trace.

mod class;
mod collect;
mod event;
mod link;
mod mend;
mod places;
mod slices;
mod syncs;
mod text;

use collect::Collector;
use event::{DistributedInfo, Header, Integer, known};
use flate2::read::MultiGzDecoder;
use serde::de::IgnoredAny;
use std::io::{self, Read};
use streamscope_trace::Trace;
use text::Text;

pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// Why a file was refused.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The position counts from 1, in bytes of the text after decompression.
    #[error("line {line}, column {column}: {cause}")]
    Malformed {
        line: u64,
        column: u64,
        cause: String,
    },
    #[error("this JSON has no `traceEvents`, so it is not a Chrome trace")]
    NotATrace,
}

/// Whether text that starts with these bytes is for [`import`]: a JSON object or array.
pub fn recognises(head: &[u8]) -> bool {
    let (text, ..) = encoding_rs::UTF_8.decode(head);
    text.trim_ascii_start().starts_with(['{', '['])
}

/// Reads one file, plain or gzipped. `progress` hears how many bytes of `input` have been read.
///
/// Pass the file itself, not a mapping of it, which would count as memory in use. Time zero is the
/// first event, or the start of the run in our own exports. `run.unix_ns` is that moment on the
/// file's clock, which lines up several files.
pub fn import(input: impl Read, progress: &dyn Fn(u64)) -> Result<Trace, ImportError> {
    let mut input = Counted {
        input,
        bytes: 0,
        progress,
    };
    let mut head = Vec::new();
    input
        .by_ref()
        .take(GZIP_MAGIC.len() as u64)
        .read_to_end(&mut head)?;
    let input = head.as_slice().chain(input);
    let input: Box<dyn Read> = if head == GZIP_MAGIC {
        Box::new(MultiGzDecoder::new(input))
    } else {
        Box::new(input)
    };

    let mut text = Text::new(input);
    let mut collector = Collector::default();
    let header = if text.eat(b'{')? {
        read_object(&mut text, &mut collector)?
    } else {
        text.expect(b'[', "`{` or `[`, with which a Chrome trace starts")?;
        read_events(&mut text, &mut collector)?;
        Header::default()
    };
    if text.peek()?.is_some() {
        return Err(text.expected("nothing after the trace"));
    }
    let rows = collector.finish().map_err(|cause| text.error_here(cause))?;
    Ok(link::link(rows, header, text.mended))
}

fn read_object(
    text: &mut Text<impl Read>,
    collector: &mut Collector,
) -> Result<Header, ImportError> {
    let mut header = Header::default();
    let mut has_events = false;
    while !text.eat(b'}')? {
        let key: String = text.value()?;
        text.expect(b':', "`:`")?;
        match key.as_str() {
            "traceEvents" => {
                text.expect(b'[', "an array of events")?;
                read_events(text, collector)?;
                has_events = true;
            }
            "baseTimeNanoseconds" => {
                header.base_ns = known(text.value::<Option<Integer>>()?).unwrap_or(0);
            }
            "distributedInfo" => {
                let info: Option<DistributedInfo> = text.value()?;
                header.rank = info.as_ref().and_then(|info| known(info.rank));
                header.ranks = info.and_then(|info| known(info.world_size));
            }
            "deviceProperties" => header.devices = text.value::<Option<_>>()?.unwrap_or_default(),
            "streamscope" => header.ours = text.value()?,
            _ => _ = text.value::<IgnoredAny>()?,
        }
        if text.peek()? != Some(b'}') {
            text.expect(b',', "`,` or `}`")?;
        }
    }
    has_events.then_some(header).ok_or(ImportError::NotATrace)
}

/// The format lets a writer stop after any event, with or without its comma.
fn read_events(text: &mut Text<impl Read>, collector: &mut Collector) -> Result<(), ImportError> {
    while text.peek()? == Some(b'{') {
        text.consume(true, |text| Ok(((), collector.add(text)?)))?;
        if !text.eat(b',')? {
            return close_array(text, "`,` or `]`");
        }
    }
    close_array(text, "an event, which is an object")
}

fn close_array(text: &mut Text<impl Read>, otherwise: &str) -> Result<(), ImportError> {
    match text.peek()? {
        Some(_) => text.expect(b']', otherwise),
        None => Ok(()),
    }
}

struct Counted<'a, R> {
    input: R,
    bytes: u64,
    progress: &'a dyn Fn(u64),
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer)?;
        self.bytes += read as u64;
        (self.progress)(self.bytes);
        Ok(read)
    }
}
