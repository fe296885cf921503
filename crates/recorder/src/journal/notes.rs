//! What a thread jots down while the program waits, and how that becomes records later.
//!
//! Between two calls, a program's own work evicts ours from the caches and the branch predictor,
//! so a record costs several times as much to build there as in a batch on another thread.

use super::thread_log::ThreadLog;
use crate::window;
use streamscope_format::{Action, Api, Call, Framework, Kernel, Pointer, Record, Work};

/// A record takes several, of which the one with its time comes last.
pub enum Note {
    /// For the next `Enter`. A call without one shares that of the outermost, less the stack.
    Origin {
        correlation: i64,
        stack: u32,
        is_kept: bool,
    },
    /// What the next `Enter` attempts, or what the next `Return` has done.
    Action(Box<Action>),
    /// As `Action`, for a launch. The next four kinds fill it in.
    Kernel {
        stream: u32,
        name: u32,
        dynamic_shared_bytes: u32,
        programmatic: bool,
    },
    Grid([u32; 3]),
    Block([u32; 3]),
    EarlyEvent(u64),
    Pointer {
        parameter: u16,
        embedded: bool,
        address: u64,
    },
    Enter {
        api: Api,
        name: u32,
        time_ns: i64,
    },
    /// Ends the open call at `depth`, and any in it that never returned.
    Return {
        depth: u16,
        was_captured: bool,
        result: u32,
        time_ns: i64,
    },
    /// Of the block in the next `BlockAlloc` or `BlockFree`.
    Address(u64),
    Bytes(u64),
    BlockAlloc {
        framework: Framework,
        stack: u32,
        time_ns: i64,
    },
    BlockFree {
        stack: u32,
        time_ns: i64,
    },
    Record(Box<Record>),
}

const _: () = assert!(size_of::<Note>() == 16);

/// Where a call comes from.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub correlation: i64,
    pub stack: u32,
    pub is_kept: bool,
}

pub struct OpenCall {
    pub call: Call,
    /// It began inside the window, or something in it must be known afterwards.
    pub is_kept: bool,
}

/// What the notes so far say about the next record.
#[derive(Default)]
pub(super) struct Draft {
    origin: Option<Origin>,
    action: Option<Action>,
    address: u64,
    bytes: u64,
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
    pub(super) fn apply(&mut self, note: Note) {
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
            Note::Record(record) => self.push(*record),
        }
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
        if !is_kept && window::outlasts(&call.action) {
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
