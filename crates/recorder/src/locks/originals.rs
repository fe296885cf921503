//! The functions of the C library that the hooks stand in for.

use libc::{
    clockid_t, pid_t, pthread_attr_t, pthread_barrier_t, pthread_cond_t, pthread_mutex_t,
    pthread_rwlock_t, pthread_t, sem_t, timespec,
};
use std::ffi::{c_int, c_long, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Of any kind: plain, recursive or shared between processes.
pub type Mutex = *mut pthread_mutex_t;
/// Also what `std::shared_mutex` is.
pub type ReadWriteLock = *mut pthread_rwlock_t;
/// A condition variable.
pub type Condition = *mut pthread_cond_t;
/// Named or not.
pub type Semaphore = *mut sem_t;
/// A deadline, or the length of a sleep.
pub type Time = *const timespec;
/// What a thread runs.
pub type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

macro_rules! originals {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_upper_case_globals)]
        mod addresses {
            use std::sync::atomic::AtomicUsize;

            $(pub static $name: AtomicUsize = AtomicUsize::new(0);)*
        }

        /// Each function's name, and where its address is kept.
        pub static ALL: &[(&str, &AtomicUsize)] = &[$((stringify!($name), &addresses::$name)),*];

        $(
            /// # Safety
            /// As for the function itself, whose address has been stored.
            #[inline]
            #[allow(clippy::too_many_arguments)]
            pub unsafe fn $name($($parameter: $type),*) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                // SAFETY: the caller's promise. A cancelled thread unwinds through it.
                unsafe { std::mem::transmute::<usize, Function>(addresses::$name.load(Relaxed))($($parameter),*) }
            }
        )*
    };
}

originals! {
    fn pthread_mutex_lock(mutex: Mutex) -> c_int;
    fn pthread_mutex_trylock(mutex: Mutex) -> c_int;
    fn pthread_mutex_timedlock(mutex: Mutex, until: Time) -> c_int;
    fn pthread_mutex_clocklock(mutex: Mutex, clock: clockid_t, until: Time) -> c_int;
    fn pthread_mutex_unlock(mutex: Mutex) -> c_int;
    fn pthread_spin_lock(lock: *mut c_int) -> c_int;
    fn pthread_spin_trylock(lock: *mut c_int) -> c_int;
    fn pthread_spin_unlock(lock: *mut c_int) -> c_int;
    fn pthread_rwlock_rdlock(lock: ReadWriteLock) -> c_int;
    fn pthread_rwlock_tryrdlock(lock: ReadWriteLock) -> c_int;
    fn pthread_rwlock_timedrdlock(lock: ReadWriteLock, until: Time) -> c_int;
    fn pthread_rwlock_clockrdlock(lock: ReadWriteLock, clock: clockid_t, until: Time) -> c_int;
    fn pthread_rwlock_wrlock(lock: ReadWriteLock) -> c_int;
    fn pthread_rwlock_trywrlock(lock: ReadWriteLock) -> c_int;
    fn pthread_rwlock_timedwrlock(lock: ReadWriteLock, until: Time) -> c_int;
    fn pthread_rwlock_clockwrlock(lock: ReadWriteLock, clock: clockid_t, until: Time) -> c_int;
    fn pthread_rwlock_unlock(lock: ReadWriteLock) -> c_int;
    fn pthread_cond_wait(condition: Condition, mutex: Mutex) -> c_int;
    fn pthread_cond_timedwait(condition: Condition, mutex: Mutex, until: Time) -> c_int;
    fn pthread_cond_clockwait(condition: Condition, mutex: Mutex, clock: clockid_t, until: Time) -> c_int;
    fn pthread_cond_signal(condition: Condition) -> c_int;
    fn pthread_cond_broadcast(condition: Condition) -> c_int;
    fn pthread_barrier_wait(barrier: *mut pthread_barrier_t) -> c_int;
    fn pthread_once(control: *mut c_int, routine: usize) -> c_int;
    fn pthread_create(thread: *mut pthread_t, attributes: *const pthread_attr_t, routine: Routine, argument: *mut c_void) -> c_int;
    fn pthread_join(thread: pthread_t, result: usize) -> c_int;
    fn pthread_tryjoin_np(thread: pthread_t, result: usize) -> c_int;
    fn pthread_timedjoin_np(thread: pthread_t, result: usize, until: Time) -> c_int;
    fn sem_wait(semaphore: Semaphore) -> c_int;
    fn sem_trywait(semaphore: Semaphore) -> c_int;
    fn sem_timedwait(semaphore: Semaphore, until: Time) -> c_int;
    fn sem_clockwait(semaphore: Semaphore, clock: clockid_t, until: Time) -> c_int;
    fn sem_post(semaphore: Semaphore) -> c_int;
    fn sem_close(semaphore: Semaphore) -> c_int;
    fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long;
    fn write(descriptor: c_int, bytes: usize, count: usize) -> isize;
    fn writev(descriptor: c_int, pieces: usize, count: c_int) -> isize;
    fn send(descriptor: c_int, bytes: usize, count: usize, flags: c_int) -> isize;
    fn sendto(descriptor: c_int, bytes: usize, count: usize, flags: c_int, to: usize, length: u32) -> isize;
    fn sendmsg(descriptor: c_int, message: usize, flags: c_int) -> isize;
    fn eventfd_write(descriptor: c_int, value: u64) -> c_int;
    fn read(descriptor: c_int, bytes: usize, count: usize) -> isize;
    fn __read_chk(descriptor: c_int, bytes: usize, count: usize, room: usize) -> isize;
    fn readv(descriptor: c_int, pieces: usize, count: c_int) -> isize;
    fn recv(descriptor: c_int, bytes: usize, count: usize, flags: c_int) -> isize;
    fn __recv_chk(descriptor: c_int, bytes: usize, count: usize, room: usize, flags: c_int) -> isize;
    fn recvfrom(descriptor: c_int, bytes: usize, count: usize, flags: c_int, from: usize, length: usize) -> isize;
    fn recvmsg(descriptor: c_int, message: usize, flags: c_int) -> isize;
    fn eventfd_read(descriptor: c_int, value: usize) -> c_int;
    fn sched_yield() -> c_int;
    fn usleep(microseconds: u32) -> c_int;
    fn nanosleep(length: Time, left: usize) -> c_int;
    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: Time, left: usize) -> c_int;
    fn wait(status: usize) -> pid_t;
    fn waitpid(child: pid_t, status: usize, options: c_int) -> pid_t;
    fn wait4(child: pid_t, status: usize, options: c_int, usage: usize) -> pid_t;
}

/// Declares hooks, and lists them under the first name. Each has the signature of the function that it is
/// named after, and its body is an unsafe context in which `original()` makes the program's call.
macro_rules! hooks {
    ($list:ident, $original:ident: $($(#[$meta:meta])* fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        pub const $list: &[(&str, fn() -> usize)] = &[$((stringify!($name), || {
            $(#[$meta])*
            #[allow(unsafe_op_in_unsafe_fn)]
            unsafe extern "C-unwind" fn hook($($parameter: $type),*) -> $result {
                let $original = || originals::$name($($parameter),*);
                $body
            }
            hook as *const () as usize
        })),*];
    };
}

pub(super) use hooks;
