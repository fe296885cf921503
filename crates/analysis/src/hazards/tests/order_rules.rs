//! One test for each of CUDA's ordering rules: streams (S), events (E), host waits (H), graphs (G),
//! values (V), programmatic launch (P), other processes (X), devices (D) and loading (L).

use super::*;

#[test]
fn s1_a_stream_runs_in_order_and_priority_orders_nothing() {
    let (mut p, a, b) = program();
    p.trace.streams[a].priority = -5;
    p.produce(a);
    p.consume(a);
    assert_eq!(p.verdicts(), NONE);
    p.consume(b);
    assert_eq!(p.verdicts(), RACE);
}

#[test]
fn s2_the_legacy_stream_is_a_barrier_for_blocking_streams_only() {
    let (mut p, free, _) = program();
    let (x, y, legacy) = (p.stream(Blocking), p.stream(Blocking), p.legacy);
    let event = p.event();
    let before = [p.consume(x), p.consume(free)];
    let barrier = p.wait(legacy, event);
    let after = [p.consume(y), p.consume(free)];
    assert!(p.precedes(before[0], barrier) && p.precedes(barrier, after[0]));
    assert!(!p.precedes(before[1], barrier) && !p.precedes(barrier, after[1]));
}

#[test]
fn s3_s4_per_thread_streams_block_on_the_legacy_stream_but_not_on_each_other() {
    let (mut p, ..) = program();
    let (mine, yours) = (
        p.stream(StreamKind::PerThread),
        p.stream(StreamKind::PerThread),
    );
    let legacy = p.legacy;
    let ops = [
        p.consume(mine),
        p.consume(yours),
        p.consume(legacy),
        p.consume(mine),
    ];
    assert!(!p.precedes(ops[0], ops[1]));
    assert!(p.precedes(ops[1], ops[2]) && p.precedes(ops[1], ops[3]));
}

#[test]
fn s5_destroying_a_stream_waits_for_nothing() {
    let destroy = |p: &mut Program, a: StreamId, _| {
        let call = p.call("cudaStreamDestroy");
        p.trace.streams[a].destroyed_by = Some(call);
    };
    assert_eq!(across(destroy), RACE);
}

#[test]
fn e1_recording_again_replaces_the_snapshot() {
    let verdicts = across(|p, a, b| {
        let (event, idle) = (p.event(), p.stream(NonBlocking));
        p.record(a, event);
        p.record(idle, event);
        p.wait(b, event);
    });
    assert_eq!(verdicts, RACE);
}

#[test]
fn e2_a_wait_binds_to_the_snapshot_at_its_call_even_across_devices() {
    let (mut p, a, _) = program();
    p.context = p.new_context();
    let (far, event) = (p.stream(NonBlocking), p.event());
    let first = p.produce(a);
    p.record(a, event);
    p.wait(far, event);
    let second = p.produce(a);
    p.record(a, event);
    let consumer = p.consume(far);
    assert!(p.precedes(first, consumer) && !p.precedes(second, consumer));
}

#[test]
fn e3_an_event_never_recorded_orders_nothing() {
    let verdicts = across(|p, _, b| {
        let event = p.event();
        p.wait(b, event);
        p.sync_event(event);
    });
    assert_eq!(verdicts, [RACE[0], "note api-misuse unrecorded-event"]);
}

#[test]
fn e4_context_events_cover_every_stream_and_green_context() {
    let (mut p, a, b) = program();
    let (primary, green, event) = (p.context, p.new_context(), p.event());
    p.trace.contexts[green].parent = Some(primary);
    p.context = green;
    let inner = p.stream(NonBlocking);
    let before = [p.consume(a), p.consume(inner)];
    let context = primary;
    p.host_call(
        "cuCtxRecordEvent",
        HostEventKind::ContextRecordEvent { context, event },
    );
    let between = p.consume(a);
    p.host_call(
        "cuCtxWaitEvent",
        HostEventKind::ContextWaitEvent { context, event },
    );
    let after = [p.consume(b), p.consume(inner)];
    assert!(p.precedes(before[1], after[0]) && p.precedes(before[0], after[1]));
    assert!(!p.precedes(between, after[0]));
}

