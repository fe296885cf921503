//! The `export` command.

mod big;
mod cut;
mod output;

use crate::focus::{nanoseconds, steps};
use anyhow::{bail, ensure};
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressStyle};
use output::Output;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use streamscope_interchange::{Selection, Source, chrome, parquet, perfetto};
use streamscope_trace::{Trace, units};
use streamscope_viewer::picture::{self, Scope};

const EXAMPLES: &str = "\
Examples:
  streamscope export run.sscope -o run.json.gz                 For tools that read PyTorch's profiles
  streamscope export run.sscope -o run.pftrace --from 2s --to 2.5s
  streamscope export rank*.sscope --format parquet -o tables   For DuckDB or Spark
  streamscope export run.sscope --step 12 -o step.sscope       A small trace to send, with its findings
  streamscope export run.sscope -o race.png --finding 1";

/// The arguments of `export`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Traces to merge: .sscope files, Chrome JSON, or reports or exports of Nsight Systems
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The file to write, gzipped if it ends in .gz; a folder for Parquet; - for stdout
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// [default: by the ending of OUT]
    #[arg(long)]
    format: Option<Format>,
    /// Leave out what ended before this time from the start of the run, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    from: Option<i64>,
    /// Leave out what began after this time
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    to: Option<i64>,
    /// Keep only this step, or these: 12, 10..20 (for .sscope; from 0, warm-up included; the end is left out)
    #[arg(long, value_name = "N", value_parser = steps)]
    step: Option<std::ops::Range<usize>>,
    /// Take the ranges of this name for the steps
    #[arg(long, value_name = "NAME", requires = "step")]
    range: Option<String>,
    /// Keep only this rank (not for pictures)
    #[arg(long, value_name = "N")]
    rank: Option<u32>,
    #[command(flatten)]
    picture: PictureArgs,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Pictures")]
struct PictureArgs {
    /// Show and explain this finding, counted from 1 in the report's order
    #[arg(long, value_name = "N", conflicts_with_all = ["from", "to", "stall"])]
    finding: Option<std::num::NonZeroUsize>,
    /// Show and explain this stall, counted likewise
    #[arg(long, value_name = "N", conflicts_with_all = ["from", "to"])]
    stall: Option<std::num::NonZeroUsize>,
    /// Show a step that has this opportunity, counted likewise, over the predicted step
    #[arg(long, value_name = "N", conflicts_with_all = ["from", "to", "finding", "stall"])]
    opportunity: Option<std::num::NonZeroUsize>,
    /// [default: 1600]
    #[arg(long, value_name = "PIXELS")]
    width: Option<u32>,
    /// [default: light]
    #[arg(long)]
    theme: Option<Theme>,
}

/// What `export` can write.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// JSON as PyTorch's profiler writes it (.json)
    Chrome,
    /// Perfetto's protobuf, for traces too big for JSON (.pftrace)
    Perfetto,
    /// A folder of tables, partitioned by rank (.parquet)
    Parquet,
    Svg,
    Png,
    /// Some steps or some time as a small recording, which keeps their findings (.sscope)
    Sscope,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Theme {
    Light,
    Dark,
}

