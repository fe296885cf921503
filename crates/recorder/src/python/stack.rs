//! Turns a thread's Python frames into a stack of the trace, cheaply when it was seen before.

use super::backward;
use super::frames::{self, Interpreter, Place};
use super::shutdown::Reading;
use crate::journal;
use crate::per_thread::per_thread;
use rustc_hash::FxHashMap;
use std::ops::ControlFlow;

const MAX_KNOWN: usize = 50_000;

#[derive(Default)]
struct Cache {
    /// By a hash of all its places and the stack that it hangs from.
    whole: FxHashMap<u64, u32>,
    /// The stack in which a stack calls a place.
    steps: FxHashMap<(u32, Place), u32>,
}

per_thread! { fn with_cache: Cache = Cache::default(); }

/// None when the thread runs no Python, and works for none that does.
#[inline]
pub fn capture() -> Option<u32> {
    let stack = capture_in(frames::interpreter()?);
    (stack != 0).then_some(stack)
}

#[inline(never)]
fn capture_in(interpreter: &Interpreter) -> u32 {
    let Some(reading) = interpreter.begin_reading() else {
        return 0;
    };
    let root = backward::site_served_by_this_thread();
    let mut hash = u64::from(root);
    interpreter.for_each_place(&reading, |place| hash = place.mix_into(hash));
    if hash == u64::from(root) {
        return root;
    }
    with_cache(|cache| match cache.whole.get(&hash) {
        Some(&stack) => stack,
        None => cache.learn(interpreter, &reading, root, hash),
    })
}

impl Cache {
    #[cold]
    #[inline(never)]
    fn learn(&mut self, interpreter: &Interpreter, reading: &Reading, root: u32, hash: u64) -> u32 {
        if self.steps.len().max(self.whole.len()) > MAX_KNOWN {
            *self = Self::default();
        }
        let mut places = Vec::new();
        interpreter.for_each_place(reading, |place| places.push(place));
        let stack = places.into_iter().rfold(root, |stack, place| {
            // SAFETY: the place has just been read.
            let define = || journal::intern_stack(stack, [unsafe { interpreter.describe(place) }]);
            *self.steps.entry((stack, place)).or_insert_with(define)
        });
        self.whole.insert(hash, stack);
        stack
    }
}

/// Shows this thread's frames to `judge` by file and function, innermost first, until it breaks.
pub fn search_frames<T>(judge: impl Fn(&str, &str) -> ControlFlow<T>) -> Option<T> {
    let interpreter = frames::interpreter()?;
    let (reading, mut found) = (interpreter.begin_reading()?, None);
    interpreter.for_each_place(&reading, |place| {
        if found.is_none() {
            // SAFETY: the place has just been read.
            let (file, function) = unsafe { interpreter.names_of(place) };
            found = judge(&file, &function).break_value();
        }
    });
    found
}
