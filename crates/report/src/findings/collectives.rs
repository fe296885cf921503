//! The wording of collectives that ranks call differently, or wait in for good.

use super::conflict::Case;
use super::{Sentences, names};
use crate::dialect::Dialect;
use crate::phrases::name;
use crate::ranks::named_ranks;
use crate::run_facts::ending_phrase;
use streamscope_analysis::Subject;
use streamscope_analysis::collectives::{
    Absent, Caller, Kind, Mismatch, Oddity, Request, Stuck, Wait, Whereabouts, is_nccl_kernel,
};
use streamscope_analysis::hazards::{Conflict, Fix, Verdict};
use streamscope_trace::names::file_name;
use streamscope_trace::units::{bytes, duration};
use streamscope_trace::{Op, OpId, Outcome, StackId, StreamKind, Trace, WorkKind};

/// How many waits, and how many ranks that one waits for, a sentence names.
const MOST_NAMED: usize = 4;

/// The last call of a rank that others wait for stands for wherever it has gone since.
pub fn stack_of(trace: &Trace, verdict: &Verdict, subject: Subject) -> Option<StackId> {
    let caller = match verdict {
        Verdict::StuckCollective(stuck) => stuck.at_fault().find(|c| c.subject == subject),
        _ => None,
    };
    caller.map_or(subject.stack(trace), |caller| caller.stack)
}

fn who(trace: &Trace, callers: &[Caller]) -> String {
    named_ranks(trace, callers.iter().map(|c| (c.process, c.device)))
}

/// `ranks 0 and 2 wait`, `rank 1 waits`.
fn who_does(trace: &Trace, callers: &[Caller], verb: &str) -> String {
    let ending = if callers.len() == 1 { "s" } else { "" };
    format!("{} {verb}{ending}", who(trace, callers))
}

/// ` at train.py:88`, or nothing.
fn at(trace: &Trace, stack: Option<StackId>) -> String {
    let site = trace.stacks.site(stack).filter(|site| site.line > 0);
    let place = site.and_then(|site| Some((name(trace, site.file?), site.line)));
    place.map_or_else(String::new, |(file, line)| {
        format!(" at {}:{line}", file_name(&file))
    })
}

/// `AllReduce of 4 KiB`, `Send of 8 bytes to rank 1`.
fn request(request: Request) -> String {
    let size = request.bytes.map(|count| format!(" of {}", bytes(count)));
    let peer = request.peer.map(|peer| match request.kind {
        Kind::Send | Kind::Reduce | Kind::Gather => format!(" to rank {peer}"),
        _ => format!(" from rank {peer}"),
    });
    format!(
        "{}{}{}",
        request.kind.name(),
        size.unwrap_or_default(),
        peer.unwrap_or_default()
    )
}

pub fn mismatch(trace: &Trace, mismatch: &Mismatch) -> Sentences {
    let Mismatch {
        number,
        sides,
        oddity,
        hung_ns,
    } = mismatch;
    let sides = &sides[..mismatch.at_fault().count()];
    let calls = |(asked, callers): &(Request, Vec<Caller>)| {
        format!("{} {}", who_does(trace, callers, "call"), request(*asked))
    };
    let located = (sides.iter()).map(|side| calls(side) + &at(trace, side.1[0].stack));
    let kind = sides[0].0.kind;
    let is_message = matches!(kind, Kind::Send | Kind::Recv);
    let what = match is_message {
        true => format!("a send and its receive, number {number}, differ in size"),
        false if sides.iter().any(|side| side.0.kind != kind) => {
            format!("the ranks called different collectives as number {number}")
        }
        false if sides.iter().any(|side| side.0.bytes != sides[0].0.bytes) => {
            format!(
                "the ranks called {} {number} with different sizes",
                kind.name()
            )
        }
        false => format!(
            "the ranks called {} {number} with different roots",
            kind.name()
        ),
    };
    let why = "NCCL pairs calls by their order alone, and checks nothing: the job hangs, or computes with wrong data";
    let hung = hung_ns.map(|ns| {
        (
            "in this run",
            format!("the job had hung for {} when the trace ended", duration(ns)),
        )
    });
    let clue = oddity.map(|oddity| {
        let (first, last) = (&sides[0].1, &sides[sides.len() - 1].1);
        let place = at(trace, last[0].stack);
        match oddity {
            Oddity::Skipped => format!(
                "going by the calls before, {} skipped the one{place}",
                who(trace, first)
            ),
            Oddity::Unusual => format!(
                "going by the calls before, that of {}{place} is the odd one",
                who(trace, last)
            ),
        }
    });
    let details = clue.map(|text| ("clue", text)).into_iter();
    Sentences {
        message: format!("{what}: {}", Vec::from_iter(located).join("; ")),
        labels: sides.iter().map(calls).collect(),
        details: details.chain([("why", why.into())]).chain(hung).collect(),
        fix: match is_message {
            true => "receive each message in the order in which it is sent, and with its size",
            false => "make every rank call the same collectives in the same order: one has skipped or added a call here, or its tensor has another shape",
        }
        .into(),
        ..Sentences::default()
    }
}

