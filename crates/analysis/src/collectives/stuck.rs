//! Collectives that ranks called differently, or that never came about.

use super::{Collectives, Kind, Meeting, Part, Series};
use crate::Subject;
use crate::hazards::Severity;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::cmp::Reverse;
use streamscope_trace::{
    CallId, DeviceId, Ending, GapCause, Outcome, ProcessId, StackId, Table, ThreadId, ThreadState,
    Timing, Trace,
};

/// A rank that had waited for less than this when the trace ended may only have been early.
const HUNG_NS: i64 = 1_000_000_000;
/// How a job is told to stop, so these do not say that a rank ended by itself.
const STOP_SIGNALS: [i32; 2] = [2, 15];

/// A rank, and a place in its program.
#[derive(Debug, Clone, Copy)]
pub struct Caller {
    pub process: ProcessId,
    pub device: Option<DeviceId>,
    /// NCCL's kernel, or else the rank's last call.
    pub subject: Subject,
    pub stack: Option<StackId>,
}

/// What a call asked of NCCL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Request {
    pub kind: Kind,
    pub bytes: Option<u64>,
    pub peer: Option<u32>,
}

/// The first call of a series on which the ranks disagree.
#[derive(Debug, Clone)]
pub struct Mismatch {
    pub number: u32,
    /// What most ranks asked for comes first.
    pub sides: Vec<(Request, Vec<Caller>)>,
    /// For how long a rank had been waiting, in this or a later call, when the trace ended.
    pub hung_ns: Option<i64>,
}

/// Where a rank was while others waited for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Whereabouts {
    /// An index into [`Stuck::waits`].
    Waiting(usize),
    Ended(Option<Ending>),
    /// Its stack is where it spent most of that time.
    Seen,
    /// Its stack is that of its last call.
    Unseen,
}

/// A rank that others wait for.
#[derive(Debug, Clone, Copy)]
pub struct Absent {
    pub rank: Caller,
    /// It made the call, behind one that has not finished.
    pub has_called: bool,
    pub whereabouts: Whereabouts,
}

/// One call that some ranks are waiting in.
#[derive(Debug, Clone)]
pub struct Wait {
    /// None for the creation of the first communicator.
    pub request: Option<Request>,
    pub number: Option<u32>,
    pub waiting: Vec<Caller>,
    pub waited_ns: i64,
    pub absent: Vec<Absent>,
    /// How many of its ranks are not in the trace.
    pub unrecorded: u32,
    /// Since which call, and where, a waiting and an absent rank have called from different lines.
    pub diverged: Option<(u32, [Caller; 2])>,
}

/// The chain of waits at the end of a run.
#[derive(Debug, Clone)]
pub struct Stuck {
    /// Each comes before those that it leads to, unless they form a cycle.
    pub waits: Vec<Wait>,
    pub is_cycle: bool,
    pub severity: Severity,
}

/// How things stood in one process when the trace ended.
#[derive(Clone, Default)]
struct Ended {
    last_call: Option<CallId>,
    blocked_in: Option<CallId>,
    /// When its GPU last finished anything.
    progress_ns: i64,
    /// When its recording last resumed, or `i64::MAX` if it never did.
    whole_since_ns: i64,
    /// Its last checkpoint, if it never said how it ended.
    cut_ns: Option<i64>,
}

struct Scene<'a> {
    trace: &'a Trace,
    all: &'a Collectives,
    end_ns: i64,
    is_clean: bool,
    processes: Table<ProcessId, Ended>,
}

/// A mismatch explains a hang, so there is at most one of the two results.
pub fn find(trace: &Trace, all: &Collectives) -> (Vec<Mismatch>, Option<Stuck>) {
    if all.parts.is_empty() && all.creations.is_empty() {
        return (Vec::new(), None);
    }
    let scene = Scene::of(trace, all);
    let stuck = scene.stuck();
    let hung_ns = stuck.as_ref().map(|stuck| stuck.waits[0].waited_ns);
    let series =
        (all.meetings).chunk_by(|a, b| (a.communicator, a.series) == (b.communicator, b.series));
    let firsts = series.filter_map(|series| series.iter().find_map(|m| scene.mismatch(m, hung_ns)));
    let mismatches = Vec::from_iter(firsts);
    let stuck = stuck.filter(|_| mismatches.is_empty());
    (mismatches, stuck)
}

impl Request {
    fn of(part: &Part) -> Self {
        let Part {
            kind, bytes, peer, ..
        } = *part;
        Self { kind, bytes, peer }
    }
}

