//! The file that hides known findings.

use crate::{FindingWords, Participant};
use glob::Pattern;
use serde::Deserialize;
use streamscope_analysis::hazards::Rule;
use streamscope_trace::Trace;
use streamscope_trace::units::shortened;

/// The entries of a suppression file.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suppressions {
    #[serde(default, rename = "suppress")]
    entries: Vec<Entry>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    rule: Option<Glob>,
    name: Option<Glob>,
    site: Option<Glob>,
    reason: Option<String>,
}

/// A glob, or the very text to match: C++ names are full of `*` and `[]`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Glob {
    text: String,
    pattern: Pattern,
}

impl TryFrom<String> for Glob {
    type Error = glob::PatternError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let pattern = Pattern::new(&text).or_else(|_| {
            let mut chars = Vec::from_iter(text.replace("[]", "[[][]]").chars());
            chars.dedup_by(|a, b| (*a, *b) == ('*', '*'));
            Pattern::new(&String::from_iter(chars))
        })?;
        Ok(Self { text, pattern })
    }
}

impl Glob {
    fn matches(&self, text: &str) -> bool {
        self.text == text || self.text == shortened(text) || self.pattern.matches(text)
    }

    /// `file.cu:38` of `file.cu:38:3`, which is how a snippet is headed.
    fn without_column(&self) -> Option<Self> {
        let is_number = |text: &str| text.parse::<u32>().is_ok();
        let (rest, column) = self.text.rsplit_once(':')?;
        let (_, line) = rest.rsplit_once(':')?;
        (is_number(line) && is_number(column)).then(|| rest.to_owned().try_into().ok())?
    }
}

/// What a suppression file hid.
#[derive(Default)]
pub struct Suppressed {
    /// Each with the reason that its entry gives.
    pub findings: Vec<(FindingWords, Option<String>)>,
    /// Positions, from 1, of the entries that match nothing.
    pub unused_entries: Vec<usize>,
}

impl Suppressions {
    pub fn parse(text: &str) -> Result<Self, String> {
        let file: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        for (number, entry) in (1..).zip(&file.entries) {
            let mistake = entry.check();
            mistake.map_err(|mistake| format!("[[suppress]] number {number} {mistake}"))?;
        }
        Ok(file)
    }

    /// Takes the matching findings out of `findings`.
    pub(crate) fn apply(&self, trace: &Trace, findings: &mut Vec<FindingWords>) -> Suppressed {
        let is_unused = |entry: &Entry| !findings.iter().any(|f| entry.matches(trace, f));
        let numbered = (1..).zip(&self.entries);
        let unused = numbered.filter_map(|(number, entry)| is_unused(entry).then_some(number));
        let mut suppressed = Suppressed {
            findings: Vec::new(),
            unused_entries: unused.collect(),
        };
        for finding in std::mem::take(findings) {
            match self.entries.iter().find(|e| e.matches(trace, &finding)) {
                Some(entry) => suppressed.findings.push((finding, entry.reason.clone())),
                None => findings.push(finding),
            }
        }
        suppressed
    }
}

impl Entry {
    fn check(&self) -> Result<(), String> {
        let rules = || Rule::ALL.iter().map(|rule| rule.id());
        match (&self.rule, &self.name, &self.site) {
            (None, None, None) => {
                Err("would hide everything: give it a rule, a name or a site".into())
            }
            (Some(rule), ..) if !rules().any(|id| rule.matches(id)) => Err(format!(
                "names no rule with {:?}; there are: {}",
                rule.text,
                Vec::from_iter(rules()).join(", ")
            )),
            _ => Ok(()),
        }
    }

    fn matches(&self, trace: &Trace, finding: &FindingWords) -> bool {
        let has_name = |name: &Glob| finding.operations.iter().any(|op| name.matches(&op.name));
        let has_site = |site: &Glob| match site.without_column() {
            // A snippet may be headed by a line that only explains the finding.
            Some(site) => finding.participants().any(|op| is_at(trace, op, &site)),
            None => finding.operations.iter().any(|op| is_at(trace, op, site)),
        };
        (self.rule.as_ref()).is_none_or(|rule| rule.matches(finding.rule.id()))
            && self.name.as_ref().is_none_or(has_name)
            && self.site.as_ref().is_none_or(has_site)
    }
}

/// The pattern names a function, or the last components of a path, with or without a line.
fn is_at(trace: &Trace, operation: &Participant, pattern: &Glob) -> bool {
    let Some(frame) = trace.stacks.site(operation.stack) else {
        return false;
    };
    let file = frame.file.map_or("", |file| trace.name(file));
    let tails = file.match_indices('/').map(|(at, _)| &file[at + 1..]);
    let names_path =
        |path: &str| pattern.matches(path) || pattern.matches(&format!("{path}:{}", frame.line));
    pattern.matches(trace.name(frame.function)) || tails.chain([file]).any(names_path)
}
