//! What the reader of a finding is told.

use super::program::{Program, SIZE, hang, program};
use super::{installed, written_in};
use std::fmt::Write;
use streamscope_trace::scenario::access;
use streamscope_trace::*;

fn text(p: &Program) -> String {
    let finding = &p.findings()[0];
    let mut text = format!("{}: {}\n", finding.tag(), finding.message);
    let line = |stack| p.trace.stacks.site(stack).map_or(0, |site| site.line);
    let mut participants: Vec<_> = finding.operations.iter().chain(&finding.related).collect();
    participants.sort_by_key(|participant| line(participant.stack));
    for participant in participants {
        writeln!(text, "{}: {}", line(participant.stack), participant.label).unwrap();
    }
    for (name, detail) in &finding.details {
        writeln!(text, "{name}: {detail}").unwrap();
    }
    text + "fix: " + &finding.fix
}

fn set_source(p: &mut Program, line: u32, source: &str) {
    for file in ["scenario.cu", "scenario.py"] {
        let file = p.trace.names.intern_ref(file);
        p.trace.stacks.add_source_line(file, line, source.into());
    }
}

/// The explanations of the race that remains after `between`.
fn explanation(between: impl FnOnce(&mut Program, StreamId, StreamId, EventId)) -> Vec<String> {
    let (mut p, a, b) = program();
    let event = p.event();
    p.record(a, event);
    p.produce(a);
    between(&mut p, a, b, event);
    p.consume(b);
    let finding = p.findings().remove(0);
    finding
        .related
        .into_iter()
        .map(|related| related.label)
        .chain([finding.fix])
        .collect()
}

