//! Runs the program again and again, with the same input and with its output kept.

use crate::console;
use crate::launch::args::RunArgs;
use crate::launch::linux::environment::Environment;
use crate::launch::linux::{Recording, output_name, run};
use crate::launch::provoke_args::ProvokeArgs;
use anyhow::{Context, bail};
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;
use streamscope_analysis::provoke::{Behaviour, Signs};
use streamscope_format::schedule::{self, Delay, Schedule, Sign};
use streamscope_format::{BackEnd, Ending, settings};
use tempfile::TempDir;

const CHECK_LIMIT: Duration = Duration::from_secs(3600);
/// Of each kind of output, this much is compared.
const OUTPUT_BYTES: u64 = 32 << 20;
/// A pipe that stays silent for so long is taken to have no input for the program.
const INPUT_PATIENCE_MS: i32 = 500;
const OUTPUTS: [&str; 2] = ["stdout", "stderr"];

pub const EAGER_LOADING: (&str, &str) = ("CUDA_MODULE_LOADING", "EAGER");

/// Each run has a folder, for its schedule, signs, output and trace.
pub struct Runner<'a> {
    args: &'a ProvokeArgs,
    folder: TempDir,
}

pub fn trace_of(folder: &Path) -> PathBuf {
    folder.join("run.sscope")
}

pub fn scratch_folder() -> anyhow::Result<TempDir> {
    TempDir::with_prefix("streamscope-provoke-").context("cannot make a temporary folder")
}

/// That of `record`, with the schedule left in `folder`.
pub fn environment(
    args: &ProvokeArgs,
    schedule: &Schedule,
    folder: &Path,
) -> anyhow::Result<Environment> {
    fs::write(folder.join(schedule::FILE), schedule.to_bytes())
        .context("cannot write the schedule")?;
    let mut environment = Environment::new(BackEnd::Cupti)?;
    environment.set_library(settings::CUPTI, args.cupti.as_deref())?;
    environment
        .variables
        .push((schedule::FOLDER, std::path::absolute(folder)?.into()));
    Ok(environment)
}

impl<'a> Runner<'a> {
    pub fn new(args: &'a ProvokeArgs) -> anyhow::Result<Self> {
        let folder = scratch_folder()?;
        let mut input = File::create(folder.path().join("stdin"))?;
        if has_input() {
            io::copy(&mut io::stdin(), &mut input).context("cannot keep the input for each run")?;
        }
        Ok(Self { args, folder })
    }

    pub fn folder_of(&self, run: usize) -> PathBuf {
        self.folder.path().join(run.to_string())
    }

    /// Gives the trace.
    pub fn check(&self) -> anyhow::Result<PathBuf> {
        console::status("running `check`, to find the hazards");
        let mut environment = Environment::new(BackEnd::Sanitizer)?;
        environment.set_library(settings::SANITIZER, self.args.sanitizer.as_deref())?;
        let timeout = self.args.timeout.unwrap_or(CHECK_LIMIT);
        let recording = self.launch(self.folder.path(), environment, timeout, true)?;
        if !recording.outcome.is_success() {
            let ending = streamscope_report::ending_phrase(recording.outcome.ending);
            console::warning(format_args!("under `check`, the program {ending}"));
        }
        Ok(recording.path)
    }

    pub fn run(
        &self,
        number: usize,
        schedule: &Schedule,
        loads_eagerly: bool,
        timeout: Duration,
    ) -> anyhow::Result<(Behaviour, Vec<Signs>)> {
        let folder = &self.folder_of(number);
        fs::create_dir(folder)?;
        let mut environment = environment(self.args, schedule, folder)?;
        let is_undisturbed = schedule
            .trials
            .iter()
            .all(|trial| trial.delay == Delay::None);
        environment.set_optional(settings::LIGHT, is_undisturbed.then_some(1));
        environment.set_optional(EAGER_LOADING.0, loads_eagerly.then_some(EAGER_LOADING.1));
        let ending = self
            .launch(folder, environment, timeout, is_undisturbed)?
            .outcome
            .ending;
        let [stdout, stderr] = OUTPUTS.map(|name| read_output(&folder.join(name)));
        let signs = (0..schedule.trials.len()).map(|trial| Signs {
            is_held: Sign::Held.path(folder, trial).exists(),
            is_overtaken: Sign::Overtaken.path(folder, trial).exists(),
            shared_addresses: Sign::Shared
                .path(folder, trial)
                .metadata()
                .ok()
                .map(|file| file.len()),
            sample: fs::read(Sign::Sampled.path(folder, trial)).unwrap_or_default(),
        });
        Ok((
            Behaviour {
                ending,
                output: [stdout?, stderr?],
            },
            signs.collect(),
        ))
    }

    /// A provoked run may crash before it has written anything, so only others `must_record`.
    fn launch(
        &self,
        folder: &Path,
        mut environment: Environment,
        timeout: Duration,
        must_record: bool,
    ) -> anyhow::Result<Recording> {
        let [stdout, stderr] = OUTPUTS.map(|name| {
            File::options()
                .append(true)
                .create(true)
                .open(folder.join(name))
        });
        environment.streams = Some([
            File::open(self.folder.path().join("stdin"))?,
            stdout?,
            stderr?,
        ]);
        let args = RunArgs {
            output: Some(output_name::literal(&trace_of(folder))),
            timeout: Some(timeout),
            command: self.args.command.clone(),
            ..RunArgs::default()
        };
        let recording = run(&args, environment)?;
        if let Ending::Interrupted
        | Ending::Signal(libc::SIGINT | libc::SIGTERM | libc::SIGHUP | libc::SIGQUIT) =
            recording.outcome.ending
        {
            bail!(
                "stopped, as the program {}",
                streamscope_report::ending_phrase(recording.outcome.ending)
            );
        }
        if let Some(complaint) = recording.verdict.complaints.first()
            && (must_record || recording.verdict.is_failure)
        {
            let errors = read_output(&folder.join(OUTPUTS[1]))?;
            let last = errors
                .lines()
                .last()
                .map(|line| format!("\nThe program last said: {line}"));
            bail!("{complaint}{}", last.unwrap_or_default());
        }
        Ok(recording)
    }
}

fn has_input() -> bool {
    let mut input = libc::pollfd {
        fd: libc::STDIN_FILENO,
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: the pointer is to one local.
    !io::stdin().is_terminal() && unsafe { libc::poll(&mut input, 1, INPUT_PATIENCE_MS) } > 0
}

fn read_output(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(OUTPUT_BYTES)
        .read_to_end(&mut bytes)?;
    // Escaped, so that two bytes which are no text still differ.
    let chunks = bytes.utf8_chunks();
    Ok(chunks
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
        .collect())
}
