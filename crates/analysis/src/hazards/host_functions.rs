//! What host functions did while they ran, and runs that hung in one.

use super::gaps::Gaps;
use super::scope::Scope;
use super::tally::Site;
use super::{Finding, Rule, Severity, Verdict};
use crate::Subject;
use crate::order::graph::{Graph, Role, Step};
use crate::order::submitted_ns;
use rustc_hash::{FxHashMap, FxHashSet};
use streamscope_trace::{
    CallId, CallKind, Ending, HostEventKind, OpId, Outcome, ProcessId, ThreadId, Timing, Trace,
    WorkKind,
};

/// A run that is stopped sooner than this after a host function began says nothing about it.
const SUSPECT_NS: i64 = 100_000_000;
const HUNG_NS: i64 = 1_000_000_000;

/// A host function that had not returned when the run was stopped.
#[derive(Debug, Clone)]
pub struct Hang {
    pub running: OpId,
    /// Another, which was ready and could not start.
    pub starved: Option<OpId>,
    /// The call that each blocked thread was in.
    pub blocked: Vec<CallId>,
}

struct Run {
    op: OpId,
    thread: ThreadId,
    begin_ns: i64,
    end_ns: i64,
}

/// The runs of one process's host functions.
#[derive(Default)]
pub struct Runs {
    /// By begin time.
    runs: Vec<Run>,
    /// The host events of the trapped CPU accesses that each made.
    accesses: FxHashMap<OpId, Vec<usize>>,
    made: FxHashSet<usize>,
}

impl Runs {
    pub fn of(trace: &Trace, scope: &Scope) -> Self {
        let (mut all, mut open) = (Self::default(), FxHashMap::default());
        for index in scope.host_events.iter().map(|&index| index as usize) {
            let event = &trace.host_events[index];
            let ended = match event.kind {
                HostEventKind::HostFunctionBegin(op) => {
                    all.runs.push(Run {
                        op,
                        thread: event.thread,
                        begin_ns: event.time_ns,
                        end_ns: i64::MAX,
                    });
                    open.insert(event.thread, all.runs.len() - 1)
                }
                HostEventKind::HostFunctionEnd(_) => open.remove(&event.thread),
                HostEventKind::CpuAccess { window_ns: 0, .. } => {
                    if let Some(&run) = open.get(&event.thread) {
                        all.accesses
                            .entry(all.runs[run].op)
                            .or_default()
                            .push(index);
                        all.made.insert(index);
                    }
                    None
                }
                _ => None,
            };
            if let Some(run) = ended {
                all.runs[run].end_ns = event.time_ns;
            }
        }
        all
    }

    pub fn accesses_in(&self, op: OpId) -> &[usize] {
        self.accesses.get(&op).map_or(&[], Vec::as_slice)
    }

    pub fn all_accesses(&self) -> impl Iterator<Item = usize> {
        self.made.iter().copied()
    }

    /// A host function made the CPU access that is this host event.
    pub fn made(&self, event: usize) -> bool {
        self.made.contains(&event)
    }

    pub fn calls_inside(&self, trace: &Trace, gaps: &Gaps) -> Vec<Finding> {
        let mut findings: Vec<Finding> = Vec::new();
        let mut positions = FxHashMap::default();
        for run in &self.runs {
            let end_ns = gaps
                .next_from(run.begin_ns)
                .unwrap_or(i64::MAX)
                .min(run.end_ns);
            let first = trace
                .calls
                .raw
                .partition_point(|call| call.start_ns < run.begin_ns);
            let during = trace.calls.raw[first..]
                .iter()
                .take_while(|call| call.start_ns < end_ns);
            for (index, call) in (first..).zip(during) {
                if call.thread == run.thread
                    && call.depth == 0
                    && trace.owns(call.start_ns)
                    && trace.class_of(call).kind != CallKind::ErrorText
                {
                    let site = Site::of(trace, call.stack, Subject::Call(index.into()));
                    let position = *positions.entry(site).or_insert_with(|| {
                        findings.push(call_inside(run.op, index.into()));
                        findings.len() - 1
                    });
                    findings[position].count += 1;
                }
            }
        }
        findings
    }
}

