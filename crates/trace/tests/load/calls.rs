use crate::recording::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use streamscope_trace::{HostEventKind, Outcome, Timing, WorkKind};

const SYNC: Action = Action::SyncStream {
    stream: 1,
    polled: false,
};

#[test]
fn a_nested_call_follows_its_caller_and_has_its_stack_across_chunks() {
    let mut r = Recording::new();
    let frame = Frame::Python {
        function: r.string("main"),
        file: r.string("a.py"),
        line: 3,
    };
    r.push(Record::Stack {
        id: 1,
        caller: 0,
        frame,
    });
    r.stack = 1;
    let work = r.kernel("k", &[]);
    r.call_at(1, Action::Enqueue { stream: 1, work }, 10, 20);
    let outer = r.raw_call(0, Action::None, 0, 0);
    r.push(Record::CallInProgress(outer));
    r.checkpoint(9 * SECOND);
    r.call_at(0, Action::None, 0, 10 * SECOND);
    let trace = r.load();
    let calls: Vec<_> = trace
        .calls
        .iter()
        .map(|c| (c.start_ns, c.depth, c.outcome))
        .collect();
    assert_eq!(calls, [(0, 0, Outcome::SUCCESS), (10, 1, Outcome::SUCCESS)]);
    assert_eq!(trace.stacks.site(trace.ops.raw[0].stack).unwrap().line, 3);
}

#[test]
fn a_call_that_never_returned_keeps_its_action() {
    let mut r = Recording::new();
    for at_ns in [SECOND, 2 * SECOND] {
        for (depth, action) in [(0, Action::None), (1, SYNC)] {
            let call = r.raw_call(depth, action, depth.into(), at_ns);
            r.push(Record::CallInProgress(call));
        }
        // A large round of records is split, and only its last chunk has the checkpoint.
        r.chunks.push(Vec::new());
        r.checkpoint(at_ns);
    }
    let trace = load(&r.bytes());
    let calls: Vec<_> = trace
        .calls
        .iter()
        .map(|c| (c.depth, c.end_ns, c.outcome))
        .collect();
    assert_eq!(
        calls,
        [0, 1].map(|depth| (depth, 2 * SECOND, Outcome::UNFINISHED))
    );
    assert_eq!(trace.host_events[0].call, Some(1.into()));
}

#[test]
fn a_reused_handle_is_a_new_event_and_an_exported_one_is_not() {
    let mut r = Recording::new();
    let create = |shared| Action::CreateEvent { event: 7, shared };
    for action in [
        Action::None,
        create(false),
        create(true),
        Action::DestroyEvent { event: 7 },
        create(true),
    ] {
        r.call(action);
        r.enqueue(Work::RecordEvent { event: 7 });
    }
    let trace = r.load();
    let kinds: Vec<_> = trace
        .ops
        .keys()
        .map(|op| trace.work(op).kind.clone())
        .collect();
    assert_eq!(
        kinds,
        [0, 1, 1, 2, 2].map(|id: usize| WorkKind::RecordEvent(id.into()))
    );
    let shared: Vec<_> = trace.events.iter().map(|event| event.shared).collect();
    assert_eq!(shared, [false, true, true]);
}

#[test]
fn elapsed_time_polls_both_events() {
    let mut r = Recording::new();
    r.call(Action::ElapsedTime { start: 7, end: 8 });
    let kinds: Vec<_> = r
        .load()
        .host_events
        .iter()
        .map(|event| event.kind)
        .collect();
    let poll = |id: usize| HostEventKind::SyncEvent {
        event: id.into(),
        polled: true,
    };
    assert_eq!(kinds, [poll(0), poll(1)]);
}

