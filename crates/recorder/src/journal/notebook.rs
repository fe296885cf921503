//! A thread's own end of its log: a queue of notes, which takes no lock.
//!
//! The encoder's thread works through them. If it falls behind, the thread does so itself.

use super::notes::{Note, Origin, outlasts};
use super::ring::{Producer, ring};
use super::shared::{is_started, shared};
use super::thread_log::{FULL_BYTES, SharedLog, ThreadLog, WAKE_BYTES};
use super::{encoder, writer};
use crate::clock;
use crate::per_thread::per_thread;
use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;
use streamscope_format::{Action, Api, Record};

/// Each of the first threads has room for some milliseconds of launches. More would cost too much
/// memory, so the others mostly encode for themselves.
const ROOMY_THREADS: usize = 32;
const ROOMY_NOTES: usize = 16 << 10;
const FEW_NOTES: usize = 256;
/// Waking the encoder is a system call.
const NOTES_PER_WAKE: usize = 4 << 10;
const FULL_PATIENCE: Duration = Duration::from_secs(1);

/// Where one thread jots its notes, and which calls it is in.
pub struct Notebook {
    notes: Producer<Note>,
    /// The names of the calls that the thread is in, outermost first.
    open_names: Vec<u32>,
    outermost: Origin,
    id: u32,
    log: Arc<SharedLog>,
}

thread_local! {
    static IS_ABANDONED: Cell<bool> = const { Cell::new(false) };
    static HAS_NOTEBOOK: Cell<bool> = const { Cell::new(false) };
}

per_thread! { fn with_any_notebook: Notebook = Notebook::register(); }

/// After a fork, this thread is a new one, with a new log.
pub(super) fn abandon() {
    IS_ABANDONED.set(true);
}

/// `body` must not call the driver, whose callbacks may want the notebook too.
#[inline(always)]
pub fn with_notebook<R>(body: impl FnOnce(&mut Notebook) -> R) -> R {
    with_any_notebook(|notebook| {
        if IS_ABANDONED.get() {
            notebook.start_afresh();
        }
        body(notebook)
    })
}

impl Notebook {
    #[cold]
    #[inline(never)]
    fn register() -> Self {
        HAS_NOTEBOOK.set(true);
        let (mut name, mut shared) = ([0u8; 16], shared());
        // SAFETY: the kernel writes at most 16 bytes of name.
        let os_id = unsafe {
            libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
            libc::gettid() as u32
        };
        let name = std::ffi::CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        shared.last_thread += 1;
        let id = shared.last_thread;
        shared.definitions.push(Record::Thread { id, os_id, name });
        let is_roomy = shared.logs.len() < ROOMY_THREADS;
        let notebook = Self::new(id, if is_roomy { ROOMY_NOTES } else { FEW_NOTES });
        shared.logs.push(notebook.log.clone());
        notebook
    }

    fn new(id: u32, room: usize) -> Self {
        let (mut producer, consumer) = ring(room);
        producer.claim(NOTES_PER_WAKE);
        Self {
            notes: producer,
            open_names: Vec::new(),
            outermost: Origin::default(),
            id,
            log: Arc::new(SharedLog::new(id, consumer)),
        }
    }

    #[cold]
    #[inline(never)]
    fn start_afresh(&mut self) {
        IS_ABANDONED.set(false);
        *self = Self::register();
    }

    #[inline(always)]
    pub fn jot(&mut self, note: Note) {
        if !self.notes.has_claim() {
            self.make_room();
        }
        // SAFETY: a claim cannot fail once the thread has emptied its own queue.
        unsafe { self.notes.push(note) };
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self) {
        if self.notes.claim(NOTES_PER_WAKE) {
            encoder::wake();
        } else {
            self.with_log(|_| ());
            self.notes.claim(NOTES_PER_WAKE);
        }
    }

    #[inline]
    pub fn outermost_call(&self) -> Option<Origin> {
        (!self.open_names.is_empty()).then_some(self.outermost)
    }

    fn act(&mut self, action: Action) {
        // So that the device spans of the calls still to come in this one are wanted.
        self.outermost.is_kept |= outlasts(&action);
        self.jot(Note::Action(Box::new(action)));
    }

    #[inline(always)]
    pub fn enter(&mut self, api: Api, name: u32, origin: Origin, time_ns: i64) {
        let is_outermost = self.open_names.is_empty();
        if is_outermost {
            self.outermost = origin;
        }
        if is_outermost || origin.correlation != self.outermost.correlation {
            let Origin {
                correlation,
                stack,
                is_kept,
            } = origin;
            self.jot(Note::Origin {
                correlation,
                stack,
                is_kept,
            });
        }
        self.open_names.push(name);
        self.jot(Note::Enter { api, name, time_ns });
    }

    #[inline(always)]
    pub fn leave(&mut self, name: u32, result: u32, was_captured: bool, time_ns: i64) {
        // We attach inside the program's first call, and so see exits that end nothing.
        let position = self.open_names.iter().rposition(|&open| open == name);
        let depth = position.unwrap_or(self.open_names.len());
        self.open_names.truncate(depth);
        self.jot(Note::Return {
            depth: depth as u16,
            was_captured,
            result,
            time_ns,
        });
    }

