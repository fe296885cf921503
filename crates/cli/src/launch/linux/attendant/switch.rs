//! The launcher's side of [`streamscope_format::switch`].

use super::super::flight::is_running;
use super::super::memory_file::MemoryFile;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use streamscope_format::switch::Position;

const PATIENCE: Duration = Duration::from_secs(10);

/// Starts and stops recording in all of the program's processes.
pub struct Switch {
    file: MemoryFile,
    position: Position,
    /// The flags no longer say when the window is open.
    pub is_in_use: Arc<AtomicBool>,
}

impl Switch {
    pub fn new(is_on: bool) -> io::Result<Self> {
        let (file, position) = (
            MemoryFile::new(c"streamscope-switch")?,
            Position::first(is_on),
        );
        file.write_start(&position.0.to_le_bytes())?;
        Ok(Self {
            file,
            position,
            is_in_use: Arc::new(AtomicBool::new(!is_on)),
        })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Returns once each process that has started CUDA has obeyed.
    pub fn set(&mut self, is_on: bool) -> anyhow::Result<()> {
        // Thrown twice if need be, so that starting again gives `--duration` anew.
        self.position = self.position.thrown();
        if self.position.is_on() != is_on {
            self.position = self.position.thrown();
        }
        self.file.write_start(&self.position.0.to_le_bytes())?;
        self.is_in_use.store(true, Relaxed);
        let began = Instant::now();
        loop {
            let latest = BTreeMap::from_iter(Position::answers(&self.file.read_from(0)?));
            let is_late =
                |&(pid, position): &(u32, _)| position != self.position && is_running(pid);
            let Some((pid, _)) = latest.into_iter().find(is_late) else {
                return Ok(());
            };
            anyhow::ensure!(
                began.elapsed() < PATIENCE,
                "process {pid} has not obeyed yet, though the others have\n\
                 It may be stopped, or have become another program."
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
