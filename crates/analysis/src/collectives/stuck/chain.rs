//! Who waits for whom at the end of a run.

use super::{Absent, Caller, HUNG_NS, Request, Scene, Stuck, Wait, Whereabouts};
use crate::collectives::{Meeting, Part, Series};
use crate::hazards::Severity;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::ops::Range;
use streamscope_trace::{Ending, ProcessId};

impl Scene<'_> {
    /// The members that should have a part in `meeting`, and have none.
    fn lacking(&self, meeting: &Meeting) -> Vec<ProcessId> {
        let communicator = &self.all.communicators[meeting.communicator as usize];
        let parts = self.all.parts_of(meeting);
        let has_all = match meeting.series {
            Series::Between(..) => parts.len() == 2,
            Series::Unaddressed => true,
            _ => parts.len() >= communicator.members.len(),
        };
        if has_all || !communicator.is_identified {
            return Vec::new();
        }
        let present = FxHashSet::from_iter(parts.iter().map(|part| part.member));
        let missing = communicator
            .members
            .iter()
            .filter(|at| !present.contains(at));
        let missing = missing.map(|&at| &self.all.members[at as usize]);
        let missing = missing.filter(|member| match meeting.series {
            Series::Between(from, to) => [Some(from), Some(to)].contains(&member.rank),
            _ => true,
        });
        missing.map(|member| member.process).collect()
    }

    /// Those of them of which the trace shows that they never made the call.
    fn absent(&self, meeting: &Meeting) -> Vec<ProcessId> {
        let called_ns = self.all.parts_of(meeting)[0].call.start;
        let mut lacking = self.lacking(meeting);
        lacking.retain(|&process| self.processes[process].whole_since_ns <= called_ns);
        lacking
    }

    /// When the part waited: until the trace ended, or until NCCL gave up.
    fn waiting(&self, part: &Part) -> Range<i64> {
        let (trace, own) = (self.trace, &self.processes[part.process]);
        if part.op.is_none() || part.span.is_some() {
            return part.span.clone().unwrap_or(part.call.clone());
        }
        let end_ns = match (trace.processes[part.process].ending, own.last_call) {
            (Some(Ending::Exit(_)), Some(last)) if self.is_clean => trace.calls[last].end_ns,
            _ => own.cut_ns.unwrap_or(self.end_ns),
        };
        // Until its GPU fell still, the kernel may merely have been queued.
        part.call.start.max(own.progress_ns).min(end_ns)..end_ns
    }

    /// A rank that has exited will never come, however soon that ended the wait.
    fn is_deserted(&self, meeting: &Meeting) -> bool {
        let has_exited = |ending| matches!(ending, Some(Ending::Exit(_)));
        let is_gone = |&process: &ProcessId| has_exited(self.trace.processes[process].ending);
        meeting.number.is_some()
            && meeting.kind.holds_all()
            && has_exited(self.trace.run.ending)
            && self.absent(meeting).iter().any(is_gone)
    }

    /// The wait of a part that did not come about.
    fn pending(&self, part: &Part) -> Option<Range<i64>> {
        let (trace, meeting) = (self.trace, self.all.meeting(part));
        let (capabilities, waiting) = (trace.capabilities(part.process), self.waiting(part));
        let is_telling = waiting.end - waiting.start >= HUNG_NS
            || part.op.is_some() && self.is_deserted(meeting);
        if !is_telling
            || !capabilities.ending
            || self.processes[part.process].whole_since_ns == i64::MAX
        {
            return None;
        }
        let is_unfinished =
            part.span.is_none() && part.op.is_some_and(|op| !trace.is_in_whole_graph(op));
        if (meeting.number.is_some() || is_unfinished) && !self.absent(meeting).is_empty() {
            return Some(waiting);
        }
        let is_done_elsewhere = meeting.kind.holds_all() && meeting.met_ns.is_some();
        let is_blocked = match part.op {
            Some(_) => is_unfinished && capabilities.true_timings && !is_done_elsewhere,
            None => self.end_ns - waiting.end < HUNG_NS,
        };
        (is_blocked && !self.is_clean).then_some(waiting)
    }

    pub(super) fn stuck(&self) -> Option<Stuck> {
        let pending = self.all.parts.iter();
        let mut pending = Vec::from_iter(pending.filter_map(|p| Some((p, self.pending(p)?))));
        pending.sort_by_key(|(part, _)| part.call.start);
        let mut waits = self.chain(&pending);
        // Spans that CUPTI withheld make finished kernels look pending.
        if waits.iter().all(|wait| wait.absent.is_empty()) {
            pending.retain(|(part, _)| !self.absent(self.all.meeting(part)).is_empty());
            waits = Some(self.chain(&pending))
                .filter(|w| !w.is_empty())
                .unwrap_or(waits);
        }
        if waits.is_empty() {
            waits.push(self.creation()?);
        }
        let whereabouts = || {
            waits
                .iter()
                .flat_map(|wait| &wait.absent)
                .map(|a| a.whereabouts)
        };
        let is_cycle = waits.iter().all(|wait| !wait.absent.is_empty())
            && whereabouts().all(|place| matches!(place, Whereabouts::Waiting(_)));
        // A job that is told to stop ends rank by rank.
        let has_ended = waits.iter().any(|wait| wait.waited_ns >= HUNG_NS)
            && whereabouts().any(|place| matches!(place, Whereabouts::Ended(_)));
        let severity = match (is_cycle || has_ended) && !self.is_clean {
            true => Severity::Error,
            false => Severity::Warning,
        };
        Some(Stuck {
            waits: leaves_first(waits),
            is_cycle,
            severity,
        })
    }

    /// A wait for the first of `pending` in each rank.
    fn chain(&self, pending: &[(&Part, Range<i64>)]) -> Vec<Wait> {
        let mut meetings: IndexMap<u32, &Range<i64>, FxBuildHasher> = IndexMap::default();
        let mut first_waits = FxHashMap::default();
        for &(part, ref waiting) in pending {
            first_waits.entry(part.process).or_insert_with(|| {
                let entry = meetings.entry(part.meeting);
                let position = entry.index();
                entry.or_insert(waiting);
                (position, part)
            });
        }
        let waits = meetings
            .iter()
            .enumerate()
            .map(|(position, (&index, waiting))| {
                let waited_ns = waiting.end - waiting.start;
                let meeting = &self.all.meetings[index as usize];
                let parts = self.all.parts_of(meeting);
                let never = self.absent(meeting);
                let elsewhere = |process| {
                    first_waits
                        .get(&process)
                        .filter(|first| first.0 != position)
                };
                let (behind, here): (Vec<&Part>, Vec<_>) = (parts.iter())
                    .partition(|part| never.is_empty() && elsewhere(part.process).is_some());
                let absent = never.iter().map(|&process| (process, false));
                let absent = absent.chain(behind.iter().map(|part| (part.process, true)));
                let absent = absent.filter_map(|(process, has_called)| {
                    // One that has only enqueued a call of its own could still come.
                    let is_held = |first: &&(usize, &Part)| {
                        has_called
                            || first.1.op.is_none()
                            || self.processes[process].blocked_in.is_some()
                    };
                    let (rank, whereabouts) = match elsewhere(process).filter(is_held) {
                        Some(&(wait, part)) => (self.caller(part)?, Whereabouts::Waiting(wait)),
                        None => self.whereabouts(process, waiting.start, waited_ns)?,
                    };
                    Some(Absent {
                        rank,
                        has_called,
                        whereabouts,
                    })
                });
                let recorded = (parts.len() + self.lacking(meeting).len()) as u32;
                Wait {
                    request: Some(Request::of(here[0])),
                    number: meeting.number,
                    waiting: here.iter().filter_map(|part| self.caller(part)).collect(),
                    waited_ns,
                    absent: absent.collect(),
                    unrecorded: self
                        .all
                        .size(meeting)
                        .map_or(0, |size| size.saturating_sub(recorded)),
                    diverged: never
                        .first()
                        .and_then(|&other| self.diverged(here[0], other)),
                }
            });
        waits.collect()
    }

    /// Ranks that are still making a communicator. Who else belongs to it is not said until it is
    /// made, but the first is taken to be of all ranks, and so is one that lacks a single rank.
    fn creation(&self) -> Option<Wait> {
        let trace = self.trace;
        let slices = self.all.creations.iter().map(|&slice| &trace.slices[slice]);
        let open =
            slices.filter(|s| self.end_ns - s.end_ns < HUNG_NS && s.end_ns - s.start_ns >= HUNG_NS);
        let open = Vec::from_iter(open.filter(|_| !self.is_clean));
        let (since_ns, waited_ns) = (open.first()?.start_ns, open[0].end_ns - open[0].start_ns);
        let inside =
            FxHashSet::from_iter(open.iter().map(|slice| trace.threads[slice.thread].process));
        let ranks = trace
            .cuda_processes()
            .filter(|(id, p)| p.rank.is_some() || inside.contains(id));
        let ranks = ranks.filter_map(|(process, _)| self.whereabouts(process, since_ns, waited_ns));
        let (waiting, absent): (Vec<_>, Vec<_>) =
            ranks.partition(|(rank, _)| inside.contains(&rank.process));
        let is_clear = absent.len() <= 1 || self.all.members.is_empty();
        let absent = absent.into_iter().map(|(rank, whereabouts)| Absent {
            rank,
            has_called: false,
            whereabouts,
        });
        (is_clear && !waiting.is_empty()).then(|| Wait {
            request: None,
            number: None,
            waiting: waiting.into_iter().map(|(rank, _)| rank).collect(),
            waited_ns,
            absent: absent.collect(),
            unrecorded: 0,
            diverged: None,
        })
    }

    /// A rank that skips one of several calls of the same size is a call behind from then on.
    fn diverged(&self, waiting: &Part, other: ProcessId) -> Option<(u32, [Caller; 2])> {
        let own = self.all.meeting(waiting);
        let earlier = self.all.meetings[..waiting.meeting as usize].iter().rev();
        let earlier = earlier
            .take_while(|m| (m.communicator, m.series) == (own.communicator, Series::Collectives));
        let mut pairs = earlier.filter_map(|meeting| {
            let parts = self.all.parts_of(meeting);
            let caller = |process| {
                self.caller(
                    parts
                        .iter()
                        .find(|p| p.process == process && p.op.is_some())?,
                )
            };
            Some((meeting.number?, [caller(waiting.process)?, caller(other)?]))
        });
        let differs = |(_, callers): &(u32, [Caller; 2])| {
            let [own, other] = callers.map(|caller| self.trace.stacks.site(caller.stack));
            own.zip(other).is_some_and(|(own, other)| own != other)
        };
        let mut first = None;
        loop {
            match pairs.next()? {
                pair if differs(&pair) => first = Some(pair),
                _ => return first.filter(|_| own.series == Series::Collectives),
            }
        }
    }
}

