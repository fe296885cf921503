//! One run: prepare the file, run the program with the recorder in it, and say what came of it.

mod attendant;
mod descendants;
mod environment;
mod flight;
mod library;
mod memory_file;
mod output_name;
mod provoke;
mod referee;
mod sampling;
mod signals;
mod supervisor;
mod survey;
mod trace_file;

pub use attendant::request;
pub use environment::search_path;
pub use library::unpack as unpack_library;
pub use provoke::provoke;
pub use referee::{RefereeArgs, referee};

use super::args::{Graphs, RunArgs};
use super::{CheckArgs, RecordArgs};
use crate::{FAILURE, console};
use anyhow::{Context, anyhow};
use attendant::Duties;
use environment::Environment;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use streamscope_analysis::hazards::Severity;
use streamscope_format::{BackEnd, NoticeKind, Record, settings};
use streamscope_sampler::Sampler;
use streamscope_trace::units;
use supervisor::{Outcome, Supervisor};
use survey::Verdict;
use trace_file::TraceFile;

pub fn record(mut args: RecordArgs) -> anyhow::Result<ExitCode> {
    let mut environment = Environment::new(BackEnd::Cupti)?;
    environment.set_library(settings::CUPTI, args.cupti.as_deref())?;
    environment.set_optional(settings::LIGHT, args.light.then_some(1));
    let is_whole = args.graphs == Graphs::Whole;
    environment.set_optional(
        settings::GRAPHS,
        Some(if is_whole { "whole" } else { "nodes" }),
    );
    environment.flight = args.keep_last.map(|keep| flight::Plan {
        keep,
        max_bytes: args.run.max_size.take(),
        hang_after: args.hang_after,
        slow_factor: args.slow_step,
    });
    Ok(conclude(&args.run, run(&args.run, environment)?))
}

pub fn check(args: &CheckArgs) -> anyhow::Result<ExitCode> {
    Ok(conclude(
        &args.run,
        run(&args.run, check_environment(args)?)?,
    ))
}

fn check_environment(args: &CheckArgs) -> anyhow::Result<Environment> {
    let mut environment = Environment::new(BackEnd::Sanitizer)?;
    environment.set_library(settings::SANITIZER, args.sanitizer.as_deref())?;
    environment.set_optional(settings::KERNEL_FILTER, args.kernel.as_ref());
    environment.set_optional(settings::LAUNCH_SKIP, args.launch_skip);
    environment.set_optional(settings::LAUNCH_COUNT, args.launch_count);
    environment.set_optional(settings::NO_CPU_WATCH, args.no_cpu_watch.then_some(1));
    environment.set_optional(settings::NO_LOCK_WATCH, args.no_lock_watch.then_some(1));
    environment.set_optional(settings::FAST, args.fast.then_some(1));
    Ok(environment)
}

