//! The `demo` command: one sample, recorded live if this machine can.

use crate::console;
use clap::Parser;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Only print the report
    #[arg(long)]
    no_view: bool,

    /// Be the sample. An installed binary has no other program to record.
    #[arg(long, hide = true)]
    as_sample: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    #[cfg(target_os = "linux")]
    if args.as_sample {
        use streamscope_samples::{Sample, Variant};
        Sample::CallbackUpload.run(Variant::Broken)?;
        return Ok(ExitCode::SUCCESS);
    }

    console::status(
        "in this sample a stream callback takes 1 s to fill a pageable buffer, \
         which the same stream then uploads",
    );
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("demo.sscope");
    record_live(&path)?;
    console::status("recorded live on this machine's GPU");
    let trace = crate::input::open_with_bar(std::slice::from_ref(&path))?;
    crate::report::print_to_stderr(&trace, &Default::default())?;
    if args.no_view || crate::doctor::find_display().is_err() {
        return Ok(ExitCode::SUCCESS);
    }
    crate::view::run(&with_defaults(path)?)
}

#[cfg(target_os = "linux")]
fn record_live(path: &Path) -> anyhow::Result<()> {
    crate::doctor::find_gpu().map_err(anyhow::Error::msg)?;
    let program = std::env::current_exe()?.into();
    crate::launch::record_quietly(vec![program, "demo".into(), "--as-sample".into()], path)
}

#[cfg(not(target_os = "linux"))]
fn record_live(_: &Path) -> anyhow::Result<()> {
    anyhow::bail!(crate::launch::NEEDS_LINUX)
}

/// The arguments of a command that is given only a file.
fn with_defaults<A: clap::Args>(file: PathBuf) -> clap::error::Result<A> {
    #[derive(Parser)]
    struct Only<A: clap::Args> {
        #[command(flatten)]
        args: A,
    }
    Only::try_parse_from([PathBuf::new(), file]).map(|only| only.args)
}
