//! What is guaranteed to happen before what. Order comes from calls, never from device times.
//!
//! CUDA's rules become the edges of one [`Graph`] for the whole run, in [`build`] and [`returns`].
//! Everything else reads that graph and knows nothing of how streams or events order work.

mod around;
mod build;
mod clock;
pub(crate) mod graph;
mod links;
pub(crate) mod meetings;
pub(crate) mod returns;
pub(crate) mod shared;
pub(crate) mod threads;
mod values;
pub(crate) mod walk;

pub use around::{Relation, Surroundings, around};
pub use graph::{Basis, Edge, EdgeKind, Graph, Node, Role, Step};
pub use links::{Link, Links};

use streamscope_trace::{Op, OpId, Trace};

/// When the call that submitted `op` began.
#[inline]
pub(crate) fn submitted_ns(trace: &Trace, op: OpId) -> i64 {
    call_start_ns(trace, &trace.ops[op])
}

/// How many operations were submitted before `time_ns`.
pub(crate) fn submitted_before(trace: &Trace, time_ns: i64) -> usize {
    (trace.ops.raw).partition_point(|op| call_start_ns(trace, op) < time_ns)
}

/// The operations that were submitted in the time that the trace owns.
pub(crate) fn own_ops(trace: &Trace) -> std::ops::Range<usize> {
    let own = trace.own_times();
    submitted_before(trace, own.start)..submitted_before(trace, own.end)
}

#[inline]
fn call_start_ns(trace: &Trace, op: &Op) -> i64 {
    if let Some(call) = op.call {
        return trace.calls[call].start_ns;
    }
    // A capture can begin with a long queue of work that was submitted before it.
    let first = trace.streams[op.stream].first_called;
    let behind = first
        .map(|id| &trace.ops[id])
        .filter(|first| op.start_ns <= first.start_ns);
    let call = behind.and_then(|first| first.call);
    call.map_or(op.start_ns, |call| {
        op.start_ns.min(trace.calls[call].start_ns)
    })
}
