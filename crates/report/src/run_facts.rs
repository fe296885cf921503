//! How the run ended, and what the trace lacks.

use crate::phrases::{self, describe};
use crate::{Report, coverage};
use streamscope_analysis::Subject;
use streamscope_analysis::hazards::Loss;
use streamscope_trace::units::{duration, printable};
use streamscope_trace::{
    CallId, Capabilities, Ending, NoticeKind, OpId, Outcome, Timing, Trace, Trigger,
};

/// A verb phrase whose subject is the program.
pub fn ending_phrase(ending: Ending) -> String {
    match ending {
        Ending::Exit(Some(code)) => format!("exited with {code}"),
        Ending::Exit(None) => "exited".into(),
        Ending::Signal(number) => match signal_name(number) {
            Some(name) => format!("was killed by signal {number} ({name})"),
            None => format!("was killed by signal {number}"),
        },
        Ending::Exec => "replaced itself with another program".into(),
        Ending::Timeout => "was stopped at the time limit".into(),
        Ending::Interrupted => "was interrupted".into(),
        Ending::Saved(trigger) => format!(
            "was still running when this trace was saved, {}",
            cause_of_saving(trigger)
        ),
    }
}

/// A clause that follows "saved".
pub fn cause_of_saving(trigger: Trigger) -> String {
    match trigger {
        Trigger::Request => "on request".into(),
        Trigger::Hang { pid, stalled_ns } => format!(
            "because process {pid} had made no progress on the GPU for {}",
            duration(stalled_ns)
        ),
        Trigger::SlowStep { step_ns, usual_ns } => format!(
            "because a step took {}, and the usual one takes {}",
            duration(step_ns),
            duration(usual_ns)
        ),
        Trigger::Crash { pid } => format!("because process {pid} failed"),
    }
}

/// The trace is of a run that went on well, so work that is unfinished in it says nothing.
fn is_in_full_swing(trace: &Trace) -> bool {
    let is_well = |trigger| matches!(trigger, Trigger::Request | Trigger::SlowStep { .. });
    matches!(trace.run.ending, Some(Ending::Saved(trigger)) if is_well(trigger))
}

/// Traces are recorded on Linux, so these are its numbers wherever the report is read.
fn signal_name(number: i32) -> Option<&'static str> {
    const NAMES: [&str; 15] = [
        "SIGHUP", "SIGINT", "SIGQUIT", "SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE",
        "SIGKILL", "SIGUSR1", "SIGSEGV", "SIGUSR2", "SIGPIPE", "SIGALRM", "SIGTERM",
    ];
    let index = usize::try_from(number).ok()?.checked_sub(1)?;
    NAMES.get(index).copied()
}

fn is_clean(ending: Ending) -> bool {
    matches!(ending, Ending::Exit(Some(0) | None) | Ending::Exec)
}

/// Without the launcher, only the first process can say how it ended.
pub fn ending(trace: &Trace) -> Option<Ending> {
    let first_process = || {
        trace
            .processes
            .iter()
            .find(|p| p.capabilities.ending)?
            .ending
    };
    trace.run.ending.or_else(first_process)
}

/// How the run ended, unless it ended well.
pub fn bad_ending(trace: &Trace) -> Option<String> {
    match ending(trace) {
        Some(ending) if is_clean(ending) => None,
        Some(ending) => Some(format!("the program {}", ending_phrase(ending))),
        None if !trace.any(|capabilities| capabilities.ending) => None,
        None => Some("the program is still running, or was killed without notice".into()),
    }
}

/// Whether something is missing that the user did not ask to leave out.
pub fn is_incomplete(trace: &Trace) -> bool {
    !Loss::all(trace).is_empty()
}

/// What a reader must know before trusting a timeline. It needs no analysis.
pub fn caveats(trace: &Trace) -> Vec<String> {
    let is_of_file = |loss: &Loss| !matches!(loss, Loss::Gap(_));
    let losses = Loss::all(trace).into_iter().filter(is_of_file);
    let mut caveats = Vec::from_iter(losses.filter_map(coverage::loss));
    if !trace.all(|capabilities| capabilities.true_timings) {
        caveats.push("Recorded by `check`: accesses are measured, and timings distorted.".into());
    }
    let failures = (trace.run.notices.iter()).filter(|notice| notice.kind == NoticeKind::Failure);
    caveats.extend(
        failures
            .take(3)
            .map(|notice| printable(&notice.text).into()),
    );
    caveats
}

pub fn unfinished_calls(trace: &Trace) -> impl Iterator<Item = CallId> {
    let calls = trace.calls.iter_enumerated();
    calls.filter_map(|(id, c)| (c.depth == 0 && c.outcome == Outcome::UNFINISHED).then_some(id))
}

