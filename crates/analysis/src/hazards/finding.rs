//! What the hazard analysis concludes.

use crate::Subject;
use streamscope_trace::{StackId, StreamId};

#[derive(Debug, Clone, Default)]
pub struct Hazards {
    /// One per rule and pair of sites: most severe first, then by first occurrence.
    pub findings: Vec<Finding>,
    pub coverage: Coverage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Severity {
    Note,
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FindingKind {
    Race,
    HostRace,
    Lifetime,
    ApiMisuse,
}

impl FindingKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Race => "race",
            Self::HostRace => "host-race",
            Self::Lifetime => "lifetime",
            Self::ApiMisuse => "api-misuse",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Finding {
    pub kind: FindingKind,
    /// A stable id such as `unordered-access`, with a section of that name in `docs/rules.md`.
    pub rule: &'static str,
    pub severity: Severity,
    pub message: String,
    pub count: u64,
    /// The operations at fault in one occurrence, earliest first. The last is the primary one.
    pub operations: Vec<Participant>,
    /// Other lines that explain it, such as a wait that does not count.
    pub related: Vec<Participant>,
    /// Lines such as `("buffer", "64 KiB, allocated at pipeline.cu:22")`.
    pub details: Vec<(&'static str, String)>,
    pub fix: String,
    /// The order that the fix adds, earlier then later.
    pub missing_edge: Option<[Subject; 2]>,
}

impl Finding {
    /// One occurrence, with nothing to add.
    pub(super) fn new(
        kind: FindingKind,
        rule: &'static str,
        severity: Severity,
        message: String,
        operations: Vec<Participant>,
        fix: String,
    ) -> Self {
        Self {
            kind,
            rule,
            severity,
            message,
            count: 1,
            operations,
            related: Vec::new(),
            details: Vec::new(),
            fix,
            missing_edge: None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Participant {
    pub subject: Subject,
    pub name: String,
    pub stream: Option<StreamId>,
    pub stack: Option<StackId>,
    /// What it does here: `writes 64 KiB on stream 13`.
    pub label: String,
}

/// What was and was not seen.
#[derive(Debug, Clone, Default)]
pub struct Coverage {
    pub kernels: u64,
    /// Kernels whose footprint was measured and has no mere bound in it.
    pub kernels_exact: u64,
    /// Unordered pairs that share an address, of which neither is known or inferred to write.
    pub pairs_not_judged: u64,
    /// One sentence for each kind of blind spot that this trace has.
    pub limits: Vec<String>,
}