/// Sorts by the length of the longest chain that each wait begins.
fn leaves_first(mut waits: Vec<Wait>) -> Vec<Wait> {
    let next = |absent: &Absent| match absent.whereabouts {
        Whereabouts::Waiting(next) => Some(next),
        _ => None,
    };
    let mut lengths = vec![0; waits.len()];
    for _ in 0..waits.len() {
        let longest = |wait: &Wait| {
            wait.absent
                .iter()
                .filter_map(next)
                .map(|at| lengths[at] + 1)
                .max()
        };
        let longer = Vec::from_iter(waits.iter().map(|wait| longest(wait).unwrap_or(0)));
        if std::mem::replace(&mut lengths, longer) == lengths {
            break;
        }
    }
    let mut order = Vec::from_iter(0..waits.len());
    order.sort_by_key(|&at| (Reverse(lengths[at]), waits[at].absent.is_empty()));
    let mut positions = vec![0; order.len()];
    (order.iter().enumerate()).for_each(|(position, &at)| positions[at] = position);
    for absent in waits.iter_mut().flat_map(|wait| &mut wait.absent) {
        if let Whereabouts::Waiting(next) = &mut absent.whereabouts {
            *next = positions[*next];
        }
    }
    order.into_iter().map(|at| waits[at].clone()).collect()
}
