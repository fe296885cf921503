//! The `stats` command.

mod changes;
mod rows;
#[cfg(test)]
mod tests;
mod text;

use crate::focus::FocusArgs;
use crate::report::{print, print_json};
use changes::Run;
use rows::Document;
use std::path::PathBuf;
use std::process::ExitCode;
use streamscope_analysis::steps::Focus;
use streamscope_trace::Trace;

const EXAMPLES: &str = "\
Examples:
  streamscope stats run.sscope
  streamscope stats run.sscope --format csv > run.csv
  streamscope stats --baseline before.sscope after.sscope";

/// Rows of each text table without `--all`.
const TOP_ROWS: usize = 15;

/// The arguments of `stats`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Traces of one run: .sscope files, PyTorch profiles, or reports or exports of Nsight Systems
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Text for people, JSON for scripts, CSV for spreadsheets
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Show what changed since this trace (repeat it for a run with several files)
    #[arg(long, value_name = "OLD")]
    baseline: Vec<PathBuf>,
    /// In text, print every row, and kernels by their full names
    #[arg(long)]
    all: bool,
    /// Give an operator a row for each list of input shapes
    #[arg(long)]
    by_shape: bool,
    #[command(flatten)]
    focus: FocusArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let document = match args.baseline.is_empty() {
        true => load(&args.files, args, Document::new)?,
        false => {
            load(&args.files, args, Run::new)?.compare_with(load(&args.baseline, args, Run::new)?)
        }
    };
    for warning in &document.warnings {
        crate::console::warning(warning);
    }
    match args.format {
        Format::Text => print(&text::render(&document, args.all))?,
        Format::Json => print_json(&document)?,
        Format::Csv => print(&rows::csv(&document)?)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn load<T>(
    files: &[PathBuf],
    args: &Args,
    sum_up: fn(&Trace, &Focus, bool) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let focus = args.focus.focus();
    let period = focus.period.clone().filter(|_| focus.steps.is_none());
    let trace = crate::input::open_around(files, period)?;
    sum_up(&trace, &focus, args.by_shape)
}