#[test]
fn h1_syncs_and_successful_queries_order_and_not_ready_does_not() {
    assert_eq!(across(|p, a, _| _ = p.sync_stream(a)), NONE);
    assert_eq!(across(|p, _, b| _ = p.sync_stream(b)), RACE);
    let query = |p: &mut Program, stream, _| {
        p.host_call(
            "cudaStreamQuery",
            HostEventKind::SyncStream {
                stream,
                polled: true,
            },
        );
    };
    assert_eq!(across(query), NONE);
    let not_ready = |p: &mut Program, _, _| {
        let call = p.call("cudaStreamQuery");
        p.trace.calls[call].outcome = Outcome::NOT_READY;
    };
    assert_eq!(across(not_ready), RACE);
}

#[test]
fn h1_a_sync_counts_for_other_threads_once_it_has_returned() {
    let other_thread = |is_early: bool, outcome| {
        across(|p, a, _| {
            let sync = p.sync_stream(a);
            p.trace.calls[sync].outcome = outcome;
            p.thread = p.new_thread("worker");
            if is_early {
                p.now_ns = p.trace.calls[sync].end_ns - 1;
            }
        })
    };
    assert_eq!(other_thread(false, Outcome::SUCCESS), NONE);
    assert_eq!(other_thread(true, Outcome::SUCCESS), RACE);
    assert_eq!(other_thread(false, Outcome::UNFINISHED), RACE);
    assert_eq!(across(|p, _, _| p.thread = p.new_thread("worker")), RACE);
}

#[test]
fn h2_a_device_sync_covers_one_context() {
    assert_eq!(across(|p, _, _| _ = p.sync_device()), NONE);
    let elsewhere = |p: &mut Program, _, _| {
        p.context = p.new_context();
        p.sync_device();
    };
    assert_eq!(across(elsewhere), RACE);
}

#[test]
fn h3_an_elapsed_time_shows_that_its_events_completed() {
    let verdicts = across(|p, a, _| {
        let event = p.event();
        p.record(a, event);
        p.host_call(
            "cudaEventElapsedTime",
            HostEventKind::SyncEvent {
                event,
                polled: true,
            },
        );
    });
    assert_eq!(verdicts, NONE);
}

#[test]
fn h4_l1_a_call_that_happens_to_block_orders_nothing() {
    let verdicts = across(|p, _, _| {
        p.host_call("cuModuleLoadData", HostEventKind::LoadModule);
        p.block_until(1_000_000_000);
    });
    assert_eq!(verdicts, RACE);
}

#[test]
fn h5_a_sync_of_the_legacy_stream_covers_blocking_streams_only_in_practice() {
    let (mut p, _, b) = program();
    let (blocking, legacy) = (p.stream(Blocking), p.legacy);
    p.produce(blocking);
    p.sync_stream(legacy);
    p.consume(b);
    assert_eq!(p.verdicts(), BY_DRIVER);
}

