//! The JSON report. Every field here is a promise, and is listed in `docs/report.md`.

mod device;
mod memory;
mod needless;
mod pace;
mod ranks;

pub use device::LaunchFields;

use crate::stalls::Worded;
use crate::{FindingWords, Participant, Report, phrases, run_facts};
use serde::Serialize;
use streamscope_analysis::hazards::Checked;
use streamscope_trace::{Ending, NoticeKind, OpId, StackId, Trigger};

const SCHEMA: u32 = 1;

/// The whole report.
#[derive(Serialize)]
pub struct Document<'a> {
    schema: u32,
    run: Run<'a>,
    findings: Vec<Finding<'a>>,
    suppressed: usize,
    needless_syncs: Vec<needless::NeedlessSync<'a>>,
    stalls: Vec<Stall<'a>>,
    critical_path: CriticalPath<'a>,
    #[serde(flatten)]
    pace: pace::Fields<'a>,
    memory: Vec<memory::Memory<'a>>,
    #[serde(flatten)]
    device: device::Fields<'a>,
    #[serde(flatten)]
    ranks: ranks::Fields<'a>,
    coverage: Coverage,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<crate::baseline::Fields<'a>>,
}

#[derive(Serialize)]
struct Run<'a> {
    command: &'a [String],
    origin: &'static str,
    ending: RunEnding,
    device_busy_ns: i64,
    notices: Vec<Notice<'a>>,
    unfinished_calls: Vec<UnfinishedCall<'a>>,
    running: Vec<Operation<'a>>,
    stuck: Vec<Stuck<'a>>,
}

#[derive(Serialize)]
struct RunEnding {
    kind: &'static str,
    code: Option<i32>,
    signal: Option<i32>,
}

#[derive(Serialize)]
struct Notice<'a> {
    kind: &'static str,
    text: &'a str,
}

#[derive(Serialize)]
struct UnfinishedCall<'a> {
    call: &'a str,
    pid: u32,
    thread: u32,
    duration_ns: i64,
    #[serde(flatten)]
    site: Site<'a>,
}

#[derive(Serialize)]
struct Stuck<'a> {
    #[serde(flatten)]
    operation: Operation<'a>,
    behind: &'a str,
}

#[derive(Serialize)]
struct Finding<'a> {
    kind: &'static str,
    rule: &'static str,
    severity: &'static str,
    message: &'a str,
    fix: &'a str,
    count: u64,
    in_library: bool,
    operations: Vec<Operation<'a>>,
    related: Vec<Operation<'a>>,
    details: Vec<Detail<'a>>,
}

#[derive(Serialize)]
struct Detail<'a> {
    name: &'static str,
    text: &'a str,
}

#[derive(Serialize)]
struct Operation<'a> {
    name: &'a str,
    stream: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
    #[serde(flatten)]
    site: Site<'a>,
}

#[derive(Serialize)]
struct Site<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    function: Option<&'a str>,
    stack: Vec<Frame<'a>>,
}

#[derive(Serialize)]
struct Frame<'a> {
    function: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
}

#[derive(Serialize)]
struct Stall<'a> {
    call: &'a str,
    cause: &'static str,
    waited_for: &'a str,
    lost_ns: i64,
    start_up_ns: i64,
    count: u64,
    blocked: &'static str,
    longest_ns: i64,
    device_idle_ns: i64,
    explanation: &'a str,
    remedy: &'a str,
    #[serde(flatten)]
    site: Site<'a>,
    culprit: Option<Operation<'a>>,
}

#[derive(Serialize)]
struct CriticalPath<'a> {
    total_ns: i64,
    categories: Vec<Share<'a>>,
    operations: Vec<Share<'a>>,
}

#[derive(Serialize)]
struct Share<'a> {
    name: &'a str,
    total_ns: i64,
}

#[derive(Serialize)]
struct Coverage {
    dropped_records: u64,
    truncated: bool,
    damaged_bytes: u64,
    hazards_checked: bool,
    timings_distorted: bool,
    operations: usize,
    untimed_operations: usize,
    kernels: u64,
    kernels_exact: u64,
    kernels_reused: u64,
    pairs_not_judged: u64,
    losses: Vec<&'static str>,
    limits: Vec<String>,
}

pub fn document<'a>(report: &'a Report) -> Document<'a> {
    let waits = &report.analysis.waits;
    let path = &waits.critical_path;
    let share = |(name, total_ns)| Share { name, total_ns };
    let works = (path.works.iter()).map(|&(name, ns)| (report.trace.name(name), ns));
    let categories = (path.categories.iter()).map(|&(part, ns)| (phrases::category(part), ns));
    Document {
        schema: SCHEMA,
        run: run(report),
        findings: report
            .findings()
            .iter()
            .map(|f| finding(report, f))
            .collect(),
        suppressed: report.suppressed.findings.len(),
        needless_syncs: needless::all(report),
        stalls: report.stalls().map(|s| stall(report, s)).collect(),
        critical_path: CriticalPath {
            total_ns: path.total_ns(),
            categories: categories.map(share).collect(),
            operations: works.map(share).collect(),
        },
        pace: pace::fields(report),
        memory: memory::all(report),
        device: device::fields(report),
        ranks: ranks::fields(report),
        coverage: coverage(report),
        baseline: (report.comparison()).map(|own| crate::baseline::Fields::new(report, own)),
    }
}

/// One of the document's `findings`, for other documents.
pub fn finding_value(report: &Report, words: &FindingWords) -> serde_json::Value {
    serde_json::json!(finding(report, words))
}

