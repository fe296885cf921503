use super::*;
use streamscope_trace::StreamKind::{Blocking, NonBlocking};
use streamscope_trace::{Capabilities, Frame, Gpu, HostEventKind, Memory, Outcome, Timing};

const BYTES: u64 = 4 << 20;

fn upload_behind_callback(source: Memory) -> Scenario {
    let mut s = Scenario::default();
    let (stream, device) = (s.stream(NonBlocking), s.malloc(Memory::Device, BYTES));
    let host = match source {
        Memory::Pageable => s.fresh_address(BYTES),
        _ => s.malloc(source, BYTES),
    };
    host_function(s.at_line(10), stream, "fill", 1000 * MS);
    s.work_ns = MS / 10;
    let upload = s.copy_async(stream, device, host, BYTES);
    if source == Memory::Pageable {
        s.block_until(end_of(&s, upload));
    }
    s.sync_stream(stream);
    s
}

#[test]
fn a_pageable_upload_blocks_behind_a_callback_while_the_device_is_idle() {
    let s = upload_behind_callback(Memory::Pageable);
    let stall = &find(&s.trace).stalls[0];
    assert!(stall.blocks_host());
    assert_eq!(stall.lost_ns - stall.device_idle_ns, MS / 10);
    assert_eq!(
        stalls(s),
        ["11: cudaMemcpyAsync pageable-copy 1.00 s for fill"]
    );
}

#[test]
fn with_pinned_memory_the_wait_moves_to_the_sync_and_keeps_its_culprit() {
    assert_eq!(
        stalls(upload_behind_callback(Memory::Pinned)),
        ["12: cudaStreamSynchronize explicit-sync 1.00 s for fill"]
    );
}

#[test]
fn a_slow_pageable_upload_that_returns_before_earlier_work_ends_waited_only_for_itself() {
    let mut s = Scenario::default();
    let (device, host) = (s.malloc(Memory::Device, BYTES), s.fresh_address(BYTES));
    let stream = s.stream(NonBlocking);
    kernel(&mut s, stream, "slow", 50 * MS);
    s.copy_async(stream, device, host, 1 << 20);
    s.block_until(s.now_ns + MS);
    assert_eq!(
        stalls(s),
        ["3: cudaMemcpyAsync pageable-copy 1.00 ms for its own upload"]
    );
}

#[test]
fn a_host_to_host_copy_blocks_behind_the_kernel_before_the_download() {
    let mut s = Scenario::default();
    let (device, pinned) = (
        s.malloc(Memory::Device, BYTES),
        s.malloc(Memory::Pinned, BYTES),
    );
    let (stream, pageable) = (s.stream(NonBlocking), s.fresh_address(BYTES));
    kernel(&mut s, stream, "scale", 30 * MS);
    s.work_ns = MS;
    s.copy_async(stream, pinned, device, BYTES);
    let copy = s.copy_async(stream, pageable, pinned, BYTES);
    s.block_until(end_of(&s, copy));
    assert_eq!(
        stalls(s),
        ["5: cudaMemcpyAsync host-to-host-copy 32.0 ms for scale"]
    );
}

#[test]
fn a_synchronous_copy_behind_a_blocking_stream_is_charged_once() {
    let mut s = Scenario::default();
    let (device, host) = (s.malloc(Memory::Device, BYTES), s.fresh_address(BYTES));
    let stream = s.stream(Blocking);
    let slow = kernel(&mut s, stream, "slow", 30 * MS);
    s.work_ns = MS;
    let copy = s.copy(host, device, BYTES);
    delay(&mut s, copy, slow);
    s.block_until(end_of(&s, copy));
    assert_eq!(
        stalls(s),
        ["3: cudaMemcpy synchronous-copy 31.0 ms for slow"]
    );
}

#[test]
fn a_free_is_charged_only_while_work_is_pending() {
    let mut s = Scenario::default();
    let stream = s.stream(NonBlocking);
    s.malloc(Memory::Device, BYTES);
    kernel(&mut s, stream, "work", 50 * MS);
    for end_ns in [50 * MS + 10_000, 90 * MS] {
        s.host_call("cudaFree", HostEventKind::Free(0.into()));
        s.block_until(end_ns);
    }
    assert_eq!(stalls(s), ["3: cudaFree memory-free 50.0 ms for work"]);
}

