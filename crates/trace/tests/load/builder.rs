//! Rows may be added in any order.

use crate::invariants;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use streamscope_trace::scenario::Scenario;
use streamscope_trace::*;

/// Each step has a millisecond to itself, and rows that name its calls or operations.
fn program(steps: &[(u8, u8)]) -> Trace {
    let mut s = Scenario::default();
    for &(at, choice) in steps {
        s.now_ns = i64::from(at) * 1_000_000;
        let (stream, name) = (s.stream(StreamKind::NonBlocking), at.to_string());
        s.trace.streams[stream].created_by = Some(s.call(&name));
        match choice {
            0 => _ = s.kernel(stream, &name, &[]),
            1 => _ = s.launch_graph(stream, 0.into(), &[(&name, &[], &[]), ("next", &[], &[0])]),
            2 => _ = s.sync_stream(stream),
            _ => {
                let call = s.call("cudaLaunchHostFunc");
                let op = s.submit(call, stream, &name, WorkKind::HostFunction, &[]);
                s.host_event(HostEventKind::HostFunctionBegin(op));
            }
        }
    }
    s.finish()
}

/// The rows in their order, each with what its ids of calls and operations lead to.
fn describe(trace: &Trace) -> Vec<String> {
    let call = |id: Option<CallId>| id.map(|id| trace.calls[id].start_ns);
    let op = |id: OpId| {
        let (row, name) = (&trace.ops[id], trace.name(trace.work(id).name));
        let created = call(trace.streams[row.stream].created_by);
        format!("{name} {:?} {created:?}", call(row.call))
    };
    let launches = trace
        .graph_launches
        .iter()
        .map(|launch| op(launch.first_op));
    let events = trace.host_events.iter().map(|event| match event.kind {
        HostEventKind::HostFunctionBegin(id) => op(id),
        _ => format!("{:?}", call(event.call)),
    });
    trace
        .ops
        .keys()
        .map(op)
        .chain(launches)
        .chain(events)
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_order_of_adding_gives_the_trace_of_the_right_order(
        mut steps in prop::collection::btree_map(any::<u8>(), 0..4u8, 0..12).prop_map(Vec::from_iter).prop_shuffle(),
    ) {
        let shuffled = program(&steps);
        invariants::check(&shuffled);
        steps.sort();
        prop_assert_eq!(describe(&shuffled), describe(&program(&steps)));
    }
}

#[test]
fn an_operation_without_a_call_comes_before_the_one_that_ran_next_on_its_stream() {
    let mut s = Scenario::default();
    let (busy, other) = (s.legacy, s.stream(StreamKind::NonBlocking));
    let early = s.kernel(busy, "from before the trace", &[]);
    s.kernel(busy, "behind it", &[]);
    s.kernel(other, "elsewhere", &[]);
    (s.trace.ops[early].call, s.trace.ops[early].start_ns) = (None, 5_000);
    s.trace.ops.raw.rotate_right(1);
    let trace = s.finish();
    let names = crate::recording::op_names(&trace);
    assert_eq!(names, ["from before the trace", "behind it", "elsewhere"]);
}