#[test]
fn a_host_function_that_never_ended_runs_to_the_end() {
    let mut r = Recording::new();
    for (token, user_data) in [(1, 0), (2, BUFFER), (3, 0)] {
        r.enqueue(Work::HostFunction {
            token,
            function: 0,
            user_data,
        });
    }
    r.thread = 2;
    r.run_host_function(1);
    let time_ns = r.tick();
    r.push(Record::HostFunctionBegin { token: 2, time_ns });
    r.checkpoint(SECOND);
    let trace = load(&r.bytes());
    let ops: Vec<_> = trace
        .ops
        .iter()
        .map(|op| (op.timing, op.end_ns, op.accesses.is_some()))
        .collect();
    let expected = [
        (Timing::Timed, 400, false),
        (Timing::Running, SECOND, true),
        (Timing::Untimed, 290, false),
    ];
    assert_eq!(ops, expected);
}

#[test]
fn ranges_end_on_any_thread_and_names_reach_threads_and_streams() {
    let mut r = Recording::new();
    let name = r.string("upload");
    r.push(Record::StreamName { stream: 2, name });
    for name in ["python", "loader"] {
        r.push(Record::Thread {
            id: 1,
            os_id: 100,
            name: name.into(),
        });
    }
    for key in [1, 2] {
        let time_ns = r.tick();
        r.push(Record::RangeBegin {
            key,
            name,
            domain: 0,
            time_ns,
            kind: SliceKind::Range,
            stack: 0,
            sequence: None,
            arguments: Vec::new(),
        });
    }
    r.thread = 2;
    let time_ns = r.tick();
    r.push(Record::RangeEnd {
        key: 1,
        time_ns,
        arguments: Vec::new(),
    });
    r.push(Record::Mark {
        name,
        domain: name,
        time_ns,
        arguments: Vec::new(),
    });
    let trace = r.load();
    let ranges: Vec<_> = trace
        .slices
        .iter()
        .map(|r| (r.start_ns, r.end_ns, r.thread.index()))
        .collect();
    assert_eq!(ranges, [(0, 200, 0), (100, 400, 0), (200, 200, 1)]);
    assert_eq!(trace.threads.raw[0].name, "loader");
    assert_eq!(trace.stream_label(1.into()), "stream 14 (upload)");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Calls of any length come in the chunk in which they end, announced or not, and spans in any.
    #[test]
    fn any_division_into_chunks_gives_the_sorted_calls_with_their_spans(
        launches in prop::collection::vec((0..3usize, 1..2 * SECOND, 0..30usize), 1..25),
        announces: bool,
    ) {
        let mut r = Recording::new();
        let work = r.kernel("k", &[]);
        let (mut free_ns, mut calls) = ([0, 1, 2], Vec::new());
        for (thread, length_ns, span_chunk) in launches {
            let start_ns = free_ns[thread];
            free_ns[thread] += length_ns * 3;
            calls.push((start_ns, free_ns[thread], thread as u32 + 1, span_chunk));
        }
        for chunk in 0..150 {
            let (from_ns, to_ns) = (chunk as i64 * SECOND, (chunk as i64 + 1) * SECOND);
            for (index, &(start_ns, end_ns, thread, span_chunk)) in calls.iter().enumerate() {
                (r.thread, r.correlation) = (thread, index as i64 * 20);
                let call = r.raw_call(0, Action::Enqueue { stream: 1, work: work.clone() }, start_ns, end_ns);
                if (from_ns..to_ns).contains(&end_ns) {
                    r.push(Record::Call(call));
                } else if announces && (start_ns..=end_ns).contains(&to_ns) {
                    r.push(Record::CallInProgress(call));
                }
                if span_chunk == chunk {
                    r.span(SpanKind::Kernel, r.correlation, 0, start_ns + 1, start_ns + 2);
                }
            }
            r.checkpoint(to_ns);
        }
        calls.sort();
        let trace = r.load();
        let loaded: Vec<_> = trace.calls.iter().map(|call| (call.start_ns, call.end_ns)).collect();
        prop_assert_eq!(loaded, calls.iter().map(|call| (call.0, call.1)).collect::<Vec<_>>());
        prop_assert_eq!(times(&trace), calls.iter().map(|call| Some((call.0 + 1, call.0 + 2))).collect::<Vec<_>>());
    }
}