#[test]
fn a_wait_before_its_record() {
    let (mut p, a, b) = program();
    let ready = p.event();
    set_source(&mut p, 1, "  CK(cudaMalloc(&mid, N * sizeof(int)));");
    set_source(&mut p, 2, "  cudaStreamWaitEvent(b, ready);");
    p.wait(b, ready);
    p.produce(a);
    p.record(a, ready);
    p.consume(b);
    insta::assert_snapshot!(text(&p), @r"
    error[unordered-access]: `consume` may read `mid` before `produce` has written it
    2: waits for nothing: `ready` is first recorded later, at line 4
    3: writes 64 KiB on stream 8
    5: reads the same bytes on stream 9
    buffer: 64 KiB, allocated at scenario.cu:1
    in this run: the read began 8.00 µs before the write ended
    fix: move the wait after the record at line 4
    ");
}

#[test]
fn each_way_of_waiting_for_the_wrong_thing_is_told_apart() {
    let too_early = explanation(|p, _, b, event| _ = p.wait(b, event));
    assert_eq!(
        too_early[0],
        "waits for too little: the event was recorded at line 2 before `produce`"
    );
    let too_late = explanation(|p, a, b, event| _ = [p.wait(b, event), p.record(a, event)]);
    assert_eq!(
        too_late[0],
        "waits for an older record of the event: the one at line 5 comes later"
    );
    let again = explanation(|p, a, b, event| {
        let legacy = p.legacy;
        _ = [
            p.record(a, event),
            p.record(legacy, event),
            p.wait(b, event),
        ];
    });
    assert_eq!(
        again[0],
        "misses `produce`: the event was recorded again at line 5, on the legacy stream"
    );
    assert!(
        again[1].starts_with("record an event on stream 8 after line 3"),
        "the old record is gone"
    );
    let wrong_waiter = explanation(|p, a, _, _| {
        let legacy = p.legacy;
        p.link(a, legacy);
    });
    assert_eq!(
        wrong_waiter[0],
        "makes the legacy stream wait, but `consume` runs on stream 9"
    );
    assert!(
        wrong_waiter[1]
            .starts_with("before line 6, make stream 9 wait for the event recorded at line 4")
    );
    let backwards = explanation(|p, a, b, _| p.link(b, a));
    assert_eq!(
        backwards[0],
        "makes stream 8 wait for stream 9, which is the other way round"
    );
    let wrong_sync = explanation(|p, _, b, _| _ = p.sync_stream(b));
    assert_eq!(
        wrong_sync[0],
        "waits only for stream 9, and `produce` runs on stream 8"
    );
}

#[test]
fn a_pageable_upload_and_a_non_blocking_stream() {
    let (mut p, a, _) = program();
    let (buffer, source) = (p.buffer, p.fresh_address(SIZE));
    p.copy(buffer, source, SIZE);
    p.kernel(
        a,
        "twice",
        &[access(Mode::Read, Evidence::Inferred, buffer, 1)],
    );
    insta::assert_snapshot!(text(&p), @r"
    warning[unordered-access]: `twice` may read a buffer before the upload has written it
    2: writes 64 KiB on the legacy stream
    3: takes a `const` pointer to it on stream 8
    buffer: 64 KiB, allocated at scenario.cu:1
    why: `cudaMemcpy` from pageable memory returns once the data is staged, before it lands
    why: stream 8 is non-blocking, so it is not ordered with the legacy stream
    evidence: inferred from kernel arguments; `streamscope check` can settle it
    in this run: the read began 9.00 µs before the write ended
    fix: record an event on the legacy stream after line 2 (`cudaEventRecord`), and make stream 8 wait for it before line 3 (`cudaStreamWaitEvent`)
    ");
}

#[test]
fn a_callback_that_fills_a_pageable_source() {
    let (mut p, a, _) = program();
    let (buffer, source) = (p.buffer, p.fresh_address(SIZE));
    p.host_function(a, "fill", Some(source));
    p.copy_async(a, buffer, source, SIZE);
    insta::assert_snapshot!(text(&p), @r"
    warning[source-read-early]: the upload may read a buffer before host function `fill` has written it
    2: may write it, as its user data, on stream 8
    3: reads 64 KiB at the call, not in the order of stream 8
    buffer: 64 KiB of pageable memory
    why: a pageable source is read at the call, not in stream order
    evidence: inferred from the host function's user data
    in this run: the call began 10.0 µs before the write ended
    fix: pin the source (`cudaMallocHost` or `cudaHostRegister`), so that the copy reads it in stream order
    ");
}

fn recycle(framework: Framework) -> Program {
    let (mut p, side, _) = program();
    set_source(&mut p, 2, "    src = torch.full((N,), value)");
    let (block, main) = (p.block(framework), p.legacy);
    p.consume(side);
    p.drop_block(block);
    p.block(framework);
    p.produce(main);
    written_in(&mut p.trace, "scenario.py", None);
    p
}

#[test]
fn a_recycled_block_in_the_frameworks_words() {
    insta::assert_snapshot!(text(&recycle(Framework::PyTorch)), @r"
    error[recycled-block]: `produce` may overwrite the recycled block of `src` before `consume` has read it
    2: allocates the block
    3: reads 64 KiB on stream 8
    4: returns the block to the allocator
    5: is handed the same block
    6: writes the same bytes on the legacy stream
    buffer: 64 KiB, allocated at scenario.cu:2
    why: the allocator reuses a freed block at once, knowing only the stream that it was allocated on
    why: stream 8 is non-blocking, so it is not ordered with the legacy stream
    in this run: the write began 9.00 µs before the read ended
    fix: call `src.record_stream(side)` after line 3; or, before line 6, call `main.wait_stream(side)`, where `main` is the legacy stream and `side` is stream 8
    ");
    let cupy = text(&recycle(Framework::CuPy));
    assert!(cupy.contains("before `src` is dropped, call `main.wait_event(side.record())`"));
}

#[test]
fn a_missing_wait_in_each_dialect() {
    let fix = |file: &str, package: Option<&str>| {
        let (mut p, side, _) = program();
        let main = p.legacy;
        p.produce(main);
        p.consume(side);
        written_in(&mut p.trace, file, package.map(installed).as_deref());
        p.findings().remove(0).fix
    };
    let torch = "before line 3, call `side.wait_stream(main)`, where `side` is stream 8 and `main` is the legacy stream";
    assert_eq!(fix("a.py", Some("torch")), torch);
    assert_eq!(fix("a.py", Some("triton")), torch);
    assert!(fix("a.py", Some("cupy")).contains("`side.wait_event(main.record())`"));
    assert!(fix("a.rs", None).ends_with("before line 3 (`stream.wait(&event)`)"));
    let neutral = "record an event on the legacy stream after line 2, and make stream 8 wait for it before line 3";
    assert_eq!(fix("a.py", Some("jax")), neutral);
    assert_eq!(fix("a.py", None), neutral);
}

#[test]
fn a_loop_needs_the_fix_both_ways() {
    let (mut p, a, b) = program();
    for _ in 0..2 {
        p.at_line(10);
        p.produce(a);
        p.consume(b);
    }
    let fix = p.findings().remove(0).fix;
    assert!(fix.ends_with("`produce` must wait for `consume` in the same way"));
}

#[test]
fn a_starved_host_function() {
    insta::assert_snapshot!(text(&hang(false, 3_000_000_000)), @r"
    error[host-function-starvation]: host function `setter` is ready but cannot start while host function `waiter` is running
    2: still running on stream 8 after 3.00 s
    3: is ready on stream 9, but stuck behind it
    4: the main thread is blocked here
    why: host functions share one thread, even those of independent streams
    blocked: the main thread, in `cudaDeviceSynchronize` for 3.00 s
    fix: do not wait in host function `waiter`: if it needs host function `setter`, order it after that with an event or a graph edge
    ");
}

#[test]
fn an_error_is_named_in_the_api_of_its_call() {
    for (api, code, name) in [
        (Api::Runtime, 2, "cudaErrorMemoryAllocation"),
        (Api::Driver, 2, "CUDA_ERROR_OUT_OF_MEMORY"),
        (Api::Runtime, 700, "cudaErrorIllegalAddress"),
        (Api::Runtime, 916, "CUDA_ERROR_KEY_ROTATION"),
        (Api::Driver, 9, "error 9"),
    ] {
        let (mut p, ..) = program();
        let id = p.call("failing");
        (p.trace.calls[id].api, p.trace.calls[id].outcome) = (api, Outcome(code));
        assert_eq!(
            p.findings()[0].message,
            format!("`failing` failed with {name}")
        );
    }
}

#[test]
fn the_cpu_reads_a_download_too_soon() {
    let (mut p, a, _) = program();
    let (pinned, buffer, legacy) = (p.malloc(Memory::Pinned, SIZE), p.buffer, p.legacy);
    p.copy_async(a, pinned, buffer, SIZE);
    p.call("cudaGetLastError");
    p.host_call(
        "cudaStreamSynchronize",
        HostEventKind::SyncStream {
            stream: legacy,
            polled: false,
        },
    );
    p.cpu(Mode::Read, pinned);
    insta::assert_snapshot!(text(&p), @r"
    error[unordered-host-access]: the CPU may read a buffer before the download has written it
    3: writes 64 KiB on stream 8
    5: waits only for the legacy stream, and the download runs on stream 8
    6: reads it on the CPU
    buffer: 64 KiB of pinned memory, allocated at scenario.cu:2
    in this run: the read began 8.00 µs before the write ended
    fix: record an event on stream 8 after line 3, and wait for it before line 6 (`cudaEventSynchronize`)
    ");
}

#[test]
fn a_buffer_is_not_named_when_its_line_allocates_two() {
    let (mut p, a, b) = program();
    set_source(&mut p, 1, "cudaMalloc(&x, n); cudaMalloc(&y, n);");
    p.produce(a);
    p.consume(b);
    assert_eq!(
        p.findings()[0].message,
        "`consume` may read a buffer before `produce` has written it"
    );
}

#[test]
fn a_wait_of_an_earlier_round_is_not_blamed() {
    let (mut p, a, b) = program();
    p.link(a, b);
    p.sync_device();
    p.produce(a);
    p.consume(b);
    assert!(p.findings()[0].related.is_empty());
}
