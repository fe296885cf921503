//! Calls that fail, are misplaced or do nothing, and runs that hang.

use super::*;

fn fail(p: &mut Program, name: &str, code: u16) -> CallId {
    let call = p.call(name);
    p.trace.calls[call].outcome = Outcome(code);
    call
}

#[test]
fn f3_a_host_function_must_not_call_cuda() {
    let (mut p, a, _) = program();
    let (function, main) = (p.host_function(a, "on_done", None), p.thread);
    p.run(function, |p| {
        p.call("cudaGetErrorString");
        let worker = std::mem::replace(&mut p.thread, main);
        p.call("cudaMalloc");
        p.thread = worker;
        p.call("cudaEventQuery");
    });
    assert_eq!(p.verdicts(), ["error api-misuse call-in-host-function"]);
    assert_eq!(
        p.findings()[0].message,
        "host function `on_done` calls `cudaEventQuery`"
    );
}

#[test]
fn f4_a_fault_is_one_error_and_the_host_functions_it_cancels_are_not_starved() {
    let (mut p, a, _) = program();
    let cancelled = p.host_function(a, "never", None);
    p.trace.ops[cancelled].timing = Timing::Untimed;
    for name in ["cudaStreamSynchronize", "cudaMemcpy", "cudaFree"] {
        fail(&mut p, name, 700);
    }
    assert_eq!(p.verdicts(), ["error api-misuse failed-call"]);
    let finding = &p.findings()[0];
    assert_eq!(
        finding.message,
        "`cudaStreamSynchronize` failed with cudaErrorIllegalAddress"
    );
    assert_eq!(finding.count, 3);
}

#[test]
fn other_failures_are_notes_for_the_outermost_call_only() {
    let (mut p, ..) = program();
    fail(&mut p, "cudaMalloc", 2);
    let nested = fail(&mut p, "cuMemAlloc_v2", 2);
    p.trace.calls[nested].depth = 1;
    for (name, code) in [
        ("cudaGetLastError", 2),
        ("cudaEventQuery", 600),
        ("cuGetProcAddress", 500),
        ("cudaFree", 4),
    ] {
        fail(&mut p, name, code);
    }
    assert_eq!(p.verdicts(), ["note api-misuse failed-call"]);
    assert_eq!(
        p.findings()[0].message,
        "`cudaMalloc` failed with cudaErrorMemoryAllocation"
    );
}

/// `waiter` runs until the run is stopped, and `setter` never begins.
fn hang(same_stream: bool, stopped_ns: i64) -> Program {
    let (mut p, a, b) = program();
    let waiter = p.host_function(a, "waiter", None);
    let setter = p.host_function(if same_stream { a } else { b }, "setter", None);
    let sync = p.sync_device();
    p.trace.calls[sync].outcome = Outcome::UNFINISHED;
    p.trace.calls[sync].end_ns = stopped_ns;
    (p.trace.ops[waiter].timing, p.trace.ops[waiter].end_ns) = (Timing::Running, stopped_ns);
    p.trace.ops[setter].timing = Timing::Untimed;
    p
}

#[test]
fn f2_starvation_names_who_runs_who_is_stuck_and_who_is_blocked() {
    let p = hang(false, 3_000_000_000);
    assert_eq!(p.verdicts(), ["error api-misuse host-function-starvation"]);
    let finding = &p.findings()[0];
    assert_eq!(
        finding.message,
        "host function `setter` is ready but cannot start while host function `waiter` is running"
    );
    assert_eq!(
        finding.details[1].1,
        "the main thread, in `cudaDeviceSynchronize` for 3.00 s"
    );
    assert_eq!(hang(false, 1_000_000).verdicts(), NONE);
    assert_eq!(
        hang(true, 3_000_000_000).verdicts(),
        ["warning api-misuse stuck-host-function"]
    );
}

#[test]
fn a_sync_or_wait_is_redundant_only_if_its_site_never_orders_anything() {
    let (mut p, a, b) = program();
    let event = p.event();
    for round in 0..3 {
        p.at_line(10);
        p.produce(a);
        p.record(a, event);
        p.wait(b, event);
        p.wait(b, event);
        p.sync_stream(a);
        p.sync_stream(a);
        if round == 1 {
            p.consume(a);
        }
        p.at_line(20).sync_stream(a);
    }
    p.sync_stream(a);
    let line = |f: &Finding| {
        p.trace
            .stacks
            .site(f.operations[0].stack)
            .map(|site| site.line)
    };
    let notes: Vec<_> = p
        .findings()
        .iter()
        .map(|f| (f.rule, line(f), f.count))
        .collect();
    assert_eq!(
        notes,
        [
            ("redundant-sync", Some(13), 3),
            ("redundant-sync", Some(15), 3)
        ]
    );
}

#[test]
fn a_sync_is_not_redundant_because_a_poll_was_lucky() {
    let (mut p, stream, _) = program();
    for _ in 0..3 {
        p.at_line(10);
        p.produce(stream);
        p.host_call(
            "cudaStreamQuery",
            HostEventKind::SyncStream {
                stream,
                polled: true,
            },
        );
        p.sync_stream(stream);
    }
    assert_eq!(p.verdicts(), NONE);
}
