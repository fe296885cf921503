//! Our side of [`streamscope_format::switch`].
//!
//! The file is opened each time, as the trace is: the program may close our descriptors.

use crate::config::config;
use crate::guard;
use std::fs::File;
use std::io::{Read, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use streamscope_format::switch::Position;

/// None without a launcher, or once it is gone.
pub fn read() -> Option<Position> {
    let (path, mut word) = (config().switch.as_ref()?, [0; 4]);
    guard::uncancellable(|| File::open(path)?.read_exact(&mut word)).ok()?;
    Some(Position(u32::from_le_bytes(word)))
}

/// Tells the launcher of a position that has been obeyed, once.
pub fn answer(position: Option<Position>) {
    static ANSWERED: AtomicU64 = AtomicU64::new(u64::MAX);
    if let (Some(position), Some(path)) = (position, &config().switch)
        && ANSWERED.swap(position.0.into(), Relaxed) != position.0.into()
        && let Ok(mut file) = File::options().append(true).open(path)
    {
        let _ = file.write_all(&position.answer(std::process::id()));
    }
}
