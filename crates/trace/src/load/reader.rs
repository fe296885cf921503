//! Reads the records of a chunk.
//!
//! Nearly all records are calls and device spans, and nearly all of their bytes are actions that
//! have come before. Reading those two by hand, and recognising an action by its bytes, is several
//! times faster than building a [`Record`] for each. A test holds this to the format's own reader.

use crate::{Api, Outcome};
use rustc_hash::FxHashMap;
use streamscope_format::{Action, Chunk, DeviceSpan, Record, Sections, SpanKind};

// The positions of variants in their enums.
const CALL: u64 = 0;
const DEVICE_SPAN: u64 = 1;
const NO_ACTION: u8 = 0;

/// A call with its action set aside. Ids and times are still those of the file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CallStep {
    pub start_ns: i64,
    pub end_ns: i64,
    pub thread: u32,
    pub name: u32,
    pub stack: u32,
    pub correlation: u32,
    /// An index into the chunk's actions, where 0 is no action.
    pub action: u32,
    pub outcome: Outcome,
    pub api: Api,
    pub depth: u8,
}

pub trait Visitor {
    fn call(&mut self, _: CallStep) {}
    fn span(&mut self, _: DeviceSpan) {}
    fn other(&mut self, thread: u32, record: Record);
}

pub struct Contents {
    /// Equal enqueues are stored once.
    pub actions: Vec<Action>,
    /// A malformed record costs the rest of its section.
    pub is_malformed: bool,
}

pub fn read(chunk: &Chunk, visitor: &mut impl Visitor) -> Contents {
    let payload = chunk.decompress();
    let mut actions = Actions::new();
    let mut is_malformed = payload.is_err();
    for section in Sections(payload.as_deref().unwrap_or_default()) {
        let outcome = section.ok().and_then(|section| {
            read_section(section.thread, Bytes(section.bytes), &mut actions, visitor)
        });
        is_malformed |= outcome.is_none();
    }
    Contents {
        actions: actions.decoded,
        is_malformed,
    }
}

fn read_section<'a>(
    thread: u32,
    mut bytes: Bytes<'a>,
    actions: &mut Actions<'a>,
    visitor: &mut impl Visitor,
) -> Option<()> {
    let mut latest = Timed::default();
    while !bytes.0.is_empty() {
        let mut whole = bytes;
        match bytes.unsigned()? {
            CALL => {
                let api = *[Api::Runtime, Api::Driver].get(usize::from(bytes.byte()?))?;
                let (depth, name, stack) = (bytes.byte()?, bytes.id()?, bytes.id()?);
                let result = bytes.id()?.min(u32::from(Outcome::UNFINISHED.0) - 1);
                let action = actions.read(&mut bytes)?;
                latest = bytes.timed_after(latest)?;
                visitor.call(CallStep {
                    start_ns: latest.start_ns,
                    end_ns: latest.end_ns.max(latest.start_ns),
                    thread,
                    name,
                    stack,
                    correlation: latest.correlation as u32,
                    action,
                    outcome: Outcome(result as u16),
                    api,
                    depth,
                });
            }
            DEVICE_SPAN => {
                let kinds = [SpanKind::Kernel, SpanKind::Copy, SpanKind::Memset];
                let (kind, node) = (*kinds.get(usize::from(bytes.byte()?))?, bytes.unsigned()?);
                latest = bytes.timed_after(latest)?;
                visitor.span(DeviceSpan {
                    kind,
                    node,
                    correlation: latest.correlation,
                    start_ns: latest.start_ns,
                    end_ns: latest.end_ns,
                });
            }
            _ => {
                let record;
                (record, whole.0) = postcard::take_from_bytes(whole.0).ok()?;
                bytes = whole;
                visitor.other(thread, record);
            }
        }
    }
    Some(())
}

/// The last three fields of a call or a span.
#[derive(Default, Clone, Copy)]
struct Timed {
    correlation: i64,
    start_ns: i64,
    end_ns: i64,
}

#[derive(Clone, Copy)]
struct Bytes<'a>(&'a [u8]);

impl Bytes<'_> {
    #[inline(always)]
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// Seven bits to a byte, the lowest first.
    #[inline(always)]
    fn unsigned(&mut self) -> Option<u64> {
        let (mut value, mut shift) = (0, 0);
        while shift < u64::BITS {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
            shift += 7;
        }
        None
    }

    #[inline(always)]
    fn id(&mut self) -> Option<u32> {
        self.unsigned()?.try_into().ok()
    }

    /// The sign is in the lowest bit.
    #[inline(always)]
    fn signed(&mut self) -> Option<i64> {
        let value = self.unsigned()?;
        Some((value >> 1) as i64 ^ -((value & 1) as i64))
    }

    #[inline(always)]
    fn timed_after(&mut self, previous: Timed) -> Option<Timed> {
        let correlation = previous.correlation.wrapping_add(self.signed()?);
        let start_ns = previous.start_ns.wrapping_add(self.signed()?);
        Some(Timed {
            correlation,
            start_ns,
            end_ns: start_ns.wrapping_add(self.signed()?),
        })
    }
}

