//! One thread's records within a chunk.
//!
//! ```text
//! | thread u32 | length u32 | record | record | …
//! ```
//!
//! The times and correlation ids of calls and device spans are stored as differences, which
//! start from zero in each section. Callers only ever see absolute values.

use crate::wire::{Decode, Encode, Fault, Reader, Writer};
use crate::{Action, Call, ChunkKind, DeviceSpan, Record};

const IDLE_BYTES: usize = 64 << 10;

// The tags of the two records that make up nearly all of a file, and go without a `Record`.
const CALL: u64 = 0;
const DEVICE_SPAN: u64 = 1;

/// Bytes that no release wrote.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed record")]
pub struct DecodeError;

/// The section's last call or span.
#[derive(Default)]
struct Previous {
    start_ns: i64,
    correlation: i64,
}

impl Previous {
    #[inline]
    fn subtract_from(&mut self, start_ns: &mut i64, end_ns: &mut i64, correlation: &mut i64) {
        let next = (*start_ns, *correlation);
        *end_ns = end_ns.wrapping_sub(*start_ns);
        *start_ns = start_ns.wrapping_sub(self.start_ns);
        *correlation = correlation.wrapping_sub(self.correlation);
        (self.start_ns, self.correlation) = next;
    }

    #[inline]
    fn add_to(&mut self, start_ns: &mut i64, end_ns: &mut i64, correlation: &mut i64) {
        *start_ns = start_ns.wrapping_add(self.start_ns);
        *end_ns = end_ns.wrapping_add(*start_ns);
        *correlation = correlation.wrapping_add(self.correlation);
        (self.start_ns, self.correlation) = (*start_ns, *correlation);
    }
}

/// Collects one thread's records until they are moved into a chunk.
#[derive(Default)]
pub struct SectionWriter {
    bytes: Vec<u8>,
    previous: Previous,
}

impl SectionWriter {
    pub fn push(&mut self, record: Record) {
        match record {
            Record::Call(call) => self.push_call(&call),
            Record::DeviceSpan(mut span) => {
                let previous = &mut self.previous;
                previous.subtract_from(&mut span.start_ns, &mut span.end_ns, &mut span.correlation);
                self.push_tagged(DEVICE_SPAN, &span);
            }
            other => Writer::append_to(&mut self.bytes, |out| other.encode(out)),
        }
    }

    pub fn push_call(&mut self, call: &Call) {
        let (mut call, previous) = (call.with_action(&call.action), &mut self.previous);
        previous.subtract_from(&mut call.start_ns, &mut call.end_ns, &mut call.correlation);
        self.push_tagged(CALL, &call);
    }

    #[inline(always)]
    fn push_tagged(&mut self, tag: u64, body: &impl Encode) {
        Writer::append_to(&mut self.bytes, |out| {
            out.tagged(tag, |out| body.encode_body(out))
        });
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Appends the records to a chunk's payload as a section of `thread`, and starts afresh.
    pub fn drain_into(&mut self, thread: u32, payload: &mut Vec<u8>) {
        if self.is_empty() {
            // A thread that has gone quiet does not keep the room that it once needed.
            self.bytes.shrink_to(IDLE_BYTES);
        } else {
            payload.extend(thread.to_le_bytes());
            payload.extend((self.bytes.len() as u32).to_le_bytes());
            payload.append(&mut self.bytes);
        }
        self.previous = Previous::default();
    }
}

/// A call's action, still as bytes. Programs loop, so a reader has met most of them before.
#[derive(Debug, Clone, Copy)]
pub struct EncodedAction<'a> {
    /// Within a chunk, equal bytes are equal actions.
    pub bytes: &'a [u8],
    has_lengths: bool,
}

impl EncodedAction<'_> {
    /// Whether it is [`Action::None`], the first variant.
    #[inline]
    pub fn is_none(self) -> bool {
        self.bytes.first() == Some(&0)
    }

    #[inline]
    pub fn decode(self) -> Result<Action, DecodeError> {
        Action::decode(&mut Reader::new(self.bytes, self.has_lengths)).map_err(|_| DecodeError)
    }
}

