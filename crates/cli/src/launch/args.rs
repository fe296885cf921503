//! The flags of `record` and `check`.

use clap::ValueHint;
use clap::builder::NonEmptyStringValueParser;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use streamscope_format::settings;

const WINDOW: &str = "Recording a window";
const FLIGHT: &str = "Keeping only the end";
const FILTER: &str = "Measuring fewer kernels";

#[derive(clap::Args)]
#[command(after_help = "\
Exits as the program did, with 124 after --timeout, and with 2 if it could not be recorded.

Examples:
  streamscope record -o run.sscope -- ./program --size 1024
  streamscope record --timeout 30s -- ./program_that_hangs
  streamscope record --delay 1m --duration 5s -- python train.py
  streamscope record --keep-last 30s -o run.sscope -- python train.py
  streamscope record --on-request --graphs whole -o run.sscope -- ./server
  mpirun -n 4 streamscope record -o 'rank%q{OMPI_COMM_WORLD_RANK}.sscope' -- ./solver")]
/// The arguments of `record`.
pub struct RecordArgs {
    /// The CUPTI library to use, or its folder; by default, the one that the program has loaded
    #[arg(long, value_name = "LIBRARY", env = settings::CUPTI)]
    pub cupti: Option<PathBuf>,

    /// Record CUDA's calls and device work only, with no samples, operators or collections
    #[arg(long)]
    pub light: bool,

    /// What to time of each launch of a CUDA graph
    #[arg(long, value_enum, default_value = "nodes", value_name = "HOW", env = settings::GRAPHS)]
    pub graphs: Graphs,

    #[command(flatten)]
    pub run: RunArgs,

    /// Keep only this much of the run, in memory. It is saved at the end, on a crash, a hang or a
    /// slow step, and by `streamscope request save`. --max-size then bounds what is kept [1G]
    #[arg(long, value_name = "TIME", value_parser = parse_length, help_heading = FLIGHT)]
    pub keep_last: Option<Duration>,

    /// Save when a process has made no progress on the GPU for this long [default: half of
    /// --keep-last, from 2s to 10s]
    #[arg(long, value_name = "TIME", value_parser = parse_length)]
    #[arg(requires = "keep_last", help_heading = FLIGHT)]
    pub hang_after: Option<Duration>,

    /// Save when a step takes this many times as long as the usual one
    #[arg(long, value_name = "FACTOR", value_parser = parse_factor, default_value = "3")]
    #[arg(requires = "keep_last", help_heading = FLIGHT)]
    pub slow_step: f64,
}

/// The values of `--graphs`.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Graphs {
    /// Each node, which slows graphs of short kernels
    Nodes,
    /// Only the whole, which costs almost nothing; hazards still come from the nodes
    Whole,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  streamscope record --on-request -o run.sscope -- ./server &
  streamscope request start run.sscope
  streamscope request stop run.sscope
  streamscope report $(streamscope request save run.sscope)")]
/// The arguments of `request`.
pub struct RequestArgs {
    #[arg(value_name = "REQUEST")]
    pub wish: Wish,

    /// The trace that is being recorded, or the process id of that streamscope or of its program
    #[arg(value_name = "FILE|PID")]
    pub run: PathBuf,
}

/// What can be asked of a run from outside.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Wish {
    /// Write what has been recorded to a trace of its own, and print its name
    Save,
    /// Record from now on, or for --duration
    Start,
    /// Record nothing until the next start
    Stop,
}

#[derive(clap::Args)]
#[command(after_help = "\
Exits as `record` does, or with 1 if the program succeeded and there is an error finding.
Exits with 2 if records were lost or nothing was checked.

Examples:
  streamscope check -- ./program
  streamscope check --fast -- python train.py
  streamscope check --kernel gemm --launch-skip 100 --launch-count 50 -- python train.py")]
/// The arguments of `check`.
pub struct CheckArgs {
    /// The Sanitizer API library to use, or its folder
    #[arg(long, value_name = "LIBRARY", env = settings::SANITIZER)]
    pub sanitizer: Option<PathBuf>,

    /// Do not watch what the CPU does to pinned memory
    #[arg(long)]
    pub no_cpu_watch: bool,

