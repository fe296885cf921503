//! One thread's records within a chunk.
//!
//! ```text
//! | thread u32 | length u32 | postcard record | postcard record | …
//! ```
//!
//! The times and correlation ids of calls and device spans are stored as differences, which
//! start from zero in each section. Callers only ever see absolute values.

use crate::Record;

#[derive(Debug, thiserror::Error)]
#[error("malformed record")]
pub struct DecodeError;

#[derive(Default)]
struct Previous {
    time_ns: i64,
    correlation: i64,
}

/// The fields that are stored as differences: start, end and correlation id.
fn relative_fields(record: &mut Record) -> Option<(&mut i64, &mut i64, &mut i64)> {
    match record {
        Record::Call(call) => Some((&mut call.start_ns, &mut call.end_ns, &mut call.correlation)),
        Record::DeviceSpan(span) => {
            Some((&mut span.start_ns, &mut span.end_ns, &mut span.correlation))
        }
        _ => None,
    }
}

/// Collects one thread's records until they are moved into a chunk.
#[derive(Default)]
pub struct SectionWriter {
    bytes: Vec<u8>,
    previous: Previous,
}

impl SectionWriter {
    pub fn push(&mut self, mut record: Record) {
        if let Some((start, end, correlation)) = relative_fields(&mut record) {
            let next = Previous {
                time_ns: *start,
                correlation: *correlation,
            };
            *end = end.wrapping_sub(*start);
            *start = start.wrapping_sub(self.previous.time_ns);
            *correlation = correlation.wrapping_sub(self.previous.correlation);
            self.previous = next;
        }
        // Serialising fails only for sequences of unknown length, which no record has.
        let _ = postcard::to_io(&record, &mut self.bytes);
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Appends the records to a chunk's payload as a section of `thread`, and starts afresh.
    pub fn drain_into(&mut self, thread: u32, payload: &mut Vec<u8>) {
        if !self.is_empty() {
            payload.extend(thread.to_le_bytes());
            payload.extend((self.bytes.len() as u32).to_le_bytes());
            payload.append(&mut self.bytes);
        }
        self.previous = Previous::default();
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Section<'a> {
    /// A [`Record::Thread`] id, or [`Section::NO_THREAD`].
    pub thread: u32,
    bytes: &'a [u8],
}

impl<'a> Section<'a> {
    /// For definitions, device spans and whatever else belongs to no thread of the program.
    pub const NO_THREAD: u32 = 0;

    pub fn records(&self) -> Records<'a> {
        Records {
            bytes: self.bytes,
            previous: Previous::default(),
        }
    }
}

/// The sections of a decompressed chunk. It ends after the first error.
pub struct Sections<'a>(pub &'a [u8]);

impl<'a> Sections<'a> {
    fn split(bytes: &'a [u8]) -> Option<(Section<'a>, &'a [u8])> {
        let (thread, bytes) = bytes.split_first_chunk()?;
        let (length, bytes) = bytes.split_first_chunk()?;
        let (bytes, rest) = bytes.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some((
            Section {
                thread: u32::from_le_bytes(*thread),
                bytes,
            },
            rest,
        ))
    }
}

impl<'a> Iterator for Sections<'a> {
    type Item = Result<Section<'a>, DecodeError>;

    fn next(&mut self) -> Option<Self::Item> {
        let bytes = std::mem::take(&mut self.0);
        (!bytes.is_empty()).then(|| {
            let (section, rest) = Self::split(bytes).ok_or(DecodeError)?;
            self.0 = rest;
            Ok(section)
        })
    }
}

/// The records of a section. It ends after the first error.
pub struct Records<'a> {
    bytes: &'a [u8],
    previous: Previous,
}

impl Iterator for Records<'_> {
    type Item = Result<Record, DecodeError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let bytes = std::mem::take(&mut self.bytes);
        (!bytes.is_empty()).then(|| {
            let (mut record, rest) = postcard::take_from_bytes(bytes).map_err(|_| DecodeError)?;
            self.bytes = rest;
            if let Some((start, end, correlation)) = relative_fields(&mut record) {
                *start = start.wrapping_add(self.previous.time_ns);
                *end = end.wrapping_add(*start);
                *correlation = correlation.wrapping_add(self.previous.correlation);
                self.previous = Previous {
                    time_ns: *start,
                    correlation: *correlation,
                };
            }
            Ok(record)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DeviceSpan, SpanKind};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn differences_restore_any_value(sections: Vec<Vec<(i64, i64, i64)>>) {
            let span = |&(start_ns, end_ns, correlation): &_| {
                Record::DeviceSpan(DeviceSpan { kind: SpanKind::Kernel, node: 0, correlation, start_ns, end_ns })
            };
            let (mut writer, mut payload) = (SectionWriter::default(), Vec::new());
            for section in &sections {
                section.iter().for_each(|fields| writer.push(span(fields)));
                writer.drain_into(3, &mut payload);
            }
            let read: Vec<_> = Sections(&payload).flat_map(|s| s.unwrap().records()).map(Result::unwrap).collect();
            prop_assert_eq!(read, sections.iter().flatten().map(span).collect::<Vec<_>>());
        }
    }
}
