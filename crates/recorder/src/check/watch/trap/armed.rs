//! What the trap has changed in the process, and what it has seen since.
//!
//! Only [`Armed::arm`] and [`Armed::is_news`] allocate or free: the rest may interrupt `malloc`.

use super::conditions::FAULTS;
use super::span::{ACTIVITY, Span};
use super::system::{self, Disposition, Signals};
use crate::check::watch::pages::{self, holds};
use rustc_hash::FxHashMap;
use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use streamscope_format::Mode;

pub const OPEN: c_int = libc::PROT_READ | libc::PROT_WRITE;
/// So many reads of an operation's own bytes show all there is to show.
const ENOUGH_READS: u32 = 16;
/// After so many accesses that a kernel may not even share, its tripwire has to do.
const ENOUGH_GUESSES: u32 = 2048;
/// So many reads of one address are polling, which is better left to run at full speed.
const ENOUGH_REPEATS: u32 = 16;

/// How far the C library's string functions may read past a string's end, and how far apart their code lies.
const OVERSHOOT_BYTES: u64 = 256;
const STRING_CODE_BYTES: u64 = 512 << 10;

/// An access that is about to be made.
#[derive(Clone, Copy)]
pub struct Access {
    pub address: u64,
    pub mode: Mode,
    pub instruction: u64,
}

struct Guarded {
    span: Span,
    /// It has shown enough, and is protected no longer.
    is_done: bool,
    was_touched: bool,
    recorded: u32,
}

/// The last access to an address.
struct Visit {
    access: Access,
    value: u64,
    repeats: u32,
}

/// The protected pages and the displaced handlers.
#[derive(Default)]
pub struct Armed {
    pub is_armed: bool,
    /// The main thread's. Under any other, a handler of the program's is running.
    pub mask: Signals,
    /// Pages have been opened that other spans may still want protected.
    pub is_lax: bool,
    /// The last allowed address that a string function read.
    string_at: u64,
    spans: Vec<Guarded>,
    displaced: [Disposition; FAULTS.len()],
    visits: FxHashMap<u64, Visit>,
}

impl Guarded {
    /// What has been recorded here is not to be reported by a tripwire too.
    fn reset_tripwire(&mut self) {
        if std::mem::take(&mut self.was_touched) && self.span.has_tripwire {
            let Range { start, end } = self.span.pages;
            // SAFETY: memory with a tripwire is shared, and so loses nothing.
            unsafe {
                system::call(
                    libc::SYS_madvise,
                    [start, end - start, libc::MADV_DONTNEED as u64],
                )
            };
        }
    }

    fn forbids(&self, address: u64, mode: Mode) -> bool {
        !self.is_done
            && holds(self.span.region, address)
            && (self.span.forbids_reading || mode != Mode::Read)
    }
}

impl Armed {
    /// `handler` is told the flags to keep of the disposition that it displaces.
    pub fn arm(&mut self, spans: Vec<Span>, mask: Signals, handler: impl Fn(u64) -> Disposition) {
        let guarded = |span| Guarded {
            span,
            is_done: false,
            was_touched: false,
            recorded: 0,
        };
        (self.is_armed, self.mask) = (true, mask);
        self.spans = spans.into_iter().map(guarded).collect();
        self.visits.clear();
        self.string_at = 0;
        self.displaced = FAULTS.map(Disposition::of);
        for (signal, displaced) in FAULTS.into_iter().zip(self.displaced) {
            // An overflowed stack needs the alternate one, but that has no room for recording.
            let flags = if signal == libc::SIGTRAP {
                0
            } else {
                displaced.flags
            };
            handler(flags & libc::SA_ONSTACK as u64).install(signal);
        }
        self.protect(&(0..u64::MAX));
    }

    pub fn disarm(&mut self) {
        if !std::mem::take(&mut self.is_armed) {
            return;
        }
        system::enable_dispatch(false);
        self.open();
        FAULTS.into_iter().for_each(|signal| self.give_back(signal));
        self.spans.iter_mut().for_each(Guarded::reset_tripwire);
        ACTIVITY.is_engaged.store(false, SeqCst);
    }

