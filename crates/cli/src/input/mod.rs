//! Opens the files that a command is given.

use std::path::PathBuf;
use streamscope_trace::Trace;

/// Merges the files into one trace. `progress` hears the share done, from 0 to 1.
pub fn open(_paths: &[PathBuf], _progress: &(dyn Fn(f64) + Sync)) -> anyhow::Result<Trace> {
    anyhow::bail!("reading traces is not built yet")
}
