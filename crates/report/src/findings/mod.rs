//! What is said of a finding.

mod clues;
mod collectives;
mod conflict;
mod fix;
pub mod names;
mod rules;
mod threads;

pub use rules::summary;

use crate::dialect::Dialects;
use streamscope_analysis::Subject;
use streamscope_analysis::hazards::{Finding, FindingKind, Rule, Severity};
use streamscope_trace::{StackId, StreamId, Trace};

/// A finding with its sentences.
#[derive(Debug, Clone)]
pub struct FindingWords {
    /// Its place among the findings of the analysis, which suppressions do not change.
    pub index: usize,
    pub rule: Rule,
    pub kind: FindingKind,
    pub severity: Severity,
    pub count: u64,
    pub in_library: bool,
    pub message: String,
    /// Those at fault, earliest first. The last is the primary one.
    pub operations: Vec<Participant>,
    /// Other lines that explain it, such as a wait that does not count.
    pub related: Vec<Participant>,
    /// Lines such as `("buffer", "64 KiB, allocated at pipeline.cu:22")`.
    pub details: Vec<(&'static str, String)>,
    pub fix: String,
}

/// An operation or call, and its part in a finding.
#[derive(Debug, Clone)]
pub struct Participant {
    pub subject: Subject,
    pub name: String,
    pub stream: Option<StreamId>,
    pub stack: Option<StackId>,
    /// What it does here: `writes 64 KiB on stream 13`.
    pub label: String,
}

impl FindingWords {
    /// `error[unordered-access]`.
    pub fn tag(&self) -> String {
        format!("{}[{}]", self.severity.id(), self.rule.id())
    }

    /// The primary one first, and the related ones last.
    pub(crate) fn participants(&self) -> impl Iterator<Item = &Participant> + Clone {
        self.operations.iter().rev().chain(&self.related)
    }
}

/// What a rule's wording supplies.
#[derive(Default)]
struct Sentences {
    message: String,
    /// One for each subject at fault.
    labels: Vec<String>,
    related: Vec<(Subject, String)>,
    details: Vec<(&'static str, String)>,
    fix: String,
}

pub fn word(trace: &Trace, dialects: &Dialects, finding: &Finding) -> FindingWords {
    let sentences = rules::word(trace, dialects, &finding.verdict);
    let participant = |(subject, label): (Subject, String)| Participant {
        subject,
        name: names::of_subject(trace, subject).into(),
        stream: match subject {
            Subject::Op(op) => Some(trace.ops[op].stream),
            _ => conflict::stream_of_party(trace, &finding.verdict, subject),
        },
        stack: collectives::stack_of(trace, &finding.verdict, subject),
        label,
    };
    let at_fault = finding.at_fault.iter().copied().zip(sentences.labels);
    FindingWords {
        index: 0,
        rule: finding.rule,
        kind: finding.kind,
        severity: finding.severity,
        count: finding.count,
        in_library: finding.in_library,
        message: sentences.message,
        operations: at_fault.map(participant).collect(),
        related: sentences.related.into_iter().map(participant).collect(),
        details: sentences.details,
        fix: sentences.fix,
    }
}
