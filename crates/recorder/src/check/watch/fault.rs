//! Page protection, and the handler that its faults arrive in.

use super::pending::Protection;
use crate::{clock, endings, guard, journal, stacks};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;
use streamscope_format::{Mode, Record};

const MAX_DISPLACED: usize = 8;

/// The handlers that ours has displaced, oldest first.
static DISPLACED: Mutex<Vec<libc::sigaction>> = Mutex::new(Vec::new());

thread_local! {
    /// A fault in pinned memory that had no watch, and that was tried once more.
    static RETRIED: Cell<u64> = const { Cell::new(0) };
}

pub fn page_bytes() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

pub fn protect(pages: Range<u64>, protection: Protection) {
    let flags = match protection {
        Protection::Open => libc::PROT_READ | libc::PROT_WRITE,
        Protection::ReadOnly => libc::PROT_READ,
        Protection::NoAccess => libc::PROT_NONE,
    };
    if protection != Protection::Open {
        go_first();
    }
    // SAFETY: the pages are live pinned memory, and our handler undoes this on any access.
    unsafe {
        libc::mprotect(
            pages.start as *mut c_void,
            (pages.end - pages.start) as usize,
            flags,
        )
    };
}

/// Puts our handler in front of whichever the program has installed since the last time.
fn go_first() {
    // SAFETY: the struct is a local, and the handler lives for ever.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGSEGV, std::ptr::null(), &mut action);
        if action.sa_sigaction == on_fault as *const () as usize {
            return;
        }
        let mut displaced = guard::lock(&DISPLACED);
        displaced.truncate(MAX_DISPLACED - 1);
        displaced.push(action);
        // An alternate stack may be small, so it is used only if the program relies on it.
        let is_programs = action.sa_sigaction != endings::die_by as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO
            | if is_programs {
                action.sa_flags & libc::SA_ONSTACK
            } else {
                0
            };
        action.sa_sigaction = on_fault as *const () as usize;
        libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut());
    }
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    const BAD_PERMISSION: c_int = 2;
    // SAFETY: the kernel passes both structs, as does a handler that passes its own signal on.
    let Some((info, context)) = (unsafe {
        info.as_ref()
            .zip(context.cast::<libc::ucontext_t>().as_ref())
    }) else {
        return endings::die_by(signal);
    };
    // SAFETY: a fault has an address.
    let is_claimed = || guard::shield(|| claim(unsafe { info.si_addr() } as u64, mode_of(context)));
    if info.si_code == BAD_PERMISSION && is_claimed() == Some(true) {
        return;
    }
    // We step aside, and the fault happens again for the handler that it was meant for.
    guard::shield(super::release_all);
    let Some(displaced) = guard::lock(&DISPLACED).pop() else {
        return endings::die_by(signal);
    };
    // SAFETY: this is the action that the program installed. A signal that was sent does not recur by itself.
    unsafe {
        libc::sigaction(signal, &displaced, std::ptr::null_mut());
        if info.si_code <= 0 {
            libc::raise(signal);
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn mode_of(context: &libc::ucontext_t) -> Option<Mode> {
    const CAUSED_BY_WRITE: i64 = 2;
    let is_write = context.uc_mcontext.gregs[libc::REG_ERR as usize] & CAUSED_BY_WRITE != 0;
    is_write.then_some(Mode::Write)
}

#[cfg(not(target_arch = "x86_64"))]
fn mode_of(_: &libc::ucontext_t) -> Option<Mode> {
    None
}

/// Whether the fault was one of our protected pages, which is then open.
///
/// It takes locks and allocates, which is safe because the fault is the program's own load or
/// store in its own buffer: the thread is in neither the allocator nor the recorder.
fn claim(address: u64, mode: Option<Mode>) -> bool {
    let mut watches = super::watches();
    // Only a write faults on a page that may be read.
    let mode = mode.unwrap_or(if watches.forbids_reading(address) {
        Mode::Read
    } else {
        Mode::Write
    });
    if !watches.release(|watch| watch.pages.contains(&address)) {
        // Another thread may have opened the page since this one faulted.
        return watches.is_pinned(address) && RETRIED.replace(address) != address;
    }
    drop(watches);
    RETRIED.set(0);
    // Inside a call it is the driver that touches the memory, on the program's behalf.
    if journal::outermost_call().is_none() {
        journal::emit(Record::CpuAccess {
            address,
            mode,
            stack: stacks::capture(),
            time_ns: clock::now_ns(),
        });
    }
    true
}
