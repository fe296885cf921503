//! The graph, with the times that this run gave it. Nothing here bears on a hazard.

mod finishes;
mod host_copies;
mod observed;
mod wakes;

pub(crate) use finishes::{Done, Finishes, has_times, takes_time};
pub use host_copies::time_host_copies;
pub(crate) use observed::{Observed, Release};

/// The graph of a run with its times, and with the waits that only those show.
pub struct Schedule<'a> {
    pub(crate) finishes: Finishes<'a>,
    pub(crate) observed: Observed,
}

/// How far the end of an operation may lie from the return of the call that waited for it: the
/// thread has to wake up, and device timestamps are interpolated.
pub(crate) const SLACK_NS: i64 = 50_000;
/// An operation cannot start much sooner than this after its call has returned, so a predecessor
/// that ends earlier did not hold it up.
pub(crate) const LAUNCH_LATENCY_NS: i64 = 5_000;