    /// Do not watch the locks and other hand-offs between threads
    #[arg(long)]
    pub no_lock_watch: bool,

    /// Run a kernel unmeasured once its footprint is known and cannot depend on loaded data
    #[arg(long)]
    pub fast: bool,

    #[command(flatten)]
    pub run: RunArgs,

    /// Measure only kernels whose mangled name contains this text
    #[arg(long, value_name = "TEXT", help_heading = FILTER)]
    pub kernel: Option<String>,

    /// Leave this many matching launches unmeasured first
    #[arg(long, value_name = "N", help_heading = FILTER)]
    pub launch_skip: Option<u64>,

    /// Measure at most this many launches
    #[arg(long, value_name = "N", help_heading = FILTER)]
    pub launch_count: Option<u64>,
}

/// The arguments that `record` and `check` share.
#[derive(clap::Args, Default)]
pub struct RunArgs {
    /// The trace file, where %h is the host, %p our process id, %q{VAR} a variable and %% a
    /// percent sign [default: PROGRAM.sscope, numbered if that exists]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Replace the trace file if it exists
    #[arg(short, long)]
    pub force: bool,

    /// Stop the program and its descendants after this long, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub timeout: Option<Duration>,

    /// Stop recording, but not the program, when the file has this size, such as 500M or 2G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_size: Option<u64>,

    /// Only write the trace; `check` then exits as the program did
    #[arg(long)]
    pub no_report: bool,

    #[command(flatten)]
    pub report: crate::report::ReportOptions,

    /// Begin this long after the program starts
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = WINDOW)]
    pub delay: Option<Duration>,

    /// Record for this long; the program goes on
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = WINDOW)]
    pub duration: Option<Duration>,

    /// `cudaProfilerApi` to record from cudaProfilerStart to cudaProfilerStop, or the name of the
    /// NVTX ranges to record inside
    #[arg(long, value_name = "RANGE", value_parser = NonEmptyStringValueParser::new())]
    #[arg(conflicts_with = "delay", help_heading = WINDOW)]
    pub capture_range: Option<String>,

    /// Record nothing until `streamscope request start`
    #[arg(long, conflicts_with_all = ["delay", "capture_range"], help_heading = WINDOW)]
    pub on_request: bool,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

/// A bare number is seconds, as for `timeout` and `nsys`.
pub(super) fn parse_time(text: &str) -> Result<Duration, String> {
    const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.filter(|&time| time <= TEN_YEARS)
        .ok_or_else(|| "expected a time such as 500ms, 30s or 5m, of at most ten years".into())
}

fn parse_length(text: &str) -> Result<Duration, String> {
    Some(parse_time(text)?)
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "expected a time above zero".into())
}

fn parse_factor(text: &str) -> Result<f64, String> {
    (text.parse().ok())
        .filter(|&factor| factor > 1.0)
        .ok_or_else(|| "expected a number above 1, or inf for never".into())
}

/// Every unit is a power of 1024, as in the report.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let shift = match text[number.len()..].to_lowercase().as_str() {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        "t" | "tb" | "tib" => Some(40),
        _ => None,
    };
    shift
        .zip(number.trim().parse::<f64>().ok())
        .map(|(shift, number)| (number * (1u64 << shift) as f64) as u64)
        .filter(|&bytes| bytes > 0)
        .ok_or_else(|| "expected a size such as 800K, 500M or 1.5G".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_a_unit_or_are_seconds() {
        let ms = |text| parse_time(text).map(|time| time.as_millis()).ok();
        assert_eq!(
            ["3s", "0.5", "250ms", "1m 30s", "0"].map(ms),
            [3000, 500, 250, 90_000, 0].map(Some)
        );
        assert_eq!(["-1", "nan", "soon", "", "1e18"].map(ms), [None; 5]);
    }

    #[test]
    fn sizes_are_binary() {
        let bytes = |text| parse_size(text).ok();
        assert_eq!(
            ["100", "8k", "1.5 GiB", "2MB"].map(bytes),
            [100, 8 << 10, 3 << 29, 2 << 20].map(Some)
        );
        assert_eq!(["0", "-1M", "M", "3 parsecs", "inf"].map(bytes), [None; 5]);
    }
}
