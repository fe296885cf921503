//! Sees the CPU use pinned memory that device work may still be using. The analysis decides whether it was ordered.
//!
//! Two means cannot disturb a program and are always on: a [`snapshot`] shows writes, and a
//! [`tripwire`] shows any use of a page. The [`trap`] adds the byte and the line, when that is safe.

mod budget;
mod buffer;
mod buffers;
mod hold;
mod pages;
mod pending;
mod snapshot;
mod submission;
mod trap;
mod tripwire;
mod unseen;
mod watch_list;

use crate::config::config;
use crate::cuda::{captures, handles};
use crate::{clock, journal, phase, window};
use budget::TRAPPING;
use buffer::Compare;
use cupti_sys::CUcontext;
use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use streamscope_format::{Access, Action, Api, Call, Memory, Work};
use submission::Submission;
use trap::ACTIVITY;
use unseen::{Obstacle, Unseen};
use watch_list::watch_list;

pub use hold::stop as stop_holding;
pub use submission::for_each_work;
pub use trap::disarm as call_begins;

thread_local! {
    /// The driver may use pinned memory with the CPU during the call that this thread is in.
    static IS_PAUSING: Cell<bool> = const { Cell::new(false) };
}

/// How much pinned memory to allocate, so that no other allocation shares its pages.
pub fn padded(bytes: usize) -> usize {
    if config().watches_cpu {
        tripwire::padded(bytes)
    } else {
        bytes
    }
}

pub fn prepare() {
    if !config().watches_cpu {
        Unseen::TurnedOff.note();
    }
}

pub fn pinned(address: u64, bytes: u64, is_padded: bool) {
    if config().watches_cpu && bytes > 0 {
        watch_list()
            .buffers
            .add(address..address + bytes, is_padded);
    }
}

/// A host function runs in its stream's order, and so may use what later work will.
pub fn host_function_runs(begins: bool) {
    let mut list = watch_list();
    if begins {
        if list.buffers.in_use().next().is_some() {
            Unseen::Paused.note();
        }
        list.pause(clock::now_ns());
    } else {
        list.resume();
        list.host_functions -= 1;
    }
}

/// A driver call is about to attempt its action.
pub fn before(call: &Call, context: CUcontext) {
    let (mut list, action) = (watch_list(), &call.action);
    if list.buffers.is_empty() {
        return;
    }
    if let Action::Free { address, .. } = action {
        list.free(*address, call.start_ns);
    }
    let submission = Submission::of(action);
    if submission
        .as_ref()
        .is_some_and(|submission| submission.uses_cpu || list.buffers.may_be_tripped_by(submission))
        && !IS_PAUSING.replace(true)
    {
        list.pause(call.start_ns);
    }
    let Some(submission) = submission.filter(|submission| !submission.may_block) else {
        return hold::release();
    };
    let may_write = list.buffers.may_be_written_by(&submission);
    drop(list);
    if may_write
        && window::is_open()
        && !captures::is_any_under_way()
        && let Some((handle, stream)) = handles::with_id(submission.stream)
        && handles::context_id(context) == Some(stream.context)
    {
        hold::hold(handle.raw(), stream.context);
    }
}

/// A call has returned. Nothing may follow this in the callback.
pub fn after(call: &Call) {
    if !config().watches_cpu || phase::is_ending() {
        return;
    }
    let mut list = watch_list();
    if call.api == Api::Driver {
        if IS_PAUSING.take() {
            list.resume();
        }
        if is_foreign(&call.action) {
            Unseen::ForeignMemory.note();
        }
        let stack = journal::outermost_call().map_or(call.stack, |outermost| outermost.stack);
        list.follow(call, stack);
    }
    if call.depth > 0 {
        return;
    }
    let spans = list.spans();
    if spans.is_empty() {
        return;
    }
    let outcome = if list.host_functions != 0 {
        Err(Obstacle::Threads)
    } else if ACTIVITY.is_engaged.swap(true, SeqCst) {
        // The main thread is arming, and will find this one awake.
        Err(Obstacle::Threads)
    } else {
        // Unlocking may take a system call.
        drop(list);
        let outcome = TRAPPING
            .spend(|| trap::arm(spans))
            .unwrap_or(Err(Obstacle::Cost));
        outcome.inspect_err(|_| ACTIVITY.is_engaged.store(false, SeqCst))
    };
    if let Err(obstacle) = outcome {
        Unseen::NoTrap(obstacle).note();
    }
}

/// Whether the call makes pinned memory that the watch does not follow.
fn is_foreign(action: &Action) -> bool {
    matches!(
        action,
        Action::Map {
            memory: Memory::Pinned,
            ..
        } | Action::Alloc {
            device_address: 1..,
            ..
        } | Action::Enqueue {
            work: Work::Alloc { on_host: true, .. },
            ..
        }
    )
}

/// A kernel has finished, and these are the bytes that it used.
pub fn kernel_used(accesses: &[Access]) {
    let buffers = &mut watch_list().buffers;
    accesses
        .iter()
        .for_each(|access| buffers.kernel_used(access.region.address));
}

/// Called every few milliseconds, by a thread of ours.
pub fn tick() {
    let seen_ns = {
        let mut list = watch_list();
        list.look_in_passing();
        list.seen_ns()
    };
    hold::tick(seen_ns);
    for (flag, obstacle) in [
        (&ACTIVITY.was_interrupted, Obstacle::SystemCall),
        (&ACTIVITY.was_exhausted, Obstacle::Cost),
    ] {
        if flag.swap(false, SeqCst) {
            Unseen::NoTrap(obstacle).note();
        }
    }
}

/// Takes a last look. Says whether the CPU has used memory that a kernel still running may use too.
pub fn suspects_kernels() -> bool {
    tick();
    let mut list = watch_list();
    list.look(Compare::All);
    list.suspects_kernels()
}

/// Some context, and maybe pinned memory with it, is about to go.
pub fn context_ends() {
    hold::forget_words();
    watch_list().buffers.rest();
}
