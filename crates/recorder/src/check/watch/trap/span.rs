//! What the trap is told, and what it tells.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI64};
use streamscope_format::Region;

/// Pages to protect for the sake of one operation.
pub struct Span {
    pub pages: Range<u64>,
    /// The accesses to record are to these bytes.
    pub region: Region,
    pub forbids_reading: bool,
    /// The operation uses all of the region, so that one access shows a race.
    pub is_exact: bool,
    pub has_tripwire: bool,
}

/// What the trap has done, for threads that must not wait for it.
pub struct Activity {
    /// It is armed or about to be, and meanwhile its own doings trip the tripwires.
    pub is_engaged: AtomicBool,
    /// When it last recorded an access.
    pub recorded_ns: AtomicI64,
    /// It gave way to a system call or a signal.
    pub was_interrupted: AtomicBool,
    /// It gave up after too many accesses.
    pub was_exhausted: AtomicBool,
}

pub static ACTIVITY: Activity = Activity {
    is_engaged: AtomicBool::new(false),
    recorded_ns: AtomicI64::new(0),
    was_interrupted: AtomicBool::new(false),
    was_exhausted: AtomicBool::new(false),
};
