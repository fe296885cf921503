//! The `view` command.

use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    files: Vec<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    show(&args.files)
}

/// Whether [`show`] has a window to open, and somewhere to open it.
pub fn has_display() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_desktop = cfg!(any(windows, target_os = "macos"));
    cfg!(feature = "viewer") && (has_desktop || is_set("WAYLAND_DISPLAY") || is_set("DISPLAY"))
}

/// Returns when the window is closed.
pub fn show(paths: &[PathBuf]) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(has_display(), "there is no display");
    crate::input::open(paths, &|_| ())?;
    anyhow::bail!("`view` is not built yet")
}
