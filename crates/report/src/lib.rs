//! Puts the analysis' verdicts into words, once, for the text report, JSON, SARIF, the viewer and
//! the exporters. It judges nothing and does no I/O.

mod diagnostic;
mod dialect;
pub mod explain;
mod json;
pub mod phrases;
mod run_facts;
mod sarif;
mod site;
mod stalls;
mod summary;
mod suppressions;
#[cfg(test)]
mod tests;
mod text;

pub use run_facts::{is_incomplete, untimed_ops};
pub use stalls::StallWords;
pub use suppressions::Suppressions;

use dialect::Dialects;
use std::path::PathBuf;
use streamscope_analysis::Analysis;
use streamscope_analysis::hazards::{Finding, Severity};
use streamscope_trace::{NoticeKind, Trace};
use suppressions::Suppressed;

/// What is said of each verdict, in the order of the analysis.
#[derive(Debug, Clone, Default)]
pub struct Words {
    pub stalls: Vec<StallWords>,
}

impl Words {
    pub fn new(trace: &Trace, analysis: &Analysis) -> Self {
        let dialects = Dialects::of(trace);
        let stalls = analysis.waits.stalls.iter();
        Self {
            stalls: (stalls.map(|stall| stalls::word(trace, &dialects, stall))).collect(),
        }
    }
}

/// What every format is rendered from.
pub struct Report<'a> {
    trace: &'a Trace,
    /// Without the suppressed findings.
    analysis: Analysis,
    words: Words,
    suppressed: Suppressed,
    folder: PathBuf,
}

impl<'a> Report<'a> {
    /// Source files under `folder` are named relative to it.
    pub fn new(
        trace: &'a Trace,
        mut analysis: Analysis,
        suppressions: &Suppressions,
        folder: PathBuf,
    ) -> Self {
        Self {
            trace,
            words: Words::new(trace, &analysis),
            suppressed: suppressions.apply(trace, &mut analysis.hazards.findings),
            analysis,
            folder,
        }
    }

    /// With colour codes. `all` unfolds what is otherwise only counted.
    pub fn text(&self, all: bool) -> String {
        text::render(self, all)
    }

    pub fn json(&self) -> impl serde::Serialize {
        json::document(self)
    }

    pub fn sarif(&self) -> serde_json::Value {
        sarif::document(self)
    }

    /// Among the findings that are not suppressed.
    pub fn highest_severity(&self) -> Option<Severity> {
        self.findings().iter().map(|finding| finding.severity).max()
    }

    pub fn has_failed(&self) -> bool {
        self.is_empty() && self.notices(NoticeKind::Failure).next().is_some()
    }

    fn findings(&self) -> &[Finding] {
        &self.analysis.hazards.findings
    }

    fn stalls(&self) -> impl Iterator<Item = stalls::Worded<'_>> + Clone {
        self.analysis.waits.stalls.iter().zip(&self.words.stalls)
    }

    fn notices(&self, kind: NoticeKind) -> impl Iterator<Item = &str> {
        let notices = self.trace.run.notices.iter();
        notices.filter(move |n| n.kind == kind).map(|n| &*n.text)
    }

    fn is_empty(&self) -> bool {
        self.trace.calls.is_empty() && self.trace.ops.is_empty()
    }
}
