//! Reads the records of a chunk.
//!
//! Nearly all of a file's bytes are actions that have come before. Recognising those by their
//! bytes is several times faster than decoding each.

use crate::{Api, Outcome};
use rustc_hash::FxHashMap;
use streamscope_format::{
    self as wire, Action, Chunk, DecodeError, DeviceSpan, EncodedAction, Record, Sections,
};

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

impl CallStep {
    #[inline]
    pub fn new<A>(thread: u32, call: &wire::Call<A>, action: u32) -> Self {
        Self {
            start_ns: call.start_ns,
            end_ns: call.end_ns.max(call.start_ns),
            thread,
            name: call.name,
            stack: call.stack,
            correlation: call.correlation as u32,
            action,
            outcome: Outcome(call.result.min(u32::from(Outcome::UNFINISHED.0) - 1) as u16),
            api: call.api,
            depth: call.depth,
        }
    }

    pub fn with_action(&self, action: Action) -> wire::Call {
        wire::Call {
            api: self.api,
            depth: self.depth,
            name: self.name,
            stack: self.stack,
            result: self.outcome.0.into(),
            action,
            correlation: self.correlation.into(),
            start_ns: self.start_ns,
            end_ns: self.end_ns,
        }
    }
}

/// Receives the records of a chunk, with the two commonest kinds apart.
pub trait Visitor {
    fn call(&mut self, _: CallStep) {}
    fn span(&mut self, _: DeviceSpan) {}
    fn other(&mut self, thread: u32, record: Record);
}

/// What is left of a chunk once its records have been visited.
pub struct Contents {
    /// Equal enqueues are stored once.
    pub actions: Vec<Action>,
    /// A malformed record costs the rest of its section.
    pub is_malformed: bool,
    pub has_unknown_records: bool,
}

pub fn read(chunk: &Chunk, visitor: &mut impl Visitor) -> Contents {
    let payload = chunk.decompress();
    let mut reader = ChunkReader {
        visitor,
        thread: 0,
        actions: Actions::new(),
        has_unknown_records: false,
    };
    let mut is_malformed = payload.is_err();
    for section in Sections::new(chunk.kind, payload.as_deref().unwrap_or_default()) {
        let outcome = section.and_then(|section| {
            reader.thread = section.thread;
            section.visit(&mut reader)
        });
        is_malformed |= outcome.is_err();
    }
    Contents {
        actions: reader.actions.decoded,
        is_malformed,
        has_unknown_records: reader.has_unknown_records,
    }
}

struct ChunkReader<'a, V> {
    visitor: &'a mut V,
    thread: u32,
    actions: Actions<'a>,
    has_unknown_records: bool,
}

impl<'a, V: Visitor> wire::Visitor<'a> for ChunkReader<'a, V> {
    #[inline(always)]
    fn call(&mut self, call: wire::Call<EncodedAction<'a>>) -> Result<(), DecodeError> {
        let action = self.actions.index_of(call.action)?;
        self.visitor.call(CallStep::new(self.thread, &call, action));
        Ok(())
    }

    #[inline(always)]
    fn span(&mut self, span: DeviceSpan) {
        self.visitor.span(span);
    }

    fn other(&mut self, record: Record) {
        self.visitor.other(self.thread, record);
    }

    #[inline(always)]
    fn likely_action(&self) -> &'a [u8] {
        self.actions.successors[self.actions.last_enqueue as usize].1
    }

    fn unknown(&mut self) {
        self.has_unknown_records = true;
    }
}

/// Programs loop, so an enqueue is most likely the one that followed its predecessor last time.
struct Actions<'a> {
    decoded: Vec<Action>,
    /// For each action, the enqueue that last came after it, with its bytes.
    successors: Vec<(u32, &'a [u8])>,
    enqueues: FxHashMap<&'a [u8], u32>,
    last_enqueue: u32,
}

impl<'a> Actions<'a> {
    fn new() -> Self {
        Self {
            decoded: vec![Action::None],
            successors: vec![(0, &[])],
            enqueues: FxHashMap::default(),
            last_enqueue: 0,
        }
    }

    #[inline(always)]
    fn index_of(&mut self, action: EncodedAction<'a>) -> Result<u32, DecodeError> {
        if action.is_none() {
            return Ok(0);
        }
        match self.successors[self.last_enqueue as usize] {
            (index, expected) if std::ptr::eq(expected, action.bytes) => {
                self.last_enqueue = index;
                Ok(index)
            }
            _ => self.look_up(action),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, action: EncodedAction<'a>) -> Result<u32, DecodeError> {
        let new = self.decoded.len() as u32;
        let index = self.enqueues.get(action.bytes).copied().unwrap_or(new);
        if index == new {
            self.decoded.push(action.decode()?);
            self.successors.push((0, &[]));
            if !matches!(self.decoded.last(), Some(Action::Enqueue { .. })) {
                return Ok(new);
            }
            self.enqueues.insert(action.bytes, new);
        }
        self.successors[self.last_enqueue as usize] = (index, action.bytes);
        self.last_enqueue = index;
        Ok(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use streamscope_format::{ChunkKind, ChunkWriter, Chunks, SectionWriter, Work};

    /// The index of each call's action.
    impl Visitor for Vec<u32> {
        fn call(&mut self, step: CallStep) {
            self.push(step.action);
        }

        fn other(&mut self, _: u32, _: Record) {}
    }

    fn action(choice: u32) -> Action {
        match choice % 8 {
            0 => Action::None,
            1 => Action::SyncContext { context: choice },
            small => Action::Enqueue {
                stream: 1,
                work: Work::WaitEvent {
                    event: 1 << (small % 3 * 7),
                },
            },
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_call_keeps_its_action_and_equal_enqueues_are_stored_once(choices: Vec<u32>) {
            let actions = Vec::from_iter(choices.into_iter().map(action));
            let (mut writer, mut payload) = (SectionWriter::default(), Vec::new());
            for action in actions.iter().cloned() {
                writer.push_call(&wire::Call {
                    api: Api::Driver, depth: 0, name: 1, stack: 0, result: 0, action, correlation: 1, start_ns: 2, end_ns: 3,
                });
            }
            writer.drain_into(1, &mut payload);
            let framed = ChunkWriter::new(1).unwrap().frame(ChunkKind::RECORDS, &payload).unwrap();
            let mut indexes = Vec::new();
            let stored = read(&Chunks::new(&framed).next().unwrap().unwrap(), &mut indexes).actions;
            prop_assert!(indexes.iter().map(|&index| &stored[index as usize]).eq(&actions));
            let enqueues = stored.iter().filter(|a| matches!(a, Action::Enqueue { .. }));
            prop_assert!(enqueues.count() <= 3);
        }
    }
}
