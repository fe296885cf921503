//! What came of `provoke`, as text and as JSON.

use crate::diagnostic::{Diagnostic, Label};
use crate::dialect::Dialects;
use crate::phrases::{self, counted};
use crate::{FindingWords, Report, ending_phrase, findings};
use annotate_snippets::Level;
use annotate_snippets::renderer::DEFAULT_EMPHASIS_STYLE as BOLD;
use serde::Serialize;
use streamscope_analysis::hazards::{Finding, Severity};
use streamscope_analysis::provoke::{Change, Fate, Obstacle, Outcome, Spot};
use streamscope_trace::units::{bytes, printable, printable_whole, shortened};

/// A campaign that is over.
pub struct Provoked<'a> {
    /// Each with the command that repeats its schedule, if it happened.
    pub outcomes: Vec<(&'a Outcome, Option<String>)>,
    pub runs: usize,
    pub output_varies: bool,
    /// The trace of a run in which a hazard happened.
    pub trace: Option<&'a str>,
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    runs: usize,
    output_varies: bool,
    trace: Option<&'a str>,
    hazards: Vec<Hazard<'a>>,
}

#[derive(Serialize)]
struct Hazard<'a> {
    outcome: &'static str,
    #[serde(flatten)]
    finding: serde_json::Value,
    changes: Vec<String>,
    held_back_by: Option<String>,
    repeat: Option<&'a str>,
}

/// An outcome's id, and its words.
fn verdict(outcome: &Outcome) -> (&'static str, &'static str) {
    match outcome.fate {
        _ if outcome.has_changed() => ("changed", "happened, and the result changed"),
        Fate::Happened { .. } | Fate::Always => ("happened", "happened, with no visible change"),
        Fate::Resisted { .. } => ("not-provoked", "could not be made to happen"),
        Fate::Untried => ("untried", "was not tried, as the runs were used up"),
    }
}

fn change(change: &Change) -> String {
    match change {
        Change::Ending { before, after } => {
            format!(
                "the program {}; undisturbed, it {}",
                ending_phrase(*after),
                ending_phrase(*before)
            )
        }
        Change::Output {
            is_stderr,
            before,
            after,
        } => {
            let stream = if *is_stderr { "stderr" } else { "stdout" };
            match [before, after].map(|line| line.as_deref().map(shortened)) {
                [Some(before), Some(after)] => {
                    format!("{stream} has `{after}` in place of `{before}`")
                }
                [Some(before), None] => format!("{stream} lacks `{before}`"),
                [None, after] => format!("{stream} also has `{}`", after.unwrap_or_default()),
            }
        }
        Change::Bytes {
            differing,
            of,
            are_read_by_later,
        } => format!(
            "the {} operation read other bytes: {differing} differ, of the {} compared",
            if *are_read_by_later {
                "later"
            } else {
                "earlier"
            },
            bytes(*of as u64)
        ),
    }
}

fn changes(fate: &Fate) -> Vec<String> {
    match fate {
        Fate::Happened { changes, .. } | Fate::Resisted { changes, .. } => {
            changes.iter().map(change).collect()
        }
        Fate::Always | Fate::Untried => Vec::new(),
    }
}