impl<'a> Scene<'a> {
    fn of(trace: &'a Trace, all: &'a Collectives) -> Self {
        let mut processes: Table<_, _> = vec![Ended::default(); trace.processes.len()].into();
        for (id, call) in trace.calls.iter_enumerated().filter(|(_, c)| c.depth == 0) {
            let process = &mut processes[trace.threads[call.thread].process];
            // A watchdog's calls come from no line of the program.
            let has_site = |call: CallId| trace.stacks.site(trace.calls[call].stack).is_some();
            if has_site(id) || !process.last_call.is_some_and(has_site) {
                process.last_call = Some(id);
            }
            if call.outcome == Outcome::UNFINISHED && call.end_ns - call.start_ns >= HUNG_NS / 2 {
                process.blocked_in = process.blocked_in.or(Some(id));
            }
        }
        for op in trace.ops.iter().filter(|op| op.timing == Timing::Timed) {
            let progress_ns = &mut processes[trace.process_of(op.stream)].progress_ns;
            *progress_ns = op.end_ns.max(*progress_ns);
        }
        for gap in &trace.losses.gaps {
            let process = &mut processes[gap.process];
            match gap.cause {
                GapCause::Cut => process.cut_ns = Some(gap.start_ns),
                _ => process.whole_since_ns = process.whole_since_ns.max(gap.end_ns),
            }
        }
        let checkpoints = processes.iter().filter_map(|process| process.cut_ns);
        let has_exited = |ending| matches!(ending, Some(Ending::Exit(Some(0) | None)));
        Self {
            trace,
            all,
            end_ns: checkpoints.fold(trace.end_ns(), i64::max),
            is_clean: match trace.run.ending {
                None => trace.cuda_processes().all(|(_, p)| has_exited(p.ending)),
                ending => has_exited(ending),
            },
            processes,
        }
    }

    fn mismatch(&self, meeting: &Meeting, hung_ns: Option<i64>) -> Option<Mismatch> {
        let (number, parts) = (meeting.number?, self.all.parts_of(meeting));
        let terms = |part: &Part| match meeting.series {
            Series::Between(..) => (None, part.bytes, None),
            _ => (Some(part.kind), part.bytes, part.peer),
        };
        // The size of an all-to-all is unknown to a rank that lacks the number of ranks.
        let is_stated = parts
            .iter()
            .all(|part| part.is_exact && part.bytes.is_some());
        if !is_stated || parts.iter().all(|part| terms(part) == terms(&parts[0])) {
            return None;
        }
        let mut sides: IndexMap<Request, Vec<Caller>, FxBuildHasher> = IndexMap::default();
        for part in parts {
            sides
                .entry(Request::of(part))
                .or_default()
                .push(self.caller(part)?);
        }
        let mut sides = Vec::from_iter(sides);
        sides.sort_by_key(|(_, callers)| Reverse(callers.len()));
        Some(Mismatch {
            number,
            sides,
            hung_ns,
        })
    }

    fn caller(&self, part: &Part) -> Option<Caller> {
        let subject = part.op.map(Subject::Op).or_else(|| {
            let calls = &self.trace.calls;
            let begun = calls
                .raw
                .partition_point(|call| call.start_ns <= part.call.end);
            let own = calls.raw[..begun]
                .iter()
                .rposition(|call| Some(call.thread) == part.thread);
            Some(Subject::Call(own?.into()))
        })?;
        Some(Caller {
            process: part.process,
            device: part.device,
            subject,
            stack: subject.stack(self.trace),
        })
    }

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

    /// For how long the part had been waiting when the trace ended, or until it was given up.
    fn pending_ns(&self, part: &Part) -> Option<i64> {
        let (trace, meeting) = (self.trace, self.all.meeting(part));
        let (own, capabilities) = (
            &self.processes[part.process],
            trace.capabilities(part.process),
        );
        let waited_ns = match (part.op, &part.span) {
            (None, _) => part.call.end - part.call.start,
            (_, Some(span)) => span.end - span.start,
            (Some(_), None) => match (trace.processes[part.process].ending, own.last_call) {
                (Some(Ending::Exit(_)), Some(last)) if self.is_clean => trace.calls[last].end_ns,
                _ => own.cut_ns.unwrap_or(self.end_ns),
            }
            .saturating_sub(part.call.start),
        };
        if waited_ns < HUNG_NS || !capabilities.ending || own.whole_since_ns == i64::MAX {
            return None;
        }
        let is_unfinished =
            part.span.is_none() && part.op.is_some_and(|op| !trace.is_in_whole_graph(op));
        if (meeting.number.is_some() || is_unfinished) && !self.absent(meeting).is_empty() {
            return Some(waited_ns);
        }
        let is_done_elsewhere = meeting.kind.holds_all() && meeting.met_ns.is_some();
        let is_blocked = match part.op {
            Some(_) => is_unfinished && capabilities.true_timings && !is_done_elsewhere,
            None => self.end_ns - part.call.end < HUNG_NS,
        };
        // Work that was merely queued when the run was stopped has none of this.
        let still_ns = waited_ns.min(own.cut_ns.unwrap_or(self.end_ns) - own.progress_ns);
        (is_blocked && !self.is_clean && still_ns >= HUNG_NS).then_some(still_ns)
    }

