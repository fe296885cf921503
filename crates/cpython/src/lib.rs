//! Where CPython keeps its threads, frames and lines.
//!
//! The recorder reads them inside the program, and the sampler from outside. Nothing here touches
//! an interpreter.

pub mod layout;
pub mod lines;
pub mod runtime;
pub mod text;
