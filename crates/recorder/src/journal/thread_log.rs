//! One thread's records since the last chunk, and the calls that it is in.

use super::notes::{Note, Origin, outlasts};
use super::ring::Consumer;
use crate::{clock, guard};
use std::sync::{Mutex, MutexGuard, TryLockError};
use streamscope_format::{
    Action, Api, Argument, Call, Kernel, Pointer, Record, SectionWriter, Sequence, Value, Work,
};

/// The writer is woken early at this size.
pub(super) const WAKE_BYTES: usize = 1 << 20;
/// At this size the thread waits for the writer, and then drops records.
pub(super) const FULL_BYTES: usize = 4 << 20;

/// What one thread's notes have come to.
#[derive(Default)]
pub struct ThreadLog {
    /// Outermost first.
    pub open_calls: Vec<OpenCall>,
    pub last_returned: Option<Call>,
    pub(super) id: u32,
    pub(super) records: SectionWriter,
    pub(super) overflow: Option<Overflow>,
    draft: Draft,
}

pub(super) struct Overflow {
    pub since_ns: i64,
    pub dropped: u64,
}

impl ThreadLog {
    pub fn push(&mut self, record: Record) {
        self.write(|records| records.push(record));
    }

    /// `push` adds one record, unless the log has overflowed.
    pub(super) fn write(&mut self, push: impl FnOnce(&mut SectionWriter)) {
        match &mut self.overflow {
            None => push(&mut self.records),
            Some(overflow) => overflow.dropped += 1,
        }
    }

    /// Drops records from now until the writer comes.
    pub(super) fn overflow(&mut self) {
        let outermost = self.open_calls.first();
        let since_ns = outermost.map_or_else(clock::now_ns, |open| open.call.start_ns);
        self.overflow.get_or_insert(Overflow {
            since_ns,
            dropped: 0,
        });
    }
}

/// A call that has not returned.
pub struct OpenCall {
    pub call: Call,
    /// It began inside the window, or something in it must be known afterwards.
    pub is_kept: bool,
}

/// What the notes so far say about the next record.
#[derive(Default)]
struct Draft {
    origin: Option<Origin>,
    action: Option<Action>,
    address: u64,
    bytes: u64,
    sequence: Option<Sequence>,
    shapes: Option<Argument>,
    stack: u32,
}

impl Draft {
    fn fill_in(&mut self, change: impl FnOnce(&mut Kernel)) {
        if let Some(Action::Enqueue {
            work: Work::Kernel(kernel),
            ..
        }) = &mut self.action
        {
            change(kernel);
        }
    }
}

impl ThreadLog {
    fn apply(&mut self, note: Note) {
        let draft = &mut self.draft;
        match note {
            Note::Origin {
                correlation,
                stack,
                is_kept,
            } => {
                draft.origin = Some(Origin {
                    correlation,
                    stack,
                    is_kept,
                })
            }
            Note::Action(action) => draft.action = Some(*action),
            Note::Kernel {
                stream,
                name,
                dynamic_shared_bytes,
                programmatic,
            } => {
                let work = Work::Kernel(Kernel {
                    name,
                    grid: [0; 3],
                    block: [0; 3],
                    dynamic_shared_bytes,
                    programmatic,
                    early_event: 0,
                    pointers: Default::default(),
                });
                draft.action = Some(Action::Enqueue { stream, work });
            }
            Note::Grid(grid) => draft.fill_in(|kernel| kernel.grid = grid),
            Note::Block(block) => draft.fill_in(|kernel| kernel.block = block),
            Note::EarlyEvent(event) => draft.fill_in(|kernel| kernel.early_event = event),
            Note::Pointer {
                parameter,
                embedded,
                address,
            } => draft.fill_in(|kernel| {
                kernel.pointers.push(Pointer {
                    parameter,
                    embedded,
                    address,
                })
            }),
            Note::Enter { api, name, time_ns } => self.open_call(api, name, time_ns),
            Note::Return {
                depth,
                was_captured,
                result,
                time_ns,
            } => self.close_call(depth.into(), was_captured, result, time_ns),
            Note::Address(address) => draft.address = address,
            Note::Bytes(bytes) => draft.bytes = bytes,
            Note::BlockAlloc {
                framework,
                stack,
                time_ns,
            } => {
                let Draft { address, bytes, .. } = *draft;
                self.push(Record::BlockAlloc {
                    framework,
                    address,
                    bytes,
                    stack,
                    time_ns,
                });
            }
            Note::BlockFree { stack, time_ns } => {
                let address = draft.address;
                self.push(Record::BlockFree {
                    address,
                    stack,
                    time_ns,
                });
            }
            Note::Sequence {
                is_backward,
                thread,
                number,
            } => {
                let thread = thread.into();
                draft.sequence = Some(Sequence {
                    thread,
                    number,
                    is_backward,
                });
            }
            Note::SliceDetails {
                name,
                shapes,
                stack,
            } => {
                let value = Value::Json(shapes);
                draft.shapes = (shapes != 0).then_some(Argument { name, value });
                draft.stack = stack;
            }
            Note::SliceBegin {
                depth,
                kind,
                name,
                time_ns,
            } => {
                let arguments = Vec::from_iter(draft.shapes.take());
                let (stack, sequence) = (draft.stack, draft.sequence.take());
                self.push(Record::RangeBegin {
                    key: self.slice_key(depth),
                    name,
                    domain: 0,
                    time_ns,
                    kind,
                    arguments,
                    stack,
                    sequence,
                });
            }
            Note::SliceEnd { depth, time_ns } => self.push(Record::RangeEnd {
                key: self.slice_key(depth),
                time_ns,
                arguments: Vec::new(),
            }),
            Note::Record(record) => self.push(*record),
        }
    }

