//! A profile of one process on two GPUs.

use crate::import;
use streamscope_analysis::waits::Cause;
use streamscope_analysis::{Subject, analyse};
use streamscope_trace::{OpId, WorkKind};

/// A kernel on GPU 0, and behind an event a copy to GPU 1 and a kernel there.
const PROFILE: &str = r#"{"traceEvents": [
{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 40, "tid": 40, "ts": 100, "dur": 5, "args": {"correlation": 1}},
{"ph": "X", "cat": "kernel", "name": "produce", "pid": 0, "tid": 7, "ts": 110, "dur": 5000, "args": {"device": 0, "context": 1, "stream": 7, "correlation": 1}},
{"ph": "X", "cat": "cuda_runtime", "name": "cudaEventRecord", "pid": 40, "tid": 40, "ts": 110, "dur": 2, "args": {"correlation": 2}},
{"ph": "X", "cat": "cuda_runtime", "name": "cudaStreamWaitEvent", "pid": 40, "tid": 40, "ts": 115, "dur": 2, "args": {"correlation": 3}},
{"ph": "X", "cat": "cuda_sync", "name": "Stream Wait Event", "pid": 1, "tid": 17, "ts": 115, "dur": 1, "args": {"wait_on_stream": 7, "wait_on_cuda_event_record_corr_id": 2, "device": 1, "context": 2, "stream": 17, "correlation": 3}},
{"ph": "X", "cat": "cuda_runtime", "name": "cudaMemcpyPeerAsync", "pid": 40, "tid": 40, "ts": 120, "dur": 5, "args": {"correlation": 4}},
{"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy PtoP (Device -> Device)", "pid": 1, "tid": 17, "ts": 5112, "dur": 100, "args": {"fromDevice": 0, "inDevice": 1, "toDevice": 1, "fromContext": 1, "inContext": 2, "toContext": 2, "stream": 17, "correlation": 4, "bytes": 4096}},
{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 40, "tid": 40, "ts": 130, "dur": 5, "args": {"correlation": 5}},
{"ph": "X", "cat": "kernel", "name": "consume", "pid": 1, "tid": 17, "ts": 5214, "dur": 300, "args": {"device": 1, "context": 2, "stream": 17, "correlation": 5}}
]}"#;

#[test]
fn a_peer_copy_names_its_devices_and_a_wait_leads_from_one_to_the_other() {
    let trace = import(PROFILE);
    let peers = trace.ops.keys().find_map(|op| match &trace.work(op).kind {
        WorkKind::Copy(copy) => copy.peers,
        _ => None,
    });
    let ordinals = peers
        .unwrap()
        .map(|context| trace.devices[trace.contexts[context].device].ordinal);
    assert_eq!((ordinals, trace.contexts.len()), ([0, 1], 2));

    let waits = analyse(&trace).waits;
    assert_eq!(waits.stalls[0].cause, Cause::EventWait);
    let producer = Subject::Op(OpId::from(0));
    assert!(
        waits
            .critical_path
            .steps
            .iter()
            .any(|step| step.subject == producer)
    );
}
