//! What one thread follows, and how locks pass that on.

use super::contact::write;
use super::knowledge::{CAPACITY, Entry, Knowledge, Source};
use super::signals;
use super::table::{self, Bucket, Key};
use super::waits::{self, Watched};
use crate::per_thread::per_thread;
use crate::{clock, guard, journal, window};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use streamscope_format::{ContactKind, Primitive};

const CACHED_LOCKS: usize = 64;
const CACHED_CHANNELS: usize = 8;
/// So many short sleeps in a row are a loop that polls.
const POLLING_NAPS: u32 = 2;

/// Says by what and where a thread hands over. It is asked only if there is news, and may say that
/// the hand-off does not count.
pub trait Site: FnOnce() -> Option<(Primitive, u32)> {}

impl<F: FnOnce() -> Option<(Primitive, u32)>> Site for F {}

/// Spares the table while neither a lock's bucket nor the thread has news.
#[derive(Clone, Copy, Default)]
struct Visit {
    key: Key,
    /// The bucket's version as of which the thread has all that the lock passes on.
    acquired: u32,
    /// The thread's version as of which the lock has all that the thread knows.
    released: u32,
}

/// A thread of the program.
pub struct Thread {
    /// Its id in the trace, once it has one.
    id: u32,
    /// When its latest call returned, or 0 if it has made none.
    active_ns: i64,
    knowledge: Knowledge,
    /// When and where it came by each entry, and which of them the trace lacks.
    acquired: [(i64, u32); CAPACITY],
    unwritten: u16,
    version: u32,
    visits: [Visit; CACHED_LOCKS],
    /// Each channel with the latest call that was passed on through it.
    sent: [(u64, i64); CACHED_CHANNELS],
    naps: u32,
    /// When it last stopped polling, if the trace lacks that.
    polled_ns: Option<i64>,
    /// Nothing was seen of it before its first call, so it may have waited for anything.
    pub is_unknown: bool,
    pub watched: Arc<Watched>,
}

per_thread! { fn with_state: Thread = Thread::new(); }

/// Does nothing inside the recorder, or in a forked child.
#[inline]
pub fn with_thread<R>(body: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    guard::shield(|| with_state(body))
}

/// For callers that are inside [`guard::shield`].
pub fn with_shielded<R>(body: impl FnOnce(&mut Thread) -> R) -> R {
    with_state(body)
}

/// As [`with_thread`], but the locks that CUDA takes in its calls are not the program's.
#[inline]
pub fn outside_calls<R>(body: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    with_thread(|thread| {
        (!thread.watched.is_in_call.load(Relaxed)).then(|| {
            thread.is_unknown = false;
            thread.stop_napping();
            body(thread)
        })
    })?
}

/// As [`outside_calls`]. `body` asks [`signals::may_be_in_handler`] before it writes a record.
#[inline]
pub fn even_in_handler(body: impl FnOnce(&mut Thread)) {
    if signals::is_safe() {
        outside_calls(body);
    }
}

fn own_key() -> Key {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as Key }
}

impl Thread {
    fn new() -> Self {
        signals::note_thread();
        Self {
            id: 0,
            active_ns: 0,
            knowledge: Knowledge::NONE,
            acquired: [(0, 0); CAPACITY],
            unwritten: 0,
            version: 0,
            visits: [Visit::default(); CACHED_LOCKS],
            sent: [(0, 0); CACHED_CHANNELS],
            naps: 0,
            polled_ns: None,
            is_unknown: true,
            watched: Watched::register(own_key()),
        }
    }

    /// Gives the thread a place in the trace.
    pub fn id(&mut self) -> u32 {
        if self.id == 0 {
            self.id = journal::thread_id();
            self.watched.id.store(self.id, Relaxed);
        }
        self.id
    }

    pub fn uses_cuda(&self) -> bool {
        self.active_ns != 0
    }

    pub fn has_news(&self) -> bool {
        self.version != 0
    }

    fn grow(&mut self) {
        self.version = self.version.wrapping_add(1).max(1);
    }