pub fn print_library_path() -> anyhow::Result<ExitCode> {
    let path = library::unpack()?;
    io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

/// A run that has ended.
struct Recording {
    path: PathBuf,
    back_end: BackEnd,
    outcome: Outcome,
    verdict: Verdict,
}

fn run(args: &RunArgs, mut environment: Environment) -> anyhow::Result<Recording> {
    let back_end = environment.back_end;
    let (program, arguments) = args.command.split_first().context("no program to run")?;
    let mut file = match &args.output {
        Some(pattern) => TraceFile::create(&output_name::expand(pattern)?, args.force)?,
        None => TraceFile::create_numbered(&output_name::default_stem(program), args.force)?,
    };
    let words = args.command.iter();
    let first = Record::Run {
        command: words.map(|word| word.to_string_lossy().into()).collect(),
        back_end,
    };
    file.append(first.clone())?;
    let duties = Duties::prepare(args, first, &mut file, &mut environment)?;
    environment.set_run(args, &std::path::absolute(file.shared_path())?);

    let samples = environment.wants_samples().then(|| file.share());
    let samples = samples.transpose().context("cannot open the trace twice")?;

    let mut command = Command::new(program);
    command.args(arguments).envs(environment.variables.clone());
    if let Some([input, output, errors]) = environment.streams.take() {
        command.stdin(input).stdout(output).stderr(errors);
    }
    let supervisor = Supervisor::spawn(command).map_err(|error| cannot_run(program, &error))?;
    file.keep();
    let sampler = samples.map(|file| sampling::start(args, &environment, file, &supervisor));
    let attendant = duties.attend(supervisor.program_id());
    let outcome = supervisor.wait(args.timeout);
    let unsampled = sampler.map(Sampler::finish);
    if let Err(error) = attendant.and_then(|attendant| attendant.finish(&mut file)) {
        console::warning(format_args!("{error:#}"));
    }
    let end = Record::RunEnd {
        ending: outcome.ending,
        time_ns: streamscope_sampler::now_ns(),
    };

    let verdict = survey::judge(file.path(), back_end, outcome.ending);
    let notices = verdict.complaints.iter().filter(|_| !verdict.is_in_trace);
    let notices = notices.map(|text| Record::Notice {
        kind: NoticeKind::Failure,
        text: text.clone(),
    });
    let limits = unsampled.iter().flatten().map(|text| Record::Notice {
        kind: NoticeKind::Limitation,
        text: text.clone(),
    });
    if let Err(error) = notices
        .chain(limits)
        .chain([end])
        .try_for_each(|last| file.append(last))
    {
        console::warning(format_args!("{error:#}"));
    }
    let path = file.path().to_owned();
    if (verdict.has_content || unsampled.is_some())
        && let Err(error) = crate::symbols::embed(&path)
    {
        console::warning(format_args!("the trace has no source lines: {error:#}"));
    }
    Ok(Recording {
        path,
        back_end,
        outcome,
        verdict,
    })
}

fn cannot_run(program: &OsStr, error: &io::Error) -> anyhow::Error {
    let path = Path::new(program);
    let name = path.display();
    let is_bare = !program.as_bytes().contains(&b'/');
    let advice = match error.kind() {
        io::ErrorKind::NotFound if is_bare && path.is_file() => {
            format!("It is not on PATH. To run the one in this folder, write ./{name}")
        }
        io::ErrorKind::NotFound if is_bare => "It is not on PATH. Give its full path.".into(),
        io::ErrorKind::NotFound if path.is_file() => {
            "Its interpreter is missing. If it is a script, check its #! line.".into()
        }
        io::ErrorKind::PermissionDenied if path.is_file() => format!(
            "Make it executable (chmod +x {name}), or put its interpreter first (python {name})."
        ),
        _ => "Check that the path names a program built for this machine.".into(),
    };
    anyhow!("cannot run `{name}`: {error}\n{advice}")
}

/// Prints the report. The program's own failure comes before ours, and ours before a finding.
fn conclude(args: &RunArgs, recording: Recording) -> ExitCode {
    let Recording { path, verdict, .. } = &recording;
    let is_check = recording.back_end == BackEnd::Sanitizer;
    let fail_on = is_check.then_some(Severity::Error);
    let mut code = if is_check && !verdict.has_content {
        FAILURE
    } else {
        0
    };
    if verdict.has_content {
        if !args.no_report {
            let files = std::slice::from_ref(path);
            let printed = crate::report::print_to_stderr(files, &args.report, fail_on);
            code = printed.unwrap_or_else(|error| {
                console::error(format_args!("{error:#}"));
                FAILURE
            });
        }
        let size = units::bytes(path.metadata().map_or(0, |file| file.len()));
        let path = path.display();
        console::status(format_args!(
            "wrote {path} ({size}); see it with `streamscope view {path}`"
        ));
    }
    for complaint in &verdict.complaints {
        if verdict.is_failure {
            console::error(complaint);
            code = FAILURE;
        } else {
            console::warning(complaint);
        }
    }
    recording.outcome.exit_unless_success();
    ExitCode::from(code)
}

/// Records `command` into `path` for `demo`. Anything short of a good trace is an error.
pub fn record_quietly(command: Vec<std::ffi::OsString>, path: &Path) -> anyhow::Result<()> {
    let args = RunArgs {
        output: Some(output_name::literal(path)),
        timeout: Some(std::time::Duration::from_secs(60)),
        command,
        ..RunArgs::default()
    };
    let recording = run(&args, Environment::new(BackEnd::Cupti)?)?;
    if let Some(complaint) = recording.verdict.complaints.first() {
        anyhow::bail!("{complaint}");
    }
    anyhow::ensure!(recording.outcome.is_success(), "the sample failed");
    Ok(())
}
