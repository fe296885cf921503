//! Why calls blocked and operations waited.

mod cause;
mod stall;
mod wording;

pub use stall::*;
pub use wording::describe;

pub fn find(_trace: &streamscope_trace::Trace) -> Waits {
    Waits::default()
}
