//! Device code, compiled ahead of time.

pub mod footprint;
pub mod samples;
