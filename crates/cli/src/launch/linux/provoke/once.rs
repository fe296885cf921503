//! One run, with the program's own input and output: `--random`, and `--hold` to repeat a schedule.

use super::runs::{EAGER_LOADING, environment, scratch_folder, trace_of};
use crate::launch::args::RunArgs;
use crate::launch::linux::output_name;
use crate::launch::provoke_args::ProvokeArgs;
use crate::{FAILURE, console};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use streamscope_format::schedule::{Delay, Point, Schedule, Sign, Trial};
use streamscope_format::settings;

pub fn run(args: &ProvokeArgs) -> anyhow::Result<ExitCode> {
    let trial = args.hold.clone().map(|earlier| Trial {
        delay: Delay::Earlier,
        earlier,
        later: args.until.clone(),
        pause: args.pause.clone(),
        patience_ns: args.at_most.as_nanos() as i64,
        sample: None,
    });
    let code = match &args.module[..] {
        _ if trial.is_none() => Vec::new(),
        // An interpreter or a script has no such lines, and needs none.
        [] => super::code_of(&[args.command[0].clone().into()], &trial).unwrap_or_default(),
        modules => super::code_of(modules, &trial)?,
    };
    let schedule = Schedule {
        trials: Vec::from_iter(trial),
        code,
        seed: args.random,
    };
    let folder = scratch_folder()?;
    let mut environment = environment(args, &schedule, folder.path())?;
    let is_kept = args.output.is_some();
    environment.set_optional(settings::LIGHT, (!is_kept).then_some(1));
    let run_args = RunArgs {
        output: (args.output.clone())
            .or_else(|| Some(output_name::literal(&trace_of(folder.path())))),
        force: args.force,
        timeout: args.timeout,
        // A window that closes at once: no stacks are taken, and the file does not grow.
        duration: (!is_kept && args.random.is_some()).then_some(Duration::ZERO),
        command: args.command.clone(),
        ..RunArgs::default()
    };
    let recording = crate::launch::linux::run(&run_args, environment)?;
    let mut code = match (args.random, schedule.trials.first()) {
        (_, Some(trial)) => tell_of(trial, folder.path()),
        (Some(seed), _) if !recording.outcome.is_success() => {
            console::status(format_args!("the program failed with `--random {seed}`"));
            0
        }
        _ => 0,
    };
    for complaint in &recording.verdict.complaints {
        console::error(complaint);
        code = FAILURE;
    }
    if is_kept {
        let path = recording.path.display();
        console::status(format_args!(
            "wrote {path}; see it with `streamscope view {path}`"
        ));
    }
    drop(folder);
    recording.outcome.exit_unless_success();
    Ok(ExitCode::from(code))
}

/// Gives the exit code.
fn tell_of(trial: &Trial, folder: &Path) -> u8 {
    let (held, has) = (&trial.earlier, |sign: Sign| sign.path(folder, 0).exists());
    if has(Sign::Overtaken) {
        console::status(format_args!("the hazard happened: {held} was overtaken"));
        1
    } else if has(Sign::Held) {
        let is_plain = |later: &&Point| later.node.is_none() && !later.is_elsewhere;
        if let Some(later) = trial
            .later
            .as_ref()
            .filter(is_plain)
            .filter(|_| !has(Sign::Shared))
        {
            console::warning(format_args!(
                "the program never made the call {later}; has its line moved?"
            ));
        }
        console::status(format_args!(
            "the hazard did not happen: {held} was held, and not overtaken"
        ));
        0
    } else if has(Sign::Reached) {
        console::error(format_args!(
            "{held} could not be held, or the other call came first"
        ));
        FAILURE
    } else {
        console::error(format_args!(
            "the program never made the call {held}\n\
             If its line has moved, change the number. If it is in a library, name that with --module."
        ));
        FAILURE
    }
}

/// The command that makes this trial again.
pub fn command(
    args: &ProvokeArgs,
    trial: &Trial,
    modules: &[PathBuf],
    loads_eagerly: bool,
) -> String {
    let mut words = Vec::from(["streamscope", "provoke", "--hold"].map(String::from));
    words.push(trial.earlier.to_string());
    words.extend(
        trial
            .later
            .iter()
            .flat_map(|later| ["--until".into(), later.to_string()]),
    );
    words.extend(
        trial
            .pause
            .iter()
            .flat_map(|pause| ["--pause".into(), pause.to_string()]),
    );
    words.extend([
        "--at-most".into(),
        format!("{}s", (trial.patience_ns as u64).div_ceil(1_000_000_000)),
    ]);
    words.extend(
        modules
            .iter()
            .flat_map(|path| ["--module".into(), path.to_string_lossy().into()]),
    );
    words.push("--".into());
    words.extend(
        args.command
            .iter()
            .map(|word| word.to_string_lossy().into()),
    );
    let line = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
    match loads_eagerly {
        true => format!("{}={} {line}", EAGER_LOADING.0, EAGER_LOADING.1),
        false => line,
    }
}
