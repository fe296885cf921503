//! Which operations are ordered, and which conflict without being so.

mod finding;
mod rules;

pub use finding::*;
pub use rules::{RULES, Rule};

pub fn find(_trace: &streamscope_trace::Trace) -> Hazards {
    Hazards::default()
}
