//! The wording of each rule. That of conflicts is large enough for files of its own.

use super::names::{at_place, awaited_event, call_name, op_phrase, stream_of};
use super::{Sentences, collectives, conflict, threads};
use crate::dialect::Dialects;
use crate::phrases::{self, error_name};
use streamscope_analysis::Subject;
use streamscope_analysis::hazards::{Hang, Rule, Verdict};
use streamscope_trace::units::duration;
use streamscope_trace::{CallId, OpId, Trace};

pub fn summary(rule: Rule) -> &'static str {
    match rule {
        Rule::UnorderedAccess => {
            "Two device operations touch the same bytes, one writes, and nothing orders them"
        }
        Rule::UnorderedHostAccess => {
            "The CPU or a host function touches memory that device work may still be using"
        }
        Rule::SourceReadEarly => {
            "A copy reads its source at the call, before earlier work has written it"
        }
        Rule::UseBeforeAlloc => {
            "Stream-ordered memory is used by work that does not follow its allocation"
        }
        Rule::UseAfterFree => {
            "Stream-ordered or shared memory is used by work that does not precede its free"
        }
        Rule::RecycledBlock => {
            "A framework's allocator reuses a block that another stream may still be using"
        }
        Rule::DriverDependentOrder => {
            "Two accesses are ordered only by driver behaviour that CUDA does not promise"
        }
        Rule::ClockDependentOrder => {
            "Two accesses are ordered only because one thread happened to come before another"
        }
        Rule::PossibleOverlap => {
            "Two unordered operations may touch the same bytes, but only bounds are known"
        }
        Rule::UnrecordedEvent => {
            "A stream waits on an event that has not been recorded, which does nothing"
        }
        Rule::CallInHostFunction => "A host function calls CUDA",
        Rule::Deadlock => "Threads wait for each other in a circle, through locks and CUDA",
        Rule::HostFunctionStarvation => {
            "A host function that does not return keeps another from starting"
        }
        Rule::StuckHostFunction => {
            "The run was stopped while a thread waited and a host function had not returned"
        }
        Rule::CollectiveMismatch => "Ranks call different collectives, or one with different sizes",
        Rule::StuckCollective => "Ranks wait in a collective that does not come about",
        Rule::FailedCall => "A CUDA call returned an error",
        Rule::RedundantSync => "A sync or wait never ordered anything new",
    }
}

pub fn word(trace: &Trace, dialects: &Dialects, verdict: &Verdict) -> Sentences {
    match *verdict {
        Verdict::Conflict(ref explanation) => conflict::word(trace, dialects, explanation),
        Verdict::UnrecordedEvent { wait, first_record } => unrecorded(trace, wait, first_record),
        Verdict::CallInHostFunction { function, call } => call_inside(trace, function, call),
        Verdict::Deadlock(ref deadlock) => threads::deadlock(trace, deadlock),
        Verdict::Hang(ref stopped) => hang(trace, stopped),
        Verdict::CollectiveMismatch(ref mismatch) => collectives::mismatch(trace, mismatch),
        Verdict::StuckCollective(ref stuck) => collectives::stuck(trace, stuck),
        Verdict::FailedCall { call, is_sticky } => failed_call(trace, call, is_sticky),
        Verdict::RedundantSync(call) => redundant(
            &format!("`{}`", call_name(trace, call)),
            "this thread had already waited for all that it covers".into(),
        ),
        Verdict::RedundantWait(wait) => redundant(
            "this wait",
            stream_of(trace, wait) + " already follows the record that it waits for",
        ),
    }
}

fn unrecorded(trace: &Trace, wait: OpId, record: Option<OpId>) -> Sentences {
    let (stream, event) = (stream_of(trace, wait), awaited_event(trace, wait));
    let at = |record: OpId| at_place(trace, trace.ops[record].stack, trace.ops[wait].stack);
    Sentences {
        message: format!("{stream} waits for {event} before it has been recorded"),
        labels: vec!["waits for nothing: a wait binds to the record that precedes it".into()],
        related: Vec::from_iter(record.map(|op| (Subject::Op(op), "first records it".into()))),
        details: Vec::new(),
        fix: match record.map(at) {
            Some(at) => format!(
                "move the wait after the record{at}, unless the first round is meant to go ahead"
            ),
            None => format!("record {event} before this wait, or remove the wait"),
        },
    }
}

fn call_inside(trace: &Trace, function: OpId, call: CallId) -> Sentences {
    let why = "a host function must not call CUDA: the call may fail, or deadlock without an error";
    let (caller, callee) = (op_phrase(trace, function), call_name(trace, call));
    Sentences {
        message: format!("{caller} calls `{callee}`"),
        labels: vec![
            format!("runs on {}", stream_of(trace, function)),
            "calls CUDA from inside it".into(),
        ],
        related: Vec::new(),
        details: vec![("why", why.into())],
        fix: "have the host function signal another thread, and make the call there".into(),
    }
}

fn hang(trace: &Trace, hang: &Hang) -> Sentences {
    let (name, op) = (op_phrase(trace, hang.running), &trace.ops[hang.running]);
    let (stream, ran) = (stream_of(trace, hang.running), op.end_ns - op.start_ns);
    let mut sentences = Sentences {
        message: format!("{name} had not returned when the run ended"),
        labels: vec![format!("still running on {stream} after {}", duration(ran))],
        fix: "make sure that it waits for no later work, and for no lock that a blocked thread \
              holds"
            .into(),
        ..Sentences::default()
    };
    if let Some(stuck) = hang.starved {
        let (stream, stuck) = (stream_of(trace, stuck), op_phrase(trace, stuck));
        let why = "host functions share one thread, even those of independent streams";
        sentences.message = format!("{stuck} is ready but cannot start while {name} is running");
        (sentences.labels).push(format!("is ready on {stream}, but stuck behind it"));
        sentences.details.push(("why", why.into()));
        sentences.fix = format!(
            "do not wait in {name}: if it needs {stuck}, order it after that with an event or a \
             graph edge"
        );
    }
    for &id in &hang.blocked {
        let call = &trace.calls[id];
        let (who, name) = (phrases::thread(trace, call.thread), call_name(trace, id));
        let time = duration(call.end_ns - call.start_ns);
        (sentences.details).push(("blocked", format!("{who}, in `{name}` for {time}")));
        (sentences.related).push((Subject::Call(id), format!("{who} is blocked here")));
    }
    sentences
}

fn failed_call(trace: &Trace, call: CallId, is_sticky: bool) -> Sentences {
    let (label, fix) = match is_sticky {
        true => (
            "is the first to see the fault; the context is unusable from here on",
            "look for the fault in the device work before this call; `compute-sanitizer` can name \
             the instruction",
        ),
        false => (
            "does nothing, and leaves no lasting error",
            "check the result of this call, unless the failure is expected",
        ),
    };
    let (name, error) = (call_name(trace, call), error_name(&trace.calls[call]));
    Sentences {
        message: format!("`{name}` failed with {error}"),
        labels: vec![label.into()],
        fix: fix.into(),
        ..Sentences::default()
    }
}

fn redundant(what: &str, label: String) -> Sentences {
    Sentences {
        message: format!("{what} never orders anything new"),
        labels: vec![label],
        fix: "remove it, unless a path that this run did not take needs it".into(),
        ..Sentences::default()
    }
}