/// `AllReduce 412`.
fn awaited(wait: &Wait) -> String {
    match (wait.request, wait.number) {
        (None, _) => "the creation of a communicator".into(),
        (Some(asked), Some(number)) => format!("{} {number}", asked.kind.name()),
        (Some(asked), None) => request(asked),
    }
}

/// What follows `rank 1 never called it, `.
fn whereabouts(trace: &Trace, stuck: &Stuck, absent: &Absent) -> String {
    let (stack, place) = (absent.rank.stack, at(trace, absent.rank.stack));
    let function = trace
        .stacks
        .site(stack)
        .map(|site| name(trace, site.function));
    let function =
        function.map(|function| format!("`{}`", function.split('(').next().unwrap_or_default()));
    let blocked_in = match absent.rank.subject {
        Subject::Call(call) => {
            Some(&trace.calls[call]).filter(|call| call.outcome == Outcome::UNFINISHED)
        }
        _ => None,
    };
    let blocked_in = blocked_in.map(|call| format!("`{}`", name(trace, call.name)));
    match (absent.whereabouts, function.or(blocked_in)) {
        (Whereabouts::Waiting(next), _) => {
            format!("waits in {}{place}", awaited(&stuck.waits[next]))
        }
        (Whereabouts::Ended(ending), _) => {
            let ended = ending.map_or("was killed".into(), ending_phrase);
            format!("{ended}, after its last call{place}")
        }
        (Whereabouts::Seen, Some(function)) => format!("is in {function}{place}"),
        _ if place.is_empty() => "has made no CUDA call since".into(),
        _ => format!("made its last CUDA call{place}"),
    }
}

/// `ranks 0 and 2 wait in AllReduce 412; rank 1 never called it, and is in `validate` at train.py:88`.
fn link(trace: &Trace, stuck: &Stuck, wait: &Wait) -> String {
    let mut alike: Vec<(String, Vec<Caller>)> = Vec::new();
    let is_message = wait
        .request
        .is_some_and(|asked| matches!(asked.kind, Kind::Send | Kind::Recv));
    for absent in &wait.absent {
        let did = match (absent.has_called, is_message) {
            (true, _) => "called it, but still",
            (false, true) => "never called the other end, and",
            (false, false) => "never called it, and",
        };
        let text = format!("{did} {}", whereabouts(trace, stuck, absent));
        match alike.iter_mut().find(|entry| entry.0 == text) {
            Some(entry) => entry.1.push(absent.rank),
            None => alike.push((text, vec![absent.rank])),
        }
    }
    let place = at(trace, wait.waiting.first().and_then(|caller| caller.stack));
    let mut clauses = vec![format!(
        "{} in {}{place}",
        who_does(trace, &wait.waiting, "wait"),
        awaited(wait)
    )];
    clauses.extend(
        alike
            .iter()
            .take(MOST_NAMED)
            .map(|(text, ranks)| match ranks.len() {
                1 => format!("{} {text}", who(trace, ranks)),
                _ => format!("each of {} {text}", who(trace, ranks)),
            }),
    );
    let others = Vec::from_iter(
        alike
            .iter()
            .skip(MOST_NAMED)
            .flat_map(|entry| entry.1.clone()),
    );
    clauses.extend(
        (!others.is_empty()).then(|| format!("{} did not come either", who(trace, &others))),
    );
    match wait.unrecorded {
        0 if wait.absent.is_empty() => {
            clauses.push("every rank has called it, and it does not finish".into())
        }
        0 => {}
        1 => clauses.push("1 of its ranks is not in the trace".into()),
        count => clauses.push(format!("{count} of its ranks are not in the trace")),
    }
    clauses.join("; ")
}

