//! The `demo` command: one sample, recorded live if this machine can.

use crate::console;
use clap::Parser;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const RECORDING: &[u8] =
    include_bytes!("../../samples/recordings/rust.callback_upload.broken.sscope");

/// The arguments of `demo`.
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
    let trace = match record_live(&path) {
        Ok(trace) => {
            console::status("recorded live on this machine's GPU");
            trace
        }
        Err(error) => {
            let cause = format!("{error:#}");
            console::status(format_args!(
                "showing a real recording of it from another machine, as this one cannot record\n\
                 ({}; see `streamscope doctor`)",
                cause.lines().next().unwrap_or_default()
            ));
            RECORDING.into()
        }
    };
    std::fs::write(&path, trace)?;

    let code = crate::report::run(&with_defaults(path.clone())?)?;
    if args.no_view || !crate::view::has_display() {
        return Ok(code);
    }
    crate::view::show(&[path])
}

#[cfg(target_os = "linux")]
fn record_live(path: &Path) -> anyhow::Result<Vec<u8>> {
    crate::doctor::find_gpu().map_err(anyhow::Error::msg)?;
    let program = std::env::current_exe()?.into();
    crate::launch::record_quietly(vec![program, "demo".into(), "--as-sample".into()], path)?;
    streamscope_samples::recording::with_sources(&std::fs::read(path)?)
}

#[cfg(not(target_os = "linux"))]
fn record_live(_: &Path) -> anyhow::Result<Vec<u8>> {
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
