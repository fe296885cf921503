//! Everything that is ordered with one operation.

use super::graph::{Graph, Step};
use super::submitted_ns;
use streamscope_trace::{CallId, HostId, OpId, Table, Trace};

/// Where something stands to the chosen operation, by guaranteed order alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Relation {
    Before,
    After,
    Unordered,
    Itself,
}

/// How all operations and calls stand to one operation.
#[derive(Debug, Clone)]
pub struct Surroundings {
    ops: Table<OpId, Relation>,
    host: HostId,
    call: Option<CallId>,
    submitted_ns: i64,
    /// When the host first knew that the operation had finished.
    known_ns: Option<i64>,
}

/// Takes time in proportion to the trace, and keeps a byte for each operation.
pub fn around(trace: &Trace, op: OpId) -> Surroundings {
    let graph = Graph::of(trace);
    let position = graph.nodes().position(|(_, step)| step.op() == Some(op));
    let chosen = position.expect("every operation has a node") as u32;
    let (before, after) = (
        graph.ancestors(chosen),
        graph.descendants(chosen, graph.end(), None),
    );

    let mut ops: Table<OpId, Relation> = vec![Relation::Unordered; trace.ops.len()].into();
    let mut known_ns = None;
    for (node, step) in graph.nodes() {
        match step {
            Step::Op { op, .. } if node == chosen => ops[op] = Relation::Itself,
            Step::Op { op, .. } if after.contains(node) => ops[op] = Relation::After,
            Step::Op { op, .. } if node < chosen && before[node as usize] => {
                ops[op] = Relation::Before;
            }
            Step::Learn { call, .. } if step.is_guaranteed_learning() && after.contains(node) => {
                known_ns = known_ns.or(call.map(|call| trace.calls[call].end_ns));
            }
            _ => {}
        }
    }
    Surroundings {
        ops,
        host: trace.processes[trace.process_of(trace.ops[op].stream)].host,
        call: trace.ops[op].call.map(|call| trace.outermost(call)),
        submitted_ns: submitted_ns(trace, op),
        known_ns,
    }
}

impl Surroundings {
    pub fn relation(&self, op: OpId) -> Relation {
        self.ops[op]
    }

    /// A call is after the operation if it cannot return before the operation has finished. The
    /// call that submitted the operation, with those nested in it, is `Itself`.
    pub fn call_relation(&self, trace: &Trace, call: CallId) -> Relation {
        let call = &trace.calls[call];
        let is_own = self.call.map(|own| &trace.calls[own]).is_some_and(|own| {
            own.thread == call.thread && own.start_ns <= call.start_ns && call.end_ns <= own.end_ns
        });
        if trace.processes[trace.threads[call.thread].process].host != self.host {
            Relation::Unordered
        } else if is_own {
            Relation::Itself
        } else if call.end_ns <= self.submitted_ns {
            Relation::Before
        } else if self
            .known_ns
            .is_some_and(|known_ns| call.end_ns >= known_ns)
        {
            Relation::After
        } else {
            Relation::Unordered
        }
    }
}