#[test]
fn both_sides_of_the_legacy_barrier_are_charged_to_its_call_and_overlap_counts_once() {
    let mut s = Scenario::default();
    let (legacy, [a, b, c]) = (s.legacy, [Blocking; 3].map(|kind| s.stream(kind)));
    let left = kernel(&mut s, a, "left", 40 * MS);
    let barrier = kernel(&mut s, legacy, "clear", 10 * MS);
    delay(&mut s, barrier, left);
    for stream in [b, c] {
        let right = kernel(&mut s, stream, "right", MS);
        delay(&mut s, right, barrier);
    }
    let waits = find(&s.trace);
    assert!(!waits.stalls[0].blocks_host());
    assert_eq!(waits.waits.len(), 3);
    assert_eq!(
        stalls(s),
        ["2: cudaLaunchKernel legacy-stream 50.0 ms for left"]
    );
}

#[test]
fn queueing_in_one_stream_is_no_stall_but_waiting_for_an_event_is() {
    let mut s = Scenario::default();
    let (a, b, event) = (s.stream(NonBlocking), s.stream(NonBlocking), s.event());
    kernel(&mut s, a, "first", 5 * MS);
    kernel(&mut s, a, "produce", 30 * MS);
    s.record(a, event);
    kernel(&mut s, a, "unrelated", 90 * MS);
    kernel(&mut s, b, "own", 10 * MS);
    s.wait(b, event);
    kernel(&mut s, b, "consume", MS);
    assert_eq!(
        stalls(s),
        ["6: cudaStreamWaitEvent event-wait 25.0 ms for produce"]
    );
}

#[test]
fn a_host_function_waits_for_that_of_another_stream() {
    let mut s = Scenario::default();
    let (a, b) = (s.stream(NonBlocking), s.stream(NonBlocking));
    let slow = host_function(&mut s, a, "slow", 70 * MS);
    let quick = host_function(&mut s, b, "quick", MS);
    delay(&mut s, quick, slow);
    assert_eq!(
        stalls(s),
        ["2: cudaLaunchHostFunc host-function 70.0 ms for slow"]
    );
}

#[test]
fn a_hang_names_the_stuck_host_function_and_the_blocked_call() {
    let mut s = Scenario::default();
    let (a, b) = (s.stream(NonBlocking), s.stream(NonBlocking));
    let waiter = host_function(&mut s, a, "waiter", 3000 * MS);
    let [setter, next] = ["setter", "next"].map(|name| host_function(&mut s, b, name, 0));
    let sync = s.sync_device();
    s.trace.ops[waiter].timing = Timing::Running;
    s.trace.ops[setter].timing = Timing::Untimed;
    s.trace.ops[next].timing = Timing::Untimed;
    s.trace.calls[sync].outcome = Outcome::UNFINISHED;
    assert_eq!(find(&s.trace).stuck_host_functions, [[setter, waiter]]);
    assert_eq!(
        stalls(s),
        [
            "2: cudaLaunchHostFunc host-function 3.00 s for waiter",
            "4: cudaDeviceSynchronize explicit-sync 3.00 s for waiter"
        ]
    );
}

#[test]
fn a_sync_behind_a_kernel_without_a_span_names_that_kernel() {
    let mut s = Scenario::default();
    let stream = s.stream(NonBlocking);
    let endless = kernel(&mut s, stream, "endless", 2000 * MS);
    s.trace.ops[endless].timing = Timing::Untimed;
    s.sync_stream(stream);
    let call = s.call("cudaMalloc");
    s.block_until(s.now_ns + 5 * MS);
    s.trace.calls[call].outcome = Outcome::UNFINISHED;
    assert_eq!(
        stalls(s),
        [
            "2: cudaStreamSynchronize explicit-sync 2.00 s for endless",
            "3: cudaMalloc unfinished-call 5.00 ms for Unseen"
        ]
    );
}

#[test]
fn a_slow_launch_is_loading_when_first_and_a_full_queue_when_many_are_pending() {
    let mut s = Scenario::default();
    let stream = s.stream(NonBlocking);
    for launch in 0..600 {
        kernel(s.at_line(7), stream, "step", 100 * MS);
        match launch {
            0 => s.block_until(s.now_ns + 9 * MS),
            1 | 590.. => s.block_until(s.now_ns + 2 * MS),
            _ => {}
        }
    }
    assert_eq!(
        stalls(s),
        [
            "7: cudaLaunchKernel launch-queue 20.0 ms for QueueRoom",
            "7: cudaLaunchKernel module-loading 9.00 ms for Module"
        ]
    );
}

