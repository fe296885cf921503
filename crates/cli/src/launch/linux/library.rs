//! The embedded recorder, and the file from which programs load it.

use anyhow::{anyhow, ensure};
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

pub const NAME: &str = "libstreamscope_recorder.so";
const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libstreamscope_recorder.so"));

/// The library's path. It is named by its content, so that versions never meet.
pub fn unpack() -> anyhow::Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|cache| cache.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    // Compute nodes and containers often have a home that cannot be written.
    let temporary = env::temp_dir().join(format!("streamscope-{}", user()));
    let mut failures = String::new();
    for folder in [cache.map(|c| c.join("streamscope")), Some(temporary)]
        .into_iter()
        .flatten()
    {
        match unpack_into(&folder) {
            Ok(path) => return Ok(path),
            Err(error) => failures += &format!("{}: {error}\n", folder.display()),
        }
    }
    Err(anyhow!(
        "cannot unpack the recorder library\n{failures}\
         Set XDG_CACHE_HOME to a folder of your own from which programs may run."
    ))
}

fn unpack_into(root: &Path) -> anyhow::Result<PathBuf> {
    let mut private = DirBuilder::new();
    private.recursive(true).mode(0o700).create(root)?;
    // Whoever can write here could run code in the traced program.
    let (link, target) = (root.symlink_metadata()?, root.metadata()?);
    ensure!(
        link.uid() == user() && target.uid() == user() && target.mode() & 0o022 == 0,
        "other users can write to it"
    );
    ensure!(allows_execution(root)?, "its file system is mounted noexec");

    let folder = std::path::absolute(root)?.join(env!("RECORDER_HASH"));
    let path = folder.join(NAME);
    if !fs::read(&path).is_ok_and(|present| present == BYTES) {
        private.create(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(BYTES)?;
        file.persist(&path)?;
    }
    Ok(path)
}

fn user() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::geteuid() }
}

fn allows_execution(folder: &Path) -> io::Result<bool> {
    let folder = fs::File::open(folder)?;
    // SAFETY: the descriptor is open, and all zeroes is a valid `statvfs`.
    unsafe {
        let mut file_system: libc::statvfs = std::mem::zeroed();
        if libc::fstatvfs(folder.as_raw_fd(), &mut file_system) != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(file_system.f_flag & libc::ST_NOEXEC == 0)
    }
}