    /// The thread has done or learnt something that the trace shows.
    pub fn advance(&mut self) {
        self.id();
        self.active_ns = clock::now_ns();
        self.grow();
    }

    #[inline]
    fn visit(&mut self, key: Key) -> &mut Visit {
        let visit = &mut self.visits[table::position_of(key) % CACHED_LOCKS];
        if visit.key != key {
            *visit = Visit {
                key,
                ..Visit::default()
            };
        }
        visit
    }

    /// The thread's own entry, without its site.
    fn own_entry(&self, by: Primitive) -> Option<Entry> {
        self.uses_cuda().then_some(Entry {
            source: Source::Thread(self.id),
            as_of_ns: self.active_ns,
            by,
            released_ns: 0,
            release_stack: 0,
        })
    }

    fn add_own_entry(&self, to: &mut Knowledge, (by, release_stack): (Primitive, u32)) -> bool {
        let entry = self.own_entry(by).map(|entry| Entry {
            released_ns: clock::now_ns(),
            release_stack,
            ..entry
        });
        entry.and_then(|entry| to.add(entry)).is_some()
    }

    /// Comes before the program's own release.
    #[inline]
    pub fn release(&mut self, key: Key, site: impl Site) {
        let version = self.version;
        if std::mem::replace(&mut self.visit(key).released, version) != version {
            self.publish(key, site);
        }
    }

    #[inline(never)]
    fn publish(&mut self, key: Key, site: impl Site) {
        let (bucket, mut lacks_own) = (Bucket::of(key), false);
        bucket.with(|slots| {
            let passed_on = slots.get_or_add(key);
            lacks_own = (self.own_entry(Primitive::Lock)).is_some_and(|own| !passed_on.has(&own));
            passed_on.join(&self.knowledge, None) != 0
        });
        // Unwinding may wait for the loader, so it is done outside the bucket.
        if let Some(site) = lacks_own.then(site).flatten() {
            bucket.with(|slots| self.add_own_entry(slots.get_or_add(key), site));
        }
    }

    /// All that a thread which this one starts follows.
    pub fn bequest(&self, site: impl Site) -> Knowledge {
        let mut knowledge = self.knowledge;
        if let Some(site) = self.uses_cuda().then(site).flatten() {
            self.add_own_entry(&mut knowledge, site);
        }
        knowledge
    }

    pub fn inherit(&mut self, knowledge: &Knowledge) {
        let changed = self.knowledge.join(knowledge, None);
        self.note(changed, || 0);
    }

    /// Comes after the program's own acquisition.
    #[inline]
    pub fn acquire(&mut self, key: Key, stack: impl FnOnce() -> u32) {
        if self.visit(key).acquired != Bucket::of(key).version() {
            self.take_over(key, stack);
        }
    }

    #[inline(never)]
    fn take_over(&mut self, key: Key, stack: impl FnOnce() -> u32) {
        let (mut changed, own) = (0, Source::Thread(self.id));
        let version = Bucket::of(key).with(|slots| {
            changed = match slots.get(key) {
                Ok(passed_on) => self.knowledge.join(passed_on, Some(own)),
                Err(floor_ns) => self.raise_floor(floor_ns),
            };
            false
        });
        self.visit(key).acquired = version;
        self.note(changed, stack);
    }

    fn raise_floor(&mut self, floor_ns: i64) -> u16 {
        let is_higher = floor_ns > self.knowledge.floor_ns;
        self.knowledge.raise_floor(floor_ns);
        u16::from(is_higher) << CAPACITY
    }

    /// The thread may have waited for anything that had happened by then.
    pub fn assume_all_until(&mut self, floor_ns: i64) {
        let changed = self.raise_floor(floor_ns);
        self.note(changed, || 0);
    }

    fn note(&mut self, changed: u16, stack: impl FnOnce() -> u32) {
        if changed == 0 {
            return;
        }
        self.unwritten |= changed;
        self.grow();
        if changed != 1 << CAPACITY {
            let moment = (clock::now_ns(), stack());
            for position in (0..CAPACITY).filter(|position| changed & 1 << position != 0) {
                self.acquired[position] = moment;
            }
        }
    }

