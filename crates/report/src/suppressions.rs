//! The file that hides known findings.

use glob::Pattern;
use serde::Deserialize;
use streamscope_analysis::hazards::{Finding, Participant, RULES};
use streamscope_trace::Trace;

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

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Glob(Pattern);

impl TryFrom<String> for Glob {
    type Error = glob::PatternError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Pattern::new(&text).map(Self)
    }
}

#[derive(Default)]
pub struct Suppressed {
    /// Each with the reason that its entry gives.
    pub findings: Vec<(Finding, Option<String>)>,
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
    pub(crate) fn apply(&self, trace: &Trace, findings: &mut Vec<Finding>) -> Suppressed {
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
        let rules = || RULES.iter().map(|rule| rule.id);
        match (&self.rule, &self.name, &self.site) {
            (None, None, None) => {
                Err("would hide everything: give it a rule, a name or a site".into())
            }
            (Some(Glob(rule)), ..) if !rules().any(|id| rule.matches(id)) => Err(format!(
                "names no rule with {:?}; there are: {}",
                rule.as_str(),
                Vec::from_iter(rules()).join(", ")
            )),
            _ => Ok(()),
        }
    }

    fn matches(&self, trace: &Trace, finding: &Finding) -> bool {
        let mut operations = finding.operations.iter();
        let has_name = |Glob(name): &Glob| operations.clone().any(|op| name.matches(&op.name));
        (self.rule.as_ref()).is_none_or(|Glob(rule)| rule.matches(finding.rule))
            && self.name.as_ref().is_none_or(has_name)
            && (self.site.as_ref()).is_none_or(|Glob(s)| operations.any(|op| is_at(trace, op, s)))
    }
}

/// The pattern names a function, or the last components of a path, with or without a line.
fn is_at(trace: &Trace, operation: &Participant, pattern: &Pattern) -> bool {
    let Some(frame) = trace.stacks.site(operation.stack) else {
        return false;
    };
    let file = frame.file.map_or("", |file| trace.name(file));
    let tails = file.match_indices('/').map(|(at, _)| &file[at + 1..]);
    let names_path =
        |path: &str| pattern.matches(path) || pattern.matches(&format!("{path}:{}", frame.line));
    pattern.matches(trace.name(frame.function)) || tails.chain([file]).any(names_path)
}
