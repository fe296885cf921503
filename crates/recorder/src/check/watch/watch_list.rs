//! Follows the program's calls, and looks at the buffers before the host can know more than it did.
//!
//! A look tells only that something happened since the last one. The analysis then takes the work
//! submitted before the first time, and what the host knew at the second. So a look that is left out
//! can lose a race, but never make one up.

use super::buffer::{Buffer, Compare, Sighting};
use super::buffers::Buffers;
use super::pending::{Events, Submitted};
use super::submission::{Submission, for_each_work};
use super::trap::{ACTIVITY, Span};
use crate::cuda::handles;
use crate::{clock, guard, journal, window};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{LazyLock, Mutex, MutexGuard};
use streamscope_format::{Action, Call, Record};

/// The trap takes the latest.
const MAX_SPANS: usize = 64;
/// Looks in passing hold the lock for one part in this many of the time, at most.
const PASSING_SHARE: i64 = 10;

/// All that the watch knows.
#[derive(Default)]
pub struct WatchList {
    pub buffers: Buffers,
    /// Submitted and not yet finished.
    pub host_functions: i64,
    events: Events,
    /// While there are any, the CPU's accesses are not the program's, or are in a stream's order.
    pauses: u32,
    /// The latest time at which the host may have learnt something and gone on.
    learnt_ns: i64,
    next_passing_ns: i64,
    /// The CPU is known to have used a buffer after this time.
    sighted_ns: i64,
    /// When no buffer was last found to be in use.
    idle_ns: i64,
}

pub fn watch_list() -> MutexGuard<'static, WatchList> {
    static WATCH_LIST: LazyLock<Mutex<WatchList>> = LazyLock::new(Mutex::default);
    guard::lock(&WATCH_LIST)
}

fn current_stack() -> u32 {
    journal::outermost_call().map_or(0, |call| call.stack)
}

impl WatchList {
    /// `stack` is that of the call at which they were noticed.
    fn report(&mut self, seen: Vec<Sighting>, stack: u32, time_ns: i64) {
        if self.pauses > 0 || !window::is_open() {
            return;
        }
        for Sighting {
            bytes,
            mode,
            since_ns,
        } in seen
        {
            self.sighted_ns = self.sighted_ns.max(since_ns);
            journal::emit(Record::CpuAccess {
                address: bytes.start,
                mode,
                stack,
                time_ns,
                bytes: (bytes.end - bytes.start).try_into().unwrap_or(u32::MAX),
                window_ns: (time_ns - since_ns).max(1),
            });
        }
    }

    fn gather(&mut self, compare: Compare) -> Vec<Sighting> {
        let mut seen = Vec::new();
        self.buffers
            .for_each_in_use(|buffer| buffer.look(compare, &mut seen));
        seen
    }

    pub fn look(&mut self, compare: Compare) {
        let seen = self.gather(compare);
        self.report(seen, 0, clock::now_ns());
    }

    /// When a sighting that is made now can be said to have happened by: just before `time_ns`, at
    /// which this thread was in a call, unless another has learnt something and gone on since.
    /// Any later, the call's own work or wait would hide the earlier work that it concerns.
    fn just_before(&self, time_ns: i64) -> i64 {
        if self.learnt_ns < time_ns {
            time_ns - 1
        } else {
            clock::now_ns()
        }
    }

    pub fn look_in_passing(&mut self) {
        let start_ns = clock::now_ns();
        if start_ns < self.next_passing_ns || ACTIVITY.is_engaged.load(SeqCst) {
            return;
        }
        self.look(Compare::None);
        self.next_passing_ns = start_ns + (clock::now_ns() - start_ns) * PASSING_SHARE;
    }

    /// For a call that began at `start_ns`, or a host function that begins then.
    pub fn pause(&mut self, start_ns: i64) {
        let seen = self.gather(Compare::Affordable);
        self.report(seen, current_stack(), self.just_before(start_ns));
        self.pauses += 1;
    }

    pub fn resume(&mut self) {
        self.buffers.for_each_in_use(Buffer::overlook);
        self.pauses -= 1;
        self.learnt_ns = clock::now_ns();
    }

    pub fn free(&mut self, address: u64, start_ns: i64) {
        let mut seen = Vec::new();
        if let Some(mut buffer) = self.buffers.remove(address) {
            buffer.look(Compare::All, &mut seen);
        }
        self.report(seen, current_stack(), self.just_before(start_ns));
    }

    /// A driver call has returned, but the program has not gone on yet.
    pub fn follow(&mut self, call: &Call, stack: u32) {
        let awaited = self.events.follow(&call.action, call.start_ns);
        let submission = Submission::of(&call.action);
        let is_graph = matches!(call.action, Action::LaunchGraph { .. });
        if is_graph {
            for_each_work(&call.action, |work| self.events.forget_recorded_by(work));
        }
        if submission
            .as_ref()
            .map_or_else(|| may_wait(&call.action), |submission| submission.may_block)
        {
            let seen = self.gather(Compare::AtWait(awaited));
            self.report(seen, stack, self.just_before(call.end_ns));
            if self.buffers.in_use().next().is_none() {
                self.idle_ns = clock::now_ns();
            }
            self.learnt_ns = clock::now_ns();
        }
        let Some(submission) = submission else { return };
        // A graph's copy on the host runs on a thread of the driver's, and nothing says when.
        self.host_functions +=
            submission.host_functions + i64::from(is_graph && submission.uses_cpu);
        if let Some((_, stream)) =
            handles::with_id(submission.stream).filter(|_| !self.buffers.is_empty())
        {
            let submitted = Submitted {
                stream: stream.id,
                context: stream.context,
                time_ns: call.end_ns,
            };
            let mut seen = Vec::new();
            self.buffers.begin(
                &submission,
                submitted,
                window::is_open() && !submission.uses_cpu,
                &mut seen,
            );
            self.report(seen, stack, self.just_before(call.start_ns));
        }
    }

    pub fn spans(&self) -> Vec<Span> {
        let spans = self.buffers.in_use().flat_map(Buffer::spans);
        spans
            .filter(|span| !span.pages.is_empty())
            .take(MAX_SPANS)
            .collect()
    }

    pub fn seen_ns(&self) -> i64 {
        self.sighted_ns.max(ACTIVITY.recorded_ns.load(SeqCst))
    }

    pub fn suspects_kernels(&self) -> bool {
        self.seen_ns() > self.idle_ns && self.buffers.in_use().any(Buffer::has_pending_kernel)
    }
}

fn may_wait(action: &Action) -> bool {
    !matches!(
        action,
        Action::None
            | Action::CreateEvent { .. }
            | Action::DestroyEvent { .. }
            | Action::CreateStream { .. }
            | Action::Alloc { .. }
    )
}
