//! Who holds which lock, and who has waited long for one.
//!
//! A thread that waits for ever can write nothing, so the collector's thread looks on.

use super::contact::write;
use super::table::Key;
use super::{signals, sites};
use crate::{clock, guard, window};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use streamscope_format::{ContactKind, Primitive, WaitEnd};

/// A thread that takes more locks at once forgets the first.
const MOST_HELD: usize = 16;
/// A wait is written once it is this long, and again whenever it has doubled or lasted a second more.
const LONG_NS: i64 = 100_000_000;
const SECOND_NS: i64 = 1_000_000_000;
/// One that fails sooner was only a try.
const GAVE_UP_NS: i64 = 20_000_000;
/// How many acquisitions after each call get a stack. Those of a hot loop go without.
const STACKS_PER_CALL: u32 = 32;

static THREADS: Mutex<Vec<Arc<Watched>>> = Mutex::new(Vec::new());
/// A wait without a holder that a host function gave up. Whoever signals it later was awaited.
static ABANDONED: Mutex<Option<(u32, Wait)>> = Mutex::new(None);
static ABANDONED_KEY: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
struct Wait {
    key: Key,
    /// The lock without which it cannot end. For a condition variable, that is its mutex.
    needs: Key,
    by: Primitive,
    stack: u32,
    since_ns: i64,
    /// For a thread that tries again and again, or has given up: the end of its last try.
    tried_ns: Option<i64>,
    holder: (u32, u32),
    written_ns: Option<i64>,
}

/// What other threads may see of one. Only it adds to `held`.
#[derive(Default)]
pub struct Watched {
    pub id: AtomicU32,
    pub is_in_call: AtomicBool,
    pub is_in_host_function: AtomicBool,
    own_key: Key,
    /// Each lock with where it was taken. A free place has 0.
    held: [(AtomicU64, AtomicU32); MOST_HELD],
    stacks_left: AtomicU32,
    is_waiting: AtomicBool,
    wait: Mutex<Option<Wait>>,
}

impl Watched {
    pub fn register(own_key: Key) -> Arc<Self> {
        let watched = Arc::new(Self {
            own_key,
            stacks_left: STACKS_PER_CALL.into(),
            ..Self::default()
        });
        guard::lock(&THREADS).push(watched.clone());
        watched
    }

    pub fn retire(self: &Arc<Self>) {
        self.stop_trying();
        guard::lock(&THREADS).retain(|other| !Arc::ptr_eq(other, self));
    }

    /// The thread goes on with CUDA, or ends a host function.
    pub fn moves_on(&self) {
        self.stacks_left.store(STACKS_PER_CALL, Relaxed);
        self.stop_trying();
    }

    #[inline]
    fn place_of(&self, key: Key) -> Option<&(AtomicU64, AtomicU32)> {
        self.held.iter().find(|held| held.0.load(Relaxed) == key)
    }

    #[inline]
    pub fn holds(&self, key: Key) -> bool {
        self.place_of(key).is_some()
    }

    #[inline]
    pub fn take(&self, key: Key) {
        let left = self.stacks_left.load(Relaxed);
        let stack = match left {
            0 => 0,
            _ => {
                self.stacks_left.store(left - 1, Relaxed);
                sites::stack()
            }
        };
        let place = self.place_of(0).unwrap_or(&self.held[0]);
        place.0.store(key, Relaxed);
        place.1.store(stack, Relaxed);
    }

    /// Whether the thread held it.
    #[inline]
    pub fn give_up(&self, key: Key) -> bool {
        let place = self.place_of(key);
        place.inspect(|held| held.0.store(0, Relaxed)).is_some()
    }

    /// For a lock that any thread may release. Returns whether one held it.
    pub fn take_from_holder(key: Key) -> bool {
        let threads = guard::lock(&THREADS);
        let mut places = threads.iter().filter_map(|thread| thread.place_of(key));
        places.any(|(held, _)| held.compare_exchange(key, 0, Relaxed, Relaxed).is_ok())
    }

    /// Of several readers, one that is in a CUDA call is the likeliest to be stuck.
    fn holder_of(&self, key: Key) -> (u32, u32) {
        let threads = guard::lock(&THREADS);
        let holders = threads.iter().filter_map(|thread| {
            let stack = match thread.own_key == key {
                true => 0,
                false => thread.place_of(key)?.1.load(Relaxed),
            };
            let is_other = thread.own_key != self.own_key;
            is_other.then(|| {
                (
                    thread.is_in_call.load(Relaxed),
                    thread.id.load(Relaxed),
                    stack,
                )
            })
        });
        holders.max().map_or((0, 0), |(_, id, stack)| (id, stack))
    }

    fn write(&self, wait: &Wait, until_ns: i64, end: WaitEnd) {
        let is_for_mutex = wait.needs != wait.key && wait.holder.0 != 0;
        let by = if is_for_mutex {
            Primitive::Lock
        } else {
            wait.by
        };
        write_wait(self.id.load(Relaxed), &Wait { by, ..*wait }, until_ns, end);
    }

    pub fn holds_other_than(&self, key: Key) -> bool {
        (self.held.iter()).any(|held| ![0, key].contains(&held.0.load(Relaxed)))
    }

