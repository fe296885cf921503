//! The `provoke` command: it makes the runs that a [`Campaign`] asks for.

mod once;
mod runs;

use super::output_name;
use super::trace_file::TraceFile;
use crate::launch::provoke_args::{Format, ProvokeArgs};
use crate::{FAILURE, console, input, report};
use anyhow::{Context, bail, ensure};
use runs::{Runner, trace_of};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use streamscope_analysis::hazards::Checked;
use streamscope_analysis::provoke::{self, Campaign, Fate, Observed, Obstacle, Outcome, Run};
use streamscope_format::Ending;
use streamscope_format::schedule::{Code, Delay, Point, Schedule, Trial};
use streamscope_report::phrases::counted;
use streamscope_report::{Provoked, Report};
use streamscope_trace::{GapCause, Trace};

/// A run may take so many times as long as one before it, and this much more.
const SLOWER: u32 = 5;
const GRACE: Duration = Duration::from_secs(30);

pub fn provoke(args: &ProvokeArgs) -> anyhow::Result<ExitCode> {
    if args.random.is_some() || args.hold.is_some() {
        return once::run(args);
    }
    // Made first, so that a bad name costs no runs. It goes again unless it is kept.
    let mut kept = match &args.output {
        Some(pattern) => TraceFile::create(&output_name::expand(pattern)?, args.force)?,
        None => {
            let stem = output_name::default_stem(&args.command[0]) + ".provoked";
            TraceFile::create_numbered(&stem, args.force)?
        }
    };
    let runner = Runner::new(args)?;
    let source = match &args.from {
        Some(path) => path.clone(),
        None => runner.check()?,
    };
    let trace = input::open_with_bar(&[source])?;
    let analysis = streamscope_analysis::analyse_for_timeline(&trace);
    ensure_countable(&trace, analysis.hazards.coverage.checked)?;
    let report = report::report_on(&trace, analysis, &args.report);
    let findings = report
        .shown_findings()
        .filter(|finding| provoke::is_provokable(finding));
    let mut campaign = Campaign::new(&trace, findings);
    let made = make_runs(args, &runner, &trace, &mut campaign)?;

    let outcomes = campaign.outcomes();
    let shown = outcomes.iter().filter_map(|outcome| match outcome.fate {
        Fate::Happened { run, .. } => Some((!outcome.has_changed(), run)),
        _ => None,
    });
    let shown = shown.min().map(|(_, run)| trace_of(&runner.folder_of(run)));
    if let Some(shown) = &shown {
        let copied = std::fs::copy(shown, kept.path());
        copied.with_context(|| format!("cannot write the trace to {}", kept.path().display()))?;
        kept.keep();
    }
    let repeat = |outcome: &Outcome| match &outcome.fate {
        Fate::Happened { trial, run, .. } => Some(once::command(
            args,
            trial,
            &modules(args, &trace, [&**trial]),
            made[*run].loads_eagerly,
        )),
        _ => None,
    };
    let path = kept.path().to_string_lossy();
    let provoked = Provoked {
        outcomes: outcomes
            .iter()
            .map(|outcome| (outcome, repeat(outcome)))
            .collect(),
        runs: made.len(),
        output_varies: campaign.output_varies(),
        trace: shown.is_some().then_some(&*path),
    };
    match args.format {
        Format::Text => report::print(&report.provoked_text(&provoked))?,
        Format::Json => report::print_json(&report.provoked_json(&provoked))?,
    }
    Ok(ExitCode::from(exit_code(&report, outcomes)))
}

fn ensure_countable(trace: &Trace, checked: Checked) -> anyhow::Result<()> {
    ensure!(
        !matches!(checked, Checked::Nothing | Checked::NoProcess),
        "the trace does not say what memory was used, so it has no hazards\n\
         Give --from a trace of `streamscope check` or `record`, or leave it out."
    );
    let skips_start = |gap: &streamscope_trace::Gap| {
        matches!(gap.cause, GapCause::Window | GapCause::Excerpt) && gap.end_ns != i64::MAX
    };
    ensure!(
        !trace.losses.gaps.iter().any(skips_start),
        "the trace is of a window, and calls are found again by their count from the program's start\n\
         Record the run from its start, or leave --from out."
    );
    Ok(())
}

fn points(trial: &Trial) -> impl Iterator<Item = &Point> {
    let allocation = trial.sample.as_ref().map(|sample| &sample.allocation);
    [&trial.earlier]
        .into_iter()
        .chain(&trial.later)
        .chain(&trial.pause)
        .chain(allocation)
}

