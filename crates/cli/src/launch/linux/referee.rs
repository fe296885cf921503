//! `check` from inside, for the pytest plugin: its parent takes on our environment, and asks for a
//! verdict after each test.
//!
//! Each answer is a line of JSON. The first has the variables. `judge` gets a [`Verdict`], and
//! `finish` adds the symbols. The input ends when the parent does, and with it the trace.

use super::trace_file::TraceFile;
use super::{check_environment, output_name};
use crate::launch::CheckArgs;
use crate::report::report_on;
use anyhow::bail;
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;
use streamscope_analysis::hazards::Severity;
use streamscope_analysis::{analyse, collectives, time_host_copies};
use streamscope_format::{BackEnd, Record};
use streamscope_trace::load::{Recording, Storage};
use streamscope_trace::{GapCause, NoticeKind, Trace};

/// The arguments of `referee`. The program is only named in the trace.
#[derive(clap::Args)]
pub struct RefereeArgs {
    #[arg(long, value_parser = severity)]
    fail_on: Severity,
    #[command(flatten)]
    check: CheckArgs,
}

fn severity(text: &str) -> Result<Severity, &'static str> {
    let mut all = [Severity::Error, Severity::Warning, Severity::Note].into_iter();
    all.find(|severity| severity.id() == text)
        .ok_or("expected error, warning or note")
}

/// On what the trace has gained since the last one.
#[derive(Serialize, Default)]
struct Verdict {
    has_calls: bool,
    fails: bool,
    text: String,
    has_losses: bool,
}

struct Referee<'a> {
    args: &'a RefereeArgs,
    recording: Recording,
    /// All before this time of the run has been judged.
    from_ns: i64,
    /// The wall clock at the run's time zero, which moves if an older process joins it.
    zero_unix_ns: i64,
    dropped_records: u64,
}

pub fn referee(args: &RefereeArgs) -> anyhow::Result<ExitCode> {
    let (run, mut environment) = (&args.check.run, check_environment(&args.check)?);
    let folder = tempfile::Builder::new().prefix("streamscope-").tempdir()?;
    let path = match &run.output {
        Some(pattern) => std::path::absolute(output_name::expand(pattern)?)?,
        None => folder.path().join("tests.sscope"),
    };
    let mut file = TraceFile::create(&path, run.force)?;
    let words = run.command.iter();
    file.append(Record::Run {
        command: words.map(|word| word.to_string_lossy().into()).collect(),
        back_end: BackEnd::Sanitizer,
    })?;
    environment.set_run(run, &path);
    let mut referee = Referee {
        args,
        recording: Recording::open(vec![Storage::File(path.clone())], &|_| ())?,
        from_ns: 0,
        zero_unix_ns: 0,
        dropped_records: 0,
    };
    let variables = environment.variables.iter();
    let variables =
        BTreeMap::from_iter(variables.map(|(name, value)| (name, value.to_string_lossy())));
    answer(json!({ "environment": variables }))?;

    for request in io::stdin().lines() {
        let outcome = match request?.as_str() {
            "judge" => referee.judge().map(|verdict| json!(verdict)),
            "finish" if run.output.is_some() => crate::symbols::embed(&path).map(|()| json!({})),
            _ => Ok(json!({})),
        };
        // A trace with no calls, as that of xdist's controller, is not worth keeping.
        if referee.from_ns > 0 {
            file.keep();
        }
        answer(outcome.unwrap_or_else(|error| json!({ "error": format!("{error:#}") })))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn answer(document: serde_json::Value) -> io::Result<()> {
    writeln!(io::stdout(), "{document}")
}

impl Referee<'_> {
    fn load_the_rest(&mut self) -> anyhow::Result<Trace> {
        let mut trace = self
            .recording
            .load(std::slice::from_ref(&(self.from_ns..i64::MAX)))?;
        let earlier_ns =
            std::mem::replace(&mut self.zero_unix_ns, trace.run.unix_ns) - trace.run.unix_ns;
        if earlier_ns == 0 || self.from_ns == 0 {
            time_host_copies(&mut trace);
            collectives::complete(&mut trace);
            return Ok(trace);
        }
        self.from_ns += earlier_ns;
        self.load_the_rest()
    }

    fn judge(&mut self) -> anyhow::Result<Verdict> {
        if !self.recording.refresh()? {
            return Ok(Verdict::default());
        }
        let mut trace = self.load_the_rest()?;
        let mut notices = trace.run.notices.iter();
        if let Some(failure) = notices.find(|notice| notice.kind == NoticeKind::Failure) {
            bail!("{}", failure.text);
        }
        let has_stopped = |cause| matches!(cause, GapCause::SizeLimit | GapCause::WriteFailed);
        if trace.losses.gaps.iter().any(|gap| has_stopped(gap.cause)) {
            bail!("recording has stopped: the trace has met --max-size, or its disk is full");
        }
        let calls = trace.calls.iter().map(|call| call.start_ns);
        let events = trace.host_events.iter().map(|event| event.time_ns);
        let Some(last_ns) = calls.chain(events).max().filter(|&ns| ns >= self.from_ns) else {
            return Ok(Verdict::default());
        };

        let threshold = self.args.fail_on;
        let shown = threshold.min(Severity::Warning);
        let mut analysis = analyse(&trace);
        // Symbols take longer than most tests' analysis.
        if analysis
            .hazards
            .findings
            .iter()
            .any(|finding| finding.severity >= shown)
        {
            self.recording
                .add_missing_symbols(crate::symbols::find_later);
            trace = self.load_the_rest()?;
            analysis = analyse(&trace);
        }
        let report = report_on(&trace, analysis, &self.args.check.run.report);
        let verdict = Verdict {
            has_calls: true,
            fails: report.highest_severity() >= Some(threshold),
            text: anstream::adapter::strip_str(&report.findings_text(shown)).to_string(),
            has_losses: self.has_losses(&trace),
        };
        self.from_ns = last_ns + 1;
        Ok(verdict)
    }

    /// Unlike in a finished run, it is no loss that a process has not ended.
    fn has_losses(&mut self, trace: &Trace) -> bool {
        let dropped = trace.losses.dropped_records;
        let has_dropped = dropped > std::mem::replace(&mut self.dropped_records, dropped);
        let mut gaps = trace
            .losses
            .gaps
            .iter()
            .filter(|gap| gap.end_ns > self.from_ns);
        has_dropped || gaps.any(|gap| matches!(gap.cause, GapCause::Overflow | GapCause::Damage))
    }
}