    pub fn begin_wait(&self, key: Key, needs: Key, by: Primitive) {
        let now_ns = clock::now_ns();
        if let Some(wait) = guard::lock(&self.wait).as_mut()
            && wait.key == key
            && (wait.tried_ns).is_none_or(|tried_ns| now_ns - tried_ns < LONG_NS)
        {
            wait.tried_ns = None;
            return;
        }
        self.stop_trying();
        let wait = Wait {
            key,
            needs,
            by,
            stack: sites::stack(),
            since_ns: now_ns,
            tried_ns: None,
            holder: (0, 0),
            written_ns: None,
        };
        *guard::lock(&self.wait) = Some(wait);
        self.is_waiting.store(true, Relaxed);
    }

    /// The thread has what it waited for, if it waited.
    #[inline]
    pub fn succeed(&self, key: Key) {
        if self.is_waiting.load(Relaxed) {
            self.end_wait(key);
        }
    }

    #[cold]
    fn end_wait(&self, key: Key) {
        let ended = guard::lock(&self.wait).take_if(|wait| wait.key == key);
        if let Some(wait) = ended {
            self.is_waiting.store(false, Relaxed);
            if wait.written_ns.is_some() {
                self.write(&wait, clock::now_ns(), WaitEnd::Satisfied);
            }
        }
    }

    /// A try has failed or timed out. Whether the thread tries again shows later.
    pub fn fail(&self, key: Key) {
        let since_ns = guard::lock(&self.wait).map(|wait| wait.since_ns);
        let now_ns = clock::now_ns();
        let is_long = since_ns.is_some_and(|since_ns| now_ns - since_ns >= GAVE_UP_NS);
        let holder = is_long.then(|| self.holder_of(key));
        if let Some(wait) = guard::lock(&self.wait).as_mut().filter(|it| it.key == key) {
            wait.tried_ns = Some(now_ns);
            wait.holder = holder.unwrap_or_default();
        }
    }

    fn stop_trying(&self) {
        if !self.is_waiting.swap(false, Relaxed) {
            return;
        }
        let Some(wait) = guard::lock(&self.wait).take() else {
            return;
        };
        let until_ns = wait.tried_ns.unwrap_or_else(clock::now_ns);
        let has_holder = wait.holder.0 != 0;
        if has_holder || wait.written_ns.is_some() {
            self.write(&wait, until_ns, WaitEnd::GaveUp);
        }
        if !has_holder
            && until_ns - wait.since_ns >= LONG_NS
            && self.is_in_host_function.load(Relaxed)
        {
            *guard::lock(&ABANDONED) = Some((self.id.load(Relaxed), wait));
            ABANDONED_KEY.store(wait.key, Relaxed);
        }
    }

    fn look_on(&self, now_ns: i64) {
        let is_due = |wait: &Wait| match (wait.written_ns, wait.tried_ns) {
            (_, Some(tried_ns)) if now_ns - tried_ns >= LONG_NS => false,
            (None, _) => now_ns - wait.since_ns >= LONG_NS,
            (Some(written_ns), _) => {
                now_ns - written_ns >= SECOND_NS.min(written_ns - wait.since_ns)
            }
        };
        let due = guard::lock(&self.wait).as_mut().and_then(|wait| {
            is_due(wait).then(|| {
                (wait.written_ns, wait.holder) = (Some(now_ns), self.holder_of(wait.needs));
                *wait
            })
        });
        if let Some(wait) = due {
            self.write(&wait, now_ns, WaitEnd::Pending);
        }
    }
}

fn write_wait(thread: u32, wait: &Wait, until_ns: i64, end: WaitEnd) {
    if window::is_open() {
        let kind = ContactKind::Waits {
            thread,
            by: wait.by,
            since_ns: wait.since_ns,
            until_ns,
            end,
            holder: wait.holder.0,
            holder_stack: wait.holder.1,
        };
        write(wait.stack, kind);
    }
}

/// The thread with that id signals something that has no holder.
#[inline]
pub fn answer_abandoned(key: Key, id: impl FnOnce() -> u32) {
    if ABANDONED_KEY.load(Relaxed) == key && !signals::may_be_in_handler() {
        ABANDONED_KEY.store(0, Relaxed);
        let abandoned = guard::lock(&ABANDONED).take();
        if let Some((thread, mut wait)) = abandoned {
            wait.holder = (id(), sites::stack());
            let until_ns = wait.tried_ns.unwrap_or(wait.since_ns);
            write_wait(thread, &wait, until_ns, WaitEnd::GaveUp);
        }
    }
}

/// Writes the waits that have become long.
pub fn look_on() {
    static LOOKED_NS: AtomicI64 = AtomicI64::new(0);
    let now_ns = clock::now_ns();
    if now_ns - LOOKED_NS.load(Relaxed) < LONG_NS / 4 {
        return;
    }
    LOOKED_NS.store(now_ns, Relaxed);
    let is_waiting = |thread: &&Arc<Watched>| thread.is_waiting.load(Relaxed);
    let waiting = Vec::from_iter(guard::lock(&THREADS).iter().filter(is_waiting).cloned());
    waiting.iter().for_each(|thread| thread.look_on(now_ns));
}