impl<'a> Decode<'a> for EncodedAction<'a> {
    #[inline(always)]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        let Reader {
            bytes,
            has_lengths,
            likely_action,
        } = *reader;
        let is_none = Self { bytes, has_lengths }.is_none();
        // No action's bytes are the start of another's.
        if !is_none
            && !likely_action.is_empty()
            && let Some(rest) = bytes.strip_prefix(likely_action)
        {
            reader.bytes = rest;
            return Ok(Self {
                bytes: likely_action,
                has_lengths,
            });
        }
        if has_lengths || is_none {
            reader.varint()?;
            reader.within_length(|_| Ok(()))?;
        } else {
            reader.bytes = after_version_1_action(bytes)?;
        }
        let bytes = &bytes[..bytes.len() - reader.bytes.len()];
        Ok(Self { bytes, has_lengths })
    }
}

#[inline(never)]
fn after_version_1_action(bytes: &[u8]) -> Result<&[u8], Fault> {
    let mut reader = Reader::new(bytes, false);
    Action::decode(&mut reader).map(|_| reader.bytes)
}

/// Takes the records of a section. The two common kinds come without the cost of a [`Record`].
pub trait Visitor<'a> {
    fn call(&mut self, call: Call<EncodedAction<'a>>) -> Result<(), DecodeError>;
    fn span(&mut self, span: DeviceSpan);
    fn other(&mut self, record: Record);
    /// The bytes of an earlier action of the chunk. If the next call has them, it gets this very
    /// slice, and nothing of its action is decoded.
    fn likely_action(&self) -> &'a [u8] {
        &[]
    }
    /// A record of a later release was skipped.
    fn unknown(&mut self) {}
}

impl<'a> Visitor<'a> for Vec<Result<Record, DecodeError>> {
    fn call(&mut self, call: Call<EncodedAction<'a>>) -> Result<(), DecodeError> {
        self.other(Record::Call(call.with_action(call.action.decode()?)));
        Ok(())
    }

    fn span(&mut self, span: DeviceSpan) {
        self.other(Record::DeviceSpan(span));
    }

    fn other(&mut self, record: Record) {
        self.push(Ok(record));
    }
}

/// One thread's records, still as bytes.
#[derive(Debug, Clone, Copy)]
pub struct Section<'a> {
    /// A [`Record::Thread`] id, or [`Section::NO_THREAD`].
    pub thread: u32,
    reader: Reader<'a>,
}

impl<'a> Section<'a> {
    /// For definitions, device spans and whatever else belongs to no thread of the program.
    pub const NO_THREAD: u32 = 0;

    /// The records that this release knows. They end after the first error.
    pub fn records(&self) -> impl Iterator<Item = Result<Record, DecodeError>> + use<> {
        let mut records = Vec::new();
        if let Err(error) = self.visit(&mut records) {
            records.push(Err(error));
        }
        records.into_iter()
    }

    /// Stops at the first malformed record.
    pub fn visit(&self, visitor: &mut impl Visitor<'a>) -> Result<(), DecodeError> {
        // Each version gets a loop of its own, free of tests for the other.
        match self.reader.has_lengths {
            true => Self::visit_all(Reader::new(self.reader.bytes, true), visitor),
            false => Self::visit_all(Reader::new(self.reader.bytes, false), visitor),
        }
    }

    #[inline(always)]
    fn visit_all(
        mut reader: Reader<'a>,
        visitor: &mut impl Visitor<'a>,
    ) -> Result<(), DecodeError> {
        let mut previous = Previous::default();
        while !reader.bytes.is_empty() {
            let whole = reader;
            // Later calls and spans count from this one, so neither may be skipped: every enum
            // in them has a stand-in for what is unknown.
            match reader.varint().map_err(|_| DecodeError)? {
                CALL => {
                    reader.likely_action = visitor.likely_action();
                    let mut call = Call::decode(&mut reader).map_err(|_| DecodeError)?;
                    previous.add_to(&mut call.start_ns, &mut call.end_ns, &mut call.correlation);
                    visitor.call(call)?;
                }
                DEVICE_SPAN => {
                    let mut span = DeviceSpan::decode(&mut reader).map_err(|_| DecodeError)?;
                    previous.add_to(&mut span.start_ns, &mut span.end_ns, &mut span.correlation);
                    visitor.span(span);
                }
                _ => reader.bytes = visit_other(whole, visitor)?,
            }
        }
        Ok(())
    }
}

#[inline(never)]
fn visit_other<'a>(
    mut reader: Reader<'a>,
    visitor: &mut impl Visitor<'a>,
) -> Result<&'a [u8], DecodeError> {
    match Record::decode(&mut reader) {
        Ok(record) => visitor.other(record),
        Err(Fault::Unknown) => visitor.unknown(),
        Err(Fault::Malformed) => return Err(DecodeError),
    }
    Ok(reader.bytes)
}

