//! What it costs a program that CUPTI times each node of its graphs: see `docs/performance.md`.

use crate::timed::has_times;
use std::ops::Range;
use streamscope_trace::{OpId, ThreadId, Trace};

/// A graph's launch call takes this long alone, whatever the graph's size.
const PLAIN_CALL_NS: i64 = 2_000;
/// Each timed node adds about half of this to the call. What is beyond it has some other cause.
const MOST_HOST_NS: i64 = 2_500;
const DEVICE_NS: i64 = 120;

/// What would be left of each launch call and of each node, had the nodes not been timed.
#[derive(Default)]
pub struct Remainders {
    pub calls: Vec<(ThreadId, Range<i64>, f64)>,
    pub nodes: Vec<(OpId, f64)>,
}

/// For the launches among `ops`.
pub fn remainders(trace: &Trace, ops: &[OpId]) -> Remainders {
    let left = |span: &Range<i64>, cost_ns: i64| {
        1.0 - cost_ns as f64 / (span.end - span.start).max(1) as f64
    };
    let mut found = Remainders::default();
    for &first in ops.iter().filter(|&&op| !trace.is_in_whole_graph(op)) {
        let Some(launch) = trace
            .graph_launch_of(first)
            .filter(|launch| launch.first_op == first)
        else {
            continue;
        };
        let before = found.nodes.len();
        for node in launch
            .ops()
            .map(OpId::from)
            .filter(|&op| has_times(trace, op))
        {
            let span = trace.ops[node].start_ns..trace.ops[node].end_ns;
            found
                .nodes
                .push((node, left(&span, DEVICE_NS.min(span.end - span.start))));
        }
        let (call, nodes) = (
            &trace.calls[launch.call],
            (found.nodes.len() - before) as i64,
        );
        let span = call.start_ns..call.end_ns;
        let cost_ns = (span.end - span.start - PLAIN_CALL_NS).clamp(0, nodes * MOST_HOST_NS);
        found
            .calls
            .push((call.thread, span.clone(), left(&span, cost_ns)));
    }
    found
}
