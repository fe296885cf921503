//! Device code, compiled ahead of time.

pub mod samples;