impl Report<'_> {
    /// The findings that no suppression hides.
    pub fn shown_findings(&self) -> impl Iterator<Item = &Finding> {
        self.analysis.hazards.findings.iter().filter(|finding| {
            self.findings().iter().any(|words| {
                let subjects = words.operations.iter().map(|op| op.subject);
                words.rule == finding.rule && subjects.eq(finding.at_fault.iter().copied())
            })
        })
    }

    /// A warning or a note becomes an error once it has happened.
    fn word_outcome(&self, outcome: &Outcome) -> FindingWords {
        let words = findings::word(self.trace, &Dialects::of(self.trace), &outcome.finding);
        let severity = if outcome.is_proved() {
            Severity::Error
        } else {
            words.severity
        };
        FindingWords { severity, ..words }
    }

    fn obstacle(&self, fate: &Fate) -> Option<String> {
        let Fate::Resisted { obstacle, .. } = fate else {
            return None;
        };
        let at = |spot: &Option<Spot>| {
            let place =
                |spot: &Spot| format!(" at {}:{}", shortened(self.relative(&spot.file)), spot.line);
            spot.as_ref().map(place).unwrap_or_default()
        };
        Some(match obstacle {
            Obstacle::NotReached => "this run never made the earlier call; is the trace of this program and these arguments?".into(),
            Obstacle::NotHeld => "the earlier side could not be held, or the later side was there first".into(),
            Obstacle::NeverCame => "with the earlier side held, the program never made the later call".into(),
            Obstacle::OtherMemory => "while the earlier side was held, the program gave the later side other memory".into(),
            Obstacle::Reversed => "the earlier side does not finish until the later one has come, so they can run in no other order".into(),
            Obstacle::OneCall => "one call submits both, so neither can be held alone".into(),
            Obstacle::Device => "the later side was submitted, but did not finish on the device until the earlier side was let go".into(),
            Obstacle::Call { name, at: spot, .. } => {
                format!("the later side's thread waited in `{}`{} until the earlier side was let go", shortened(name), at(spot))
            }
            Obstacle::Host { at: spot } => {
                format!("the later side's thread waited outside CUDA{} until the earlier side was let go", at(spot))
            }
        })
    }

    fn outcome_text(&self, outcome: &Outcome, repeat: Option<&str>) -> String {
        let words = self.word_outcome(outcome);
        let mut notes = vec![("provoked", verdict(outcome).1.to_owned())];
        let name_of_change = match outcome.fate {
            Fate::Happened { is_usual: true, .. } => {
                notes.push(("note", "undisturbed runs lose this race too".into()));
                "in the intended order"
            }
            Fate::Happened { .. } => "change",
            _ => "changed by the delay alone",
        };
        notes.extend(self.obstacle(&outcome.fate).map(|text| ("held back", text)));
        notes.extend(
            changes(&outcome.fate)
                .into_iter()
                .map(|text| (name_of_change, text)),
        );
        let remark = match &outcome.fate {
            Fate::Always => {
                Some("the use is submitted after the free in every run, so no run was made for it")
            }
            Fate::Happened { .. } if !outcome.has_happened() => {
                Some("only their bounds are known to overlap, so this is no proof of a defect")
            }
            Fate::Happened { .. } if !outcome.is_proved() => {
                Some("what they touch is only inferred; `streamscope check` measures it")
            }
            Fate::Resisted {
                obstacle:
                    Obstacle::Device
                    | Obstacle::Call { .. }
                    | Obstacle::Host { .. }
                    | Obstacle::Reversed,
                ..
            } => Some(match words.severity {
                Severity::Error => {
                    "no rule of CUDA's orders the two, so the finding stands unless that wait is meant to"
                }
                _ => "that is evidence of an order which the trace does not show",
            }),
            _ => None,
        };
        notes.extend(remark.map(|text| ("note", text.into())));
        notes.extend(
            (!words.fix.is_empty() && words.severity == Severity::Error)
                .then(|| ("fix", words.fix.clone())),
        );
        let labels = words.participants().map(|participant| Label {
            stack: participant.stack,
            name: &participant.name,
            text: participant.label.clone(),
        });
        let diagnostic = Diagnostic {
            level: match words.severity {
                Severity::Error => Level::ERROR,
                Severity::Warning => Level::WARNING,
                Severity::Note => Level::NOTE,
            },
            id: words.rule.id(),
            title: words.message.clone(),
            labels: labels.collect(),
            notes,
        };
        // Outside the diagnostic, which would cut a long command short.
        let repeat = repeat
            .map(|command| format!("\n{BOLD}To repeat it:{BOLD:#} {}", printable_whole(command)));
        diagnostic.render(self) + &repeat.unwrap_or_default()
    }

    /// With colour codes.
    pub fn provoked_text(&self, provoked: &Provoked) -> String {
        let mut outcomes = Vec::from_iter(&provoked.outcomes);
        outcomes.sort_by_key(|(outcome, _)| verdict(outcome).0);
        let counts = outcomes.chunk_by(|a, b| verdict(a.0) == verdict(b.0));
        let counts = counts.map(|same| format!("\n  {} {}", same.len(), verdict(same[0].0).1));
        let mut summary = match outcomes.len() {
            0 => format!(
                "{BOLD}Nothing to provoke{BOLD:#}: the trace has no hazard that a delay bears on"
            ),
            count => format!(
                "{BOLD}Provoked {} in {}{BOLD:#}",
                counted(count, "hazard"),
                counted(provoked.runs, "run")
            ),
        };
        summary.extend(counts);
        let others = self
            .shown_findings()
            .filter(|finding| finding.severity > Severity::Note);
        let others = others.filter(|finding| {
            outcomes
                .iter()
                .all(|(one, _)| one.finding.at_fault != finding.at_fault)
        });
        if let count @ 1.. = others.count() {
            let others = phrases::with_verb(count as u64, "other finding is", "other findings are");
            summary += &format!(
                "\n  {others} of a kind that delays do not bear on; `streamscope check` shows all"
            );
        }
        if provoked.output_varies {
            summary +=
                "\n  The output varies between undisturbed runs, and what varies was left aside.";
        }
        let texts = outcomes
            .iter()
            .map(|(outcome, repeat)| self.outcome_text(outcome, repeat.as_deref()));
        let trace = (provoked.trace.map(printable))
            .map(|path| format!("See the overlap with `streamscope view {path}`."));
        Vec::from_iter([summary].into_iter().chain(texts).chain(trace)).join("\n\n") + "\n"
    }

    pub fn provoked_json<'p>(&self, provoked: &'p Provoked) -> impl Serialize + use<'p> {
        let hazard = |(outcome, repeat): &'p (&Outcome, Option<String>)| Hazard {
            outcome: verdict(outcome).0,
            finding: crate::json::finding_value(self, &self.word_outcome(outcome)),
            changes: changes(&outcome.fate),
            held_back_by: self.obstacle(&outcome.fate),
            repeat: repeat.as_deref(),
        };
        Document {
            schema: 1,
            runs: provoked.runs,
            output_varies: provoked.output_varies,
            trace: provoked.trace,
            hazards: provoked.outcomes.iter().map(hazard).collect(),
        }
    }
}
