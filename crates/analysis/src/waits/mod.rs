//! Why calls blocked and operations waited.
//!
//! One pass replays the calls. It carries along each ordering edge only the operation that
//! finished last ([`progress`]), so its cost does not grow with the number of streams. Waits are
//! summed in a [`ledger`], and the critical path is then read backwards from those last finishers.

mod cause;
mod critical_path;
mod hidden_sync;
mod host_functions;
mod ledger;
mod progress;
mod replay;
mod stall;
#[cfg(test)]
mod tests;

pub use cause::Cause;
pub use stall::*;

/// Shorter waits are within the error of device timestamps and the cost of an ordinary call.
const MIN_WAIT_NS: i64 = 20_000;
/// How far the end of an operation may lie from the return of the call that waited for it: the
/// thread has to wake up, and device timestamps are interpolated.
const SLACK_NS: i64 = 50_000;

pub fn find(trace: &streamscope_trace::Trace) -> Waits {
    let mut replay = replay::run(trace);
    let stuck_host_functions = host_functions::charge_delays(&mut replay);
    let device_busy_ns = replay.ledger.device_busy_ns();
    let (stalls, waits) = replay.ledger.finish();
    Waits {
        stalls,
        waits,
        critical_path: critical_path::follow(trace, replay.links),
        stuck_host_functions,
        device_busy_ns,
    }
}
