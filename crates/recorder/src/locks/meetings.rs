//! Hooks for semaphores, barriers, futexes, and the start and end of threads.

use super::knowledge::Knowledge;
use super::originals::{self, Routine, Semaphore, Time, hooks};
use super::table::Key;
use super::thread::{even_in_handler, outside_calls, with_thread};
use super::{channels, signals, sites};
use crate::python;
use libc::{clockid_t, pthread_attr_t, pthread_barrier_t, pthread_t};
use std::ffi::{c_int, c_long, c_void};
use streamscope_format::Primitive;

/// The words in which glibc says that processes share a semaphore or a barrier.
const SEMAPHORE_SHARED_WORD: usize = 2;
const BARRIER_SHARED_WORD: usize = 3;
/// Less is too little to unwind on.
const SMALL_STACK_BYTES: usize = 128 << 10;

/// # Safety
/// The object is live, and has that word.
unsafe fn is_shared<T>(object: *mut T, word: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { object.cast::<c_int>().add(word).read_volatile() != 0 }
}

/// # Safety
/// The semaphore is live.
unsafe fn is_taken(semaphore: Semaphore) -> bool {
    let mut value = 0;
    // SAFETY: the caller's promise.
    unsafe { libc::sem_getvalue(semaphore, &mut value) };
    value <= 0
}

/// # Safety
/// The semaphore is live.
unsafe fn take(semaphore: Semaphore, wait: impl FnOnce() -> c_int) -> c_int {
    let key = semaphore as Key;
    // SAFETY: the caller's promise.
    let (is_shared, blocks) = unsafe {
        (
            is_shared(semaphore, SEMAPHORE_SHARED_WORD),
            is_taken(semaphore),
        )
    };
    if blocks {
        outside_calls(|thread| thread.begin_wait(key, Primitive::Semaphore));
    }
    let result = wait();
    outside_calls(|thread| {
        if result != 0 {
            return thread.watched.fail(key);
        }
        thread.watched.succeed(key);
        thread.acquire(key, sites::stack);
        if is_shared {
            channels::receive_through(thread, key, Primitive::Semaphore);
        }
    });
    result
}

/// # Safety
/// The semaphore is live.
unsafe fn post(semaphore: Semaphore) {
    // SAFETY: the caller's promise.
    let (key, is_shared) = (semaphore as Key, unsafe {
        is_shared(semaphore, SEMAPHORE_SHARED_WORD)
    });
    even_in_handler(|thread| {
        thread.answer_abandoned(key);
        thread.release(key, || sites::careful(Primitive::Semaphore));
        if is_shared {
            channels::send_through(thread, key, Primitive::Semaphore);
        }
    });
}

/// The interpreter builds its own locks on semaphores. Those of the program are hooked as objects.
///
/// # Safety
/// The semaphore is live.
unsafe fn take_in_interpreter(semaphore: Semaphore, wait: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        match is_shared(semaphore, SEMAPHORE_SHARED_WORD) {
            true => take(semaphore, wait),
            false => wait(),
        }
    }
}

hooks! { SEMAPHORES, original:
    fn sem_wait(semaphore: Semaphore) -> c_int { take(semaphore, original) }
    fn sem_trywait(semaphore: Semaphore) -> c_int { take(semaphore, original) }
    fn sem_timedwait(semaphore: Semaphore, until: Time) -> c_int { take(semaphore, original) }
    fn sem_clockwait(semaphore: Semaphore, clock: clockid_t, until: Time) -> c_int { take(semaphore, original) }

    fn sem_post(semaphore: Semaphore) -> c_int {
        post(semaphore);
        original()
    }
}

hooks! { INTERPRETER_SEMAPHORES, original:
    fn sem_wait(semaphore: Semaphore) -> c_int { take_in_interpreter(semaphore, original) }
    fn sem_trywait(semaphore: Semaphore) -> c_int { take_in_interpreter(semaphore, original) }
    fn sem_timedwait(semaphore: Semaphore, until: Time) -> c_int { take_in_interpreter(semaphore, original) }
    fn sem_clockwait(semaphore: Semaphore, clock: clockid_t, until: Time) -> c_int { take_in_interpreter(semaphore, original) }

    /// Before 3.13, a thread that has left its last frame releases the lock that `join` waits for.
    fn sem_post(semaphore: Semaphore) -> c_int {
        if is_shared(semaphore, SEMAPHORE_SHARED_WORD) {
            post(semaphore);
        } else {
            outside_calls(|thread| {
                if thread.has_news() && python::capture().is_none() {
                    thread.release(semaphore as Key, || Some((Primitive::Join, 0)));
                }
            });
        }
        original()
    }
}

