//! One thread's records since the last chunk, and the calls that it is in.

use super::shared::shared;
use super::writer;
use crate::clock;
use crate::per_thread::per_thread;
use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;
use streamscope_format::{Action, Call, Record, SectionWriter};

/// The writer is woken early at this size.
const WAKE_BYTES: usize = 1 << 20;
/// At this size the thread waits for the writer, and then drops records.
const FULL_BYTES: usize = 4 << 20;
const FULL_PATIENCE: Duration = Duration::from_secs(1);

pub struct OpenCall {
    pub call: Call,
    /// It began inside the window, or something in it must be known afterwards.
    pub is_kept: bool,
}

/// Only the writer ever contends for it, briefly, and a plain store unlocks it.
pub(super) type LockedLog = spin::mutex::SpinMutex<ThreadLog, Nap>;

pub(super) struct Nap;

impl spin::RelaxStrategy for Nap {
    fn relax() {
        clock::nap();
    }
}

/// What nested calls take over from the call that the program made.
#[derive(Clone, Copy)]
pub struct Outermost {
    pub correlation: i64,
    pub stack: u32,
    pub is_kept: bool,
}

#[derive(Default)]
pub struct ThreadLog {
    /// Outermost first.
    pub open_calls: Vec<OpenCall>,
    pub(super) id: u32,
    pub(super) records: SectionWriter,
    pub(super) overflow: Option<Overflow>,
}

pub(super) struct Overflow {
    pub since_ns: i64,
    pub dropped: u64,
}

impl ThreadLog {
    #[inline]
    pub fn push(&mut self, record: Record) {
        self.write(|records| records.push(record));
    }

    /// `push` adds one record, unless the log has overflowed.
    #[inline]
    pub fn write(&mut self, push: impl FnOnce(&mut SectionWriter)) {
        match &mut self.overflow {
            None => push(&mut self.records),
            Some(overflow) => overflow.dropped += 1,
        }
    }

    /// Ends the open call at this position, and forgets any in it that never returned. `salvage`
    /// may take from its action what is worth using again.
    #[inline]
    pub fn close_call(&mut self, position: usize, salvage: impl FnOnce(&mut Action)) {
        let OpenCall { call, is_kept } = &mut self.open_calls[position];
        match &mut self.overflow {
            None if *is_kept => self.records.push_call(call),
            Some(overflow) if *is_kept => overflow.dropped += 1,
            _ => {}
        }
        salvage(&mut call.action);
        self.open_calls.truncate(position);
    }
}

struct Handle {
    id: u32,
    log: Arc<LockedLog>,
    /// A copy that can be read without the lock.
    outermost: Option<Outermost>,
    has_woken_writer: bool,
}

thread_local! {
    static IS_ABANDONED: Cell<bool> = const { Cell::new(false) };
}

per_thread! { fn with_handle: Handle = register(); }

#[cold]
#[inline(never)]
fn register() -> Handle {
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
    let log = Arc::new(LockedLog::new(ThreadLog {
        id,
        ..ThreadLog::default()
    }));
    shared.logs.push(log.clone());
    Handle {
        id,
        log,
        outermost: None,
        has_woken_writer: false,
    }
}

/// After a fork, this thread is a new one, with a new log.
pub(super) fn abandon() {
    IS_ABANDONED.set(true);
}

#[inline]
fn with_own_handle<R>(body: impl FnOnce(&mut Handle) -> R) -> R {
    with_handle(|handle| {
        if IS_ABANDONED.get() {
            handle.start_afresh();
        }
        body(handle)
    })
}

/// The writer waits for `body`, which therefore must not block or call the driver.
#[inline]
pub fn with_log<R>(body: impl FnOnce(&mut ThreadLog) -> R) -> R {
    with_own_handle(|handle| {
        let mut log = handle.log.lock();
        let result = body(&mut log);
        handle.outermost = log.open_calls.first().map(|open| Outermost {
            correlation: open.call.correlation,
            stack: open.call.stack,
            is_kept: open.is_kept,
        });
        let (bytes, is_dropping) = (log.records.len(), log.overflow.is_some());
        drop(log);
        if bytes < WAKE_BYTES {
            handle.has_woken_writer = false;
        } else if !handle.has_woken_writer || (bytes >= FULL_BYTES && !is_dropping) {
            handle.relieve();
        }
        result
    })
}

#[inline]
pub fn outermost_call() -> Option<Outermost> {
    with_own_handle(|handle| handle.outermost)
}

impl Handle {
    #[cold]
    #[inline(never)]
    fn start_afresh(&mut self) {
        IS_ABANDONED.set(false);
        *self = register();
    }

    #[cold]
    #[inline(never)]
    fn relieve(&mut self) {
        self.has_woken_writer = true;
        writer::wake();
        let has_room = || self.log.lock().records.len() < FULL_BYTES;
        let patience = if writer::is_started() {
            FULL_PATIENCE
        } else {
            Duration::ZERO
        };
        if !clock::wait_until(patience, has_room) {
            let mut log = self.log.lock();
            let since_ns = log
                .open_calls
                .first()
                .map_or_else(clock::now_ns, |open| open.call.start_ns);
            log.overflow.get_or_insert(Overflow {
                since_ns,
                dropped: 0,
            });
        }
    }
}

pub fn emit(record: Record) {
    with_log(|log| log.push(record));
}

/// The calling thread's id in the trace.
pub fn thread_id() -> u32 {
    with_own_handle(|handle| handle.id)
}
