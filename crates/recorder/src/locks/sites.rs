//! Where a thread hands over, and whether the program means it.

use super::signals::may_be_in_handler;
use crate::per_thread::per_thread;
use crate::{python, stacks};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::ops::ControlFlow::{self, Break, Continue};
use streamscope_format::Primitive;
use streamscope_format::ownership::is_user_python;

const MOST_KNOWN: usize = 10_000;
/// The parts of Python's library that lock on behalf of their caller.
const GO_BETWEENS: [&str; 6] = [
    "/threading.py",
    "/queue.py",
    "/contextlib.py",
    "/concurrent/futures/",
    "/multiprocessing/",
    "/asyncio/",
];
/// `threading` keeps its own books in these.
const BOOKKEEPING: [&str; 7] = [
    "start",
    "_bootstrap_inner",
    "_set_tstate_lock",
    "_delete",
    "_stop",
    "_shutdown",
    "enumerate",
];

/// On whose behalf Python code uses a lock.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Purpose {
    Program,
    Library,
    /// Every thread passes the locks of logging, importing and the list of threads, and none relies
    /// on their order.
    Nobody,
}

thread_local! {
    pub static HAS_SMALL_STACK: Cell<bool> = const { Cell::new(false) };
}

per_thread! { fn with_purposes: FxHashMap<u32, Purpose> = FxHashMap::default(); }

/// Goes on to the caller of a frame that does not tell.
fn purpose_of(file: &str, function: &str) -> ControlFlow<Purpose> {
    let function = function.rsplit('.').next().unwrap_or(function);
    let is_threading = file.ends_with("/threading.py");
    if is_user_python(file) || is_threading && function == "run" {
        Break(Purpose::Program)
    } else if file.contains("/logging/")
        || file.starts_with("<frozen importlib")
        || is_threading && BOOKKEEPING.contains(&function)
    {
        Break(Purpose::Nobody)
    } else if GO_BETWEENS.iter().any(|part| file.contains(part)) {
        Continue(())
    } else {
        Break(Purpose::Library)
    }
}

pub fn stack() -> u32 {
    match HAS_SMALL_STACK.get() {
        true => 0,
        false => stacks::capture(),
    }
}

/// As [`stack`], in a function that a signal handler may call.
pub fn careful_stack() -> u32 {
    if may_be_in_handler() { 0 } else { stack() }
}

/// The site of a release.
pub fn of(by: Primitive) -> Option<(Primitive, u32)> {
    let Some(stack) = python::capture() else {
        return Some((by, stack()));
    };
    let purpose = with_purposes(|known| {
        if known.len() > MOST_KNOWN {
            known.clear();
        }
        let find = || python::search_frames(purpose_of).unwrap_or(Purpose::Program);
        *known.entry(stack).or_insert_with(find)
    });
    match purpose {
        Purpose::Program => Some((by, stack)),
        Purpose::Library => Some((Primitive::Incidental, stack)),
        Purpose::Nobody => None,
    }
}

/// As [`of`], in a function that a signal handler may call.
pub fn careful(by: Primitive) -> Option<(Primitive, u32)> {
    match may_be_in_handler() {
        true => Some((by, 0)),
        false => of(by),
    }
}

/// As [`careful`], for a release that is written at once, which a handler cannot do.
pub fn to_write(by: Primitive) -> Option<(Primitive, u32)> {
    (!may_be_in_handler()).then(|| of(by))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_the_programs_unless_a_library_uses_it_for_itself() {
        let purpose = |frames: &[(&str, &str)]| {
            let mut frames = frames.iter().map(|(file, function)| match *file {
                "app.py" => purpose_of("/home/app.py", function),
                _ => purpose_of(&format!("/usr/lib/python3.12/{file}"), function),
            });
            frames.find_map(ControlFlow::break_value).unwrap()
        };
        let (exit, user) = (("threading.py", "Condition.__exit__"), ("app.py", "main"));
        assert_eq!(
            purpose(&[exit, ("queue.py", "put"), user]),
            Purpose::Program
        );
        assert_eq!(
            purpose(&[exit, ("threading.py", "Thread.start"), user]),
            Purpose::Nobody
        );
        assert_eq!(
            purpose(&[("site-packages/tqdm/std.py", "release"), user]),
            Purpose::Library
        );
        assert_eq!(
            purpose(&[("logging/__init__.py", "release"), user]),
            Purpose::Nobody
        );
    }
}
