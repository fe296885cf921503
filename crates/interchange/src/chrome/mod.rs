//! Chrome's JSON trace format, in the dialect of PyTorch's profiler.

mod export;
mod import;
mod micros;

pub use export::export;
pub use import::{GZIP_MAGIC, ImportError, import, recognises};
