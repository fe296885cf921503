//! Hooks for Python's `Lock`, `RLock` and `SimpleQueue`, on which its other primitives are built.
//!
//! Each call of a method goes through its entry in a table, even by a method that was bound long
//! ago. The tables are searched for in the library's data: asking the interpreter would take the
//! GIL, and its main thread may be waiting for the very threads that are to be watched.

use super::sites;
use super::table::{self, Key};
use super::thread::outside_calls;
use super::waits::Watched;
use crate::ffi::c_text;
use crate::frameworks::Library;
use crate::python::api::{self, Object};
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use streamscope_format::Primitive;

/// A `PyMethodDef` has a name, a function, flags and a text.
const ENTRY_WORDS: usize = 4;
/// Before 3.13 a lock points to its semaphore from here.
const SEMAPHORE_OFFSET: usize = 16;

/// Takes the arguments of any calling convention, which are all in registers.
type Method = unsafe extern "C-unwind" fn(Object, usize, usize, usize, usize) -> Object;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Lock,
    Reentrant,
    Queue,
}

/// Each class with a method that no other table has.
const CLASSES: [(Class, &CStr); 3] = [
    (Class::Lock, c"locked_lock"),
    (Class::Reentrant, c"_release_save"),
    (Class::Queue, c"put_nowait"),
];

macro_rules! methods {
    ($($index:literal $class:ident $name:literal $hook:ident,)*) => {
        const METHODS: &[(Class, &CStr, Method)] = &[$((Class::$class, $name, $hook::<$index>)),*];
    };
}

methods! {
    0 Lock c"acquire" acquire,
    1 Lock c"acquire_lock" acquire,
    2 Lock c"__enter__" acquire,
    3 Lock c"release" release,
    4 Lock c"release_lock" release,
    5 Lock c"__exit__" release,
    6 Reentrant c"acquire" acquire,
    7 Reentrant c"__enter__" acquire,
    8 Reentrant c"_acquire_restore" acquire,
    9 Reentrant c"release" release,
    10 Reentrant c"__exit__" release,
    11 Reentrant c"_release_save" release,
    12 Queue c"get" get,
    13 Queue c"get_nowait" get,
    14 Queue c"put" put,
    15 Queue c"put_nowait" put,
}

static ORIGINALS: [AtomicUsize; METHODS.len()] = [const { AtomicUsize::new(0) }; METHODS.len()];
static FALSE: AtomicUsize = AtomicUsize::new(0);
static LOCKS_ARE_SEMAPHORES: AtomicBool = AtomicBool::new(false);
/// How many of the locks that hash alike are held. With none, an acquisition will not wait.
static HELD: [AtomicU32; 1024] = [const { AtomicU32::new(0) }; 1024];

fn held_like(key: Key) -> &'static AtomicU32 {
    &HELD[table::position_of(key) % HELD.len()]
}

fn original(index: usize) -> Method {
    // SAFETY: it was stored before its hook could be called.
    unsafe { std::mem::transmute::<usize, Method>(ORIGINALS[index].load(Relaxed)) }
}

/// # Safety
/// `object` is of the class.
unsafe fn key_of(class: Class, object: Object) -> Key {
    match class == Class::Lock && LOCKS_ARE_SEMAPHORES.load(Relaxed) {
        // SAFETY: the caller's promise.
        true => unsafe { *object.byte_add(SEMAPHORE_OFFSET).cast::<Key>() },
        false => object as Key,
    }
}

unsafe extern "C-unwind" fn acquire<const INDEX: usize>(
    lock: Object,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
) -> Object {
    let class = METHODS[INDEX].0;
    // SAFETY: the interpreter has checked the class.
    let key = unsafe { key_of(class, lock) };
    // `Condition` waits by taking a lock a second time, which another thread then releases.
    let is_signal = held_like(key).load(Relaxed) != 0
        && Some(true)
            == outside_calls(|thread| {
                let is_own = thread.watched.holds(key);
                match (is_own, class) {
                    (false, _) => thread.begin_wait(key, Primitive::Lock),
                    (true, Class::Lock) => thread.begin_wait(key, Primitive::Condition),
                    (true, _) => {}
                }
                is_own && class == Class::Lock
            });
    // SAFETY: this is the call that the interpreter meant to make.
    let result = unsafe { original(INDEX)(lock, a, b, c, d) };
    outside_calls(|thread| {
        if result.is_null() || result as usize == FALSE.load(Relaxed) {
            return thread.watched.fail(key);
        }
        thread.watched.succeed(key);
        if !is_signal {
            held_like(key).fetch_add(1, Relaxed);
            thread.watched.take(key);
        }
        thread.acquire(key, sites::stack);
    });
    result
}

