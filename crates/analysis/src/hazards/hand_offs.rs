//! Conflicts that only the clock hides: one thread had happened to wait for the earlier party by
//! the time another submitted the later one.

use super::Severity;
use super::conflict::{Caveat, Conflict, Luck, Pattern};
use super::remedy::NEARBY;
use crate::Subject;
use crate::order::graph::{Graph, Step};
use crate::order::threads::primitive_of;
use crate::order::walk::{Stamp, Walk};
use crate::order::{submitted_before, submitted_ns};
use rustc_hash::FxHashMap;
use std::ops::Range;
use streamscope_trace::{HostEventKind, HostId, OpId, Primitive, ThreadId, Trace, WorkKind};

/// How many hand-offs are looked at in search of one between two threads.
const MOST_TRIED: usize = 256;

/// The hand-offs that the program meant as such, as indexes into the host events.
pub struct HandOffs<'t> {
    trace: &'t Trace,
    graph: &'t Graph,
    acquired: FxHashMap<ThreadId, Vec<usize>>,
    released: FxHashMap<(HostId, u64), Vec<usize>>,
}

fn host_of(trace: &Trace, thread: ThreadId) -> HostId {
    trace.processes[trace.threads[thread].process].host
}

fn thread_of(trace: &Trace, op: OpId) -> Option<ThreadId> {
    Some(trace.calls[trace.ops[op].call?].thread)
}

/// It is a framework's allocator that gives a segment back.
fn is_allocators(trace: &Trace, free: Subject) -> bool {
    let Subject::HostEvent(event) = free else {
        return false;
    };
    matches!(trace.host_events[event].kind, HostEventKind::Free(id) if trace.allocations[id].holds_blocks)
}

impl<'t> HandOffs<'t> {
    pub fn of(trace: &'t Trace, graph: &'t Graph) -> Self {
        let mut all = Self {
            trace,
            graph,
            acquired: FxHashMap::default(),
            released: FxHashMap::default(),
        };
        for (index, event) in trace.host_events.iter().enumerate() {
            let list = match event.kind {
                HostEventKind::Release { channel, by } if by.is_deliberate() => {
                    let host = host_of(trace, event.thread);
                    all.released.entry((host, channel)).or_default()
                }
                HostEventKind::Acquire { by, .. } if by.is_deliberate() => {
                    all.acquired.entry(event.thread).or_default()
                }
                _ => continue,
            };
            list.push(index);
        }
        all
    }

