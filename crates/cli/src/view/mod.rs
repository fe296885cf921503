//! The `view` command.

#[cfg(feature = "viewer")]
mod window;

use anyhow::bail;
use std::path::PathBuf;
use std::process::ExitCode;

const ELSEWHERE: &str =
    "Copy the trace to a desktop and view it there: it holds its own symbols and source lines.
Or, on this machine:
  streamscope report FILE                               hazards and stalls, as text
  streamscope export FILE --format png -o timeline.png  the timeline, as a picture";

/// Open traces in the desktop timeline
#[derive(clap::Args, Default)]
pub struct Args {
    /// Recordings or Chrome JSON traces, merged into one timeline. With none, the window asks
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// An earlier run, whose typical step is lined up with this one's. Repeat it for several ranks
    #[arg(long, value_name = "OLD", requires = "files")]
    baseline: Vec<PathBuf>,
    /// Keep up with recordings that are still being written, or wait for them to begin
    #[arg(long, requires = "files")]
    follow: bool,
    /// Colours [default: the desktop's]
    #[arg(long)]
    theme: Option<Theme>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Theme {
    Light,
    Dark,
}

/// Returns when the window is closed.
pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    #[cfg(feature = "viewer")]
    let cause = match has_display().then(|| window::run(args)) {
        Some(Ok(())) => return Ok(ExitCode::SUCCESS),
        Some(Err(error)) => format!("cannot open a window, which takes OpenGL 2: {error}"),
        None => "there is no display: neither DISPLAY nor WAYLAND_DISPLAY is set".into(),
    };
    #[cfg(not(feature = "viewer"))]
    let (cause, _) = (
        "this build has no window: it lacks the `viewer` feature",
        args,
    );
    bail!("{cause}\n{ELSEWHERE}")
}

/// Whether [`show`] has a window to open, and somewhere to open it.
pub fn has_display() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_desktop = cfg!(any(windows, target_os = "macos"));
    cfg!(feature = "viewer") && (has_desktop || is_set("WAYLAND_DISPLAY") || is_set("DISPLAY"))
}

pub fn show(paths: &[PathBuf]) -> anyhow::Result<ExitCode> {
    run(&Args {
        files: paths.into(),
        ..Args::default()
    })
}
