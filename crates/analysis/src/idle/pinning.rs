//! How long a copy with pageable memory would take with pinned memory.

use crate::stats::device_of;
use streamscope_trace::{Memory, OpId, Trace, WorkKind};

/// A smaller copy's time is mostly latency.
const LEAST_BYTES: u64 = 1 << 20;

/// What 16 lanes carry of the PCIe generation that came with the GPU: 5 with Hopper, 4 with Ampere.
fn usual_speed(trace: &Trace, op: OpId) -> f64 {
    let device = &trace.devices[device_of(trace, trace.ops[op].stream)];
    match device.multiprocessors.map(|all| all.compute_capability[0]) {
        Some(9..) => 50.0,
        Some(8) | None => 25.0,
        Some(_) => 12.5,
    }
}

/// In bytes per nanosecond, if `op` is a large copy between the device and such memory.
fn speed(trace: &Trace, op: OpId, host: Memory) -> Option<f64> {
    let WorkKind::Copy(copy) = &trace.work(op).kind else {
        return None;
    };
    let ns = trace.ops[op].end_ns - trace.ops[op].start_ns;
    let fits = [copy.source, copy.destination].contains(&host)
        && copy.source.is_host() != copy.destination.is_host();
    (fits && copy.bytes >= LEAST_BYTES && ns > 0).then(|| copy.bytes as f64 / ns as f64)
}

/// The large pageable copies among `ops`, each with what would be left of its time.
pub fn faster_copies(trace: &Trace, ops: &[OpId]) -> Vec<(OpId, f64)> {
    let pinned = ops
        .iter()
        .filter_map(|&op| speed(trace, op, Memory::Pinned));
    let fastest = pinned.reduce(f64::max);
    let left = |op| {
        let pageable = speed(trace, op, Memory::Pageable)?;
        let pinned = fastest.unwrap_or_else(|| usual_speed(trace, op));
        Some((op, (pageable / pinned).min(1.0)))
    };
    ops.iter().copied().filter_map(left).collect()
}
