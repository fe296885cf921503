//! One thread's records since the last chunk, and the calls that it is in.

use super::shared::shared;
use super::writer;
use crate::per_thread::per_thread;
use crate::{clock, guard};
use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use streamscope_format::{Call, Record, SectionWriter};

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
        match &mut self.overflow {
            None => self.records.push(record),
            Some(overflow) => overflow.dropped += 1,
        }
    }
}

struct Handle {
    id: u32,
    log: Arc<Mutex<ThreadLog>>,
    has_woken_writer: bool,
}

thread_local! {
    static IS_ABANDONED: Cell<bool> = const { Cell::new(false) };
}

per_thread! { fn with_handle: Handle = register(); }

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
    let log = Arc::new(Mutex::new(ThreadLog {
        id,
        ..ThreadLog::default()
    }));
    shared.logs.push(log.clone());
    Handle {
        id,
        log,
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
        if IS_ABANDONED.replace(false) {
            *handle = register();
        }
        body(handle)
    })
}

/// The writer waits for `body`, which therefore must not block or call the driver.
#[inline]
pub fn with_log<R>(body: impl FnOnce(&mut ThreadLog) -> R) -> R {
    with_own_handle(|handle| {
        let mut log = guard::lock(&handle.log);
        let result = body(&mut log);
        let needs_writer = log.records.len() >= WAKE_BYTES && log.overflow.is_none();
        drop(log);
        if needs_writer {
            handle.relieve();
        }
        handle.has_woken_writer = needs_writer;
        result
    })
}

impl Handle {
    #[cold]
    fn relieve(&self) {
        if !self.has_woken_writer {
            writer::wake();
        }
        let has_room = || guard::lock(&self.log).records.len() < FULL_BYTES;
        let patience = if writer::is_started() {
            FULL_PATIENCE
        } else {
            Duration::ZERO
        };
        if !clock::wait_until(patience, has_room) {
            let mut log = guard::lock(&self.log);
            let since_ns = log
                .open_calls
                .first()
                .map_or_else(clock::now_ns, |open| open.call.start_ns);
            log.overflow = Some(Overflow {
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
