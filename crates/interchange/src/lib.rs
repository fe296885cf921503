//! Other tools' trace formats, in and out.

pub mod chrome;
