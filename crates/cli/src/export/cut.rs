//! Some steps or some time of a recording, as a small recording.

use super::output::Output;
use crate::input;
use anyhow::{bail, ensure};
use std::path::PathBuf;
use streamscope_analysis::parts::{Error, cut};
use streamscope_analysis::steps::Focus;
use streamscope_report::phrases::counted;
use streamscope_trace::units;

pub fn write(files: &[PathBuf], focus: &Focus, output: Output) -> anyhow::Result<()> {
    let recording = input::with_bar("indexing", |bar| input::recording(files, bar))?;
    let end_ns = recording.times().end;
    ensure!(
        focus
            .period
            .as_ref()
            .is_none_or(|period| period.start < end_ns),
        "--from is after the run, which ends at {}",
        units::duration(end_ns)
    );
    if let Some(rank) = focus.rank {
        ensure!(recording.has_rank(rank), "the trace has no rank {rank}");
    }
    let memory = input::memory()?;
    let chosen = match input::with_bar("analysing", |bar| {
        cut::choose(&recording, focus, memory, bar)
    }) {
        Ok(chosen) => chosen,
        Err(Error::NoSuchStep(0)) => {
            bail!("no steps were found in the run: cut it with --from and --to")
        }
        Err(Error::NoSuchStep(count)) => bail!(
            "there is no such step: the run has {}, numbered from 0 to {}",
            counted(count, "step"),
            count - 1
        ),
        Err(error) => bail!(error),
    };
    output.write_file(|out| recording.cut(chosen.window, &chosen.trace, focus.rank, out))
}
