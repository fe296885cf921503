//! The in-memory model of a recorded run, and how a file becomes one.

mod build;
pub mod load;
mod model;
pub mod names;
pub mod rows;
pub mod scenario;
pub mod units;

pub use build::Builder;
pub use model::*;
