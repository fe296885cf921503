//! The exports that a recording which is too big to load can give whole.

use super::output::Output;
use super::{Args, Format};
use crate::input;
use anyhow::ensure;
use streamscope_analysis::parts;
use streamscope_interchange::{Selection, Source, parquet};
use streamscope_trace::load::Recording;

/// Whether the export has no need of all the rows at once.
pub fn is_enough_for(format: Format, args: &Args) -> bool {
    let is_of_example = args.picture.finding.or(args.picture.stall).is_some();
    is_of_example || format == Format::Parquet && args.from.or(args.to).is_none()
}

pub fn write(
    recording: &Recording,
    format: Format,
    args: &Args,
    output: Output,
) -> anyhow::Result<()> {
    let memory = input::memory()?;
    if let Some(rank) = args.rank {
        ensure!(recording.has_rank(rank), "the trace has no rank {rank}");
    }
    if format == Format::Parquet {
        return input::with_bar("exporting", |bar| {
            output.write_folder(|folder| {
                parquet::export_in_parts(recording, args.rank, memory, folder, bar)
            })
        });
    }
    let (trace, analysis) = input::with_bar("analysing", |bar| {
        parts::digest(recording, &Default::default(), &[], memory, bar)
    })?;
    let source = Source {
        trace: &trace,
        analysis: &analysis,
        selection: Selection::default(),
        progress: &|_| (),
    };
    super::write(source, format, &args.picture, output)
}