fn run<'a>(report: &'a Report) -> Run<'a> {
    let (trace, waits) = (report.trace, &report.analysis.waits);
    let (kind, code, signal) = match run_facts::ending(trace) {
        Some(Ending::Exit(code)) => ("exit", code, None),
        Some(Ending::Signal(signal)) => ("signal", None, Some(signal)),
        Some(Ending::Exec) => ("exec", None, None),
        Some(Ending::Timeout) => ("timeout", None, None),
        Some(Ending::Interrupted) => ("interrupted", None, None),
        Some(Ending::Saved(trigger)) => {
            let kind = match trigger {
                Trigger::Request => "saved-on-request",
                Trigger::Hang { .. } => "saved-on-hang",
                Trigger::SlowStep { .. } => "saved-on-slow-step",
                Trigger::Crash { .. } => "saved-on-crash",
            };
            (kind, None, None)
        }
        None => ("unknown", None, None),
    };
    let notices = trace.run.notices.iter().map(|notice| Notice {
        kind: match notice.kind {
            NoticeKind::Library => "library",
            NoticeKind::Failure => "failure",
            NoticeKind::Limitation => "limitation",
        },
        text: &notice.text,
    });
    let unfinished_calls = run_facts::unfinished_calls(trace).map(|id| {
        let call = &trace.calls[id];
        let thread = &trace.threads[call.thread];
        UnfinishedCall {
            call: trace.name(call.name),
            pid: trace.processes[thread.process].pid,
            thread: thread.os_id,
            duration_ns: call.end_ns - call.start_ns,
            site: site(report, call.stack),
        }
    });
    let stuck = (waits.stuck_host_functions.iter()).map(|&[waiter, running]| Stuck {
        operation: operation(report, waiter),
        behind: trace.name(trace.work(running).name),
    });
    Run {
        command: &trace.run.command,
        origin: trace.made_by(),
        ending: RunEnding { kind, code, signal },
        device_busy_ns: waits.device_busy_ns,
        notices: notices.collect(),
        unfinished_calls: unfinished_calls.collect(),
        running: (run_facts::running_ops(trace).map(|op| operation(report, op))).collect(),
        stuck: stuck.collect(),
    }
}

fn finding<'a>(report: &'a Report, finding: &'a FindingWords) -> Finding<'a> {
    let participant = |participant: &'a Participant| Operation {
        name: &participant.name,
        stream: participant.stream.map(|id| report.trace.streams[id].number),
        label: Some(&participant.label),
        site: site(report, participant.stack),
    };
    let details = finding.details.iter();
    Finding {
        kind: finding.kind.id(),
        rule: finding.rule.id(),
        severity: finding.severity.id(),
        message: &finding.message,
        fix: &finding.fix,
        count: finding.count,
        in_library: finding.in_library,
        operations: finding.operations.iter().map(participant).collect(),
        related: finding.related.iter().map(participant).collect(),
        details: details.map(|(name, text)| Detail { name, text }).collect(),
    }
}

fn stall<'a>(report: &'a Report, (stall, words): Worded<'a>) -> Stall<'a> {
    Stall {
        call: &words.call,
        cause: stall.cause.id(),
        waited_for: &words.waited_for,
        lost_ns: stall.lost_ns,
        start_up_ns: stall.start_up_ns,
        count: stall.count,
        blocked: if stall.blocks_host() {
            "host"
        } else {
            "stream"
        },
        longest_ns: stall.longest.end_ns - stall.longest.start_ns,
        device_idle_ns: stall.device_idle_ns,
        explanation: &words.explanation,
        remedy: words.remedy,
        site: site(report, stall.stack),
        culprit: stall.culprit().map(|op| operation(report, op)),
    }
}

fn operation<'a>(report: &'a Report, id: OpId) -> Operation<'a> {
    let (trace, op) = (report.trace, &report.trace.ops[id]);
    Operation {
        name: trace.name(trace.work(id).name),
        stream: Some(trace.streams[op.stream].number),
        label: None,
        site: site(report, op.stack),
    }
}

fn site<'a>(report: &'a Report, stack: Option<StackId>) -> Site<'a> {
    let (trace, site) = (report.trace, report.site(stack));
    let frames = trace.stacks.frames(stack).map(|frame| Frame {
        function: trace.name(frame.function),
        file: frame.file.map(|file| trace.name(file)),
        line: (frame.line > 0).then_some(frame.line),
    });
    Site {
        file: site.file,
        line: site.line,
        function: site.function,
        stack: frames.collect(),
    }
}

fn coverage(report: &Report) -> Coverage {
    let (trace, coverage) = (report.trace, report.coverage());
    let whole = trace.whole_run();
    Coverage {
        dropped_records: trace.losses.dropped_records,
        truncated: trace.losses.truncated,
        damaged_bytes: trace.losses.damaged_bytes,
        hazards_checked: coverage.checked == Checked::Everything,
        timings_distorted: !report.has_true_timings(),
        operations: whole.map_or(trace.ops.len(), |whole| whole.ops as usize),
        untimed_operations: match whole {
            Some(whole) => whole.untimed_ops as usize,
            None => run_facts::untimed_ops(trace).count(),
        },
        kernels: coverage.kernels,
        kernels_exact: coverage.kernels_exact,
        kernels_reused: coverage.kernels_reused,
        pairs_not_judged: coverage.pairs_not_judged,
        losses: report.loss_phrases(),
        limits: report.limit_lines(),
    }
}
