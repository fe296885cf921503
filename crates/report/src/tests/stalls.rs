//! What the reader of a stall is told.

use super::{MS, installed, written_in};
use crate::{StallWords, Words};
use streamscope_trace::StreamKind::NonBlocking;
use streamscope_trace::scenario::Scenario;
use streamscope_trace::{Memory, Trace};

fn largest(trace: &Trace) -> StallWords {
    let analysis = streamscope_analysis::analyse(trace);
    Words::new(trace, &analysis).stalls.remove(0)
}

fn pageable_upload() -> Trace {
    let mut s = Scenario::default();
    let (device, host) = (s.malloc(Memory::Device, 64), s.fresh_address(64));
    let stream = s.stream(NonBlocking);
    s.work_ns = 5 * MS;
    let upload = s.copy_async(stream, device, host, 64);
    s.block_until(s.trace.ops[upload].end_ns);
    s.finish()
}

#[test]
fn each_framework_is_advised_in_its_own_words() {
    for (file, package, expected) in [
        ("a.cu", None, "cudaMallocHost"),
        ("a.rs", None, "`alloc_pinned`"),
        ("a.py", Some("torch"), "pin_memory()"),
        ("a.py", Some("triton"), "pin_memory()"),
        ("a.py", Some("cupy"), "cupyx.empty_pinned"),
        ("a.py", Some("jax"), "jax.device_put"),
        ("a.py", Some("numba"), "a pinned host array"),
        ("a.py", None, "a pinned host array"),
    ] {
        let mut trace = pageable_upload();
        written_in(&mut trace, file, package.map(installed).as_deref());
        let words = largest(&trace);
        assert!(words.remedy.contains(expected), "{}", words.remedy);
        assert_eq!(words.waited_for, "its own upload of 64 bytes");
    }
}

#[test]
fn a_line_with_no_frame_of_its_framework_takes_the_only_one_in_the_trace() {
    let remedy = |packages: &[&str]| {
        let mut trace = pageable_upload();
        written_in(&mut trace, "a.py", None);
        for package in packages {
            trace.names.intern(installed(package).into());
        }
        largest(&trace).remedy
    };
    assert!(remedy(&["cupy"]).contains("cupyx.empty_pinned"));
    assert!(remedy(&["jax", "jaxlib"]).contains("jax.device_put"));
    assert!(remedy(&["torch", "triton"]).contains("pin_memory()"));
    assert!(remedy(&["torch", "cupy"]).contains("a pinned host array"));
}

#[test]
fn advice_on_a_hidden_sync_follows_from_what_it_waited_for() {
    let remedy = |direction: Option<bool>| {
        let mut s = Scenario::default();
        let (device, host) = (s.malloc(Memory::Device, 8), s.malloc(Memory::Pinned, 8));
        let (stream, event) = (s.stream(NonBlocking), s.event());
        s.work_ns = 60 * MS;
        s.kernel(stream, "step", &[]);
        s.work_ns = 1;
        s.at_line(9);
        match direction {
            Some(true) => s.copy_async(stream, device, host, 8),
            Some(false) => s.copy_async(stream, host, device, 8),
            None => s.record(stream, event),
        };
        match direction {
            Some(_) => s.at_line(9).sync_stream(stream),
            None => s.at_line(9).sync_event(event),
        };
        let mut trace = s.finish();
        written_in(&mut trace, "a.py", Some(&installed("torch")));
        largest(&trace).remedy
    };
    assert!(remedy(Some(true)).starts_with("upload with `x.pin_memory()"));
    assert!(remedy(Some(false)).starts_with("keep results on the device"));
    assert!(remedy(None).starts_with("the library itself chose to wait"));
}

fn sync_behind(kernel: &str) -> Trace {
    let mut s = Scenario::default();
    let (stream, event) = (s.stream(NonBlocking), s.event());
    s.work_ns = 60 * MS;
    s.kernel(stream, kernel, &[]);
    s.record(stream, event);
    s.sync_event(event);
    s.finish()
}

#[test]
fn a_library_that_waits_for_a_collective_waits_for_the_other_ranks() {
    let mut trace = sync_behind("ncclDevKernel_AllReduce_Sum_f32_RING_LL");
    assert!(largest(&trace).remedy.contains("synchronise later"));
    written_in(&mut trace, "a.py", Some(&installed("torch")));
    assert!(largest(&trace).remedy.contains("until the last rank joins"));
}

#[test]
fn a_wait_on_a_librarys_own_thread_is_not_put_down_to_the_program() {
    let mut trace = sync_behind("gemm_fusion_dot");
    let last = trace.calls.last_key().unwrap();
    let frame = streamscope_trace::Frame {
        module: Some(trace.names.intern(installed("jax_plugins").into())),
        is_user: false,
        ..*trace.stacks.site(trace.calls[last].stack).unwrap()
    };
    trace.calls[last].stack = Some(trace.stacks.push(None, frame));
    let words = largest(&trace);
    assert!(words.explanation.starts_with("a library synchronises"));
    assert!(words.remedy.contains("on a thread of its own"));
}