#[test]
fn a_python_sync_is_hidden_behind_a_copy_of_its_line_or_a_function_not_named_for_it() {
    let verdict = |callee: Option<&str>, copy_line: u32| {
        let mut s = Scenario::default();
        let (device, host) = (s.malloc(Memory::Device, 8), s.malloc(Memory::Pinned, 8));
        let stream = s.stream(NonBlocking);
        kernel(&mut s, stream, "slow", 60 * MS);
        s.at_line(copy_line).copy_async(stream, host, device, 8);
        s.at_line(20).sync_stream(stream);
        let mut trace = s.finish();
        let callee = callee.map(|name| trace.names.intern_ref(name));
        for call in &mut trace.calls {
            let site = Frame {
                is_python: true,
                ..*trace.stacks.site(call.stack).unwrap()
            };
            let library = callee.map(|function| Frame {
                function,
                is_user: false,
                ..site
            });
            let frames = [site].into_iter().chain(library);
            call.stack = frames.fold(None, |stack, frame| Some(trace.stacks.push(stack, frame)));
        }
        let stall = find(&trace).stalls.remove(0);
        (stall.cause, stall.copy.is_some())
    };
    assert_eq!(verdict(None, 19), (Cause::ExplicitSync, false));
    assert_eq!(verdict(None, 20), (Cause::HiddenSync, true));
    assert_eq!(
        verdict(Some("synchronize"), 20),
        (Cause::ExplicitSync, false)
    );
    assert_eq!(verdict(Some("forward"), 19), (Cause::HiddenSync, false));
}

#[test]
fn an_imported_sync_without_a_stream_waited_for_the_work_that_ended_in_it() {
    let mut s = Scenario::default();
    s.set_capabilities(Capabilities::IMPORTED);
    let (a, b) = (s.stream(NonBlocking), s.stream(NonBlocking));
    let short = kernel(&mut s, a, "short", 8 * MS);
    kernel(&mut s, b, "long", 90 * MS);
    s.call("cudaStreamSynchronize");
    s.block_until(end_of(&s, short) - 3_000);
    assert_eq!(
        stalls(s),
        ["3: cudaStreamSynchronize explicit-sync 8.00 ms for short"]
    );
}

#[test]
fn an_imported_sync_inside_an_operator_is_hidden() {
    let mut s = Scenario::default();
    s.set_capabilities(Capabilities::IMPORTED);
    let stream = s.stream(NonBlocking);
    kernel(&mut s, stream, "loss", 8 * MS);
    let start_ns = s.now_ns;
    s.sync_stream(stream);
    for name in ["step", "aten::item", "aten::_local_scalar_dense"] {
        let name = s.trace.names.intern_ref(name);
        let kind = streamscope_trace::SliceKind::Operator;
        s.trace.add_slice(s.thread, kind, name, start_ns..s.now_ns);
    }
    let trace = s.finish();
    let stall = &find(&trace).stalls[0];
    assert_eq!(stall.cause, Cause::HiddenSync);
    assert_eq!(
        stall.operator.map(|name| trace.name(name)),
        Some("aten::item")
    );
}

#[test]
fn a_first_launch_waits_for_earlier_work_but_never_for_its_own_kernel() {
    let mut s = Scenario::default();
    let (a, b) = (s.stream(NonBlocking), s.stream(NonBlocking));
    let own = kernel(&mut s, a, "own", 2 * MS);
    s.block_until(end_of(&s, own));
    let earlier = kernel(&mut s, a, "earlier", 30 * MS);
    let late = kernel(&mut s, b, "late", MS);
    delay(&mut s, late, earlier);
    s.block_until(end_of(&s, earlier));
    assert_eq!(
        stalls(s),
        [
            "3: cudaLaunchKernel module-loading 30.0 ms for earlier",
            "1: cudaLaunchKernel module-loading 2.00 ms for Module"
        ]
    );
}

#[test]
fn a_gpu_that_another_process_keeps_busy_is_not_idle() {
    let idle_ms = |is_same_gpu: bool| {
        let mut s = Scenario::default();
        let (legacy, first) = (s.legacy, s.thread);
        s.new_process();
        let theirs = s.legacy;
        kernel(&mut s, theirs, "theirs", 30 * MS);
        s.thread = first;
        host_function(&mut s, legacy, "fill", 100 * MS);
        s.sync_stream(legacy);
        let gpus =
            [0, u8::from(!is_same_gpu)].map(|byte| s.trace.gpus.intern(Gpu::Uuid([byte; 16])));
        for (device, gpu) in s.trace.devices.iter_mut().zip(gpus) {
            device.gpu = gpu;
        }
        (find(&s.trace).stalls[0].device_idle_ns + MS / 2) / MS
    };
    assert_eq!([true, false].map(idle_ms), [70, 100]);
}
