//! The file through which the launcher starts and stops recording in the program's processes.
//!
//! ```text
//! | position u32 | pid u32 | position u32 | pid u32 | position u32 | …
//! ```
//!
//! The launcher rewrites the first word. Each recorder appends a pair once it has obeyed a position.

/// It counts the times that the switch has been thrown, from 0 for on or from 1 for off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position(pub u32);

impl Position {
    pub fn first(is_on: bool) -> Self {
        Self((!is_on).into())
    }

    pub fn is_on(self) -> bool {
        self.0.is_multiple_of(2)
    }

    pub fn thrown(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    /// What a process appends.
    pub fn answer(self, pid: u32) -> [u8; 8] {
        (u64::from(self.0) << 32 | u64::from(pid)).to_le_bytes()
    }

    /// Each process and position in a file, oldest first.
    pub fn answers(file: &[u8]) -> impl Iterator<Item = (u32, Self)> {
        let pairs = file.get(size_of::<u32>()..).unwrap_or_default().as_chunks();
        let pairs = pairs.0.iter().map(|&pair| u64::from_le_bytes(pair));
        pairs.map(|pair| (pair as u32, Self((pair >> 32) as u32)))
    }
}
