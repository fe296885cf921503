//! Times the copies that the CPU makes, which have no device span.

use super::Finishes;
use crate::order::Graph;
use streamscope_trace::{OpId, Outcome, Timing, Trace, Work, WorkKind};

fn is_host_copy(work: &Work) -> bool {
    matches!(&work.kind, WorkKind::Copy(copy) if copy.source.is_host() && copy.destination.is_host())
}

/// Completes a trace that was just loaded. Such a copy waits in its call for what it follows, and
/// ends as the call does (M5).
pub fn time_host_copies(trace: &mut Trace) {
    if !trace.works.iter().any(|(_, work)| is_host_copy(work)) {
        return;
    }
    let has_run = |&id: &OpId| {
        let op = &trace.ops[id];
        op.timing == Timing::Untimed
            && is_host_copy(trace.work(id))
            && trace.graph_launch_of(id).is_none()
            && (op.call).is_some_and(|call| trace.calls[call].outcome == Outcome::SUCCESS)
    };
    let graph = Graph::of(trace);
    let finishes = Finishes::of(trace, &graph);
    let copies = trace.ops.keys().filter(has_run);
    let copies: Vec<_> = copies.map(|id| (id, finishes.before(id).end_ns)).collect();
    for (id, ready_ns) in copies {
        let op = &mut trace.ops[id];
        op.start_ns = ready_ns.max(op.start_ns).min(op.end_ns);
        op.timing = Timing::Timed;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use streamscope_trace::Memory;
    use streamscope_trace::StreamKind::NonBlocking;
    use streamscope_trace::scenario::Scenario;

    #[test]
    fn a_host_copy_runs_at_the_end_of_its_call_after_the_work_that_it_waited_for() {
        let mut s = Scenario::default();
        let (a, b, event) = (s.stream(NonBlocking), s.stream(NonBlocking), s.event());
        let (from, to) = (s.malloc(Memory::Pinned, 8), s.fresh_address(8));
        s.work_ns = 1_000_000;
        let kernel = s.kernel(a, "slow", &[]);
        s.record(a, event);
        s.wait(b, event);
        let copies = [1_200_000, 2_000_000].map(|end_ns| {
            let (start_ns, copy) = (s.now_ns, s.copy_async(b, to, from, 8));
            s.block_until(end_ns);
            let op = &mut s.trace.ops[copy];
            (op.start_ns, op.end_ns, op.timing) = (start_ns, end_ns, Timing::Untimed);
            copy
        });
        let mut trace = s.finish();
        time_host_copies(&mut trace);
        let times = copies
            .map(|op| &trace.ops[op])
            .map(|op| (op.timing, op.start_ns..op.end_ns));
        let after_kernel = (Timing::Timed, trace.ops[kernel].end_ns..1_200_000);
        assert_eq!(times, [after_kernel, (Timing::Timed, 1_200_001..2_000_000)]);
    }
}