    /// Latest first.
    fn during<'l>(
        &self,
        list: Option<&'l Vec<usize>>,
        times: &Range<i64>,
    ) -> impl Iterator<Item = usize> + use<'l> {
        let list = list.map_or(&[][..], Vec::as_slice);
        let before =
            |time_ns| list.partition_point(|&it| self.trace.host_events[it].time_ns < time_ns);
        let end = before(times.end);
        list[before(times.start).min(end)..end]
            .iter()
            .rev()
            .copied()
    }

    /// A release by `from` and the acquisition by `to` that it leads to, within these times.
    pub fn between(&self, from: ThreadId, to: ThreadId, times: Range<i64>) -> Option<[usize; 2]> {
        let (events, mut tries) = (&self.trace.host_events, 0..MOST_TRIED);
        let mut open = vec![(to, times.end, None)];
        while let Some((thread, until_ns, last)) = open.pop().filter(|_| from != to) {
            for acquire in self.during(self.acquired.get(&thread), &(times.start..until_ns)) {
                let HostEventKind::Acquire { channel, .. } = events[acquire].kind else {
                    continue;
                };
                let releases = self.released.get(&(host_of(self.trace, thread), channel));
                let last = last.unwrap_or(acquire);
                tries.next()?;
                for release in self.during(releases, &(times.start..events[acquire].time_ns)) {
                    let event = &events[release];
                    if event.thread == from {
                        return Some([release, last]);
                    } else if event.thread != thread {
                        tries.next()?;
                        open.push((event.thread, event.time_ns, Some(last)));
                    }
                }
            }
        }
        None
    }

    /// When the thread last submitted something before that time, if it did so lately.
    fn last_submission(&self, thread: ThreadId, before_ns: i64) -> Option<i64> {
        let earlier = (0..submitted_before(self.trace, before_ns))
            .rev()
            .map(OpId::from);
        let mut nearby = earlier.take(self.graph.reach(NEARBY) as usize);
        let op = nearby.find(|&op| thread_of(self.trace, op) == Some(thread))?;
        Some(submitted_ns(self.trace, op))
    }

    /// A futex shows only when a thread blocks on it, so later work may follow a later signal.
    fn lets_go(&self, [_, acquire]: [usize; 2], work_ns: i64) -> bool {
        let event = &self.trace.host_events[acquire];
        primitive_of(self.trace, acquire) != Some(Primitive::Futex)
            || self.last_submission(event.thread, work_ns) < Some(event.time_ns)
    }

    /// Takes what a walk by hand-offs alone has found, and keeps it if the clock does order the two.
    pub fn judge(&self, walk: &Walk, conflict: Conflict) -> Option<Conflict> {
        let (trace, graph, (by_clock, threads)) = (self.trace, self.graph, walk.by_clock()?);
        let Conflict { earlier, later, .. } = conflict;
        let Step::Op { op, lane, .. } = graph.step(earlier.node) else {
            return None;
        };
        let stamp = Stamp {
            node: earlier.node,
            lane,
        };
        let is_hidden = match conflict.pattern {
            // An allocator's own lock, which is not watched, comes between a block's owners.
            Pattern::Recycled(_) | Pattern::AfterFree => false,
            Pattern::FreedInUse if is_allocators(trace, later.subject) => false,
            Pattern::AtCall { .. } => by_clock.host_knows(stamp),
            _ => by_clock.knows(stamp),
        };
        let (first, second) = (thread_of(trace, op)?, graph.thread_of(trace, later.node)?);
        let is_watched =
            |thread: ThreadId| trace.capabilities(trace.threads[thread].process).host_locks;
        // A host function hands over from within, and so always before it is known to have ended.
        let is_function = trace.work(op).kind == WorkKind::HostFunction;
        if !is_hidden
            || conflict.caveat.is_some()
            || is_function
            || !is_watched(first)
            || !is_watched(second)
        {
            return None;
        }
        let late = threads.late_record(stamp);
        let hand_off = match late {
            None if !threads.is_known_to(first, stamp)
                || threads.may_have_told([first, second], stamp) =>
            {
                None
            }
            None => (self.between(first, second, earlier.time_ns..later.time_ns))
                .filter(|&link| self.lets_go(link, later.time_ns)),
            Some(late) => {
                let (recorder, wait_ns) = (
                    thread_of(trace, late.record)?,
                    graph.call_ns(trace, late.wait)?,
                );
                // Work may be announced just before it is submitted. A barrier there is a starting gun.
                let since_ns = self
                    .last_submission(recorder, earlier.time_ns)
                    .unwrap_or(i64::MIN);
                let is_meant = |&[release, _]: &[usize; 2]| {
                    primitive_of(trace, release) != Some(Primitive::Barrier)
                        || trace.host_events[release].time_ns > earlier.time_ns
                };
                (self
                    .between(recorder, second, since_ns..wait_ns)
                    .filter(is_meant))
                .filter(|&link| self.lets_go(link, wait_ns))
                .filter(|_| !threads.may_have_told([recorder, second], late.call))
            }
        };
        let luck = Luck {
            record: late.map(|late| (late.record, late.wait)),
            hand_off,
        };
        let severity = match hand_off {
            Some(_) if !conflict.is_inferred() => Severity::Warning,
            _ => Severity::Note,
        };
        Some(Conflict {
            severity,
            caveat: Some(Caveat::ClockOrder(luck)),
            ..conflict
        })
    }
}
