//! Ranges and marks.
//!
//! A range that begins outside the window is held back, and written with its true start once
//! anything inside the window is recorded. One that ends before that is never written.

use super::message::Label;
use crate::config::config;
use crate::per_thread::per_thread;
use crate::{clock, guard, journal, window};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use streamscope_format::{Argument, Record, SliceKind};

/// Bounds the memory of a program that never ends its ranges.
const MAX_OPEN: usize = 100_000;

/// What a push or pop returns when it fails.
pub const NO_LEVEL: c_int = -1;

struct Range {
    key: u64,
    label: Label,
    domain: u32,
    kind: SliceKind,
    stack: u32,
    start_ns: i64,
    arguments: Vec<Argument>,
    /// While it is held back, the value of [`CATCH_UPS`] at its start.
    held_since: Option<u64>,
}

/// Ranges that any thread may end, by key.
static STARTED: Mutex<BTreeMap<u64, Range>> = Mutex::new(BTreeMap::new());
static IS_ANY_HELD: AtomicBool = AtomicBool::new(false);
/// Tells a thread that slept through a whole window that there was one.
static CATCH_UPS: AtomicU64 = AtomicU64::new(0);

/// A thread's pushed ranges by domain, outermost first.
#[derive(Default)]
struct Pushed(BTreeMap<u32, Vec<Range>>);

per_thread! { fn with_pushed: Pushed = Pushed::default(); }

thread_local! {
    static HOLDS_PUSHED: Cell<bool> = const { Cell::new(false) };
}

impl Range {
    fn new(domain: u32, label: Label, arguments: Vec<Argument>) -> Self {
        static LAST_KEY: AtomicU64 = AtomicU64::new(0);
        Self {
            // The odd ones are for the slices that nest on a thread.
            key: LAST_KEY.fetch_add(2, Relaxed) + 2,
            label,
            domain,
            kind: SliceKind::Range,
            stack: 0,
            start_ns: 0,
            arguments,
            held_since: None,
        }
    }

    fn begin(mut self) -> Self {
        switch_window(self.label, true);
        let is_recording = is_recording();
        self.start_ns = clock::now_ns();
        self.held_since = Some(CATCH_UPS.load(Relaxed));
        if is_recording {
            self.release();
        } else {
            IS_ANY_HELD.store(true, Relaxed);
        }
        self
    }

    fn release(&mut self) {
        if self.held_since.take().is_some() {
            journal::emit_later(Record::RangeBegin {
                key: self.key,
                name: self.label.name,
                domain: self.domain,
                time_ns: self.start_ns,
                kind: self.kind,
                stack: self.stack,
                sequence: None,
                arguments: std::mem::take(&mut self.arguments),
            });
        }
    }

    fn end(mut self, arguments: Vec<Argument>) {
        let time_ns = clock::now_ns();
        if is_recording() || self.held_since != Some(CATCH_UPS.load(Relaxed)) {
            self.release();
            journal::emit_later(Record::RangeEnd {
                key: self.key,
                time_ns,
                arguments,
            });
        }
        switch_window(self.label, false);
    }
}

fn switch_window(label: Label, begins: bool) {
    if label.is_window
        && let Some(name) = &config().nvtx_range
    {
        window::range_switched(name, begins);
    }
}

fn is_recording() -> bool {
    (window::is_open() && super::room::has_room())
        .then(catch_up)
        .is_some()
}

pub fn catch_up() {
    super::names::catch_up();
    if IS_ANY_HELD.load(Relaxed) && IS_ANY_HELD.swap(false, Relaxed) {
        CATCH_UPS.fetch_add(1, Relaxed);
        guard::lock(&STARTED).values_mut().for_each(Range::release);
    }
    if HOLDS_PUSHED.replace(false) {
        with_pushed(|pushed| pushed.0.values_mut().flatten().for_each(Range::release));
    }
}

pub fn mark(domain: u32, label: Label, arguments: Vec<Argument>) {
    if is_recording() {
        journal::emit_later(Record::Mark {
            name: label.name,
            domain,
            time_ns: clock::now_ns(),
            arguments,
        });
    }
}

/// Gives the range's key.
pub fn start(domain: u32, label: Label, arguments: Vec<Argument>) -> u64 {
    keep_open(Range::new(domain, label, arguments).begin())
}

/// As [`start`], for a framework's own kind of range.
pub fn start_slice(kind: SliceKind, label: Label, stack: u32) -> u64 {
    let range = Range::new(0, label, Vec::new());
    keep_open(
        Range {
            kind,
            stack,
            ..range
        }
        .begin(),
    )
}

fn keep_open(range: Range) -> u64 {
    let key = range.key;
    let mut started = guard::lock(&STARTED);
    started.insert(key, range);
    let forgotten = (started.len() > MAX_OPEN).then(|| started.pop_first());
    drop(started);
    if let Some((_, oldest)) = forgotten.flatten() {
        oldest.end(Vec::new());
    }
    key
}

pub fn end(key: u64, arguments: Vec<Argument>) {
    let range = guard::lock(&STARTED).remove(&key);
    if let Some(range) = range {
        range.end(arguments);
    }
}

/// Gives the range's level in its domain, from 0. It fails if the thread has too many open.
pub fn push(domain: u32, label: Label, arguments: Vec<Argument>) -> c_int {
    let level = with_pushed(|pushed| pushed.0.get(&domain).map_or(0, Vec::len));
    if level >= MAX_OPEN {
        return NO_LEVEL;
    }
    let range = Range::new(domain, label, arguments).begin();
    HOLDS_PUSHED.set(HOLDS_PUSHED.get() || range.held_since.is_some());
    with_pushed(|pushed| pushed.0.entry(domain).or_default().push(range));
    level as c_int
}

/// Gives the level of the range that it ends.
pub fn pop(domain: u32, arguments: Vec<Argument>) -> c_int {
    let popped = with_pushed(|pushed| {
        let ranges = pushed.0.get_mut(&domain)?;
        Some((ranges.pop()?, ranges.len()))
    });
    popped.map_or(NO_LEVEL, |(range, level)| {
        range.end(arguments);
        level as c_int
    })
}
