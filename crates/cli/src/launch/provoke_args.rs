//! The flags of `provoke`.

use super::args::parse_time;
use clap::ValueHint;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use streamscope_format::schedule::Point;
use streamscope_format::settings;

const ONE_RUN: &str = "One run, with the program's own input and output";
/// The flags that only a whole campaign has.
const CAMPAIGN: [&str; 4] = ["from", "max_runs", "format", "suppressions"];

#[derive(clap::Args)]
#[command(after_help = "\
The program runs several times, with all its side effects.
Exits with 1 if a hazard happened, and with 2 if not every hazard could be tried.
With --random or --hold it runs once, and its own failure comes first.

Examples:
  streamscope provoke -- ./program
  streamscope provoke --from run.sscope -- python train.py
  streamscope provoke --random 7 -- pytest")]
/// The arguments of `provoke`.
pub struct ProvokeArgs {
    /// Take the hazards of this trace, in place of running `check` first
    #[arg(long, value_name = "TRACE")]
    pub from: Option<PathBuf>,

    /// The trace of a run in which a hazard happened [default: PROGRAM.provoked.sscope, numbered
    /// if that exists; none with --random or --hold]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Replace the trace file if it exists
    #[arg(short, long)]
    pub force: bool,

    /// Run the program at most this often, not counting `check`; two of the runs are undisturbed
    #[arg(long, value_name = "N", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u32).range(3..))]
    pub max_runs: u32,

    /// Stop a run after this long [default: an hour for `check`; then going by the first runs]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub timeout: Option<Duration>,

    /// Text for people, JSON for scripts
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,

    #[command(flatten)]
    pub report: crate::report::ReportOptions,

    /// The CUPTI library to use, or its folder
    #[arg(long, value_name = "LIBRARY", env = settings::CUPTI)]
    pub cupti: Option<PathBuf>,

    /// The Sanitizer API library for `check` to use, or its folder
    #[arg(long, value_name = "LIBRARY", env = settings::SANITIZER)]
    pub sanitizer: Option<PathBuf>,

    /// Delay streams at random, with no analysis
    #[arg(long, value_name = "SEED", help_heading = ONE_RUN)]
    #[arg(conflicts_with_all = CAMPAIGN, conflicts_with = "hold")]
    pub random: Option<u64>,

    /// Hold the work of this call back, as in cuLaunchKernel@main.cu:39#1 for the first at that line
    #[arg(long, value_name = "CALL", conflicts_with_all = CAMPAIGN, help_heading = ONE_RUN)]
    pub hold: Option<Point>,

    /// Let it go once the work of this call has finished [default: when the program exits]
    #[arg(long, value_name = "CALL", requires = "hold", help_heading = ONE_RUN)]
    pub until: Option<Point>,

    /// Meanwhile, hold the thread that is about to make this call
    #[arg(long, value_name = "CALL", requires = "hold", help_heading = ONE_RUN)]
    pub pause: Option<Point>,

    /// Let it go after this long in any case
    #[arg(long, value_name = "TIME", value_parser = parse_time, default_value = "2s")]
    #[arg(requires = "hold", help_heading = ONE_RUN)]
    pub at_most: Duration,

    /// An executable or library that has those lines [default: the program]
    #[arg(long, value_name = "FILE", requires = "hold", help_heading = ONE_RUN)]
    pub module: Vec<PathBuf>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

/// How the outcomes are printed.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}