impl Format {
    fn of(path: &Path) -> anyhow::Result<Self> {
        let name = path.to_string_lossy().to_lowercase();
        Ok(match name.trim_end_matches(".gz").rsplit_once('.') {
            Some((_, "json")) => Self::Chrome,
            Some((_, "pftrace" | "perfetto-trace" | "perfetto" | "pb")) => Self::Perfetto,
            Some((_, "parquet")) => Self::Parquet,
            Some((_, "svg")) => Self::Svg,
            Some((_, "png")) => Self::Png,
            Some((_, "sscope")) => Self::Sscope,
            _ => bail!(
                "the name {} does not say which format to write: end it in .json, .pftrace, .parquet, .svg, .png or .sscope, or pass --format",
                path.display()
            ),
        })
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    const STEPS: u64 = 1000;
    let format = args.format.map_or_else(|| Format::of(&args.output), Ok)?;
    if matches!(format, Format::Svg | Format::Png) {
        ensure!(
            args.rank.is_none(),
            "--rank is not for pictures: give only that rank's file"
        );
    } else {
        ensure!(
            args.picture == PictureArgs::default(),
            "--finding, --stall, --opportunity, --width and --theme are only for svg and png"
        );
    }
    if let Some(to_ns) = args.to {
        ensure!(
            args.from.unwrap_or(0) < to_ns,
            "--to must be later than --from"
        );
    }
    ensure!(
        args.step.is_none() || format == Format::Sscope,
        "--step is only for .sscope: cut the steps to such a file, and export that"
    );
    // An output that cannot be written is refused before a long load.
    let output = open(&args.output, format, &args.files)?;
    let period =
        (args.from.or(args.to)).map(|_| args.from.unwrap_or(0)..args.to.unwrap_or(i64::MAX));
    if format == Format::Sscope {
        let focus = streamscope_analysis::steps::Focus {
            rank: args.rank,
            range: args.range.clone(),
            steps: args.step.clone(),
            period,
        };
        return cut::write(&args.files, &focus, output).map(|()| ExitCode::SUCCESS);
    }
    if big::is_enough_for(format, args)
        && let Some(recording) =
            crate::input::with_bar("indexing", |bar| crate::input::open_big(&args.files, bar))?
    {
        return big::write(&recording, format, args, output).map(|()| ExitCode::SUCCESS);
    }
    let trace = crate::input::open_around(&args.files, period)?;
    let selection = Selection {
        from_ns: args.from,
        to_ns: args.to,
        rank: args.rank,
    };
    check_selection(&trace, selection)?;

    let style = ProgressStyle::with_template("exporting {bar:40} {percent}%")?;
    let bar = ProgressBar::new(STEPS)
        .with_style(style)
        .with_finish(indicatif::ProgressFinish::AndClear);
    bar.tick();
    let source = Source {
        trace: &trace,
        analysis: &match format {
            Format::Svg | Format::Png => streamscope_analysis::analyse(&trace),
            _ => streamscope_analysis::analyse_for_timeline(&trace),
        },
        selection,
        progress: &|share| bar.set_position((share * STEPS as f64) as u64),
    };
    write(source, format, &args.picture, output)?;
    Ok(ExitCode::SUCCESS)
}

/// Exports the whole trace, for the viewer's menu.
#[cfg(feature = "viewer")]
pub fn save(
    trace: &Trace,
    analysis: &streamscope_analysis::Analysis,
    format: Format,
    path: &Path,
) -> anyhow::Result<()> {
    let source = Source {
        trace,
        analysis,
        selection: Selection::default(),
        progress: &|_| (),
    };
    write(
        source,
        format,
        &PictureArgs::default(),
        open(path, format, &[])?,
    )
}

fn open(path: &Path, format: Format, inputs: &[PathBuf]) -> anyhow::Result<Output> {
    match format {
        Format::Parquet => Output::folder(path),
        _ => Output::file(path, inputs),
    }
}

fn check_selection(trace: &Trace, selection: Selection) -> anyhow::Result<()> {
    if let Some(from_ns) = selection.from_ns {
        let end_ns = trace.end_ns();
        ensure!(
            from_ns <= end_ns,
            "--from is after the run, which ends at {}",
            units::duration(end_ns)
        );
    }
    if let Some(rank) = selection.rank {
        let mut ranks = trace.processes.keys().map(|process| trace.rank_of(process));
        ensure!(
            ranks.any(|other| other == rank),
            "the trace has no rank {rank}"
        );
    }
    Ok(())
}

fn write(
    source: Source,
    format: Format,
    picture: &PictureArgs,
    output: Output,
) -> anyhow::Result<()> {
    let Source {
        trace, analysis, ..
    } = source;
    let options = picture.options(source.selection);
    match format {
        Format::Chrome => output.write_file(|out| chrome::export(source, out)),
        Format::Perfetto => output.write_file(|out| perfetto::export(source, out)),
        Format::Parquet => output.write_folder(|folder| parquet::export(source, folder)),
        Format::Sscope => unreachable!("a cut is made from the file, and not from a trace"),
        Format::Svg => {
            let svg = picture::svg(trace, analysis, &options)?;
            output.write_file(|out| out.write_all(svg.as_bytes()))
        }
        Format::Png => {
            let png = picture::png(trace, analysis, &options)?;
            output.write_file(|out| out.write_all(&png))
        }
    }
}

impl PictureArgs {
    fn options(&self, selection: Selection) -> picture::Options {
        let scope = match (self.finding, self.stall, selection.from_ns, selection.to_ns) {
            _ if let Some(number) = self.opportunity => Scope::Opportunity(number.get() - 1),
            (Some(number), ..) => Scope::Finding(number.get() - 1),
            (_, Some(number), ..) => Scope::Stall(number.get() - 1),
            (.., None, None) => Scope::Whole,
            (.., from_ns, to_ns) => Scope::Time(from_ns.unwrap_or(0)..to_ns.unwrap_or(i64::MAX)),
        };
        picture::Options {
            width: self.width.unwrap_or(picture::Options::default().width),
            theme: match self.theme {
                Some(Theme::Dark) => picture::Theme::Dark,
                Some(Theme::Light) | None => picture::Theme::Light,
            },
            scope,
        }
    }
}
