//! What could not be seen, for the report's coverage.

use std::collections::BTreeSet;

/// A script may run any number of programs that we cannot read.
const MAX_LIMITS: usize = 16;

/// Sentences, each said once.
#[derive(Default)]
pub struct Limits(pub BTreeSet<String>);

impl Limits {
    pub fn add(&mut self, text: impl Into<String>) {
        if self.0.len() < MAX_LIMITS {
            self.0.insert(text.into());
        }
    }
}
