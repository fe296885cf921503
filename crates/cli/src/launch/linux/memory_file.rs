//! A file that the program's processes can open by name, and that goes when the launcher does.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// It lies in memory, and is reached through `/proc`.
pub struct MemoryFile {
    file: File,
    path: PathBuf,
}

impl MemoryFile {
    pub fn new(name: &CStr) -> io::Result<Self> {
        // SAFETY: the name is a C string, and a new descriptor is ours alone.
        let file = match unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) } {
            ..0 => return Err(io::Error::last_os_error()),
            // SAFETY: as above.
            descriptor => unsafe { File::from_raw_fd(descriptor) },
        };
        let ours = Path::new("/proc/self").canonicalize()?;
        let path = ours.join(format!("fd/{}", file.as_raw_fd()));
        Ok(Self { file, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write_start(&self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, 0)
    }

    pub fn read_from(&self, offset: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.file.metadata()?.len().saturating_sub(offset) as usize];
        self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    /// Gives back the memory of those bytes. The later ones keep their offsets.
    pub fn release_before(&self, offset: u64) -> io::Result<()> {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: the descriptor is open.
        let punch = || unsafe { libc::fallocate(self.file.as_raw_fd(), mode, 0, offset as _) };
        match offset == 0 || punch() == 0 {
            true => Ok(()),
            false => Err(io::Error::last_os_error()),
        }
    }
}
