//! Other tools' trace formats, in and out.

pub mod chrome;
pub mod nsys;
pub mod parquet;
pub mod perfetto;

mod dialect;
mod imported;
mod source;
mod timeline;

pub use source::{Selection, Source};
