//! Turns a thread's Python frames into a stack of the trace, cheaply when it was seen before.

use super::backward;
use super::frames::{self, Place};
use crate::journal;
use crate::per_thread::per_thread;
use rustc_hash::FxHashMap;

const MAX_KNOWN: usize = 50_000;

#[derive(Default)]
struct Cache {
    /// The stack in which a stack calls a place.
    known: FxHashMap<(u32, Place), u32>,
    /// The last stack, outermost first, and the stack that it hung from. The next mostly begins alike.
    path: Vec<(Place, u32)>,
    root: u32,
    places: Vec<Place>,
}

per_thread! { fn with_cache: Cache = Cache::default(); }

/// None when the thread runs no Python, and works for none that does.
#[inline]
pub fn capture() -> Option<u32> {
    let interpreter = frames::interpreter()?;
    let stack = with_cache(|cache| {
        let Cache {
            known,
            path,
            root,
            places,
        } = cache;
        places.clear();
        let _reading = interpreter.read(places)?;
        let mut stack = backward::site_served_by_this_thread();
        if std::mem::replace(root, stack) != stack {
            path.clear();
        }
        let pairs = path.iter().zip(places.iter().rev());
        let shared = pairs
            .take_while(|((before, _), now)| before == *now)
            .count();
        path.truncate(shared);
        stack = path.last().map_or(stack, |&(_, stack)| stack);
        if known.len() > MAX_KNOWN {
            known.clear();
        }
        for &place in places.iter().rev().skip(shared) {
            // SAFETY: the place has just been read.
            let define = || journal::intern_stack(stack, [unsafe { interpreter.describe(place) }]);
            stack = *known.entry((stack, place)).or_insert_with(define);
            path.push((place, stack));
        }
        Some(stack)
    });
    stack.filter(|&stack| stack != 0)
}
