//! Calls whose meaning is easy to get wrong, each against what `cuda.h` says of it.

mod arrays;
mod memory;
mod order;

use crate::guest::{Guest, TRACE};
use cupti_sys::*;
use std::ffi::c_void;
use std::mem::zeroed;
use streamscope_mock::{cu, make, script};
use streamscope_trace::{Memory, Trace, WorkKind, load};

const BYTES: usize = 4096;
/// `produce(int*)` and `consume(int const*)`.
const KERNELS: [&str; 2] = ["_Z7producePi", "_Z7consumePKi"];
/// Under `record`, a kernel's accesses are inferred.
const INFERRED_RACE: &str = "warning race";

fn is_bug() -> bool {
    std::env::args().any(|argument| argument == "bug")
}

fn blank<T>() -> T {
    // SAFETY: it is used for CUDA's descriptors, which may be all zeroes.
    unsafe { zeroed() }
}

fn new_stream() -> u64 {
    make!("cuStreamCreate", CU_STREAM_NON_BLOCKING)
}

fn kernels() -> [u64; 2] {
    KERNELS.map(|name| script::kernel(name, &[8], None))
}

fn fill(address: u64, stream: u64) {
    cu!("cuMemsetD8Async", address, 1, BYTES, stream);
}

fn recorded(guest: &Guest) -> Trace {
    guest.run("record", "", 0);
    load::load(&std::fs::read(guest.path(TRACE)).unwrap()).unwrap()
}

/// Notes count too.
fn messages(guest: &Guest) -> Vec<String> {
    let report = guest.json("report");
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|finding| finding["message"].as_str().unwrap().into())
        .collect()
}

#[track_caller]
fn tells_bug_from_fix(guest: &Guest, expected: &str) {
    guest.run("record", "bug", 0);
    assert_eq!(guest.hazards(), [expected]);
    guest.run("record", "fixed", 0);
    assert_eq!(messages(guest), [""; 0]);
}

#[test]
fn a_query_is_recorded_if_it_fails_and_only_once() {
    let guest = Guest::script(|| {
        for names in [
            "cudaSetDevice",
            "cudaFuncSetAttribute/cuFuncSetAttribute",
            "cuMemGetInfo_v2",
        ] {
            cu!(names);
            script::fail_next(CUDA_ERROR_INVALID_VALUE);
            script::call(names, &[]);
        }
        script::fail_next(CUDA_ERROR_NOT_FOUND);
        script::call("cuGetProcAddress_v2", &[]);
    });
    for verb in ["record", "check"] {
        guest.run(verb, "", 0);
        let trace = load::load(&std::fs::read(guest.path(TRACE)).unwrap()).unwrap();
        let calls: Vec<_> = trace
            .calls
            .iter()
            .skip(1)
            .map(|call| (trace.name(call.name), call.outcome.0))
            .collect();
        assert_eq!(
            calls,
            [
                ("cudaSetDevice", 1),
                ("cudaFuncSetAttribute", 1),
                ("cuMemGetInfo_v2", 1)
            ]
        );
        assert!(messages(&guest)[0].contains("`cudaSetDevice` failed"));
    }
}

#[test]
fn a_call_from_a_later_release_is_named_under_coverage() {
    const NAMES: [&str; 3] = ["cuGraphRunNow", "cuMemGetScratch", "cuGraphAddFancyNode"];
    let guest = Guest::script(|| NAMES.into_iter().for_each(|name| cu!(name)));
    guest.run("record", "", 0);
    let coverage = guest.json("report")["coverage"].to_string();
    assert!(
        NAMES.iter().all(|name| coverage.contains(name)),
        "{coverage}"
    );
}

#[test]
fn two_processes_on_one_device_share_its_identity() {
    let guest = Guest::script(|| _ = new_stream());
    guest.run("record", "", 0);
    let first = std::fs::read(guest.path(TRACE)).unwrap();
    guest.run("record", "", 0);
    let second = std::fs::read(guest.path(TRACE)).unwrap();
    let files = [&first, &second].map(|bytes| load::TraceFile::parse(bytes).unwrap());
    let trace = load::load_all(&files, &|_| ()).unwrap();
    assert_eq!((trace.devices.len(), trace.gpus.len()), (2, 1));
}
