//! One thread's records within a chunk.
//!
//! ```text
//! | thread u32 | length u32 | postcard record | postcard record | …
//! ```
//!
//! The times and correlation ids of calls and device spans are stored as differences, which
//! start from zero in each section. Callers only ever see absolute values.

use crate::{Action, Call, Record, Work};

const IDLE_BYTES: usize = 64 << 10;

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

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline(never)]
fn serialize(value: &impl serde::Serialize, bytes: &mut Vec<u8>) {
    // Serialising fails only for sequences of unknown length, which no record has.
    let _ = postcard::to_io(value, bytes);
}

/// Appends numbers as postcard does, with one test for room per group.
struct Appender<'a>(&'a mut Vec<u8>);

impl Appender<'_> {
    #[inline(always)]
    fn put_bytes<const COUNT: usize>(&mut self, bytes: [u8; COUNT]) {
        self.0.extend_from_slice(&bytes);
    }

    #[inline(always)]
    fn put_varints<const COUNT: usize>(&mut self, values: [u64; COUNT]) {
        const MAX_VARINT_BYTES: usize = 10;
        self.0.reserve(COUNT * MAX_VARINT_BYTES);
        let (start, mut length) = (self.0.as_mut_ptr(), self.0.len());
        let mut put = |byte: u8| {
            // SAFETY: there is room for each value at its longest.
            unsafe { start.add(length).write(byte) };
            length += 1;
        };
        for mut value in values {
            while value >= 0x80 {
                put(value as u8 | 0x80);
                value >>= 7;
            }
            put(value as u8);
        }
        // SAFETY: all bytes up to there were just written.
        unsafe { self.0.set_len(length) };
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
        serialize(&record, &mut self.bytes);
    }

    /// Writes the bytes that [`Self::push`] would, several times faster. Every launch of a traced
    /// program takes two of these, so the common cases are spelt out.
    pub fn push_call(&mut self, call: &Call) {
        const CALL: u8 = 0;
        const NO_ACTION: u8 = 0;
        const ENQUEUE: u64 = 1;
        const KERNEL: u64 = 0;
        let mut bytes = Appender(&mut self.bytes);
        bytes.put_bytes([CALL, call.api as u8, call.depth]);
        bytes.put_varints([call.name, call.stack, call.result].map(u64::from));
        match &call.action {
            Action::None => bytes.put_bytes([NO_ACTION]),
            Action::Enqueue {
                stream,
                work: Work::Kernel(kernel),
            } => {
                bytes.put_varints([ENQUEUE, (*stream).into(), KERNEL, kernel.name.into()]);
                bytes.put_varints(kernel.grid.map(u64::from));
                bytes.put_varints(kernel.block.map(u64::from));
                bytes.put_varints([
                    kernel.dynamic_shared_bytes.into(),
                    kernel.programmatic.into(),
                    kernel.early_event,
                    kernel.pointers.len() as u64,
                ]);
                for pointer in &kernel.pointers {
                    bytes.put_varints([
                        pointer.parameter.into(),
                        pointer.embedded.into(),
                        pointer.address,
                    ]);
                }
            }
            other => serialize(other, bytes.0),
        }
        let differences = [
            call.correlation.wrapping_sub(self.previous.correlation),
            call.start_ns.wrapping_sub(self.previous.time_ns),
            call.end_ns.wrapping_sub(call.start_ns),
        ];
        bytes.put_varints(differences.map(zigzag));
        self.previous = Previous {
            time_ns: call.start_ns,
            correlation: call.correlation,
        };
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

#[derive(Debug, Clone, Copy)]
pub struct Section<'a> {
    /// A [`Record::Thread`] id, or [`Section::NO_THREAD`].
    pub thread: u32,
    /// The encoded records.
    pub bytes: &'a [u8],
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
    use crate::{Api, DeviceSpan, Kernel, Pointer, SpanKind};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// Numbers of every length.
    fn number() -> impl Strategy<Value = u64> {
        (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift)
    }

    prop_compose! {
        fn call()(n in prop::array::uniform22(number()), addresses in prop::collection::vec(number(), 0..7)) -> Call {
            let pointer = |&address: &u64| Pointer { parameter: address as u16, embedded: address % 3 == 0, address };
            let kernel = Kernel {
                name: n[0] as u32,
                grid: [n[1] as u32, n[2] as u32, n[3] as u32],
                block: [n[4] as u32, n[5] as u32, n[6] as u32],
                dynamic_shared_bytes: n[7] as u32,
                programmatic: n[8] % 2 == 0,
                early_event: n[9],
                pointers: addresses.iter().map(pointer).collect(),
            };
            let action = match n[10] % 3 {
                0 => Action::None,
                1 => Action::Enqueue { stream: n[11] as u32, work: Work::Kernel(kernel) },
                _ => Action::Enqueue { stream: n[11] as u32, work: Work::WaitEvent { event: n[12] } },
            };
            Call {
                api: if n[13] % 2 == 0 { Api::Runtime } else { Api::Driver },
                depth: n[14] as u8,
                name: n[15] as u32,
                stack: n[16] as u32,
                result: n[17] as u32,
                action,
                correlation: n[18] as i64,
                start_ns: (n[19] ^ n[20]) as i64,
                end_ns: n[21] as i64,
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_quick_way_to_write_calls_gives_the_same_bytes(calls in prop::collection::vec(call(), 1..8)) {
            let (mut quick, mut general) = (SectionWriter::default(), SectionWriter::default());
            for call in calls {
                quick.push_call(&call);
                general.push(Record::Call(call));
            }
            prop_assert_eq!(quick.bytes, general.bytes);
        }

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
