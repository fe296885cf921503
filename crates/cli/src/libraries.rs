//! Asks NVIDIA's libraries for their versions.
//!
//! The Sanitizer API answers only a subscriber, and a process can have one. So each library is
//! asked in a process of its own, and never in the program's.

use anyhow::{Context, anyhow};
use cupti_sys::discover::{Candidate, Layout};
use cupti_sys::{Cupti, Version, call};
use sanitizer_sys::Sanitizer;
use std::ffi::c_void;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// Newest first.
pub fn ask_each(layout: &Layout, paths: Vec<PathBuf>) -> Vec<Candidate> {
    layout.rank(paths, |path| {
        let mut asking = Command::new(std::env::current_exe().ok()?);
        let answer = asking.arg("library-version").arg(path).output().ok()?;
        Version::parse(str::from_utf8(&answer.stdout).ok()?.trim())
    })
}

/// The hidden command that does the asking.
pub fn print_version(path: &Path) -> anyhow::Result<ExitCode> {
    let cupti = Cupti::load(path)?;
    let version = cupti.version().or_else(|_| ask_sanitizer(path));
    // Either library may have left threads running in its code.
    std::mem::forget(cupti);
    let version = version.with_context(|| format!("{} tells no version", path.display()))?;
    writeln!(std::io::stdout(), "{version}")?;
    Ok(ExitCode::SUCCESS)
}

fn ask_sanitizer(path: &Path) -> anyhow::Result<Version> {
    extern "C" fn ignore(_: *mut c_void, _: u32, _: u32, _: *const c_void) {}
    let (sanitizer, mut subscriber) = (Sanitizer::load(path)?, std::ptr::null_mut());
    // SAFETY: the callback does nothing, and the subscriber lives as long as the process.
    unsafe {
        call!(
            sanitizer,
            sanitizerSubscribe(&mut subscriber, Some(ignore), std::ptr::null_mut())
        )
        .map_err(|status| anyhow!("error {status}"))?;
        Ok(sanitizer.version(subscriber))
    }
}
