//! What the watch had to leave out, as the report says it under coverage.

use crate::journal;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use streamscope_format::NoticeKind;

/// Each is noted once, when it first applies to the run.
#[derive(Clone, Copy)]
pub enum Unseen {
    TurnedOff,
    OverBudget,
    Sampled,
    Unreadable,
    NoTripwire,
    ForeignMemory,
    HiddenPointer,
    Outlived,
    Paused,
    NoTrap(Obstacle),
}

/// Why accesses could not be trapped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    System,
    Threads,
    Signals,
    Debugger,
    Mappings,
    SystemCall,
    Cost,
}

impl Obstacle {
    fn text(self) -> &'static str {
        match self {
            Self::System => "that takes Linux 5.11 on x86-64",
            Self::Threads => "other threads or host functions could run",
            Self::Signals => "the program blocks or uses the signals that it takes",
            Self::Debugger => "a debugger is attached",
            Self::Mappings => "the program protects or shares the pages, or uses io_uring",
            Self::SystemCall => "a system call or signal ended the trap",
            Self::Cost => "that would have slowed the program too much",
        }
    }
}

impl Unseen {
    pub fn note(self) {
        static NOTED: AtomicU32 = AtomicU32::new(0);
        let (bit, text) = match self {
            Self::TurnedOff => (
                0,
                "the CPU's accesses were not watched, as `--no-cpu-watch` was given",
            ),
            Self::OverBudget => (
                1,
                "some work on pinned memory was not watched for the CPU's accesses, to keep the program's speed",
            ),
            Self::Sampled => (
                2,
                "pinned regions of over 4 MiB were compared by samples, so a small write by the CPU may have gone unseen",
            ),
            Self::Unreadable => (
                3,
                "some pinned memory could not be compared, so only trapped writes by the CPU were seen there",
            ),
            Self::NoTripwire => (
                4,
                "the page table does not show the use of some pinned memory (it is registered, or the system has no page map), so only trapped reads by the CPU were seen there",
            ),
            Self::ForeignMemory => (
                5,
                "the CPU's accesses were not watched in pinned memory from a pool or a mapping, nor for work that uses a second address of it",
            ),
            Self::HiddenPointer => (
                6,
                "a kernel used pinned memory that its arguments do not point to; the CPU's accesses to it were watched only from later launches on",
            ),
            Self::Outlived => (
                7,
                "the CPU's accesses were not watched to the end of some work that the program never waited for directly",
            ),
            Self::Paused => (
                8,
                "the CPU's accesses were not watched while a host function ran",
            ),
            Self::NoTrap(obstacle) => (9 + obstacle as u32, obstacle.text()),
        };
        if NOTED.fetch_or(1 << bit, Relaxed) >> bit & 1 == 0 {
            let text = match self {
                Self::NoTrap(_) => format!(
                    "at times the CPU's accesses to pinned memory were not trapped ({text}): they then have no line, and reads show only by the page"
                ),
                _ => text.into(),
            };
            journal::notice(NoticeKind::Limitation, text);
        }
    }
}
