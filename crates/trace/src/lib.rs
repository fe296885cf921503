//! The in-memory model of a recorded run, and how a file becomes one.

pub mod load;
mod merge;
mod model;
pub mod names;
pub mod scenario;
pub mod units;

pub use model::*;