/// The files that hold the trials' lines. The program itself may have moved since the trace was made.
fn modules<'a>(
    args: &ProvokeArgs,
    trace: &Trace,
    trials: impl IntoIterator<Item = &'a Trial>,
) -> Vec<PathBuf> {
    let program = Path::new(&args.command[0]);
    let recorded = provoke::modules_with(trace, trials.into_iter().flat_map(points));
    let current = |path: PathBuf| match program.is_file() && program.file_name() == path.file_name()
    {
        true => program.into(),
        false => path,
    };
    recorded
        .into_iter()
        .map(PathBuf::from)
        .map(current)
        .collect()
}

fn code_of<'a>(
    modules: &[PathBuf],
    trials: impl IntoIterator<Item = &'a Trial>,
) -> anyhow::Result<Vec<Code>> {
    let mut lines = Vec::from_iter(
        trials
            .into_iter()
            .flat_map(points)
            .filter_map(|point| point.line.as_ref()),
    );
    lines.sort_by_key(|line| (&line.file, line.number));
    lines.dedup();
    let code = modules
        .iter()
        .map(|module| crate::symbols::code_of(module, &lines));
    Ok(code.collect::<Result<Vec<_>, _>>()?.concat())
}

fn make_runs(
    args: &ProvokeArgs,
    runner: &Runner,
    trace: &Trace,
    campaign: &mut Campaign,
) -> anyhow::Result<Vec<Run>> {
    let code = code_of(&modules(args, trace, campaign.trials()), campaign.trials())?;
    let mut usual = Duration::from_nanos(trace.end_ns().max(0) as u64);
    let mut made: Vec<Run> = Vec::new();
    while made.len() < args.max_runs as usize
        && let Some(run) = campaign.next_run()
    {
        let number = made.len();
        console::status(format_args!(
            "run {} of at most {}: {}",
            number + 1,
            args.max_runs,
            describe(&run)
        ));
        let holds = run.trials.iter().filter(|trial| trial.delay != Delay::None);
        let holds = Duration::from_nanos(holds.map(|trial| 2 * trial.patience_ns as u64).sum());
        let grace = if run.loads_eagerly { 4 * GRACE } else { GRACE };
        let timeout = args.timeout.unwrap_or(usual * SLOWER + holds + grace);
        let schedule = Schedule {
            trials: run.trials.clone(),
            code: code.clone(),
            seed: None,
        };
        let started = Instant::now();
        let (behaviour, signs) = runner.run(number, &schedule, run.loads_eagerly, timeout)?;
        if run.is_undisturbed() {
            if behaviour.ending == Ending::Timeout {
                bail!(
                    "the program did not end in time even with no delay\nGive it a longer --timeout."
                );
            }
            usual = usual.max(started.elapsed());
        }
        let trace = &|| input::open(&[trace_of(&runner.folder_of(number))], &|_| ()).ok();
        campaign.learn(Observed {
            behaviour,
            signs,
            trace,
        });
        made.push(run);
        let is_shown =
            |outcome: &Outcome| matches!(outcome.fate, Fate::Happened { run, .. } if run == number);
        if !campaign.outcomes().iter().any(is_shown) {
            // Only disk space is at stake.
            let _ = std::fs::remove_dir_all(runner.folder_of(number));
        }
    }
    Ok(made)
}

fn describe(run: &Run) -> String {
    match &run.trials[..] {
        _ if run.is_undisturbed() => "undisturbed".into(),
        [one] if one.delay == Delay::Earlier => format!("holding {}", one.earlier),
        [one, ..] if one.delay == Delay::Earlier => {
            format!("holding {} operations", run.trials.len())
        }
        all => format!("{} in the intended order", counted(all.len(), "hazard")),
    }
}

fn exit_code(report: &Report, outcomes: &[Outcome]) -> u8 {
    if outcomes.iter().any(Outcome::has_happened) {
        return 1;
    }
    let is_open = |outcome: &Outcome| {
        matches!(
            outcome.fate,
            Fate::Untried
                | Fate::Resisted {
                    obstacle: Obstacle::NotReached,
                    ..
                }
        )
    };
    let open = outcomes
        .iter()
        .any(is_open)
        .then(|| "some hazards were not tried".into());
    open.or(report.incompleteness()).map_or(0, |why| {
        console::error(format_args!(
            "no hazard happened, but that is no pass: {why}"
        ));
        FAILURE
    })
}
