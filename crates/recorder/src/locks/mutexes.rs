//! Hooks for mutexes, read-write locks, spin locks and condition variables.

use super::channels;
use super::originals::{self, Condition, Mutex, ReadWriteLock, Time, hooks};
use super::runtime::{self, hooks_with_caller};
use super::sites;
use super::table::Key;
use super::thread::{Thread, outside_calls};
use libc::{EBUSY, EOWNERDEAD, clockid_t};
use std::ffi::c_int;
use streamscope_format::Primitive;

/// glibc keeps a mutex's kind in its fifth word, with a bit for whether processes share it.
const KIND_WORD: usize = 4;
const KIND: c_int = 3;
const IS_SHARED: c_int = 128;
const ONCE_IS_DONE: c_int = 2;

/// Readers release under a key of their own, which only writers acquire.
fn readers_of(key: Key) -> Key {
    key + 1
}

/// The mode of a read-write lock is not given at its release, so a writer holds this key too.
fn writer_of(key: Key) -> Key {
    key + 2
}

/// `attempt` does not block. Trying first keeps a lock that is free as cheap as can be.
#[inline]
fn lock(
    (key, by): (Key, Primitive),
    attempt: impl FnOnce() -> c_int,
    wait: impl FnOnce() -> c_int,
    also: impl FnOnce(&mut Thread),
) -> c_int {
    let mut result = attempt();
    if result == EBUSY {
        outside_calls(|thread| thread.begin_wait(key, by));
        result = wait();
    }
    outside_calls(|thread| {
        if result != 0 && result != EOWNERDEAD {
            return thread.watched.fail(key);
        }
        thread.watched.succeed(key);
        thread.watched.take(key);
        thread.acquire(key, sites::stack);
        also(thread);
    });
    result
}

/// A lock that was taken before the hooks were in place shows only now.
#[inline]
fn unlock(thread: &mut Thread, key: Key) {
    if !thread.watched.give_up(key) {
        thread.acquire(key, || 0);
    }
    thread.release(key, || sites::of(Primitive::Lock));
}

/// # Safety
/// The mutex is live.
#[inline]
unsafe fn kind_of(mutex: Mutex) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { mutex.cast::<c_int>().add(KIND_WORD).read_volatile() }
}

/// # Safety
/// The mutex is live.
#[inline]
unsafe fn is_shared(mutex: Mutex) -> bool {
    // SAFETY: the caller's promise.
    unsafe { kind_of(mutex) & IS_SHARED != 0 }
}

/// # Safety
/// The mutex is live.
#[inline]
unsafe fn lock_mutex(mutex: Mutex, wait: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    let (attempt, is_shared) =
        unsafe { (|| originals::pthread_mutex_trylock(mutex), is_shared(mutex)) };
    lock((mutex as Key, Primitive::Lock), attempt, wait, |thread| {
        if is_shared {
            channels::receive_through(thread, mutex as Key, Primitive::Lock);
        }
    })
}

/// # Safety
/// The lock is live.
unsafe fn lock_to_read(rw: ReadWriteLock, wait: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    let attempt = || unsafe { originals::pthread_rwlock_tryrdlock(rw) };
    lock((rw as Key, Primitive::ReadWriteLock), attempt, wait, |_| ())
}

/// # Safety
/// The lock is live.
unsafe fn lock_to_write(rw: ReadWriteLock, wait: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    let attempt = || unsafe { originals::pthread_rwlock_trywrlock(rw) };
    lock(
        (rw as Key, Primitive::ReadWriteLock),
        attempt,
        wait,
        |thread| {
            thread.watched.take(writer_of(rw as Key));
            thread.acquire(readers_of(rw as Key), sites::stack);
        },
    )
}

/// # Safety
/// The lock is live.
unsafe fn lock_spinning(spin: *mut c_int, wait: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    let attempt = || unsafe { originals::pthread_spin_trylock(spin) };
    lock((spin as Key, Primitive::Lock), attempt, wait, |_| ())
}

/// The C++ library waits for everyone, so the mutex counts only if it was seen to be taken.
///
/// # Safety
/// The mutex is live.
unsafe fn wait_on(condition: Condition, mutex: Mutex, wait: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    let (key, is_shared) = (mutex as Key, unsafe { is_shared(mutex) });
    let was_held = outside_calls(|thread| {
        let was_held = thread.watched.give_up(key);
        if was_held {
            thread.release(key, || sites::of(Primitive::Lock));
            if is_shared {
                channels::send_through(thread, key, Primitive::Lock);
            }
            thread.begin_wait_behind(condition as Key, key, Primitive::Condition);
        }
        was_held
    });
    let result = wait();
    outside_calls(|thread| {
        thread.acquire(key, sites::stack);
        if was_held == Some(true) {
            thread.watched.take(key);
            if is_shared {
                channels::receive_through(thread, key, Primitive::Lock);
            }
        }
        if result == 0 {
            thread.watched.succeed(condition as Key);
            thread.acquire(condition as Key, sites::stack);
        } else {
            thread.watched.fail(condition as Key);
        }
    });
    result
}

