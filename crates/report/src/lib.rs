//! Puts the analysis' verdicts into words, once, for the text report, JSON, SARIF, the viewer and
//! the exporters. It judges nothing and does no I/O.

mod answers;
mod baseline;
mod coverage;
pub mod device;
mod diagnostic;
mod dialect;
mod excerpt;
pub mod explain;
mod findings;
mod html;
mod json;
mod memory;
mod needless;
mod opportunities;
mod pace;
pub mod phrases;
mod provoked;
mod ranks;
mod run_facts;
mod sarif;
mod site;
mod stalls;
mod summary;
mod suppressions;
#[cfg(test)]
mod tests;
mod text;

pub use answers::{Answers, use_phrase};
pub use baseline::{ChangeWords, Comparison};
pub use findings::{FindingWords, Participant};
pub use json::LaunchFields;
pub use opportunities::{OpportunityWords, prediction};
pub use provoked::Provoked;
pub use ranks::named_ranks;
pub use run_facts::{cause_of_saving, caveats, ending, ending_phrase, is_incomplete, untimed_ops};
pub use stalls::StallWords;
pub use suppressions::Suppressions;

use dialect::Dialects;
use std::path::PathBuf;
use streamscope_analysis::Analysis;
use streamscope_analysis::hazards::{Checked, Coverage, Severity};
use streamscope_analysis::idle::Opportunity;
use streamscope_trace::{NoticeKind, Trace};
use suppressions::Suppressed;

/// What is said of each verdict, in the order of the analysis.
#[derive(Debug, Clone, Default)]
pub struct Words {
    pub findings: Vec<FindingWords>,
    pub stalls: Vec<StallWords>,
    pub opportunities: Vec<OpportunityWords>,
    /// One sentence for each blind spot and loss.
    pub limits: Vec<String>,
    /// `Found 1 hazard and 2 stalls`.
    pub headline: String,
}

impl Words {
    pub fn new(trace: &Trace, analysis: &Analysis) -> Self {
        let dialects = Dialects::of(trace);
        let (findings, coverage) = (&analysis.hazards.findings, &analysis.hazards.coverage);
        let stalls = &analysis.waits.stalls;
        let hazards = findings.partition_point(|finding| finding.severity > Severity::Note);
        let notes = findings[hazards..].partition_point(|finding| !finding.in_library);
        let mut words = Self {
            opportunities: Vec::new(),
            findings: Vec::from_iter(findings.iter().map(|f| findings::word(trace, &dialects, f))),
            stalls: Vec::from_iter(stalls.iter().map(|s| stalls::word(trace, &dialects, s))),
            limits: coverage::sentences(trace, coverage),
            headline: coverage::headline(coverage, hazards, notes, stalls.len()),
        };
        (0..)
            .zip(&mut words.findings)
            .for_each(|(index, own)| own.index = index);
        if let Some(pace) = &analysis.pace {
            let all = pace.opportunities.iter();
            let all = all.map(|one| opportunities::word(trace, &dialects, &words, pace, one));
            words.opportunities = all.collect();
        }
        words
    }
}

/// What a part of the report is about, and its picture shows. Indexes are into the analysis' own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Finding(usize),
    Opportunity(usize),
    Stall(usize),
    Step,
}

/// What every format is rendered from.
pub struct Report<'a> {
    trace: &'a Trace,
    analysis: Analysis,
    /// Without the suppressed findings.
    words: Words,
    suppressed: Suppressed,
    folder: PathBuf,
    device: device::Device,
    comparison: Option<Comparison>,
}

impl<'a> Report<'a> {
    /// Source files under `folder` are named relative to it.
    pub fn new(
        trace: &'a Trace,
        analysis: Analysis,
        suppressions: &Suppressions,
        folder: PathBuf,
    ) -> Self {
        let mut words = Words::new(trace, &analysis);
        let pace = analysis.pace.as_ref();
        Self {
            trace,
            device: pace.map_or_else(Default::default, |pace| device::Device::of(trace, pace)),
            comparison: None,
            suppressed: suppressions.apply(trace, &mut words.findings),
            words,
            analysis,
            folder,
        }
    }

    /// With colour codes. `all` unfolds what is otherwise only counted.
    pub fn text(&self, all: bool) -> String {
        text::Page::new(self, all, false).paragraphs.join("\n\n") + "\n"
    }

    /// Only the diagnostics of the findings of this severity or a higher one.
    pub fn findings_text(&self, least: Severity) -> String {
        text::findings_from(self, least)
    }

    pub fn analysis(&self) -> &Analysis {
        &self.analysis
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

    /// Why the findings say nothing of the run as a whole, if that is so.
    pub fn incompleteness(&self) -> Option<String> {
        let coverage = self.coverage();
        let losses = coverage::loss_phrases(&coverage.losses).into_iter();
        let reasons = losses
            .map(String::from)
            .chain(coverage::unchecked(coverage.checked));
        (!coverage.is_whole()).then(|| Vec::from_iter(reasons).join("; "))
    }

    fn coverage(&self) -> &Coverage {
        &self.analysis.hazards.coverage
    }

    fn findings(&self) -> &[FindingWords] {
        &self.words.findings
    }

    fn has_true_timings(&self) -> bool {
        self.trace.all(|capabilities| capabilities.true_timings)
    }

    fn stalls(&self) -> impl Iterator<Item = stalls::Worded<'_>> + Clone {
        self.analysis.waits.stalls.iter().zip(&self.words.stalls)
    }

    fn opportunities(&self) -> impl Iterator<Item = (&Opportunity, &OpportunityWords)> {
        let all = self.pace().into_iter().flat_map(|pace| &pace.opportunities);
        all.zip(&self.words.opportunities)
    }

    fn notices(&self, kind: NoticeKind) -> impl Iterator<Item = &str> {
        let notices = self.trace.run.notices.iter();
        notices.filter(move |n| n.kind == kind).map(|n| &*n.text)
    }

    fn is_empty(&self) -> bool {
        self.coverage().checked == Checked::Nothing
    }
}