/// Programs loop, so an enqueue is most likely the one that followed its predecessor last time.
struct Actions<'a> {
    decoded: Vec<Action>,
    /// For each action, the enqueue that last came after it, with its bytes.
    successors: Vec<Option<(u32, &'a [u8])>>,
    by_bytes: FxHashMap<&'a [u8], u32>,
    last_enqueue: u32,
}

impl<'a> Actions<'a> {
    fn new() -> Self {
        Self {
            decoded: vec![Action::None],
            successors: vec![None],
            by_bytes: FxHashMap::default(),
            last_enqueue: 0,
        }
    }

    #[inline(always)]
    fn read(&mut self, bytes: &mut Bytes<'a>) -> Option<u32> {
        if let [NO_ACTION, rest @ ..] = bytes.0 {
            bytes.0 = rest;
            return Some(0);
        }
        // No action's bytes are the start of another's.
        if let Some((index, expected)) = self.successors[self.last_enqueue as usize]
            && let Some(rest) = bytes.0.strip_prefix(expected)
        {
            (self.last_enqueue, bytes.0) = (index, rest);
            return Some(index);
        }
        let index;
        (index, bytes.0) = self.decode(bytes.0)?;
        Some(index)
    }

    #[inline(never)]
    fn decode(&mut self, bytes: &'a [u8]) -> Option<(u32, &'a [u8])> {
        let (action, rest) = postcard::take_from_bytes(bytes).ok()?;
        let (own, new) = (
            &bytes[..bytes.len() - rest.len()],
            self.decoded.len() as u32,
        );
        let mut index = new;
        if matches!(action, Action::Enqueue { .. }) {
            index = *self.by_bytes.entry(own).or_insert(new);
            self.successors[self.last_enqueue as usize] = Some((index, own));
            self.last_enqueue = index;
        }
        if index == new {
            self.decoded.push(action);
            self.successors.push(None);
        }
        Some((index, rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use streamscope_format::{self as wire, ChunkKind, ChunkWriter, Chunks, SectionWriter, Work};

    /// Each record, with the index of its action if it is a call.
    impl Visitor for Vec<(Record, u32)> {
        fn call(&mut self, step: CallStep) {
            let call = wire::Call {
                api: if step.api == Api::Runtime {
                    wire::Api::Runtime
                } else {
                    wire::Api::Driver
                },
                depth: step.depth,
                name: step.name,
                stack: step.stack,
                result: step.outcome.0.into(),
                action: Action::None,
                correlation: step.correlation.into(),
                start_ns: step.start_ns,
                end_ns: step.end_ns,
            };
            self.push((Record::Call(call), step.action));
        }

        fn span(&mut self, span: DeviceSpan) {
            self.push((Record::DeviceSpan(span), 0));
        }

        fn other(&mut self, _: u32, record: Record) {
            self.push((record, 0));
        }
    }

    fn record((choice, [a, b, c], [x, y]): (u8, [u32; 3], [i64; 2])) -> Record {
        let (start_ns, end_ns) = (x.min(y), x.max(y));
        let action = match choice % 8 {
            0 => Action::None,
            1 => Action::SyncContext { context: a },
            2..6 => Action::Enqueue {
                stream: 1,
                work: Work::WaitEvent {
                    event: 1 << (a % 3 * 7),
                },
            },
            6 => return Record::Checkpoint { time_ns: x },
            _ => {
                let kind = [SpanKind::Kernel, SpanKind::Copy, SpanKind::Memset][a as usize % 3];
                let (node, correlation) = (y as u64, c.into());
                return Record::DeviceSpan(DeviceSpan {
                    kind,
                    node,
                    correlation,
                    start_ns,
                    end_ns,
                });
            }
        };
        Record::Call(wire::Call {
            api: [wire::Api::Runtime, wire::Api::Driver][b as usize % 2],
            depth: choice,
            name: a,
            stack: b,
            result: c % 1000,
            action,
            correlation: c.into(),
            start_ns,
            end_ns,
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_reads_what_the_format_writes(seeds: [Vec<(u8, [u32; 3], [i64; 2])>; 2]) {
            let sections = seeds.map(|seeds| Vec::from_iter(seeds.into_iter().map(record)));
            let (mut writer, mut payload) = (SectionWriter::default(), Vec::new());
            for section in &sections {
                section.iter().for_each(|record| writer.push(record.clone()));
                writer.drain_into(1, &mut payload);
            }
            let framed = ChunkWriter::new(1).unwrap().frame(ChunkKind::RECORDS, &payload).unwrap();
            let mut visited = Vec::new();
            let contents = read(&Chunks::new(&framed).next().unwrap().unwrap(), &mut visited);
            let records = visited.into_iter().map(|(mut record, action)| {
                if let Record::Call(call) = &mut record {
                    call.action = contents.actions[action as usize].clone();
                }
                record
            });
            prop_assert_eq!(records.collect::<Vec<_>>(), sections.concat());
            prop_assert!(!contents.is_malformed);
        }
    }
}
