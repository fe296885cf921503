//! The `streamscope` command.

// These macros panic when the output is full.
#![warn(clippy::print_stdout, clippy::print_stderr)]
// What serves only recording is unused elsewhere.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod console;
mod demo;
mod doctor;
mod export;
mod focus;
mod input;
mod launch;
#[cfg(target_os = "linux")]
mod libraries;
mod report;
mod stats;
mod symbols;
mod view;

use clap::{CommandFactory, Parser, Subcommand};
use std::io::Write;
use std::process::ExitCode;

/// Our own failures, as opposed to the traced program's or a finding.
const FAILURE: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  streamscope demo                                  See it work, with or without a GPU
  streamscope record -o run.sscope -- ./program     Record, then print hazards and stalls
  streamscope check -- python train.py              Find races from the bytes really touched
  streamscope provoke -- ./program                  Prove a race by making it happen
  streamscope view run.sscope                       Open the timeline
  streamscope export run.sscope --format chrome -o run.json";

#[derive(Parser)]
#[command(name = "streamscope", version, about, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Record a program at low cost, then print its hazards and stalls
    Record(launch::RecordArgs),
    /// Record a program, measuring the bytes that each kernel touches, to find races exactly
    Check(launch::CheckArgs),
    /// Rerun a program with delays that make its hazards happen
    Provoke(Box<launch::ProvokeArgs>),
    /// Ask a run that is being recorded to start, to stop, or to save what it has
    Request(launch::RequestArgs),
    /// Print the findings, stalls and coverage of a trace
    Report(report::Args),
    /// Open a trace in the timeline window
    View(view::Args),
    /// Print time by kernel, API call, copy and range
    Stats(stats::Args),
    /// Convert a trace for other tools, or draw it
    Export(export::Args),
    /// Show a bundled sample with a stall and a race, recorded live if there is a GPU
    Demo(demo::Args),
    /// Say what is installed, and how to get what is missing
    Doctor,
    /// Print the recorder library's path, to record without the launcher
    #[command(after_help = "\
Example:
  STREAMSCOPE_OUTPUT=run.sscope LD_PRELOAD=$(streamscope library-path) ./program")]
    LibraryPath,
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    LibraryVersion { path: std::path::PathBuf },
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Referee(launch::RefereeArgs),
    /// Print a completion script for a shell
    #[command(after_help = "\
Example:
  streamscope completions bash > ~/.local/share/bash-completion/completions/streamscope")]
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Record(args) => launch::record(args),
        Command::Check(args) => launch::check(&args),
        Command::Provoke(args) => launch::provoke(&args),
        Command::Request(args) => launch::request(&args),
        Command::Report(args) => report::run(&args),
        Command::View(args) => view::run(&args),
        Command::Stats(args) => stats::run(&args),
        Command::Export(args) => export::run(&args),
        Command::Demo(args) => demo::run(&args),
        Command::Doctor => doctor::run(),
        Command::LibraryPath => launch::print_library_path(),
        #[cfg(target_os = "linux")]
        Command::LibraryVersion { path } => libraries::print_version(&path),
        #[cfg(target_os = "linux")]
        Command::Referee(args) => launch::referee(&args),
        Command::Completions { shell } => print_completions(shell),
    };
    outcome.unwrap_or_else(|error| {
        if console::is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        console::error(format_args!("{error:#}"));
        ExitCode::from(FAILURE)
    })
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // The generator panics when a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "streamscope", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

#[test]
fn the_command_line_is_consistent() {
    Cli::command().debug_assert();
}
