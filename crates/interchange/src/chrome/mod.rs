//! Chrome's JSON trace format, in the dialect of PyTorch's profiler.

mod import;

pub use import::{ImportError, import, recognises};
