//! Catches the CPU touching pinned memory that device work may still be using.
//!
//! Pages are protected from when work is submitted until the program may know that it is done.
//! A fault is recorded and lets the access go on; the analysis decides whether it was ordered.
//!
//! A system call on a protected page would fail instead of faulting. So a page is protected only
//! if the work uses all of it that the program owns, and released whenever in doubt: no correct
//! program touches a protected page.

mod fault;
mod pending;

use super::workspace::Outcome;
use crate::cuda::captures;
use crate::cuda::handles::{self, StreamHandle};
use crate::{clock, guard, journal};
use pending::{Protection, Watches};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};
use std::time::Duration;
use streamscope_format::{
    Action, Copy, Memory, Mode, NoticeKind, Precision, Region, SourceOrder, Stream, Work,
};

/// A launch that is given pinned memory waits this long to learn which bytes it uses.
const KERNEL_PATIENCE: Duration = Duration::from_millis(500);
/// After this many waits in vain, the program's kernels are taken to be waiting for the CPU.
const MAX_VAIN_WAITS: u32 = 2;

fn watches() -> MutexGuard<'static, Watches> {
    static WATCHES: LazyLock<Mutex<Watches>> =
        LazyLock::new(|| Mutex::new(Watches::new(fault::page_bytes(), fault::protect)));
    guard::lock(&WATCHES)
}

pub(super) fn prepare() {
    extern "C" fn before_fork() {
        guard::shield(release_all);
    }
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), None, None) };
}

pub(super) fn release_all() {
    watches().release(|_| true);
}

pub(super) fn is_pinned(address: u64) -> bool {
    watches().is_pinned(address)
}

/// Whole pages keep one allocation's neighbours off its pages.
pub fn padded(bytes: usize) -> usize {
    bytes
        .checked_next_multiple_of(fault::page_bytes() as usize)
        .unwrap_or(bytes)
}

pub fn pinned(address: u64, bytes: u64, owns_padding: bool) {
    watches().add_pinned(address, bytes, owns_padding);
}

/// A host function runs in its stream's order, which we do not follow: nothing is protected meanwhile.
pub fn host_function_runs(token: u64, begins: bool) {
    watches().host_function_runs(token, begins);
}

/// Releases what the driver itself is about to touch, or to unmap.
pub(super) fn before(action: &Action) {
    let is_on_host =
        |copy: &Copy| copy.source.memory.is_host() && copy.destination.memory.is_host();
    match action {
        Action::Free { address, .. } => watches().remove_pinned(*address),
        // The function may start before its call returns.
        Action::Enqueue {
            stream,
            work: Work::HostFunction { token, .. },
        } => {
            handles::stream_with_id(*stream)
                .into_iter()
                .for_each(|stream| watches().host_function_submitted(stream, *token));
        }
        Action::Enqueue {
            work: Work::Copy(copy),
            ..
        } if is_on_host(copy) => release_all(),
        Action::EnqueueBatch { works, .. }
            if works
                .iter()
                .any(|work| matches!(work, Work::Copy(copy) if is_on_host(copy))) =>
        {
            release_all()
        }
        _ => {}
    }
}

pub(super) fn after(action: &Action) {
    let submit = |stream, works: &[Work]| {
        if let Some(stream) = handles::stream_with_id(stream) {
            works.iter().for_each(|work| submitted(stream, work));
        }
    };
    match action {
        Action::Enqueue { stream, work } => submit(*stream, std::slice::from_ref(work)),
        Action::EnqueueBatch { stream, works, .. } => submit(*stream, works),
        Action::LaunchGraph { executable, stream } => graph_launched(*executable, *stream),
        Action::SyncStream { stream, .. } => handles::stream_with_id(*stream)
            .into_iter()
            .for_each(|stream| watches().stream_synced(stream)),
        Action::SyncEvent { event, .. } => watches().event_synced(*event),
        Action::ElapsedTime { start, end } => [start, end]
            .into_iter()
            .for_each(|&event| watches().event_synced(event)),
        Action::SyncContext { .. }
        | Action::ContextRecordEvent { .. }
        | Action::ContextWaitEvent { .. }
        | Action::Unmodelled => release_all(),
        // The program may count on the wait that these make in practice.
        Action::Free { .. } => release_all(),
        _ => {}
    }
}

