//! The `stats` command.

use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    files: Vec<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    crate::input::open(&args.files, &|_| ())?;
    anyhow::bail!("`stats` is not built yet")
}
