//! The `streamscope` command.

mod export;
mod input;
mod report;
mod stats;
mod symbols;
mod view;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Our own failures, as opposed to the traced program's or a finding.
const FAILURE: u8 = 2;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Report(report::Args),
    View(view::Args),
    Stats(stats::Args),
    Export(export::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Report(args) => report::run(&args),
        Command::View(args) => view::run(&args),
        Command::Stats(args) => stats::run(&args),
        Command::Export(args) => export::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(FAILURE)
    })
}
