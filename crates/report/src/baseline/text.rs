//! The text report against a baseline: the verdict, then only what is new.

use super::{Comparison, signed};
use crate::phrases::counted;
use crate::text::{Page, opportunity_diagnostic};
use crate::{Report, Topic, coverage};
use streamscope_analysis::hazards::Severity;
use streamscope_trace::units::duration;

/// What is printed without `--all`.
const MAX_CHANGES: usize = 5;
const MAX_OPPORTUNITIES: usize = 3;
const MAX_GONE: usize = 5;

impl Report<'_> {
    /// `1 new error`, for each severity that has any.
    fn new_findings(&self, severities: &[Severity]) -> Vec<String> {
        let counts = severities.iter().map(|&severity| {
            let all = self.findings().iter();
            let all = all.filter(|own| own.severity == severity && !own.in_library);
            (severity, all.filter(|own| self.is_new(own)).count())
        });
        let counts = counts.filter(|&(_, count)| count > 0);
        let words =
            counts.map(|(severity, count)| counted(count, &format!("new {}", severity.id())));
        words.collect()
    }

    fn hazards_since(&self) -> String {
        let mut parts = self.new_findings(&[Severity::Error, Severity::Warning, Severity::Note]);
        match coverage::unchecked(self.coverage().checked) {
            Some(why) => parts.push(format!("not checked: {why}")),
            None if parts.is_empty() => parts.push("none is new in what was seen".into()),
            None => {}
        }
        let findings = self.findings().iter();
        let known = findings.filter(|own| own.severity > Severity::Note && !self.is_new(own));
        if let count @ 1.. = known.count() {
            parts.push(format!("{count} as in the baseline"));
        }
        parts.join(", ")
    }

    /// The first opportunity that is new or has grown.
    fn new_opportunity(&self, comparison: &Comparison) -> Option<String> {
        let change = comparison.pace().ok()?.opportunities.first()?;
        let (opportunity, words) = self.opportunities().nth(change.index)?;
        let site = match &words.place {
            Some(place) => format!(" in `{place}`"),
            None => self.site(opportunity.line).to_string(),
        };
        let how = change.old_gain_ns.map_or("is new", |_| "has grown");
        Some(format!(
            "opportunity[{}]{site} {how}",
            opportunity.cause.id()
        ))
    }
}

impl Page<'_> {
    pub(crate) fn comparison(&mut self, comparison: &Comparison) {
        let report = self.report;
        let mut verdict = report.new_findings(&[Severity::Error, Severity::Warning]);
        // Two runs of `check` are compared for their hazards alone.
        match comparison.pace().is_ok() {
            true => verdict.insert(0, comparison.verdict.clone()),
            false if verdict.is_empty() && report.coverage().is_whole() => {
                verdict.extend(["no new hazard".into(), comparison.verdict.clone()]);
            }
            false => verdict.push(comparison.verdict.clone()),
        }
        let why = comparison.why().into_iter();
        let why = Vec::from_iter(why.chain(report.new_opportunity(comparison)));
        let mut answers = vec![("Verdict", verdict.join("; "))];
        answers.extend((!why.is_empty()).then(|| ("Why", why.join("; "))));
        answers.push(("Hazards", report.hazards_since()));
        answers.extend(comparison.caveats.iter().map(|text| ("Mind", text.clone())));
        self.answers(answers);
        if !self.all {
            self.findings();
            self.new_opportunities(comparison);
        }
        self.changes(comparison);
        self.list("Gone since the baseline", comparison.gone.clone(), MAX_GONE);
    }

    fn new_opportunities(&mut self, comparison: &Comparison) {
        let report = self.report;
        let changes = comparison.pace().into_iter().flat_map(|p| &p.opportunities);
        for change in changes.take(MAX_OPPORTUNITIES) {
            if let Some((opportunity, words)) = report.opportunities().nth(change.index) {
                let mut diagnostic = opportunity_diagnostic(opportunity, words);
                let before = match change.old_gain_ns {
                    Some(ns) => format!("the fix gained only {} there", duration(ns)),
                    None => "it is not there".into(),
                };
                diagnostic.notes.insert(0, ("baseline", before));
                self.diagnostic(Topic::Opportunity(change.index), &diagnostic);
            }
        }
    }

    fn changes(&mut self, comparison: &Comparison) {
        for same in comparison.changes.chunk_by(|a, b| a.kind == b.kind) {
            let lines = same.iter().map(|own| {
                let change = signed(own.new_ns - own.old_ns);
                let [old, new] = [own.old_ns, own.new_ns].map(duration);
                let text = own.text.trim_start_matches("in ");
                format!("{change:>9} {old:>9} to {new:<8}  {text}")
            });
            let heading = match same[0].kind {
                "ledger" => "The GPU's time in a step",
                "operator" => "Operators' work in a step",
                _ => "Kernels and copies in a step",
            };
            self.list(heading, lines.collect(), MAX_CHANGES);
        }
    }
}