fn submitted(stream: Stream, work: &Work) {
    let mut watches = watches();
    watches.note_use(stream);
    match work {
        Work::Copy(copy) => {
            if copy.synchronous
                || [copy.source.memory, copy.destination.memory].contains(&Memory::Pageable)
            {
                watches.stream_synced(stream);
            } else {
                watch_copy(&mut watches, stream, copy);
            }
        }
        Work::Memset {
            completes: true, ..
        } => watches.stream_synced(stream),
        Work::Memset {
            target,
            memory: Memory::Pinned,
            ..
        } => watch(&mut watches, stream, *target, Protection::NoAccess),
        Work::RecordEvent { event } => watches.event_recorded(stream, *event),
        Work::WaitEvent { event } => watches.event_awaited(stream, *event),
        // The CPU may be on the other end of these, which orders it in ways that we cannot see.
        Work::WriteValue { .. } | Work::WaitValue { .. } | Work::Opaque { .. } => {
            watches.distrust(stream)
        }
        _ => {}
    }
}

fn watch(watches: &mut Watches, stream: Stream, region: Region, protection: Protection) {
    if watches.watch(stream, region, protection) {
        let text = "some device work used only part of a page of pinned memory; the CPU's accesses are watched on whole pages only";
        journal::notice(NoticeKind::Limitation, text);
    }
}

fn watch_copy(watches: &mut Watches, stream: Stream, copy: &Copy) {
    if copy.source.memory.is_host() && copy.destination.memory.is_host()
        || !crate::window::is_open()
    {
        return;
    }
    if copy.source.memory == Memory::Pinned && copy.source_order != SourceOrder::DuringCall {
        copy.source
            .regions
            .iter()
            .for_each(|&region| watch(watches, stream, region, Protection::ReadOnly));
    }
    if copy.destination.memory == Memory::Pinned {
        copy.destination
            .regions
            .iter()
            .for_each(|&region| watch(watches, stream, region, Protection::NoAccess));
    }
}

/// The nodes are taken as if they ran in the stream one after another, copies first. That can only
/// release a page too early.
fn graph_launched(executable: u32, stream: u32) {
    let Some(stream) = handles::stream_with_id(stream) else {
        return;
    };
    let mut works = crate::calls::graphs::executables::works_besides_kernels(executable);
    works.sort_by_key(|work| match work {
        Work::Copy(_) | Work::Memset { .. } => 0,
        Work::WaitEvent { .. } => 1,
        _ => 2,
    });
    // A host node may have run already, and passed the news on.
    let has_host_node = works
        .iter()
        .any(|work| matches!(work, Work::HostFunction { .. }));
    if has_host_node {
        return release_all();
    }
    works.iter().for_each(|work| submitted(stream, work));
}

/// Which pinned bytes a kernel uses is known only once it has run, so its launch waits for that.
pub(super) fn await_kernels(stream: StreamHandle, outcomes: &[Arc<OnceLock<Outcome>>]) {
    static VAIN_WAITS: AtomicU32 = AtomicU32::new(0);
    let Some(stream) = stream
        .resolve()
        .filter(|_| !outcomes.is_empty() && !captures::is_any_under_way())
    else {
        return;
    };
    if VAIN_WAITS.load(Relaxed) >= MAX_VAIN_WAITS {
        return;
    }
    let syncs_before = watches().syncs();
    if !clock::wait_until(KERNEL_PATIENCE, || {
        outcomes.iter().all(|outcome| outcome.get().is_some())
    }) {
        VAIN_WAITS.fetch_add(1, Relaxed);
    }
    let mut watches = watches();
    // Another thread may have learnt meanwhile that the kernel is done.
    if watches.syncs() != syncs_before {
        return;
    }
    let finished = outcomes
        .iter()
        .filter_map(|outcome| outcome.get())
        .filter(|outcome| !outcome.is_system_scoped);
    for access in finished
        .flat_map(|outcome| &outcome.accesses)
        .filter(|access| access.precision == Precision::Exact)
    {
        watch(
            &mut watches,
            stream,
            access.region,
            if access.mode == Mode::Read {
                Protection::ReadOnly
            } else {
                Protection::NoAccess
            },
        );
    }
}
