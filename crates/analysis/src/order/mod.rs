//! What is guaranteed to happen before what. Order comes from calls, never from device times.
//!
//! CUDA's rules become the edges of one [`graph::Graph`] per process. Everything else reads that
//! graph and knows nothing of streams or events.

mod around;
mod build;
mod clock;
pub(crate) mod graph;
pub(crate) mod returns;
mod values;
pub(crate) mod walk;

pub use around::{Relation, Surroundings, around};

use streamscope_trace::{OpId, ProcessId, Table, Trace};

/// The part of a trace that one process made. No order or address is shared between two.
pub(crate) struct Scope {
    pub process: ProcessId,
    pub ops: Vec<OpId>,
    /// Indexes into the trace's host events.
    pub host_events: Vec<u32>,
}

pub(crate) fn scopes(trace: &Trace) -> Table<ProcessId, Scope> {
    let empty = |process| Scope {
        process,
        ops: Vec::new(),
        host_events: Vec::new(),
    };
    let mut scopes: Table<ProcessId, Scope> = trace.processes.keys().map(empty).collect();
    for (id, op) in trace.ops.iter_enumerated() {
        scopes[trace.process_of(op.stream)].ops.push(id);
    }
    for (index, event) in trace.host_events.iter().enumerate() {
        let process = trace.threads[event.thread].process;
        scopes[process].host_events.push(index as u32);
    }
    scopes
}

/// When the call that submitted `op` began.
pub(crate) fn submitted_ns(trace: &Trace, op: OpId) -> i64 {
    let op = &trace.ops[op];
    op.call
        .map_or(op.start_ns, |call| trace.calls[call].start_ns)
}