/// What a new thread is given in place of its argument.
struct Start {
    routine: Routine,
    argument: *mut c_void,
    knowledge: Knowledge,
    has_small_stack: bool,
}

/// Nothing in its frame needs dropping, so `pthread_exit` may unwind through it.
unsafe extern "C-unwind" fn run_thread(start: *mut c_void) -> *mut c_void {
    // SAFETY: it is the box that was made for this thread.
    let start = *unsafe { Box::from_raw(start.cast::<Start>()) };
    sites::HAS_SMALL_STACK.set(start.has_small_stack);
    with_thread(|thread| {
        thread.is_unknown = false;
        thread.inherit(&start.knowledge);
    });
    // SAFETY: this is the call that the program asked for.
    unsafe { (start.routine)(start.argument) }
}

fn join(other: pthread_t, wait: impl FnOnce() -> c_int) -> c_int {
    let key = other as Key;
    outside_calls(|thread| thread.begin_wait(key, Primitive::Join));
    let result = wait();
    outside_calls(|thread| {
        if result != 0 {
            return thread.watched.fail(key);
        }
        thread.watched.succeed(key);
        thread.acquire(key, sites::stack);
    });
    result
}

fn futex(word: usize, operation: c_int, call: impl FnOnce() -> c_long) -> c_long {
    let key = word as Key;
    match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
            even_in_handler(|thread| {
                thread.answer_abandoned(key);
                thread.release(key, || sites::careful(Primitive::Futex));
                channels::signal_anyone(thread);
            });
            call()
        }
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
            let mut is_watched = false;
            even_in_handler(|thread| {
                is_watched = thread.uses_cuda() && !signals::may_be_in_handler();
                if is_watched {
                    thread.begin_wait(key, Primitive::Futex);
                }
            });
            let result = call();
            let error = std::io::Error::last_os_error().raw_os_error();
            let has_ended = result == 0 || error == Some(libc::EAGAIN);
            even_in_handler(|thread| {
                match (is_watched, has_ended) {
                    (true, true) => thread.watched.succeed(key),
                    (true, false) => thread.watched.fail(key),
                    (false, _) => {}
                }
                if has_ended {
                    thread.acquire(key, sites::careful_stack);
                }
            });
            result
        }
        _ => call(),
    }
}

hooks! { THREADS, original:
    fn pthread_create(created: *mut pthread_t, attributes: *const pthread_attr_t, routine: Routine, argument: *mut c_void) -> c_int {
        let start = outside_calls(|thread| {
            let mut stack_bytes = SMALL_STACK_BYTES;
            if !attributes.is_null() {
                libc::pthread_attr_getstacksize(attributes, &mut stack_bytes);
            }
            Box::into_raw(Box::new(Start {
                routine,
                argument,
                knowledge: thread.bequest(|| Some((Primitive::Start, sites::stack()))),
                has_small_stack: stack_bytes < SMALL_STACK_BYTES,
            }))
        });
        let Some(start) = start else {
            return original();
        };
        let result = originals::pthread_create(created, attributes, run_thread, start.cast());
        if result != 0 {
            drop(Box::from_raw(start));
        }
        result
    }

    fn pthread_join(other: pthread_t, result: usize) -> c_int { join(other, original) }
    fn pthread_tryjoin_np(other: pthread_t, result: usize) -> c_int { join(other, original) }
    fn pthread_timedjoin_np(other: pthread_t, result: usize, until: Time) -> c_int { join(other, original) }

    fn sem_close(semaphore: Semaphore) -> c_int {
        with_thread(|_| channels::forget(semaphore as Key));
        original()
    }
}

hooks! { BARRIERS_AND_FUTEXES, original:
    fn pthread_barrier_wait(barrier: *mut pthread_barrier_t) -> c_int {
        let (key, is_shared) = (barrier as Key, is_shared(barrier, BARRIER_SHARED_WORD));
        outside_calls(|thread| {
            thread.release(key, || sites::of(Primitive::Barrier));
            if is_shared {
                channels::send_through(thread, key, Primitive::Barrier);
            }
            thread.begin_wait(key, Primitive::Barrier);
        });
        let result = original();
        outside_calls(|thread| {
            thread.watched.succeed(key);
            thread.acquire(key, sites::stack);
            if is_shared {
                channels::receive_through(thread, key, Primitive::Barrier);
            }
        });
        result
    }

    /// Its arguments are all words, which both platforms pass alike whether or not they are variadic.
    fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
        match number {
            libc::SYS_futex => futex(a, b as c_int, original),
            _ => original(),
        }
    }
}
