//! The `report` command, and the report that follows a recording.

use crate::focus::{FocusArgs, NOTHING_IN_FOCUS};
use anyhow::Context;
use clap::builder::{PathBufValueParser, TypedValueParser};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use streamscope_analysis::Analysis;
use streamscope_analysis::hazards::Severity;
use streamscope_analysis::idle::{Meaning, Question};
use streamscope_report::{Report, Suppressions, Topic, explain};
use streamscope_trace::Trace;
use streamscope_trace::units::{printable, printable_json};
use streamscope_viewer::picture::{self, Scope};

const EXAMPLES: &str = "\
Examples:
  streamscope report run.sscope
  streamscope report run.sscope --format sarif --fail-on error > run.sarif
  streamscope report run.sscope --what-if attention=2x --what-if log_metrics=gone
  streamscope report --baseline main.sscope run.sscope --fail-on warning,slower --threshold 10%
  streamscope report run.sscope --format html > run.html
  streamscope report --explain pageable-copy";

const DEFAULT_THRESHOLD: f64 = 0.05;
/// As wide as the HTML page has room for.
const PICTURE_WIDTH: u32 = 1200;

/// The arguments of `report`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Traces of one run: .sscope files, PyTorch profiles, or reports or exports of Nsight Systems
    #[arg(value_name = "FILE", required_unless_present = "explain")]
    files: Vec<PathBuf>,
    /// Text for people, JSON for scripts, SARIF for code scanning, HTML to send
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Say what is new since this trace (repeat it for a run with several files)
    #[arg(long, value_name = "OLD")]
    baseline: Vec<PathBuf>,
    /// Exit with 1 on any of these, and with 2 if it cannot be told. With --baseline, only what is new counts
    #[arg(long, value_enum, value_name = "WHAT", value_delimiter = ',')]
    fail_on: Vec<Failure>,
    /// For --fail-on slower and opportunity: by how much of the baseline's step [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = share, requires = "baseline", requires = "fail_on")]
    threshold: Option<f64>,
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
    Html,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Failure {
    /// A finding of this severity
    Error,
    /// A finding of this severity or a higher one
    Warning,
    /// Any finding
    Note,
    /// A step is slower than in the baseline, beyond the noise and the threshold
    Slower,
    /// An opportunity is new or has grown, beyond the noise and the threshold
    Opportunity,
}

impl Failure {
    fn severity(self) -> Option<Severity> {
        match self {
            Self::Error => Some(Severity::Error),
            Self::Warning => Some(Severity::Warning),
            Self::Note => Some(Severity::Note),
            Self::Slower | Self::Opportunity => None,
        }
    }
}

fn share(text: &str) -> anyhow::Result<f64> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok();
    let percent = percent.filter(|percent| (0.0..=f64::MAX).contains(percent));
    Ok(percent.context("give a percentage, such as 5%")? / 100.0)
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

fn analysed(args: &Args) -> anyhow::Result<(Trace, Analysis)> {
    let focus = args.focus.focus();
    let (trace, analysis) = crate::input::analysed(&args.files, &focus, &args.what_if)?;
    let Some(pace) = &analysis.pace else {
        anyhow::ensure!(focus.is_whole(), NOTHING_IN_FOCUS);
        anyhow::ensure!(
            args.what_if.is_empty(),
            "--what-if needs the timings of `record`"
        );
        return Ok((trace, analysis));
    };
    let mut questions = pace.answer.iter().flat_map(|answer| &answer.questions);
    if let Some((question, _)) = questions.find(|(_, meaning)| *meaning == Meaning::Nothing) {
        anyhow::bail!(
            "no kernel, range or function in the steps is called `{}`; `streamscope stats` lists them",
            question.name
        );
    }
    Ok((trace, analysis))
}

pub fn report_on<'a>(trace: &'a Trace, analysis: Analysis, options: &ReportOptions) -> Report<'a> {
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
    let judges_time = args.fail_on.iter().any(|own| own.severity().is_none());
    anyhow::ensure!(
        !judges_time || !args.baseline.is_empty(),
        "--fail-on slower and opportunity need a --baseline to compare with"
    );
    anyhow::ensure!(
        judges_time || args.threshold.is_none(),
        "--threshold is for --fail-on slower and opportunity"
    );
    let (trace, analysis) = analysed(args)?;
    let mut report = report_on(&trace, analysis, &args.options);
    if !args.baseline.is_empty() {
        let focus = args.focus.focus();
        let (baseline, analysis) = crate::input::analysed(&args.baseline, &focus, &[])?;
        let is_in_focus = analysis.pace.is_some() || focus.is_whole();
        anyhow::ensure!(is_in_focus, "in the baseline, {NOTHING_IN_FOCUS}");
        report.compare_with((&baseline, &analysis));
    }
    match args.format {
        Format::Text => print(&report.text(args.options.all))?,
        Format::Json => print_json(&report.json())?,
        Format::Sarif => print_json(&report.sarif())?,
        Format::Html => write_unless_closed(std::io::stdout(), &page(&trace, &report, args))?,
    }
    let severity = args.fail_on.iter().filter_map(|own| own.severity()).min();
    let by_findings = severity.map_or(Ok(0), |severity| gate(&report, severity))?;
    let by_time = judges_time && has_regressed(&report, args)?;
    Ok(ExitCode::from(by_findings.max(by_time.into())))
}

fn page(trace: &Trace, report: &Report, args: &Args) -> String {
    let pictures = picture::Pictures::new(trace, report.analysis());
    report.html(args.options.all, &|topic| {
        let options = picture::Options {
            width: PICTURE_WIDTH,
            scope: match topic {
                Topic::Finding(index) => Scope::Finding(index),
                Topic::Stall(index) => Scope::Stall(index),
                Topic::Opportunity(index) => Scope::Opportunity(index),
                Topic::Step => Scope::Step,
            },
            ..picture::Options::default()
        };
        pictures.svg(&options).ok()
    })
}

/// It needs timings and no addresses, so it judges an import too.
fn has_regressed(report: &Report, args: &Args) -> anyhow::Result<bool> {
    let pace = report.comparison().context("there is no baseline")?.pace();
    let pace = pace.map_err(|why| anyhow::anyhow!("cannot judge the time of a step: {why}"))?;
    let share = args.threshold.unwrap_or(DEFAULT_THRESHOLD);
    Ok(args.fail_on.iter().any(|own| match own {
        Failure::Slower => pace.is_slower_by(share),
        Failure::Opportunity => pace.has_opportunity_of(share),
        Failure::Error | Failure::Warning | Failure::Note => false,
    }))
}

/// The exit code of a judgement. An error comes before a finding: passing or failing is a verdict
/// on the whole run, and mending the findings would not make an incomplete one pass.
fn gate(report: &Report, threshold: Severity) -> anyhow::Result<u8> {
    let fails = report.highest_new_severity() >= Some(threshold);
    match report.incompleteness() {
        Some(why) if fails => anyhow::bail!("the findings stand, but there may be more: {why}"),
        Some(why) => anyhow::bail!("cannot pass a run that was not seen whole: {why}"),
        None => Ok(u8::from(fails)),
    }
}

/// Prints the text report, and returns the exit code that `--fail-on` would give.
pub fn print_to_stderr(
    files: &[PathBuf],
    options: &ReportOptions,
    fail_on: Option<Severity>,
) -> anyhow::Result<u8> {
    let (trace, analysis) = crate::input::analysed(files, &Default::default(), &[])?;
    let report = report_on(&trace, analysis, options);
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