    /// Odd, since the keys of NVTX's ranges are even.
    fn slice_key(&self, depth: u8) -> u64 {
        (u64::from(self.id) << 8 | u64::from(depth)) << 1 | 1
    }

    fn open_call(&mut self, api: Api, name: u32, time_ns: i64) {
        let origin = self.draft.origin.take();
        let inherited = self.open_calls.first().map(|outermost| Origin {
            correlation: outermost.call.correlation,
            stack: 0,
            is_kept: outermost.is_kept,
        });
        let Origin {
            correlation,
            stack,
            is_kept,
        } = origin.or(inherited).unwrap_or_default();
        let call = Call {
            api,
            depth: self.open_calls.len() as u8,
            name,
            stack,
            result: 0,
            action: self.draft.action.take().unwrap_or(Action::None),
            correlation,
            start_ns: time_ns,
            end_ns: time_ns,
        };
        self.open_calls.push(OpenCall { call, is_kept });
    }

    fn close_call(&mut self, depth: usize, was_captured: bool, result: u32, time_ns: i64) {
        let outcome = self.draft.action.take();
        let Some(OpenCall {
            mut call,
            mut is_kept,
        }) = self.open_calls.drain(depth..).next()
        else {
            return;
        };
        (call.result, call.end_ns) = (result, time_ns);
        if result != 0 || was_captured {
            call.action = Action::None;
        } else if let Some(action) = outcome {
            call.action = action;
        }
        if !is_kept && outlasts(&call.action) {
            is_kept = true;
            self.open_calls
                .iter_mut()
                .for_each(|open| open.is_kept = true);
        }
        if is_kept {
            self.write(|records| records.push_call(&call));
        }
        self.last_returned = Some(call);
    }
}

/// A log, and the notes that are not yet in it.
pub(super) struct Backlog {
    notes: Consumer<Note>,
    pub log: ThreadLog,
}

impl Backlog {
    pub fn catch_up(&mut self) -> &mut ThreadLog {
        self.notes.drain(|note| self.log.apply(note));
        &mut self.log
    }

    pub fn is_empty(&self) -> bool {
        self.log.records.is_empty() && self.notes.is_empty()
    }
}

pub(super) struct SharedLog(Mutex<Backlog>);

impl SharedLog {
    pub fn new(id: u32, notes: Consumer<Note>) -> Self {
        let log = ThreadLog {
            id,
            ..ThreadLog::default()
        };
        Self(Mutex::new(Backlog { notes, log }))
    }

    pub fn lock(&self) -> MutexGuard<'_, Backlog> {
        guard::lock(&self.0)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, Backlog>> {
        match self.0.try_lock() {
            Ok(backlog) => Some(backlog),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}
