//! The `record` and `check` commands. Their flags exist everywhere; they run on Linux.

mod args;
#[cfg(target_os = "linux")]
mod linux;
mod provoke_args;

pub use args::{CheckArgs, RecordArgs, RequestArgs, parse_size};
#[cfg(target_os = "linux")]
pub use linux::*;
pub use provoke_args::ProvokeArgs;

#[cfg(not(target_os = "linux"))]
pub use elsewhere::*;

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use super::{CheckArgs, RecordArgs, RequestArgs};
    use std::process::ExitCode;

    pub const NEEDS_LINUX: &str = "recording needs Linux\n\
        Record there, then open the .sscope file here: it holds all that the other commands need.";

    pub fn record(_: RecordArgs) -> anyhow::Result<ExitCode> {
        anyhow::bail!(NEEDS_LINUX)
    }

    pub fn check(_: &CheckArgs) -> anyhow::Result<ExitCode> {
        anyhow::bail!(NEEDS_LINUX)
    }

    pub fn provoke(_: &super::ProvokeArgs) -> anyhow::Result<ExitCode> {
        anyhow::bail!(NEEDS_LINUX)
    }

    pub fn request(_: &RequestArgs) -> anyhow::Result<ExitCode> {
        anyhow::bail!(NEEDS_LINUX)
    }

    pub fn print_library_path() -> anyhow::Result<ExitCode> {
        anyhow::bail!(NEEDS_LINUX)
    }
}