unsafe extern "C-unwind" fn release<const INDEX: usize>(
    lock: Object,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
) -> Object {
    let (class, name, _) = METHODS[INDEX];
    // SAFETY: the interpreter has checked the class.
    let key = unsafe { key_of(class, lock) };
    outside_calls(|thread| {
        let _ = held_like(key).fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        if !thread.watched.give_up(key) && !Watched::take_from_holder(key) {
            // It was taken before the hooks were in place.
            thread.acquire(key, || 0);
        }
        while name == c"_release_save" && thread.watched.give_up(key) {}
        thread.release(key, || sites::of(Primitive::Lock));
    });
    // SAFETY: this is the call that the interpreter meant to make.
    unsafe { original(INDEX)(lock, a, b, c, d) }
}

unsafe extern "C-unwind" fn get<const INDEX: usize>(
    queue: Object,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
) -> Object {
    let key = queue as Key;
    outside_calls(|thread| thread.begin_wait(key, Primitive::Queue));
    // SAFETY: this is the call that the interpreter meant to make.
    let item = unsafe { original(INDEX)(queue, a, b, c, d) };
    outside_calls(|thread| {
        if item.is_null() {
            return thread.watched.fail(key);
        }
        thread.watched.succeed(key);
        thread.acquire(key, sites::stack);
    });
    item
}

unsafe extern "C-unwind" fn put<const INDEX: usize>(
    queue: Object,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
) -> Object {
    outside_calls(|thread| {
        thread.answer_abandoned(queue as Key);
        thread.release(queue as Key, || sites::of(Primitive::Queue));
    });
    // SAFETY: this is the call that the interpreter meant to make.
    unsafe { original(INDEX)(queue, a, b, c, d) }
}

/// The name in the entry at `words`, if that is one of a method of the library.
fn method_name<'l>(library: &'l Library, words: &[AtomicUsize]) -> Option<&'l CStr> {
    let [name, function, flags] = [0, 1, 2].map(|word| words[word].load(Relaxed));
    let is_entry = flags < 1 << 12 && library.holds_code(function);
    is_entry.then(|| library.text_at(name))?
}

/// Hooks the tables that the library has, and says whether `Lock`'s is among them.
pub fn hook_tables(library: &Library) -> bool {
    let (Some(api), Some(no)) = (api::get(), api::symbol(c"_Py_FalseStruct")) else {
        return false;
    };
    // SAFETY: the version is a static string.
    let version = unsafe { c_text((api.Py_GetVersion)()) };
    let minor = version
        .split('.')
        .nth(1)
        .and_then(|minor| minor.parse::<u32>().ok());
    LOCKS_ARE_SEMAPHORES.store(minor < Some(13), Relaxed);
    FALSE.store(no.as_ptr() as usize, Relaxed);
    let mut has_lock = false;
    for words in library.variables() {
        let name_at = |at: usize| method_name(library, words.get(at..at + ENTRY_WORDS)?);
        for at in 0..words.len() {
            let name = name_at(at);
            let Some(&(class, _)) = CLASSES.iter().find(|class| Some(class.1) == name) else {
                continue;
            };
            let entry = |at| Some((at, name_at(at)?));
            let before = (0..=at).rev().step_by(ENTRY_WORDS).skip(1).map_while(entry);
            let entries =
                Vec::from_iter(before.chain((at..).step_by(ENTRY_WORDS).map_while(entry)));
            for (at, name) in entries {
                if let Some(index) = METHODS.iter().position(|it| (it.0, it.1) == (class, name))
                    && ORIGINALS[index].load(Relaxed) == 0
                {
                    ORIGINALS[index].store(words[at + 1].load(Relaxed), Relaxed);
                    words[at + 1].store(
                        METHODS[index].2 as usize,
                        std::sync::atomic::Ordering::SeqCst,
                    );
                }
            }
            has_lock |= class == Class::Lock;
        }
    }
    has_lock
}