pub fn running_ops(trace: &Trace) -> impl Iterator<Item = OpId> {
    let ops = trace.ops.iter_enumerated();
    ops.filter_map(|(id, op)| (op.timing == Timing::Running).then_some(id))
}

/// Kernels, copies and memsets that were submitted and lack the device span that they should have.
pub fn untimed_ops(trace: &Trace) -> impl Iterator<Item = OpId> {
    let is_conditional = |op: OpId| {
        let launch = trace.graph_launch_of(op);
        launch.is_some_and(|launch| launch.nodes[op.index() - launch.first_op.index()].conditional)
    };
    trace.ops.keys().filter(move |&op| {
        trace.ops[op].timing == Timing::Untimed
            && streamscope_analysis::stats::runs_on_device(&trace.work(op).kind)
            && !trace.work(op).kind.moves_nothing()
            && !is_conditional(op)
            && !trace.is_in_whole_graph(op)
    })
}

impl Report<'_> {
    /// `kernel produce on stream 13 (submitted at pipeline.cu:39)`.
    fn operation(&self, id: OpId) -> String {
        let op = &self.trace.ops[id];
        let (name, stream) = (
            describe(self.trace, id),
            phrases::stream(self.trace, op.stream),
        );
        match self.site(op.stack).to_string().as_str() {
            "" => format!("{name} on {stream}"),
            site => format!("{name} on {stream} (submitted{site})"),
        }
    }

    /// One sentence for each thing that was going on at the end. Empty for a run that ended well.
    pub(crate) fn ending_lines(&self) -> Vec<String> {
        let trace = self.trace;
        let mut lines = Vec::from_iter(bad_ending(trace));
        let has_several = trace.cuda_processes().nth(1).is_some();
        for process in trace.processes.iter().filter(|_| has_several) {
            if let Some(ending) = process.ending.filter(|&ending| !is_clean(ending)) {
                lines.push(format!("process {} {}", process.pid, ending_phrase(ending)));
            }
        }
        lines.extend(running_ops(trace).map(|op| {
            let ran = duration(trace.ops[op].end_ns - trace.ops[op].start_ns);
            format!("{} was still running after {ran}", self.operation(op))
        }));
        let stuck = self.analysis.waits.stuck_host_functions.iter();
        lines.extend(stuck.map(|&[waiter, running]| {
            let (waiter, running) = (self.operation(waiter), describe(trace, running));
            format!("{waiter} was ready, but stuck behind {running}: they share one thread")
        }));
        lines.extend(unfinished_calls(trace).map(|call| self.unfinished_call(call)));
        lines
    }

    fn unfinished_call(&self, id: CallId) -> String {
        let (trace, waits) = (self.trace, &self.analysis.waits.waits);
        let call = &trace.calls[id];
        let mut who = phrases::thread(trace, call.thread);
        if trace.cuda_processes().nth(1).is_some() {
            let process = trace.threads[call.thread].process;
            who += &format!(" of {}", crate::named_ranks(trace, [(process, None)]));
        }
        let (name, site) = (phrases::name(trace, call.name), self.site(call.stack));
        let lasted = duration(call.end_ns - call.start_ns);
        let wait = waits.binary_search_by_key(&Subject::Call(id), |wait| wait.waiter);
        let behind = match wait.ok().and_then(|index| waits[index].culprit) {
            Some(Subject::Op(op)) => format!(", behind {}", describe(trace, op)),
            _ => String::new(),
        };
        format!("{who} had been blocked in {name}{site} for {lasted}{behind}")
    }

    fn first_untimed(&self, in_process: impl Fn(Capabilities) -> bool) -> Option<OpId> {
        let trace = self.trace;
        let capabilities = |op: OpId| trace.capabilities(trace.process_of(trace.ops[op].stream));
        untimed_ops(trace).find(|&op| in_process(capabilities(op)) && !is_in_full_swing(trace))
    }

    /// One fixed phrase for each kind of loss. Under `check`, untimed operations are expected.
    pub(crate) fn loss_phrases(&self) -> Vec<&'static str> {
        let mut phrases = coverage::loss_phrases(&self.coverage().losses);
        let untimed = self.first_untimed(|capabilities| capabilities.true_timings);
        phrases.extend(untimed.map(|_| "device spans are missing"));
        phrases
    }

    /// One sentence for each loss and blind spot.
    pub(crate) fn limit_lines(&self) -> Vec<String> {
        let mut lines = self.words.limits.clone();
        if let Some(first) = self.first_untimed(|c| c.true_timings && c.complete_order) {
            lines.push(format!(
                "Device spans are missing, first for {}: it never finished, or CUPTI did not hand \
                 its span over.",
                self.operation(first)
            ));
        }
        lines.extend(self.rank_limits());
        for notice in self.notices(NoticeKind::Limitation) {
            if !lines.iter().any(|known| known == notice) {
                lines.push(notice.into());
            }
        }
        lines
    }
}
