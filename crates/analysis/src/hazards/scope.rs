//! The part of a trace that one process made. Addresses mean nothing outside it.

use streamscope_trace::{OpId, ProcessId, Table, Trace};

/// The operations and host events of one process.
pub struct Scope {
    pub process: ProcessId,
    pub ops: Vec<OpId>,
    /// Indexes into the trace's host events.
    pub host_events: Vec<u32>,
}

pub fn all(trace: &Trace) -> Table<ProcessId, Scope> {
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
