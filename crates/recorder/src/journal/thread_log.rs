//! One thread's records since the last chunk, and the calls that it is in.

use super::notes::{Draft, Note, OpenCall};
use super::ring::Consumer;
use crate::{clock, guard};
use std::sync::{Mutex, MutexGuard, TryLockError};
use streamscope_format::{Call, Record, SectionWriter};

/// The writer is woken early at this size.
pub(super) const WAKE_BYTES: usize = 1 << 20;
/// At this size the thread waits for the writer, and then drops records.
pub(super) const FULL_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct ThreadLog {
    /// Outermost first.
    pub open_calls: Vec<OpenCall>,
    pub last_returned: Option<Call>,
    pub(super) id: u32,
    pub(super) records: SectionWriter,
    pub(super) overflow: Option<Overflow>,
    pub(super) draft: Draft,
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
