//! Copies and memsets (M), allocation (A), and the CPU's side.

use super::*;
use Memory::{Device, Managed, Pageable, Pinned};

const USE_AFTER_FREE: [&str; 1] = ["error lifetime use-after-free"];
const HOST_BY_DRIVER: [&str; 1] = ["note host-race driver-dependent-order"];

fn allocate(p: &mut Program, memory: Memory) -> u64 {
    match memory {
        Pageable => p.fresh_address(SIZE),
        _ => p.malloc(memory, SIZE),
    }
}

/// The verdicts when a non-blocking stream reads what a copy on the legacy stream wrote.
fn after_copy(to: Memory, from: Memory, change: impl FnOnce(&mut Transfer)) -> Vec<String> {
    let (mut p, a, _) = program();
    let (to, from, legacy) = (allocate(&mut p, to), allocate(&mut p, from), p.legacy);
    let mut transfer = Transfer {
        synchronous: true,
        ..p.transfer(to, from, SIZE)
    };
    change(&mut transfer);
    p.copy_as(legacy, to, from, transfer);
    p.kernel(a, "consume", &[reads(to, SIZE)]);
    p.verdicts()
}

#[test]
fn m1_a_pageable_upload_waits_for_earlier_work_but_may_not_have_landed() {
    assert_eq!(after_copy(Device, Pageable, |_| {}), RACE);

    let (mut p, a, _) = program();
    let (blocking, to, from) = (
        p.stream(Blocking),
        allocate(&mut p, Device),
        allocate(&mut p, Pageable),
    );
    p.produce(blocking);
    p.copy(to, from, SIZE);
    p.consume(a);
    p.kernel(blocking, "use", &[reads(to, SIZE)]);
    p.cpu(Mode::Write, from);
    assert_eq!(p.verdicts(), NONE);
}

#[test]
fn m2_m3_m5_copies_from_pinned_or_to_host_memory_are_complete() {
    for (to, from) in [
        (Device, Pinned),
        (Pinned, Device),
        (Pageable, Device),
        (Pinned, Pageable),
    ] {
        assert_eq!(after_copy(to, from, |_| {}), NONE);
    }
    assert_eq!(
        after_copy(Pinned, Pageable, |copy| copy.synchronous = false),
        NONE
    );
}

#[test]
fn m4_m11_a_device_to_device_copy_returns_early_unless_memops_are_synchronous() {
    assert_eq!(after_copy(Device, Device, |_| {}), RACE);
    assert_eq!(
        after_copy(Device, Device, |copy| copy.sync_memops = true),
        NONE
    );
}

#[test]
fn m5_a_round_trip_through_host_to_host_copies_is_one_note() {
    let (mut p, a, _) = program();
    let (pageable, pinned, buffer) = (
        allocate(&mut p, Pageable),
        allocate(&mut p, Pinned),
        p.buffer,
    );
    p.copy_async(a, pinned, pageable, SIZE);
    p.copy_async(a, buffer, pinned, SIZE);
    p.produce(a);
    p.copy_async(a, pinned, buffer, SIZE);
    p.copy_async(a, pageable, pinned, SIZE);
    p.sync_stream(a);
    assert_eq!(p.verdicts(), HOST_BY_DRIVER);
}

#[test]
fn m6_a_pageable_download_blocks_only_in_practice() {
    assert_eq!(
        after_copy(Pageable, Device, |copy| copy.synchronous = false),
        BY_DRIVER
    );
    assert_eq!(
        after_copy(Device, Pageable, |copy| copy.synchronous = false),
        RACE
    );
}

#[test]
fn m6_a_pageable_source_is_read_at_the_call() {
    let upload = |memory, has_finished| {
        let (mut p, a, _) = program();
        let (source, buffer) = (allocate(&mut p, memory), p.buffer);
        let fill = p.host_function(a, "fill", Some(source));
        if has_finished {
            p.run(fill, |_| {});
        }
        p.copy_async(a, buffer, source, SIZE);
        p.host_function(a, "refill", Some(source));
        p.verdicts()
    };
    assert_eq!(
        upload(Pageable, false),
        ["warning host-race source-read-early"]
    );
    assert_eq!(upload(Pageable, true), NONE);
    assert_eq!(upload(Pinned, false), NONE);
}

