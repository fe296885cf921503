//! Why calls blocked and operations waited.

mod stall;

pub use stall::*;

pub fn find(_trace: &streamscope_trace::Trace) -> Waits {
    Waits::default()
}