    fn with_log<R>(&mut self, body: impl FnOnce(&mut ThreadLog) -> R) -> R {
        let mut backlog = self.log.lock();
        let bytes_before = backlog.log.records.len();
        let log = backlog.catch_up();
        let result = body(log);
        let (bytes, is_dropping) = (log.records.len(), log.overflow.is_some());
        drop(backlog);
        if bytes >= FULL_BYTES && !is_dropping {
            self.await_writer();
        } else if bytes >= WAKE_BYTES && bytes_before < WAKE_BYTES {
            writer::wake();
        }
        result
    }

    #[cold]
    fn await_writer(&self) {
        writer::wake();
        let patience = if is_started() {
            FULL_PATIENCE
        } else {
            Duration::ZERO
        };
        if !clock::wait_until(patience, || self.log.lock().log.records.len() < FULL_BYTES) {
            self.log.lock().log.overflow();
        }
    }
}

/// The log with all of this thread's notes in it. The writer waits for `body`, which therefore
/// must not block or call the driver.
pub fn with_log<R>(body: impl FnOnce(&mut ThreadLog) -> R) -> R {
    with_notebook(|notebook| notebook.with_log(body))
}

/// Gives the next call to be entered or left its action.
#[inline(never)]
pub fn act(action: Action) {
    with_notebook(|notebook| notebook.act(action));
}

pub fn emit(record: Record) {
    with_log(|log| log.push(record));
}

/// As [`emit`], for a small record that a program may make as often as calls.
pub fn emit_later(record: Record) {
    with_notebook(|notebook| notebook.jot(Note::Record(Box::new(record))));
}

#[inline]
pub fn outermost_call() -> Option<Origin> {
    with_notebook(|notebook| notebook.outermost_call())
}

/// Unlike [`outermost_call`], it allocates nothing on a thread that has never called CUDA.
pub fn is_in_call() -> bool {
    HAS_NOTEBOOK.get() && outermost_call().is_some()
}

/// The calling thread's id in the trace.
pub fn thread_id() -> u32 {
    with_notebook(|notebook| notebook.id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use streamscope_format::{Call, ChunkKind, Sections};

    #[derive(Debug, Clone)]
    enum Step {
        Enter {
            name: u32,
            correlation: i64,
            acts: bool,
        },
        Leave {
            name: u32,
            result: u32,
            acts: bool,
            was_captured: bool,
        },
        Encode,
    }

    fn step() -> impl Strategy<Value = Step> {
        let enter = |(name, correlation, acts)| Step::Enter {
            name,
            correlation,
            acts,
        };
        let leave = |(name, result, acts, captured): (_, u32, _, u8)| Step::Leave {
            name,
            result: result / 3,
            acts,
            was_captured: captured == 0,
        };
        prop_oneof![
            (0..3u32, 0..3i64, any::<bool>()).prop_map(enter),
            (0..3u32, 0..4u32, any::<bool>(), 0..4u8).prop_map(leave),
            Just(Step::Encode),
        ]
    }

    fn action_at(time_ns: i64) -> Action {
        Action::DestroyEvent {
            event: time_ns as u64,
        }
    }

    fn stack_at(time_ns: i64, depth: usize) -> u32 {
        if depth == 0 { time_ns as u32 } else { 0 }
    }

    /// Builds each record at once, with no notes.
    fn expected(steps: &[Step]) -> Vec<Record> {
        let (mut open, mut records) = (Vec::<Call>::new(), Vec::new());
        for (time_ns, step) in (1..).zip(steps) {
            match *step {
                Step::Enter {
                    name,
                    correlation,
                    acts,
                } => open.push(Call {
                    api: Api::Driver,
                    depth: open.len() as u8,
                    name,
                    stack: stack_at(time_ns, open.len()),
                    result: 0,
                    action: if acts {
                        action_at(time_ns)
                    } else {
                        Action::None
                    },
                    correlation,
                    start_ns: time_ns,
                    end_ns: 0,
                }),
                Step::Leave {
                    name,
                    result,
                    acts,
                    was_captured,
                } => {
                    if let Some(depth) = open.iter().rposition(|call| call.name == name) {
                        let call = open.split_off(depth).remove(0);
                        let action = match acts {
                            _ if result != 0 || was_captured => Action::None,
                            true => action_at(time_ns),
                            false => call.action,
                        };
                        records.push(Record::Call(Call {
                            result,
                            action,
                            end_ns: time_ns,
                            ..call
                        }));
                    }
                }
                Step::Encode => {}
            }
        }
        records
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_records_do_not_depend_on_who_encodes_when(steps in prop::collection::vec(step(), 0..60), room in 1..20usize) {
            let mut notebook = Notebook::new(1, room);
            for (time_ns, step) in (1..).zip(&steps) {
                if let Step::Enter { acts: true, .. } | Step::Leave { acts: true, .. } = step {
                    notebook.act(action_at(time_ns));
                }
                match *step {
                    Step::Enter { name, correlation, .. } => {
                        let stack = stack_at(time_ns, notebook.open_names.len());
                        notebook.enter(Api::Driver, name, Origin { correlation, stack, is_kept: true }, time_ns);
                    }
                    Step::Leave { name, result, was_captured, .. } => notebook.leave(name, result, was_captured, time_ns),
                    Step::Encode => _ = notebook.log.lock().catch_up(),
                }
            }
            let mut payload = Vec::new();
            notebook.with_log(|log| log.records.drain_into(1, &mut payload));
            let records = Sections::new(ChunkKind::RECORDS, &payload).flat_map(|section| section.unwrap().records());
            prop_assert_eq!(records.map(Result::unwrap).collect::<Vec<_>>(), expected(&steps));
        }
    }
}