fn signal(condition: Condition) {
    outside_calls(|thread| {
        thread.answer_abandoned(condition as Key);
        thread.release(condition as Key, || Some((Primitive::Condition, 0)));
    });
}

/// Of mutexes, the runtime has only recursive ones.
///
/// # Safety
/// The mutex is live.
#[inline]
unsafe fn is_runtimes(mutex: Mutex, caller: usize) -> bool {
    // SAFETY: the caller's promise.
    (unsafe { kind_of(mutex) }) & KIND == libc::PTHREAD_MUTEX_RECURSIVE && runtime::is_at(caller)
}

hooks_with_caller! { LOCKS, original, caller:
    fn pthread_mutex_lock(mutex: Mutex) {
        if is_runtimes(mutex, caller) { original() } else { lock_mutex(mutex, original) }
    }

    fn pthread_mutex_trylock(mutex: Mutex) {
        if is_runtimes(mutex, caller) { original() } else { lock_mutex(mutex, || EBUSY) }
    }

    fn pthread_mutex_unlock(mutex: Mutex) {
        if !is_runtimes(mutex, caller) {
            let is_shared = is_shared(mutex);
            outside_calls(|thread| {
                unlock(thread, mutex as Key);
                if is_shared {
                    channels::send_through(thread, mutex as Key, Primitive::Lock);
                }
            });
        }
        original()
    }

    fn pthread_spin_lock(lock: *mut c_int) {
        if runtime::is_at(caller) { original() } else { lock_spinning(lock, original) }
    }

    fn pthread_spin_trylock(lock: *mut c_int) {
        if runtime::is_at(caller) { original() } else { lock_spinning(lock, || EBUSY) }
    }

    fn pthread_spin_unlock(lock: *mut c_int) {
        if !runtime::is_at(caller) {
            outside_calls(|thread| unlock(thread, lock as Key));
        }
        original()
    }

    fn pthread_rwlock_rdlock(lock: ReadWriteLock) {
        if runtime::is_at(caller) { original() } else { lock_to_read(lock, original) }
    }

    fn pthread_rwlock_tryrdlock(lock: ReadWriteLock) {
        if runtime::is_at(caller) { original() } else { lock_to_read(lock, || EBUSY) }
    }

    fn pthread_rwlock_wrlock(lock: ReadWriteLock) {
        if runtime::is_at(caller) { original() } else { lock_to_write(lock, original) }
    }

    fn pthread_rwlock_trywrlock(lock: ReadWriteLock) {
        if runtime::is_at(caller) { original() } else { lock_to_write(lock, || EBUSY) }
    }

    fn pthread_rwlock_unlock(lock: ReadWriteLock) {
        let key = lock as Key;
        if !runtime::is_at(caller) {
            outside_calls(|thread| {
                let was_writer = thread.watched.give_up(writer_of(key));
                let was_reader = thread.watched.give_up(key) && !was_writer;
                let released = if was_reader { readers_of(key) } else { key };
                thread.release(released, || sites::of(Primitive::ReadWriteLock));
            });
        }
        original()
    }
}

hooks! { TIMED_LOCKS, original:
    fn pthread_mutex_timedlock(mutex: Mutex, until: Time) -> c_int { lock_mutex(mutex, original) }
    fn pthread_mutex_clocklock(mutex: Mutex, clock: clockid_t, until: Time) -> c_int { lock_mutex(mutex, original) }
    fn pthread_rwlock_timedrdlock(lock: ReadWriteLock, until: Time) -> c_int { lock_to_read(lock, original) }
    fn pthread_rwlock_clockrdlock(lock: ReadWriteLock, clock: clockid_t, until: Time) -> c_int { lock_to_read(lock, original) }
    fn pthread_rwlock_timedwrlock(lock: ReadWriteLock, until: Time) -> c_int { lock_to_write(lock, original) }
    fn pthread_rwlock_clockwrlock(lock: ReadWriteLock, clock: clockid_t, until: Time) -> c_int { lock_to_write(lock, original) }
}

hooks! { ONCE, original:
    /// A promise is kept through this, and a future that is ready by then shows nothing.
    fn pthread_once(control: *mut c_int, routine: usize) -> c_int {
        if control.read_volatile() != ONCE_IS_DONE {
            outside_calls(channels::signal_anyone);
        }
        original()
    }
}

hooks! { CONDITIONS, original:
    fn pthread_cond_wait(condition: Condition, mutex: Mutex) -> c_int {
        wait_on(condition, mutex, original)
    }

    fn pthread_cond_timedwait(condition: Condition, mutex: Mutex, until: Time) -> c_int {
        wait_on(condition, mutex, original)
    }

    fn pthread_cond_clockwait(condition: Condition, mutex: Mutex, clock: clockid_t, until: Time) -> c_int {
        wait_on(condition, mutex, original)
    }

    fn pthread_cond_signal(condition: Condition) -> c_int {
        signal(condition);
        original()
    }

    fn pthread_cond_broadcast(condition: Condition) -> c_int {
        signal(condition);
        original()
    }
}
