//! The `report` command, and the report that follows a recording.

use crate::focus::{FocusArgs, NOTHING_IN_FOCUS};
use anyhow::Context;
use clap::builder::{PathBufValueParser, TypedValueParser};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use streamscope_analysis::hazards::Severity;
use streamscope_analysis::idle::{Meaning, Question};
use streamscope_analysis::{Analysis, analyse, analyse_with};
use streamscope_report::{Report, Suppressions, explain};
use streamscope_trace::Trace;
use streamscope_trace::units::{printable, printable_json};

const EXAMPLES: &str = "\
Examples:
  streamscope report run.sscope
  streamscope report run.sscope --format sarif --fail-on error > run.sarif
  streamscope report run.sscope --what-if attention=2x --what-if log_metrics=gone
  streamscope report --explain pageable-copy";

/// The arguments of `report`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Traces of one run: .sscope files, or Chrome JSON from PyTorch's profiler
    #[arg(value_name = "FILE", required_unless_present = "explain")]
    files: Vec<PathBuf>,
    /// Text for people, JSON for scripts, SARIF for code scanning
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Exit with 1 if there is a finding of this severity or a higher one, and with 2 if records were lost or not all was checked
    #[arg(long, value_enum, value_name = "SEVERITY")]
    fail_on: Option<Threshold>,
    /// Print the manual's section on a rule, or on a cause of stalls or idle time
    #[arg(long, value_name = "RULE", conflicts_with = "files")]
    explain: Option<String>,
    /// Predict a step if this kernel, range, function or FILE:LINE were faster (NAME=2x) or gone (NAME=gone)
    #[arg(long, value_name = "NAME=SPEED", value_parser = question)]
    what_if: Vec<Question>,
    #[command(flatten)]
    options: ReportOptions,
    #[command(flatten)]
    focus: FocusArgs,
}

/// The flags of every command that prints a report.
#[derive(clap::Args, Default)]
pub struct ReportOptions {
    /// Hide the findings that this TOML file matches
    // Read while the command line is parsed, so that a mistake in it does not cost a recording.
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(read_suppressions))]
    suppressions: Option<Suppressions>,
    /// Print every finding and stall, not only the first few
    #[arg(long)]
    all: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Threshold {
    Error,
    Warning,
    Note,
}

impl From<Threshold> for Severity {
    fn from(threshold: Threshold) -> Self {
        match threshold {
            Threshold::Error => Self::Error,
            Threshold::Warning => Self::Warning,
            Threshold::Note => Self::Note,
        }
    }
}

fn read_suppressions(path: PathBuf) -> Result<Suppressions, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    Suppressions::parse(&text)
        .map_err(|error| Vec::from_iter(error.lines().map(printable)).join("\n"))
}

fn question(text: &str) -> anyhow::Result<Question> {
    const FORMS: &str = "write NAME=2x for twice as fast, NAME=0.5x for half as fast, or NAME=gone";
    let (name, speed) = text.rsplit_once('=').context(FORMS)?;
    let speed = match speed {
        "gone" => Some(f64::INFINITY),
        _ => speed.trim_end_matches('x').parse().ok(),
    };
    Ok(Question {
        name: name.into(),
        factor: 1.0 / speed.filter(|&speed| speed >= 1e-3).context(FORMS)?,
    })
}

fn analysis_for(trace: &Trace, args: &Args) -> anyhow::Result<Analysis> {
    let focus = args.focus.focus();
    let analysis = analyse_with(trace, &focus, &args.what_if);
    let Some(pace) = &analysis.pace else {
        anyhow::ensure!(focus.is_whole(), NOTHING_IN_FOCUS);
        anyhow::ensure!(
            args.what_if.is_empty(),
            "--what-if needs the timings of `record`"
        );
        return Ok(analysis);
    };
    let mut questions = pace.answer.iter().flat_map(|answer| &answer.questions);
    if let Some((question, _)) = questions.find(|(_, meaning)| *meaning == Meaning::Nothing) {
        anyhow::bail!(
            "no kernel, range or function in the steps is called `{}`; `streamscope stats` lists them",
            question.name
        );
    }
    Ok(analysis)
}

fn report_on<'a>(trace: &'a Trace, analysis: Analysis, options: &ReportOptions) -> Report<'a> {
    Report::new(
        trace,
        analysis,
        &options.suppressions.clone().unwrap_or_default(),
        std::env::current_dir().unwrap_or_default(),
    )
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if let Some(rule) = &args.explain {
        print(explain::section(rule).map_err(anyhow::Error::msg)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let trace = crate::input::open_with_bar(&args.files)?;
    let report = report_on(&trace, analysis_for(&trace, args)?, &args.options);
    match args.format {
        Format::Text => print(&report.text(args.options.all))?,
        Format::Json => print_json(&report.json())?,
        Format::Sarif => print_json(&report.sarif())?,
    }
    match args.fail_on {
        Some(threshold) => gate(&report, threshold.into()).map(ExitCode::from),
        None => Ok(ExitCode::SUCCESS),
    }
}

/// The exit code of a judgement. An error comes before a finding: passing or failing is a verdict
/// on the whole run, and mending the findings would not make an incomplete one pass.
fn gate(report: &Report, threshold: Severity) -> anyhow::Result<u8> {
    let fails = report.highest_severity() >= Some(threshold);
    match report.incompleteness() {
        Some(why) if fails => anyhow::bail!("the findings stand, but there may be more: {why}"),
        Some(why) => anyhow::bail!("cannot pass a run that was not seen whole: {why}"),
        None => Ok(u8::from(fails)),
    }
}

/// Prints the text report, and returns the exit code that `--fail-on` would give.
pub fn print_to_stderr(
    trace: &Trace,
    options: &ReportOptions,
    fail_on: Option<Severity>,
) -> anyhow::Result<u8> {
    let report = report_on(trace, analyse(trace), options);
    write_unless_closed(anstream::stderr(), &report.text(options.all))?;
    fail_on.map_or(Ok(0), |threshold| gate(&report, threshold))
}

/// Writes to stdout, with colours only where they are wanted.
pub fn print(text: &str) -> anyhow::Result<()> {
    write_unless_closed(anstream::stdout(), text)
}

pub fn print_json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    let text = serde_json::to_string_pretty(document)? + "\n";
    write_unless_closed(std::io::stdout(), &printable_json(&text))
}

/// A reader that has left, as `head` does, is no failure.
fn write_unless_closed(mut output: impl Write, text: &str) -> anyhow::Result<()> {
    match output.write_all(text.as_bytes()).and(output.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}
