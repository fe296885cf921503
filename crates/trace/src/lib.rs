//! The in-memory model of a recorded run.

mod model;
pub mod scenario;
pub mod units;

pub use model::*;