    fn stuck(&self) -> Option<Stuck> {
        let pending = self.all.parts.iter();
        let mut pending = Vec::from_iter(pending.filter_map(|p| Some((p, self.pending_ns(p)?))));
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
        let has_ended = whereabouts().any(|place| matches!(place, Whereabouts::Ended(_)));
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
    fn chain(&self, pending: &[(&Part, i64)]) -> Vec<Wait> {
        let mut meetings: IndexMap<u32, i64, FxBuildHasher> = IndexMap::default();
        let mut first_waits = FxHashMap::default();
        for &(part, waited_ns) in pending {
            first_waits.entry(part.process).or_insert_with(|| {
                let entry = meetings.entry(part.meeting);
                let position = entry.index();
                entry.or_insert(waited_ns);
                (position, part)
            });
        }
        let waits = meetings
            .iter()
            .enumerate()
            .map(|(position, (&index, &waited_ns))| {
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
                        None => self.whereabouts(process, here[0].call.start, waited_ns)?,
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

    /// Ranks that are still making their first communicator, which is taken to be of them all.
    fn creation(&self) -> Option<Wait> {
        let trace = self.trace;
        let slices = self.all.creations.iter().map(|&slice| &trace.slices[slice]);
        let open =
            slices.filter(|s| self.end_ns - s.end_ns < HUNG_NS && s.end_ns - s.start_ns >= HUNG_NS);
        let open = Vec::from_iter(open.filter(|_| !self.is_clean && self.all.members.is_empty()));
        let (since_ns, waited_ns) = (open.first()?.start_ns, open[0].end_ns - open[0].start_ns);
        let inside =
            FxHashSet::from_iter(open.iter().map(|slice| trace.threads[slice.thread].process));
        let ranks = trace
            .cuda_processes()
            .filter(|(id, p)| p.rank.is_some() || inside.contains(id));
        let ranks = ranks.filter_map(|(process, _)| self.whereabouts(process, since_ns, waited_ns));
        let (waiting, absent): (Vec<_>, Vec<_>) =
            ranks.partition(|(rank, _)| inside.contains(&rank.process));
        let absent = absent.into_iter().map(|(rank, whereabouts)| Absent {
            rank,
            has_called: false,
            whereabouts,
        });
        (!waiting.is_empty()).then(|| Wait {
            request: None,
            number: None,
            waiting: waiting.into_iter().map(|(rank, _)| rank).collect(),
            waited_ns,
            absent: absent.collect(),
            unrecorded: 0,
            diverged: None,
        })
    }

    /// In the second half of a wait: the first may still be ordinary work, and the very end is
    /// the answer to a signal.
    fn whereabouts(
        &self,
        process: ProcessId,
        since_ns: i64,
        waited_ns: i64,
    ) -> Option<(Caller, Whereabouts)> {
        let (trace, own) = (self.trace, &self.processes[process]);
        let span = since_ns + waited_ns / 2..since_ns + waited_ns;
        let call = own.blocked_in.or(own.last_call)?;
        let rank = Caller {
            process,
            device: None,
            subject: Subject::Call(call),
            stack: trace.calls[call].stack,
        };
        let is_main =
            |thread: ThreadId| trace.threads[thread].os_id == trace.processes[process].pid;
        let samples = trace.samples.iter().rev();
        let (mut until_ns, mut sums) = (FxHashMap::default(), FxHashMap::default());
        for sample in samples.filter(|sample| trace.threads[sample.thread].process == process) {
            let end_ns = until_ns
                .insert(sample.thread, sample.time_ns)
                .unwrap_or(span.end);
            let ns = end_ns.min(span.end) - sample.time_ns.max(span.start);
            let site = trace.stacks.site(sample.stack);
            if let Some(site) = site.filter(|_| ns > 0 && sample.state != ThreadState::Ended) {
                let feeds = (
                    sample.thread == trace.calls[call].thread,
                    is_main(sample.thread),
                );
                sums.entry((feeds, site)).or_insert((0, sample.stack)).0 += ns;
            }
        }
        let seen = sums.into_iter().map(|((feeds, _), sum)| (feeds, sum)).max();
        let ending = trace.processes[process].ending;
        let has_ended = match ending {
            Some(Ending::Signal(signal)) => !STOP_SIGNALS.contains(&signal),
            Some(ending) => matches!(ending, Ending::Exit(_)),
            None => own.cut_ns.is_some_and(|cut_ns| cut_ns < span.start),
        };
        Some(match seen {
            Some((_, (_, stack))) => (Caller { stack, ..rank }, Whereabouts::Seen),
            None if own.blocked_in.is_some() => (rank, Whereabouts::Seen),
            None if has_ended && trace.calls[call].end_ns < span.start => {
                (rank, Whereabouts::Ended(ending))
            }
            None => (rank, Whereabouts::Unseen),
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
