//! What to delay so that a hazard happens, and what came of it. The launcher makes the runs.
//!
//! [`plan`] turns a finding into trials, whose calls [`points`] finds again. A [`Campaign`] says which
//! run comes next, and judges each by the [`changes`] in it or by the [`obstacle`] that it met.

mod campaign;
mod changes;
mod obstacle;
mod plan;
mod points;
#[cfg(test)]
mod tests;

pub use campaign::{Campaign, Observed, Run, Signs};
pub use changes::{Behaviour, Change};
pub use obstacle::{Obstacle, Spot};
pub use plan::is_provokable;
pub use points::modules_with;

use crate::hazards::{Caveat, Conflict, Finding, Severity, Verdict};
use streamscope_format::schedule::Trial;

/// What came of provoking one finding.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub finding: Finding,
    pub fate: Fate,
}

/// Whether a hazard happened.
#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    Happened {
        /// The delay that makes it happen.
        trial: Box<Trial>,
        /// The number of the run that showed it.
        run: usize,
        /// From an undisturbed run.
        changes: Vec<Change>,
        /// The undisturbed runs lose the race too. The changes are those of a run in the intended order.
        is_usual: bool,
    },
    /// The use is submitted after the free, so no delay is needed or makes a difference.
    Always,
    Resisted {
        obstacle: Obstacle,
        /// What the delay changed all the same.
        changes: Vec<Change>,
    },
    /// The runs were used up first.
    Untried,
}

impl Outcome {
    pub fn has_changed(&self) -> bool {
        matches!(&self.fate, Fate::Happened { changes, .. } if !changes.is_empty())
    }

    /// Operations whose mere bounds overlap may well run in either order, so that alone shows nothing.
    pub fn has_happened(&self) -> bool {
        let is_bound = matches!(
            self.conflict(),
            Some(Conflict {
                caveat: Some(Caveat::Bound),
                ..
            })
        );
        match self.fate {
            Fate::Happened { .. } => self.has_changed() || !is_bound,
            Fate::Always => self.finding.severity == Severity::Error,
            Fate::Resisted { .. } | Fate::Untried => false,
        }
    }

    /// It is an error. Accesses that were only inferred stay in doubt unless the result changed.
    pub fn is_proved(&self) -> bool {
        self.has_changed()
            || self.has_happened() && !self.conflict().is_some_and(Conflict::is_inferred)
    }

    fn conflict(&self) -> Option<&Conflict> {
        match &self.finding.verdict {
            Verdict::Conflict(explanation) => Some(&explanation.conflict),
            _ => None,
        }
    }
}