fn call_inside(function: OpId, call: CallId) -> Finding {
    let at_fault = vec![Subject::Op(function), Subject::Call(call)];
    let verdict = Verdict::CallInHostFunction { function, call };
    Finding {
        count: 0,
        ..Finding::misuse(Rule::CallInHostFunction, Severity::Error, at_fault, verdict)
    }
}

/// How far work had come when the trace ended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Done,
    /// Some of it has no device time, and may or may not have run.
    Unknown,
    Pending,
}

/// The host function that never began though its stream had reached it, the surest first.
fn ready_function(
    trace: &Trace,
    graph: &Graph,
    process: ProcessId,
) -> Option<(Progress, i64, OpId)> {
    let mut states: Vec<(Progress, i64)> = Vec::with_capacity(graph.end() as usize);
    let mut ready = Vec::new();
    for (node, step) in graph.nodes() {
        let earlier = graph
            .predecessors(node)
            .iter()
            .map(|&node| states[node as usize]);
        let (mut progress, mut since_ns) = earlier.fold((Progress::Done, i64::MIN), |a, b| {
            (a.0.max(b.0), a.1.max(b.1))
        });
        if let Step::Op { op, role, .. } = step {
            since_ns = since_ns.max(submitted_ns(trace, op));
            match (trace.ops[op].timing, &trace.work(op).kind) {
                (Timing::Timed, _) => (progress, since_ns) = (Progress::Done, trace.ops[op].end_ns),
                (Timing::Running, _) => progress = Progress::Pending,
                (_, WorkKind::HostFunction) => {
                    if progress != Progress::Pending && graph.process_of(node) == process {
                        ready.push((progress, since_ns, op));
                    }
                    progress = Progress::Pending;
                }
                (_, WorkKind::Kernel(_) | WorkKind::Copy(_) | WorkKind::Memset { .. }) => {
                    progress = progress.max(Progress::Unknown);
                }
                _ if role == Role::Blind => progress = progress.max(Progress::Unknown),
                _ => {}
            }
        }
        states.push((progress, since_ns));
    }
    ready.into_iter().min()
}

/// The finding for a run that was stopped with a host function still running.
pub fn hang(trace: &Trace, scope: &Scope, graph: &Graph, gaps: &Gaps) -> Option<Finding> {
    let is_running = |&op: &OpId| {
        trace.ops[op].timing == Timing::Running && trace.work(op).kind == WorkKind::HostFunction
    };
    let running = scope.ops.iter().copied().find(is_running)?;
    let (begin_ns, end_ns) = (trace.ops[running].start_ns, trace.ops[running].end_ns);
    if end_ns - begin_ns < SUSPECT_NS || gaps.last_inner_end_ns >= Some(begin_ns) {
        return None;
    }
    let blocked = trace.calls.iter_enumerated().filter(|(_, call)| {
        let is_own = trace.threads[call.thread].process == scope.process;
        is_own && call.depth == 0 && call.outcome == Outcome::UNFINISHED
    });
    let blocked = Vec::from_iter(blocked.map(|(id, _)| id));
    let ready = ready_function(trace, graph, scope.process)
        .filter(|&(_, since_ns, _)| end_ns - since_ns >= SUSPECT_NS);
    let (rule, severity) = match ready {
        Some((progress, since_ns, _)) => {
            let has_exited = matches!(trace.processes[scope.process].ending, Some(Ending::Exit(_)));
            let is_long = end_ns - since_ns.max(begin_ns) >= HUNG_NS;
            match progress == Progress::Done && is_long && !has_exited {
                true => (Rule::HostFunctionStarvation, Severity::Error),
                false => (Rule::HostFunctionStarvation, Severity::Warning),
            }
        }
        None if !blocked.is_empty() && end_ns - begin_ns >= HUNG_NS => {
            (Rule::StuckHostFunction, Severity::Warning)
        }
        None => return None,
    };
    let starved = ready.map(|(.., op)| op);
    let at_fault = [running].into_iter().chain(starved).map(Subject::Op);
    let verdict = Verdict::Hang(Hang {
        running,
        starved,
        blocked,
    });
    Some(Finding::misuse(rule, severity, at_fault.collect(), verdict))
}