#[test]
fn m7_other_asynchronous_copies_promise_nothing() {
    for (to, from) in [(Device, Pinned), (Pinned, Device), (Device, Device)] {
        assert_eq!(after_copy(to, from, |copy| copy.synchronous = false), RACE);
    }
}

#[test]
fn m8_a_memset_is_complete_at_return_only_in_pinned_memory() {
    let cases = [
        ("cudaMemset", Device, &RACE[..]),
        ("cudaMemset", Pinned, &NONE),
        ("cudaMemset", Managed, &BY_DRIVER),
        ("cudaMemsetAsync", Managed, &RACE),
    ];
    for (call, memory, expected) in cases {
        let (mut p, a, _) = program();
        let (target, legacy) = (allocate(&mut p, memory), p.legacy);
        p.memset(call, legacy, target, memory);
        p.kernel(a, "consume", &[reads(target, SIZE)]);
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn m9_a_peer_copy_is_serialised_with_both_devices() {
    for (kind, expected) in [
        (StreamKind::Legacy, &NONE[..]),
        (Blocking, &NONE),
        (NonBlocking, &BY_DRIVER),
    ] {
        let (mut p, ..) = program();
        let (near, far, legacy) = (p.context, p.new_context(), p.legacy);
        p.context = far;
        let (stream, from, to) = (p.stream(kind), allocate(&mut p, Device), p.buffer);
        let transfer = Transfer {
            synchronous: true,
            peers: Some([far, near]),
            ..p.transfer(to, from, SIZE)
        };
        p.at_line(10).kernel(stream, "fill", &[writes(from, SIZE)]);
        p.copy_as(legacy, to, from, transfer);
        p.at_line(10).kernel(stream, "fill", &[writes(from, SIZE)]);
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn m10_a_batch_is_in_stream_order_and_its_members_are_not() {
    let batch = |second_reads_first: bool, source_order| {
        let (mut p, a, _) = program();
        let [source, x, y] = [(); 3].map(|()| allocate(&mut p, Device));
        p.kernel(a, "fill", &[writes(source, SIZE)]);
        let call = p.call("cudaMemcpyBatchAsync");
        for (to, from) in [
            (x, source),
            (y, if second_reads_first { x } else { source }),
        ] {
            let copy = WorkKind::Copy(Transfer {
                source_order,
                ..p.transfer(to, from, SIZE)
            });
            let op = p.submit(
                call,
                a,
                "copy",
                copy,
                &[reads(from, SIZE), writes(to, SIZE)],
            );
            p.trace.ops[op].joins_batch = to == y;
        }
        p.kernel(a, "use", &[reads(x, SIZE), reads(y, SIZE)]);
        p.verdicts()
    };
    assert_eq!(batch(false, SourceOrder::Stream), NONE);
    assert_eq!(batch(true, SourceOrder::Stream), RACE);
    for order in [SourceOrder::DuringCall, SourceOrder::Any] {
        assert_eq!(batch(false, order), ["error race source-read-early"]);
    }
}

#[test]
fn a1_cuda_free_of_memory_in_use_is_fine_and_orders_other_work_only_in_practice() {
    let (mut p, a, b) = program();
    p.produce(a);
    p.free(0.into());
    let buffer = p.buffer;
    let again = p.allocation(buffer, SIZE, Device, Allocator::Driver);
    p.host_call("cudaMalloc", HostEventKind::Alloc(again));
    p.produce(b);
    assert_eq!(p.verdicts(), NONE);

    let free_another = |p: &mut Program, _, _| {
        allocate(p, Device);
        p.free(1.into());
    };
    assert_eq!(across(free_another), BY_DRIVER);
}

#[test]
fn a1_cuda_free_of_stream_ordered_memory_waits_for_nothing() {
    for (syncs, uses_after, expected) in [
        (true, false, &NONE[..]),
        (false, false, &USE_AFTER_FREE),
        (true, true, &USE_AFTER_FREE),
    ] {
        let (mut p, a, _) = program();
        p.buffer = p.fresh_address(SIZE);
        let (address, legacy) = (p.buffer, p.legacy);
        let id = p.malloc_async(legacy, address);
        p.sync_stream(legacy);
        p.produce(a);
        if syncs {
            p.sync_stream(a);
        }
        p.free(id);
        if uses_after {
            p.consume(a);
        }
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn a2_allocating_orders_nothing() {
    assert_eq!(
        across(|p, _, _| _ = [allocate(p, Device), allocate(p, Pinned)]),
        RACE
    );
}

#[test]
fn a3_each_use_lies_between_the_allocation_and_the_free() {
    let life = |waits_for_alloc, waits_for_use, uses_after| {
        let (mut p, owner, user) = program();
        p.buffer = p.fresh_address(SIZE);
        let address = p.buffer;
        let id = p.malloc_async(owner, address);
        if waits_for_alloc {
            p.link(owner, user);
        }
        p.consume(user);
        if waits_for_use {
            p.link(user, owner);
        }
        p.free_async(owner, id);
        if uses_after {
            p.consume(owner);
        }
        p.verdicts()
    };
    assert_eq!(life(true, true, false), NONE);
    assert_eq!(
        life(false, true, false),
        ["error lifetime use-before-alloc"]
    );
    assert_eq!(life(true, false, false), USE_AFTER_FREE);
    assert_eq!(life(true, true, true), USE_AFTER_FREE);
}

#[test]
fn a4_a_pool_may_hand_the_same_address_to_another_stream() {
    let (mut p, a, b) = program();
    p.buffer = p.fresh_address(SIZE);
    for stream in [a, b, a] {
        let address = p.buffer;
        let id = p.malloc_async(stream, address);
        p.produce(stream);
        p.free_async(stream, id);
    }
    assert_eq!(p.verdicts(), NONE);
}

#[test]
fn a_recycled_block_is_a_lifetime_finding_unless_its_last_use_was_seen_to_end() {
    for (records_stream, expected) in [
        (false, &["error lifetime recycled-block"][..]),
        (true, &NONE),
    ] {
        let (mut p, main, side) = program();
        let block = p.block(Framework::PyTorch);
        p.produce(main);
        p.link(main, side);
        p.consume(side);
        if records_stream {
            let event = p.event();
            p.record(side, event);
            p.host_call(
                "cudaEventQuery",
                HostEventKind::SyncEvent {
                    event,
                    polled: true,
                },
            );
        }
        p.drop_block(block);
        assert_eq!(p.verdicts(), NONE, "the free itself is no access");
        p.block(Framework::PyTorch);
        p.produce(main);
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn blocks_recycled_during_a_capture_are_judged_by_the_graph() {
    let (mut p, a, _) = program();
    for _ in 0..2 {
        let block = p.block(Framework::PyTorch);
        p.drop_block(block);
    }
    let write = [writes(p.buffer, SIZE)];
    p.launch_graph(
        a,
        0.into(),
        &[("first", &write, &[]), ("second", &write, &[0])],
    );
    assert_eq!(p.verdicts(), NONE);
    p.launch_graph(
        a,
        1.into(),
        &[("first", &write, &[]), ("second", &write, &[])],
    );
    assert_eq!(p.verdicts(), RACE);
}

#[test]
fn the_cpu_must_wait_for_a_download_and_may_read_beside_an_upload() {
    let touch = |is_download: bool, mode, offset, syncs| {
        let (mut p, a, _) = program();
        let (pinned, buffer, legacy) = (p.malloc(Pinned, 2 * SIZE), p.buffer, p.legacy);
        let (to, from) = if is_download {
            (pinned, buffer)
        } else {
            (buffer, pinned)
        };
        p.copy_async(a, to, from, SIZE);
        p.sync_stream(if syncs { a } else { legacy });
        p.cpu(mode, pinned + offset);
        p.verdicts()
    };
    assert_eq!(touch(true, Mode::Read, SIZE - 1, false), HOST_RACE);
    assert_eq!(touch(false, Mode::Write, 0, false), HOST_RACE);
    assert_eq!(touch(true, Mode::Read, 0, true), NONE);
    assert_eq!(touch(true, Mode::Write, SIZE, false), NONE);
    assert_eq!(touch(false, Mode::Read, 0, false), NONE);
}

#[test]
fn f1_a_host_function_touches_memory_in_the_order_of_its_stream() {
    for (is_same_stream, expected) in [(true, &NONE[..]), (false, &HOST_RACE)] {
        let (mut p, a, b) = program();
        let (pinned, buffer) = (allocate(&mut p, Pinned), p.buffer);
        p.copy_async(a, pinned, buffer, SIZE);
        let (function, copy) = (p.host_function(a, "edit", None), allocate(&mut p, Device));
        p.copy_async(if is_same_stream { a } else { b }, copy, pinned, SIZE);
        p.run(function, |p| p.cpu(Mode::Write, pinned));
        let host_races: Vec<String> = p
            .verdicts()
            .into_iter()
            .filter(|v| v.contains("host"))
            .collect();
        assert_eq!(host_races, expected);
    }
}

#[test]
fn f1_a_host_function_that_has_begun_passes_on_its_streams_earlier_work() {
    let (mut p, a, b) = program();
    let (pinned, buffer, main) = (allocate(&mut p, Pinned), p.buffer, p.thread);
    p.produce(a);
    let function = p.host_function(a, "signal", None);
    p.run(function, |p| {
        p.cpu(Mode::Write, pinned);
        let worker = std::mem::replace(&mut p.thread, main);
        p.copy_async(b, buffer, pinned, SIZE);
        p.thread = worker;
    });
    assert_eq!(p.verdicts(), NONE);
}

#[test]
fn f2_host_functions_of_two_streams_are_unordered_and_may_share_user_data() {
    let (mut p, a, b) = program();
    let ops = [a, b].map(|stream| p.host_function(stream, "count", Some(0x1000)));
    assert!(!p.precedes(ops[0], ops[1]));
    assert_eq!(p.verdicts(), NONE);
}

#[test]
fn a_host_function_may_hold_an_upload_back_until_the_cpu_has_filled_it() {
    let (mut p, a, _) = program();
    let (pinned, buffer) = (allocate(&mut p, Pinned), p.buffer);
    p.host_function(a, "gate", None);
    p.copy_async(a, buffer, pinned, SIZE);
    p.cpu(Mode::Write, pinned);
    assert_eq!(p.verdicts(), ["warning host-race unordered-host-access"]);
}

#[test]
fn a_copy_node_reads_host_memory_when_the_graph_reaches_it() {
    for memory in [Device, Pinned] {
        let (mut p, a, _) = program();
        let (from, to) = (allocate(&mut p, Pageable), allocate(&mut p, memory));
        let copy = [reads(from, SIZE), writes(to, SIZE)];
        let fill = p.launch_graph(
            a,
            0.into(),
            &[("fill", &[writes(from, SIZE)], &[]), ("copy", &copy, &[0])],
        );
        let kind = WorkKind::Copy(p.transfer(to, from, SIZE));
        p.change_work((fill.index() + 1).into(), kind);
        assert_eq!(p.verdicts(), NONE);
    }
}

#[test]
fn a_kernel_must_not_touch_what_cuda_free_has_freed() {
    let after_free = |between: fn(&mut Program)| {
        let (mut p, a, _) = program();
        p.produce(a);
        p.free(0.into());
        between(&mut p);
        p.produce(a);
        // A kernel's first launch may load its module's data at the freed address.
        p.consume(a);
        p.verdicts()
    };
    assert_eq!(after_free(|_| {}), USE_AFTER_FREE);
    assert_eq!(
        after_free(|p| _ = p.host_call("cuModuleLoad", HostEventKind::LoadModule)),
        NONE
    );
}

#[test]
fn an_allocation_that_overtakes_the_free_of_its_address_stays_live() {
    let (mut p, a, _) = program();
    p.produce(a);
    let buffer = p.buffer;
    let again = p.allocation(buffer, SIZE, Device, Allocator::Driver);
    p.host_call("cudaMalloc", HostEventKind::Alloc(again));
    p.free(0.into());
    p.produce(a);
    assert_eq!(p.verdicts(), NONE);
}

#[test]
fn the_drivers_own_accesses_during_a_call_are_not_the_programs() {
    let (mut p, a, _) = program();
    let (pinned, pageable, buffer) = (
        allocate(&mut p, Pinned),
        allocate(&mut p, Pageable),
        p.buffer,
    );
    p.copy_async(a, pinned, buffer, SIZE);
    p.copy_async(a, pageable, pinned, SIZE);
    p.now_ns -= 10;
    p.cpu(Mode::Read, pinned);
    assert_eq!(p.verdicts(), HOST_BY_DRIVER);
}