    pub fn give_back(&self, signal: c_int) {
        let displaced = FAULTS
            .iter()
            .zip(&self.displaced)
            .find(|(fault, _)| **fault == signal);
        displaced
            .into_iter()
            .for_each(|(_, disposition)| disposition.install(signal));
    }

    pub fn open(&self) {
        // SAFETY: it forbids nothing, and is what the pages had.
        self.spans
            .iter()
            .for_each(|guarded| unsafe { system::protect(&guarded.span.pages, OPEN) });
    }

    /// Protects what the spans ask for among these pages.
    pub fn protect(&self, among: &Range<u64>) {
        for (forbids_reading, access) in [(false, libc::PROT_READ), (true, libc::PROT_NONE)] {
            let spans = self.spans.iter().filter(|guarded| {
                !guarded.is_done && guarded.span.forbids_reading == forbids_reading
            });
            for pages in spans
                .map(|guarded| pages::common(&guarded.span.pages, among))
                .filter(|pages| !pages.is_empty())
            {
                // SAFETY: our handlers are installed.
                unsafe { system::protect(&pages, access) };
            }
        }
    }

    /// Whether the address lies in one of the spans' pages.
    pub fn claim(&mut self, address: u64) -> bool {
        let spans = self
            .spans
            .iter_mut()
            .filter(|guarded| guarded.span.pages.contains(&address));
        spans
            .map(|guarded| guarded.was_touched |= !guarded.is_done)
            .count()
            > 0
    }

    /// Whether the program may be wrong to make the access.
    pub fn suspects(&mut self, access: Access) -> bool {
        let Access {
            address,
            mode,
            instruction,
        } = access;
        let is_forbidden = self
            .spans
            .iter()
            .any(|guarded| guarded.forbids(address, mode));
        let reads_string = mode == Mode::Read
            && instruction.abs_diff(libc::strlen as *const () as u64) < STRING_CODE_BYTES;
        if reads_string && !is_forbidden {
            self.string_at = address;
        }
        is_forbidden && !(reads_string && address.wrapping_sub(self.string_at) < OVERSHOOT_BYTES)
    }

    /// Whether a forbidden access, whose page is open, is worth recording. Spans that have shown enough are opened.
    ///
    /// A second read of an address is recorded only if it looks like polling: the same instruction
    /// makes it, or it finds another value.
    pub fn is_news(&mut self, access: Access) -> bool {
        let Access {
            address,
            mode,
            instruction,
        } = access;
        // SAFETY: the aligned word lies in the open page.
        let value = unsafe { ((address & !7) as *const u64).read_volatile() };
        let last = self
            .visits
            .get(&address)
            .filter(|last| last.access.mode == mode);
        let is_poll = |last: &Visit| {
            mode == Mode::Read && (last.access.instruction == instruction || last.value != value)
        };
        let repeats = last.map_or(0, |last| last.repeats + u32::from(is_poll(last)));
        let is_news = last.is_none_or(|last| last.repeats == 0 && repeats == 1);
        self.visits.insert(
            address,
            Visit {
                access,
                value,
                repeats,
            },
        );
        for guarded in self
            .spans
            .iter_mut()
            .filter(|guarded| guarded.forbids(address, mode))
        {
            guarded.recorded += u32::from(is_news);
            let is_shown =
                guarded.span.is_exact && (mode != Mode::Read || guarded.recorded >= ENOUGH_READS);
            let is_given_up = guarded.recorded >= ENOUGH_GUESSES;
            if is_given_up {
                ACTIVITY.was_exhausted.store(true, SeqCst);
                guarded.reset_tripwire();
            }
            guarded.is_done = is_shown || is_given_up || repeats >= ENOUGH_REPEATS;
            if guarded.is_done {
                // SAFETY: it forbids nothing.
                unsafe { system::protect(&guarded.span.pages, OPEN) };
                self.is_lax = true;
            }
        }
        is_news
    }
}
