//! Notes about what libraries do on their own.

use super::program::{Program, program};
use super::{installed, json_of, report, text_of, written_in};
use streamscope_trace::{Frame, OpId};

fn wait_for_nothing() -> (Program, OpId) {
    let (mut p, a, _) = program();
    let event = p.event();
    let wait = p.wait(a, event);
    (p, wait)
}

/// Puts a frame of `module` on top of the operation's stack, or in its place.
fn made_in(p: &mut Program, op: OpId, module: &str, function: &str, has_caller: bool) {
    let trace = &mut p.scenario.trace;
    let frame = Frame {
        function: trace.names.intern_ref(function),
        module: Some(trace.names.intern_ref(module)),
        file: None,
        line: 0,
        is_python: false,
        is_user: false,
    };
    let caller = trace.ops[op].stack.filter(|_| has_caller);
    trace.ops[op].stack = Some(trace.stacks.push(caller, frame));
}

#[test]
fn a_note_inside_a_library_is_one_line() {
    for has_caller in [true, false] {
        let (mut p, wait) = wait_for_nothing();
        made_in(
            &mut p,
            wait,
            "/opt/libnccl.so.2",
            "ncclAllReduce",
            has_caller,
        );
        let text = text_of(&p.trace);
        assert!(
            text.starts_with("Hazards   no hazards in what was seen"),
            "{text}"
        );
        assert!(text.contains("(--all shows them): 1 note [unrecorded-event]\n"));
        assert!(!text.contains("note[") && !text.contains("seen, 1 note"));
        assert!(
            report(&p.trace, "")
                .text(true)
                .contains("before it has been recorded")
        );
        assert_eq!(json_of(&p.trace)["findings"][0]["in_library"], true);
    }
}

#[test]
fn a_note_is_the_users_if_they_asked_for_the_call_or_their_program_is_merely_stripped() {
    for (module, function, has_caller) in [
        ("/opt/libtorch_cuda.so", "at::cuda::CUDAStream::wait", true),
        ("/opt/libcudart.so.13", "libcudart.so.13+0x4f00", true),
        ("/project/app", "app+0x1200", false),
    ] {
        let (mut p, wait) = wait_for_nothing();
        made_in(&mut p, wait, module, function, has_caller);
        assert!(!p.findings()[0].in_library, "{function}");
    }
}

#[test]
fn an_error_inside_a_library_is_never_folded() {
    let (mut p, a, b) = program();
    for op in [p.produce(a), p.consume(b)] {
        made_in(&mut p, op, "/opt/libcublas.so.13", "gemm", false);
    }
    assert!(text_of(&p.trace).contains("error[unordered-access]"));
}

#[test]
fn only_a_sync_that_the_user_wrote_is_redundant_whatever_its_line_says() {
    let notes = |package: Option<&str>, launch_line: u32| {
        let (mut p, a, _) = program();
        for _ in 0..2 {
            p.at_line(launch_line);
            p.produce(a);
            p.at_line(11).sync_stream(a);
            p.at_line(12).sync_stream(a);
        }
        written_in(&mut p.trace, "a.py", package.map(installed).as_deref());
        let file = p.trace.names.intern_ref("a.py");
        (p.trace.stacks).add_source_line(file, 12, "awaited = step()  # synchronize".into());
        p.findings().len()
    };
    assert_eq!(notes(None, 10), 1);
    assert_eq!(notes(None, 12), 0, "that line also launches work");
    assert_eq!(
        notes(Some("torch"), 10),
        0,
        "a library's function made the sync"
    );
}
