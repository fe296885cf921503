//! Which operations are ordered, and which conflict without being so.

mod finding;

pub use finding::*;

pub fn find(_trace: &streamscope_trace::Trace) -> Hazards {
    Hazards::default()
}