pub fn stuck(trace: &Trace, stuck: &Stuck) -> Sentences {
    // The last are those at the root.
    let shown = &stuck.waits[stuck.waits.len().saturating_sub(MOST_NAMED)..];
    let links = Vec::from_iter(shown.iter().map(|wait| link(trace, stuck, wait)));
    let label = |caller: Caller| {
        let is_it = |other: &Caller| other.subject == caller.subject;
        match (stuck.waits.iter()).find(|wait| wait.waiting.first().is_some_and(is_it)) {
            Some(wait) => {
                let asked = wait.request.map_or_else(|| awaited(wait), request);
                let waits = who_does(trace, &wait.waiting, "wait");
                format!(
                    "{waits} in {asked}, for {} so far",
                    duration(wait.waited_ns)
                )
            }
            None => format!("{} got no further than here", who(trace, &[caller])),
        }
    };
    let mut sentences = Sentences {
        message: links.join(". In turn, "),
        labels: stuck.at_fault().map(label).collect(),
        fix: fix(stuck).into(),
        ..Sentences::default()
    };
    if let count @ 1.. = stuck.waits.len() - shown.len() {
        (sentences.details).push(("behind these", format!("ranks wait in {count} more")));
    }
    if let Some((number, callers)) = stuck.waits.iter().find_map(|wait| wait.diverged) {
        let [own, other] = callers.map(|c| format!("{}{}", who(trace, &[c]), at(trace, c.stack)));
        let text = format!(
            "since collective {number} the ranks have called from different lines ({own}, {other}), so one may have skipped a call there"
        );
        sentences.details.push(("clue", text));
        let related = callers.map(|c| {
            (
                c.subject,
                format!("collective {number} of {}", who(trace, &[c])),
            )
        });
        sentences.related.extend(related);
    }
    sentences
}

fn fix(stuck: &Stuck) -> &'static str {
    let mut absent = stuck.waits.iter().flat_map(|wait| &wait.absent).peekable();
    if stuck.is_cycle {
        "the ranks wait for each other: make them all call in one order, and put sends and receives that depend on each other in one group"
    } else if absent.peek().is_none() && stuck.waits.iter().any(|wait| wait.unrecorded > 0) {
        "give the traces of all ranks to one `streamscope report`, which then names the rank that is missing"
    } else if absent.peek().is_none() {
        "look for earlier work that never finishes on one of the GPUs, or for a fault of the network (NCCL_DEBUG=INFO)"
    } else if absent.any(|absent| matches!(absent.whereabouts, Whereabouts::Ended(_))) {
        "make every rank call it before it ends, or find out why that rank ended early"
    } else {
        "make every rank call it: look for a branch or an early exit that only some ranks take, or for what holds that rank up"
    }
}

/// PyTorch runs an asynchronous collective on a stream of its own, which the program cannot name:
/// the way to wait for it is its work object.
pub fn missing_wait(case: &Case, fix: Fix, sentences: &mut Sentences) {
    let (trace, Conflict { earlier, later, .. }) = (case.trace, case.conflict);
    let is_nccl = |op: &OpId| is_nccl_kernel(trace, trace.work(*op));
    let Some(op) = earlier.op.filter(is_nccl) else {
        return;
    };
    let stream = trace.ops[op].stream;
    let is_other_work = |other: &Op| {
        let work = &trace.works[other.work];
        other.stream == stream
            && matches!(work.kind, WorkKind::Kernel(_))
            && !is_nccl_kernel(trace, work)
    };
    if !matches!(case.dialect, Dialect::PyTorch | Dialect::Triton)
        || !matches!(fix, Fix::StreamWait(_))
        || trace.streams[stream].kind == StreamKind::Legacy
        || trace.ops.iter().any(is_other_work)
    {
        return;
    }
    let [made, used] = [earlier, later].map(|party| party.stack(trace));
    let line = |stack, unknown: &str| names::place(trace, stack, used).unwrap_or(unknown.into());
    let (call, user) = (line(made, "the collective"), line(used, "the use"));
    sentences.related.clear();
    sentences.details.retain(|detail| detail.0 != "why");
    let why = "the call only starts the collective, on another stream: its tensors are NCCL's until it has been waited for";
    (sentences.details).insert(sentences.details.len().min(1), ("why", why.into()));
    sentences.fix = format!(
        "before {user}, call `wait()` on the work that {call} returns, or `wait_stream` if you gave it a stream yourself"
    );
}