#[test]
fn g1_launches_of_one_executable_follow_each_other_in_any_stream() {
    for (second, expected) in [(0, &NONE[..]), (1, &RACE[..])] {
        let (mut p, a, b) = program();
        let update = [writes(p.buffer, SIZE)];
        p.launch_graph(a, 0.into(), &[("update", &update, &[])]);
        p.launch_graph(b, second.into(), &[("update", &update, &[])]);
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn g2_g5_only_dependencies_order_nodes_and_the_stream_waits_for_all() {
    for (after, count) in [(1, None), (0, Some(2))] {
        let (mut p, a, _) = program();
        let (write, read) = ([writes(p.buffer, SIZE)], [reads(p.buffer, SIZE)]);
        for _ in 0..2 {
            let nodes: [(&str, &[Access], &[u32]); 3] = [
                ("clear", &write, &[]),
                ("produce", &write, &[0]),
                ("consume", &read, &[after]),
            ];
            p.at_line(10).launch_graph(a, 0.into(), &nodes);
        }
        p.produce(a);
        let counts: Vec<u64> = p.findings().iter().map(|finding| finding.count).collect();
        assert_eq!(counts, count.as_slice());
    }
}

#[test]
fn g3_g4_captured_calls_order_nothing_and_external_event_nodes_do() {
    assert_eq!(
        across(|p, _, _| _ = [p.call("cudaEventRecord"), p.call("cudaStreamWaitEvent")]),
        RACE
    );
    let verdicts = across(|p, a, b| {
        let event = p.event();
        let node = p.launch_graph(a, 0.into(), &[("record", &[], &[])]);
        p.change_work(node, WorkKind::RecordEvent(event));
        p.wait(b, event);
    });
    assert_eq!(verdicts, NONE);
}

#[test]
fn g6_an_update_changes_later_launches_only() {
    let (mut p, a, b) = program();
    let (old, new) = (p.buffer, p.malloc(Memory::Device, SIZE));
    p.launch_graph(a, 0.into(), &[("fill", &[writes(old, SIZE)], &[])]);
    p.sync_stream(a);
    p.launch_graph(a, 0.into(), &[("fill", &[writes(new, SIZE)], &[])]);
    p.consume(b);
    assert_eq!(p.verdicts(), NONE);
    p.kernel(b, "peek", &[reads(new, 4)]);
    assert_eq!(p.verdicts(), RACE);
}

#[test]
fn g7_an_allocation_node_has_a_life_in_each_launch() {
    for (free_after, expected) in [(1, &NONE[..]), (0, &["error lifetime use-after-free"][..])] {
        let (mut p, a, _) = program();
        let address = p.fresh_address(SIZE);
        for _ in 0..2 {
            let id = p.allocation(address, SIZE, Memory::Device, Allocator::StreamOrdered);
            let nodes: [(&str, &[Access], &[u32]); 3] = [
                ("allocate", &[], &[]),
                ("use", &[writes(address, SIZE)], &[0]),
                ("free", &[], &[free_after]),
            ];
            let first = p.at_line(10).launch_graph(a, 0.into(), &nodes).index();
            for (offset, kind) in [(0, WorkKind::Alloc(id)), (2, WorkKind::Free(id))] {
                p.change_work((first + offset).into(), kind);
            }
        }
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn g8_x2_opaque_work_lowers_the_severity_only_where_it_could_matter() {
    let semaphore = |p: &mut Program, stream| {
        p.enqueue(
            "cudaWaitExternalSemaphoresAsync",
            stream,
            "semaphore",
            WorkKind::Opaque,
            &[],
        );
    };
    assert_eq!(across(|p, _, b| semaphore(p, b)), MAYBE_RACE);
    let elsewhere = |p: &mut Program, _, _| {
        let third = p.stream(NonBlocking);
        semaphore(p, third);
        assert!(p.has_limit(Limit::OpaqueOperations(p.named("semaphore"))));
    };
    assert_eq!(across(elsewhere), RACE);

    let (mut p, a, b) = program();
    semaphore(&mut p, b);
    p.sync_device();
    p.produce(a);
    p.consume(b);
    assert_eq!(p.verdicts(), RACE);
}

const FLAG: u64 = 0x1000;

fn write_value(p: &mut Program, stream: StreamId, value: u64) -> OpId {
    let kind = WorkKind::WriteValue {
        address: FLAG,
        value,
        bytes: 4,
    };
    p.enqueue(
        "cuStreamWriteValue32",
        stream,
        "write value",
        kind,
        &[writes(FLAG, 4)],
    )
}

fn wait_value(p: &mut Program, stream: StreamId, value: u64) -> OpId {
    let kind = WorkKind::WaitValue {
        address: FLAG,
        value,
        bytes: 4,
        condition: Condition::AtLeast,
    };
    p.enqueue(
        "cuStreamWaitValue32",
        stream,
        "wait for value",
        kind,
        &[reads(FLAG, 4)],
    )
}

#[test]
fn v1_a_write_value_precedes_the_wait_that_it_satisfies() {
    let with = |written, awaited| {
        across(|p, a, b| _ = [write_value(p, a, written), wait_value(p, b, awaited)])
    };
    assert_eq!(with(1, 1), NONE);
    assert_eq!(
        with(2, u64::from(u32::MAX)),
        NONE,
        "the comparison is cyclic"
    );
    assert_eq!(with(1, 2), MAYBE_RACE);
}

#[test]
fn v1_the_wait_may_be_submitted_first_in_every_round() {
    let (mut p, a, b) = program();
    for _ in 0..3 {
        wait_value(&mut p, b, 1);
        let consumer = p.consume(b);
        let producer = p.produce(a);
        write_value(&mut p, a, 1);
        p.sync_device();
        assert!(p.precedes(producer, consumer));
    }
    assert_eq!(p.verdicts(), NONE);
}

#[test]
fn v1_a_counter_orders_only_the_work_up_to_the_awaited_count() {
    let (mut p, a, b) = program();
    write_value(&mut p, a, 1);
    p.produce(a);
    write_value(&mut p, a, 2);
    wait_value(&mut p, b, 1);
    p.consume(b);
    assert_eq!(p.verdicts(), RACE);
}

#[test]
fn v1_a_write_that_comes_too_late_or_behind_its_own_wait_orders_nothing() {
    let (mut p, a, b) = program();
    let wait = wait_value(&mut p, b, 1);
    p.sync_stream(b);
    let write = write_value(&mut p, a, 1);
    assert!(p.precedes(wait, write));
    let ops = [wait_value(&mut p, a, 2), write_value(&mut p, a, 2)];
    assert!(p.precedes(ops[0], ops[1]) && p.has_limit(Limit::BlindWaits(2)));
}

#[test]
fn p1_p2_programmatic_launch_counts_as_ordered_on_the_device_but_not_for_the_host() {
    let (mut p, a, b) = program();
    let (event, buffer) = (p.event(), p.buffer);
    let kernel = Kernel {
        programmatic: true,
        early_event: Some(event),
        ..p.kernel_work("produce")
    };
    p.enqueue(
        "cudaLaunchKernelEx",
        a,
        "produce",
        WorkKind::Kernel(kernel),
        &[writes(buffer, SIZE)],
    );
    p.wait(b, event);
    p.consume(b);
    assert_eq!(p.verdicts(), NONE);
    assert!(p.has_limit(Limit::ProgrammaticDependencies(1)));
    p.sync_event(event);
    let third = p.stream(NonBlocking);
    p.consume(third);
    assert_eq!(p.verdicts(), RACE);
}

#[test]
fn x1_another_process_may_have_recorded_a_shared_event() {
    for on_host in [false, true] {
        let verdicts = across(|p, _, b| {
            let event = p.event();
            p.trace.events[event].shared = true;
            match on_host {
                true => _ = p.sync_event(event),
                false => _ = p.wait(b, event),
            }
            assert!(p.has_limit(Limit::SharedEvents(1)));
        });
        assert_eq!(verdicts, MAYBE_RACE);
    }
}

#[test]
fn d1_d2_legacy_streams_of_two_contexts_are_unordered_and_of_a_green_one_undocumented() {
    for (is_green, expected) in [(false, RACE), (true, BY_DRIVER)] {
        let (mut p, ..) = program();
        let (primary, other, near) = (p.context, p.new_context(), p.legacy);
        p.trace.contexts[other].parent = is_green.then_some(primary);
        p.context = other;
        let far = p.stream(StreamKind::Legacy);
        p.produce(near);
        p.consume(far);
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn processes_share_no_addresses_and_only_the_order_of_their_hosts_clock() {
    let (mut p, a, _) = program();
    let first = p.produce(a);
    p.sync_stream(a);
    let pending = p.produce(a);
    p.new_process();
    let theirs = p.stream(NonBlocking);
    let second = p.produce(theirs);
    assert!(p.precedes(first, second));
    assert!(!p.precedes(pending, second));
    assert_eq!(p.verdicts(), NONE);
}

#[test]
fn calls_are_placed_around_an_operation() {
    let (mut p, a, b) = program();
    let op = p.produce(a);
    p.sync_stream(b);
    p.sync_stream(a);
    p.consume(b);
    let around = around(&p.trace, op);
    let relations: Vec<Relation> = p
        .trace
        .calls
        .keys()
        .map(|call| around.call_relation(&p.trace, call))
        .collect();
    use Relation::*;
    assert_eq!(relations, [Before, Itself, Unordered, After, After]);
}
