//! Collectives that ranks called differently, or that never came about.

mod chain;
mod mismatch;
mod whereabouts;

use super::{Collectives, Kind, Part};
use crate::Subject;
use crate::hazards::Severity;
use crate::order::submitted_ns;
use streamscope_trace::{
    CallId, DeviceId, Ending, GapCause, Outcome, ProcessId, StackId, Table, Timing, Trace,
};

/// A rank that had waited for less than this when the trace ended may only have been early.
const HUNG_NS: i64 = 1_000_000_000;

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
    /// The side whose line is most likely at fault comes last.
    pub sides: Vec<(Request, Vec<Caller>)>,
    /// What the earlier calls suggest of that side.
    pub oddity: Option<Oddity>,
    /// For how long a rank had been waiting, in this or a later call, when the trace ended.
    pub hung_ns: Option<i64>,
}

/// How a call departs from the order that the ranks have kept to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Oddity {
    /// It is the usual one here, and the first side has gone on to the next.
    Skipped,
    /// The first side's is the usual one here.
    Unusual,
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
    let firsts = series.filter_map(|series| scene.mismatch(series, hung_ns));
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
        let last_op = trace.ops.last_key();
        let last_op_ns = last_op.map_or(i64::MAX, |op| submitted_ns(trace, op));
        for gap in &trace.losses.gaps {
            let process = &mut processes[gap.process];
            match gap.cause {
                GapCause::Cut => process.cut_ns = Some(gap.start_ns),
                // A big run's digest skips the middle of a long hang, in which nothing was launched.
                GapCause::Excerpt if gap.start_ns > last_op_ns && gap.end_ns != i64::MAX => {}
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
}
