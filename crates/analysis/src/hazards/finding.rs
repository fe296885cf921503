//! What the hazard analysis concludes.

use super::{Coverage, Rule, Verdict};
use crate::Subject;

/// The findings of a trace, and how far they can be trusted to be all.
#[derive(Debug, Clone, Default)]
pub struct Hazards {
    /// One per rule and pair of sites: most severe first, those inside libraries last, and
    /// otherwise by first occurrence.
    pub findings: Vec<Finding>,
    pub coverage: Coverage,
}

/// How sure it is that a finding is a defect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Severity {
    Note,
    Warning,
    Error,
}

impl Severity {
    pub fn id(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

/// The family of a finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FindingKind {
    Race,
    HostRace,
    Lifetime,
    ApiMisuse,
}

impl FindingKind {
    pub fn id(self) -> &'static str {
        match self {
            Self::Race => "race",
            Self::HostRace => "host-race",
            Self::Lifetime => "lifetime",
            Self::ApiMisuse => "api-misuse",
        }
    }
}

/// A rule that was broken at one site or pair of sites. One occurrence stands for all.
#[derive(Debug, Clone)]
pub struct Finding {
    pub rule: Rule,
    pub kind: FindingKind,
    pub severity: Severity,
    pub count: u64,
    /// Earliest first. The last is the primary one.
    pub at_fault: Vec<Subject>,
    /// The order that the fix adds, earlier then later.
    pub missing_edge: Option<[Subject; 2]>,
    /// It is a note about a library's own doings, which the user cannot change.
    pub in_library: bool,
    pub verdict: Verdict,
}

impl Finding {
    /// One occurrence of a call that breaks a rule.
    pub(super) fn misuse(
        rule: Rule,
        severity: Severity,
        at_fault: Vec<Subject>,
        verdict: Verdict,
    ) -> Self {
        Self {
            rule,
            kind: FindingKind::ApiMisuse,
            severity,
            count: 1,
            at_fault,
            missing_edge: None,
            in_library: false,
            verdict,
        }
    }
}
