//! The `report` command, and the report that follows a recording.

mod diagnostic;
mod explain;
mod json;
mod run_facts;
mod sarif;
mod site;
mod summary;
mod suppressions;
#[cfg(test)]
mod tests;
mod text;

pub use run_facts::{is_incomplete, untimed_ops};

use anyhow::Context;
use clap::builder::{PathBufValueParser, TypedValueParser};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use streamscope_analysis::Analysis;
use streamscope_analysis::hazards::{Finding, Severity};
use streamscope_trace::{NoticeKind, Trace};
use suppressions::{Suppressed, Suppressions};

const EXAMPLES: &str = "\
Examples:
  streamscope report run.sscope
  streamscope report run.sscope --format sarif --fail-on error > run.sarif
  streamscope report --explain pageable-copy";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Traces of one run: .sscope files, or Chrome JSON from PyTorch's profiler
    #[arg(value_name = "FILE", required_unless_present = "explain")]
    files: Vec<PathBuf>,
    /// Text for people, JSON for scripts, SARIF for code scanning
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Exit with 1 if there is a finding of this severity or a higher one
    #[arg(long, value_enum, value_name = "SEVERITY")]
    fail_on: Option<Threshold>,
    /// Print the manual's section on a rule or on a cause of stalls
    #[arg(long, value_name = "RULE", conflicts_with = "files")]
    explain: Option<String>,
    #[command(flatten)]
    options: ReportOptions,
}

/// The flags of every command that prints a report.
#[derive(clap::Args, Default)]
pub struct ReportOptions {
    /// Hide the findings that this TOML file matches
    // Read while the command line is parsed, so that a mistake in it does not cost a recording.
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(Suppressions::read))]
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

/// What every format is rendered from.
struct Report<'a> {
    trace: &'a Trace,
    /// Without the suppressed findings.
    analysis: Analysis,
    suppressed: Suppressed,
    /// Source files under this folder are named relative to it.
    folder: PathBuf,
}

impl<'a> Report<'a> {
    fn new(trace: &'a Trace, mut analysis: Analysis, options: &ReportOptions) -> Self {
        let findings = &mut analysis.hazards.findings;
        let suppressed = options.suppressions.as_ref();
        Self {
            trace,
            suppressed: suppressed.map_or_else(Default::default, |s| s.apply(trace, findings)),
            analysis,
            folder: std::env::current_dir().unwrap_or_default(),
        }
    }

    fn findings(&self) -> &[Finding] {
        &self.analysis.hazards.findings
    }

    fn highest_severity(&self) -> Option<Severity> {
        self.findings().iter().map(|finding| finding.severity).max()
    }

    fn notices(&self, kind: NoticeKind) -> impl Iterator<Item = &str> {
        let notices = self.trace.run.notices.iter();
        notices.filter(move |n| n.kind == kind).map(|n| &*n.text)
    }

    fn is_empty(&self) -> bool {
        self.trace.calls.is_empty() && self.trace.ops.is_empty()
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if let Some(rule) = &args.explain {
        print(explain::section(rule)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let trace = crate::input::open_with_bar(&args.files)?;
    let report = Report::new(&trace, streamscope_analysis::analyse(&trace), &args.options);
    match args.format {
        Format::Text => print(&text::render(&report, args.options.all))?,
        Format::Json => print_json(&json::document(&report))?,
        Format::Sarif => print_json(&sarif::document(&report))?,
    }
    let Some(threshold) = args.fail_on else {
        return Ok(ExitCode::SUCCESS);
    };
    anyhow::ensure!(
        !report.is_empty() || report.notices(NoticeKind::Failure).next().is_none(),
        "the recording failed, so --fail-on has nothing to judge"
    );
    let fails = report.highest_severity() >= Some(threshold.into());
    Ok(ExitCode::from(u8::from(fails)))
}

/// Prints the text report, and returns the highest severity among the findings not suppressed.
pub fn print_to_stderr(trace: &Trace, options: &ReportOptions) -> anyhow::Result<Option<Severity>> {
    let report = Report::new(trace, streamscope_analysis::analyse(trace), options);
    write_unless_closed(anstream::stderr(), &text::render(&report, options.all))?;
    Ok(report.highest_severity())
}

/// Writes to stdout, with colours only where they are wanted.
pub fn print(text: &str) -> anyhow::Result<()> {
    write_unless_closed(anstream::stdout(), text)
}

pub fn print_json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    let text = serde_json::to_string_pretty(document)? + "\n";
    write_unless_closed(std::io::stdout(), &text)
}

/// A reader that has left, as `head` does, is no failure.
fn write_unless_closed(mut output: impl Write, text: &str) -> anyhow::Result<()> {
    match output.write_all(text.as_bytes()).and(output.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

/// `1 error`, `2 errors`.
fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// `83%`, `0.4%`, `<0.1%`.
fn percent(part: i64, whole: i64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        0.0 => "0%".into(),
        ..0.1 => "<0.1%".into(),
        share @ ..9.95 => format!("{share:.1}%"),
        share => format!("{share:.0}%"),
    }
}