/// The sections of a decompressed chunk. It ends after the first error.
pub struct Sections<'a>(Reader<'a>);

impl<'a> Sections<'a> {
    /// A chunk of a kind that holds no records has none.
    pub fn new(kind: ChunkKind, payload: &'a [u8]) -> Self {
        let bytes = if kind.has_records() { payload } else { &[] };
        Self(Reader::new(bytes, kind != ChunkKind::VERSION_1_RECORDS))
    }

    fn split(&mut self, bytes: &'a [u8]) -> Option<Section<'a>> {
        let (thread, bytes) = bytes.split_first_chunk()?;
        let (length, bytes) = bytes.split_first_chunk()?;
        let (bytes, rest) = bytes.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        self.0.bytes = rest;
        Some(Section {
            thread: u32::from_le_bytes(*thread),
            reader: Reader { bytes, ..self.0 },
        })
    }
}

impl<'a> Iterator for Sections<'a> {
    type Item = Result<Section<'a>, DecodeError>;

    fn next(&mut self) -> Option<Self::Item> {
        let bytes = std::mem::take(&mut self.0.bytes);
        (!bytes.is_empty()).then(|| self.split(bytes).ok_or(DecodeError))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Api, SpanKind, Work};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn call(action: Action, [start_ns, end_ns, correlation]: [i64; 3]) -> Record {
        Record::Call(Call {
            api: Api::Driver,
            depth: 1,
            name: 2,
            stack: 3,
            result: 4,
            action,
            correlation,
            start_ns,
            end_ns,
        })
    }

    fn span([start_ns, end_ns, correlation]: [i64; 3]) -> Record {
        Record::DeviceSpan(DeviceSpan {
            kind: SpanKind::Copy,
            node: 5,
            correlation,
            start_ns,
            end_ns,
        })
    }

    fn read(payload: &[u8]) -> Vec<Record> {
        let sections = Sections::new(ChunkKind::RECORDS, payload);
        let records = sections.flat_map(|section| section.unwrap().records());
        records.map(Result::unwrap).collect()
    }

    #[test]
    fn calls_and_spans_have_the_bytes_of_their_records() {
        for record in [call(Action::LoadModule, [0, 7, 9]), span([0, 7, 9])] {
            let (mut writer, mut derived) = (SectionWriter::default(), Vec::new());
            Writer::append_to(&mut derived, |out| record.encode(out));
            writer.push(record);
            assert_eq!(writer.bytes, derived);
        }
    }

    #[test]
    fn what_a_later_release_adds_is_skipped_or_read_as_unmodelled() {
        /// Bytes as they are.
        struct Raw(&'static [u8]);
        impl Encode for Raw {
            fn encode(&self, out: &mut Writer) {
                self.0.iter().for_each(|&byte| out.byte(byte));
            }
        }
        let Record::Call(known) = call(Action::None, [10, 1, 1]) else {
            unreachable!()
        };
        let (mut writer, mut payload) = (SectionWriter::default(), Vec::new());
        let (new_action, new_work) = (Raw(&[120, 1, 9]), Raw(&[1, 4, 6, 120, 1, 9]));
        for action in [new_action, new_work] {
            writer.push_tagged(5000, &Raw(b"a new record"));
            Writer::append_to(&mut writer.bytes, |out| {
                out.tagged(CALL, |out| {
                    known.with_action(&action).encode_body(out);
                    Raw(b"a new field").encode(out);
                });
            });
        }
        writer.drain_into(1, &mut payload);
        let (stream, work) = (6, Work::Opaque { name: 0 });
        let expected = [
            call(Action::Unmodelled, [10, 11, 1]),
            call(Action::Enqueue { stream, work }, [20, 21, 2]),
        ];
        assert_eq!(read(&payload), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn differences_restore_any_value(sections: [Vec<[i64; 3]>; 3]) {
            let record = |&times: &[i64; 3]| match times[0] % 3 {
                0 => span(times),
                1 => Record::Checkpoint { time_ns: times[1] },
                _ => call(Action::SyncContext { context: times[2] as u32 }, times),
            };
            let (mut writer, mut payload) = (SectionWriter::default(), Vec::new());
            for section in &sections {
                section.iter().for_each(|times| writer.push(record(times)));
                writer.drain_into(3, &mut payload);
            }
            prop_assert_eq!(read(&payload), sections.iter().flatten().map(record).collect::<Vec<_>>());
        }
    }
}
