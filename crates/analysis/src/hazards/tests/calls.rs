//! Calls that fail, are misplaced or do nothing, and runs that hang.

use super::program::hang;
use super::*;

fn fail(p: &mut Program, name: &str, code: u16) -> CallId {
    let call = p.call(name);
    p.trace.calls[call].outcome = Outcome(code);
    call
}

fn primary_call(p: &Program) -> &str {
    match p.findings()[0].at_fault.last() {
        Some(&crate::Subject::Call(call)) => p.trace.name(p.trace.calls[call].name),
        other => panic!("{other:?} is no call"),
    }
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
    assert_eq!(primary_call(&p), "cudaEventQuery");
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
    assert_eq!(primary_call(&p), "cudaStreamSynchronize");
    assert_eq!(p.findings()[0].count, 3);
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
    assert_eq!(primary_call(&p), "cudaMalloc");
}

#[test]
fn f2_starvation_names_who_runs_who_is_stuck_and_who_is_blocked() {
    let p = hang(false, 3_000_000_000);
    assert_eq!(p.verdicts(), ["error api-misuse host-function-starvation"]);
    let Verdict::Hang(found) = p.findings().remove(0).verdict else {
        panic!("it is no hang");
    };
    assert_eq!((found.running, found.starved), (0.into(), Some(1.into())));
    assert_eq!(found.blocked, [p.trace.calls.last_key().unwrap()]);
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
            .site(f.at_fault[0].stack(&p.trace))
            .map(|site| site.line)
    };
    let notes: Vec<_> = p
        .findings()
        .iter()
        .map(|f| (f.rule.id(), line(f), f.count))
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