    /// The thread may be about to block.
    pub fn begin_wait(&mut self, key: Key, by: Primitive) {
        self.begin_wait_behind(key, key, by);
    }

    /// Unless the thread uses CUDA or holds a lock, no cycle passes it.
    pub fn begin_wait_behind(&mut self, key: Key, needs: Key, by: Primitive) {
        if self.uses_cuda() || self.watched.holds_other_than(key) {
            self.id();
            self.watched.begin_wait(key, needs, by);
        }
    }

    #[inline]
    pub fn answer_abandoned(&mut self, key: Key) {
        waits::answer_abandoned(key, || self.id());
    }

    pub fn sleeps(&mut self, is_short: bool) {
        match is_short {
            true => self.naps = self.naps.saturating_add(1),
            false => self.stop_napping(),
        }
    }

    #[inline]
    pub fn stop_napping(&mut self) {
        if std::mem::take(&mut self.naps) >= POLLING_NAPS {
            self.polled_ns = Some(clock::now_ns());
        }
    }

    /// Writes what the thread has come to follow since it last did.
    pub fn write_news(&mut self) {
        if self.unwritten == 0 && self.polled_ns.is_none() || !window::is_open() {
            return;
        }
        let unwritten = std::mem::take(&mut self.unwritten);
        let is_unwritten = |position: usize| unwritten & 1 << position != 0;
        let entries = self.knowledge.entries().zip(self.acquired).enumerate();
        for (_, (entry, (acquired_ns, stack))) in entries.filter(|entry| is_unwritten(entry.0)) {
            let kind = match entry.source {
                Source::Thread(thread) => ContactKind::Follows {
                    thread,
                    by: entry.by,
                    released_ns: entry.released_ns,
                    release_stack: entry.release_stack,
                    acquired_ns,
                },
                Source::Channel(channel) => ContactKind::Receives {
                    channel,
                    by: entry.by,
                    acquired_ns: entry.as_of_ns,
                },
            };
            write(stack, kind);
        }
        let floor_ns = is_unwritten(CAPACITY).then_some(self.knowledge.floor_ns);
        let of_all = [
            (Primitive::Assumed, floor_ns),
            (Primitive::Polling, self.polled_ns.take()),
        ];
        for (by, time_ns) in of_all.into_iter().filter_map(|(by, at)| Some((by, at?))) {
            let follows = ContactKind::Follows {
                thread: 0,
                by,
                released_ns: time_ns,
                release_stack: 0,
                acquired_ns: time_ns,
            };
            write(0, follows);
        }
    }

    /// A release whose takers this process may never see. Only the trace can pair them.
    pub fn send(&mut self, channel: u64, site: impl Site) {
        let of_threads = (self.knowledge.entries())
            .filter(|entry| matches!(entry.source, Source::Thread(_)))
            .fold(self.active_ns, |sum, it| sum.wrapping_add(it.as_of_ns));
        let latest = &mut self.sent[table::position_of(channel) % CACHED_CHANNELS];
        if of_threads != 0
            && std::mem::replace(latest, (channel, of_threads)) != (channel, of_threads)
            && window::is_open()
            && let Some((by, stack)) = site()
        {
            self.write_news();
            write(stack, ContactKind::Sends { channel, by });
        }
    }

    pub fn receive(&mut self, channel: u64, by: Primitive, stack: impl FnOnce() -> u32) {
        let mut heard = Knowledge::NONE;
        heard.add(Entry {
            source: Source::Channel(channel),
            as_of_ns: clock::now_ns(),
            by,
            released_ns: 0,
            release_stack: 0,
        });
        let changed = self.knowledge.join(&heard, None);
        self.note(changed, stack);
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        guard::shield(|| {
            self.release(own_key(), || Some((Primitive::Join, 0)));
            self.watched.retire();
        });
    }
}
