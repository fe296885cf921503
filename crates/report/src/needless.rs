//! What is said of syncs that could go or be weaker.

use crate::Report;
use crate::diagnostic::{Diagnostic, Label};
use crate::dialect::Dialect::{self, Cpp, CuPy, Jax, PyTorch, Python, Rust, Triton};
use crate::dialect::Dialects;
use crate::findings::names;
use crate::phrases::{self, counted};
use annotate_snippets::Level;
use annotate_snippets::renderer::DEFAULT_EMPHASIS_STYLE as BOLD;
use streamscope_analysis::needless::{Need, Suggestion, SyncKind, Waiter};
use streamscope_trace::{OpId, StackId, Trace};

/// What is printed without `--all`.
const MAX_SUGGESTIONS: usize = 5;

/// A suggestion's sentences.
pub struct SuggestionWords {
    /// What takes the sync's place.
    pub replacement: &'static str,
    pub message: String,
    pub fix: String,
}

/// For a graph's node, the launch is what a call can be put after.
fn submitted_at(trace: &Trace, op: OpId) -> Option<StackId> {
    trace.ops[op]
        .call
        .map_or(trace.ops[op].stack, |call| trace.calls[call].stack)
}

fn word(trace: &Trace, dialects: &Dialects, suggestion: &Suggestion) -> SuggestionWords {
    let Suggestion {
        sync,
        kind,
        ref needs,
        ..
    } = *suggestion;
    let waits_on_host = |by_stream| {
        needs.iter().any(|need| {
            need.waiter
                == Waiter::Host {
                    for_stream: by_stream,
                }
        })
    };
    let noun = match kind {
        SyncKind::Device => "device-wide sync",
        SyncKind::Stream => "stream sync",
        SyncKind::Event => "event sync",
        SyncKind::StreamWait => "stream wait",
    };
    let (replacement, verdict) = match kind {
        _ if needs.is_empty() => ("none", "is not needed"),
        SyncKind::StreamWait => (
            "earlier-event",
            "is for an event that is recorded later than need be",
        ),
        SyncKind::Event if waits_on_host(false) => (
            "earlier-event",
            "is for an event that is recorded later than need be",
        ),
        _ if waits_on_host(false) => ("event-sync", "could wait for one event"),
        _ if waits_on_host(true) => ("stream-sync", "could wait for less"),
        _ => (
            "stream-wait",
            "could be a wait between streams, which leaves the host free",
        ),
    };
    let home = sync.stack(trace);
    let steps = needs
        .iter()
        .map(|&need| step(trace, dialects.at(home, None), home, need));
    SuggestionWords {
        replacement,
        message: format!("this {noun} {verdict}"),
        fix: match needs.is_empty() {
            true => "remove it".into(),
            false => Vec::from_iter(steps).join("; and "),
        },
    }
}

fn step(
    trace: &Trace,
    dialect: Dialect,
    home: Option<StackId>,
    Need { producer, waiter }: Need,
) -> String {
    let [record, wait, sync_event, sync_stream] = match dialect {
        Cpp => [
            "cudaEventRecord",
            "cudaStreamWaitEvent",
            "cudaEventSynchronize",
            "cudaStreamSynchronize",
        ],
        Rust => [
            "stream.record_event",
            "stream.wait(&event)",
            "event.synchronize()",
            "stream.synchronize()",
        ],
        PyTorch | Triton => [
            "event = stream.record_event()",
            "stream.wait_event(event)",
            "event.synchronize()",
            "stream.synchronize()",
        ],
        CuPy | Jax | Python => [
            "event = stream.record()",
            "stream.wait_event(event)",
            "event.synchronize()",
            "stream.synchronize()",
        ],
    };
    let stream = names::stream_of(trace, producer);
    let after = names::place(trace, submitted_at(trace, producer), home);
    let after = after.unwrap_or_else(|| names::op_phrase(trace, producer));
    let record = format!("record an event on {stream} right after {after} (`{record}`)");
    match waiter {
        Waiter::Host { for_stream: true } => {
            format!("wait here for {stream} alone (`{sync_stream}`)")
        }
        Waiter::Host { for_stream: false } => {
            format!("{record}, and wait here for that alone (`{sync_event}`)")
        }
        Waiter::Stream(consumer) => {
            format!(
                "{record}, and here make {} wait for that instead (`{wait}`)",
                names::stream_of(trace, consumer)
            )
        }
    }
}

fn diagnostic<'a>(
    trace: &'a Trace,
    suggestion: &Suggestion,
    words: SuggestionWords,
) -> Diagnostic<'a> {
    let mut labels = vec![Label {
        stack: suggestion.sync.stack(trace),
        name: names::of_subject(trace, suggestion.sync),
        text: match (suggestion.needs.is_empty(), suggestion.count) {
            (true, 1) => "no conflict depends on it".into(),
            (true, count) => format!("no conflict depends on it ({count} times)"),
            (false, 1) => "waits for more than is needed".into(),
            (false, count) => format!("waits for more than is needed ({count} times)"),
        },
    }];
    let label = |op: OpId, text: String| Label {
        stack: submitted_at(trace, op),
        name: trace.name(trace.work(op).name),
        text,
    };
    for &Need { producer, waiter } in &suggestion.needs {
        let stream = |op: OpId| phrases::stream(trace, trace.ops[op].stream);
        labels.push(label(
            producer,
            format!("has to be waited for, on {}", stream(producer)),
        ));
        if let Waiter::Stream(consumer) = waiter
            && suggestion.kind != SyncKind::StreamWait
        {
            labels.push(label(
                consumer,
                format!("has to wait, on {}", stream(consumer)),
            ));
        }
    }
    Diagnostic {
        level: Level::INFO.with_name("suggestion"),
        id: "needless-sync",
        title: words.message,
        labels,
        notes: vec![("fix", words.fix)],
    }
}

impl Report<'_> {
    pub(crate) fn suggestions(&self) -> impl Iterator<Item = (&Suggestion, SuggestionWords)> {
        let suggestions = &self.analysis.needless.suggestions;
        let dialects = (!suggestions.is_empty()).then(|| Dialects::of(self.trace));
        suggestions
            .iter()
            .filter_map(move |one| Some((one, word(self.trace, dialects.as_ref()?, one))))
    }

    /// The paragraphs of their section, if there is anything to say.
    pub(crate) fn needless_syncs(&self, all: bool) -> Vec<String> {
        let needless = &self.analysis.needless;
        let (count, mut heading) = (
            needless.suggestions.len(),
            format!("{BOLD}Needless syncs{BOLD:#}"),
        );
        if count == 0 && needless.unexamined == 0 {
            return Vec::new();
        }
        if count > 0 {
            heading += &format!(
                "\n  {} could go or be weaker. With all of that done, the analysis finds no new hazard.\
                 \n  That proof covers this run's inputs. Keep a sync that is there to time work or to catch its errors.",
                counted(count, "line")
            );
        }
        if needless.unexamined > 0 {
            heading += &format!(
                "\n  The trace is too large to examine {} with a sync; check a shorter run.",
                counted(needless.unexamined, "line")
            );
        }
        let shown = if all {
            count
        } else {
            count.min(MAX_SUGGESTIONS)
        };
        let suggestions = self.suggestions().take(shown);
        let suggestions =
            suggestions.map(|(one, words)| diagnostic(self.trace, one, words).render(self));
        let folded = (shown < count).then(|| {
            format!(
                "Not shown without --all: {}",
                counted(count - shown, "more suggestion")
            )
        });
        [heading]
            .into_iter()
            .chain(suggestions)
            .chain(folded)
            .collect()
    }
}
