//! The words of PyTorch's profiler, and the few that we add, for writing and for reading.

use streamscope_trace::{CallId, Memory, SliceKind, StreamKind, Transfer};

pub mod category {
    pub const RUNTIME: &str = "cuda_runtime";
    pub const DRIVER: &str = "cuda_driver";
    pub const KERNEL: &str = "kernel";
    pub const COPY: &str = "gpu_memcpy";
    pub const MEMSET: &str = "gpu_memset";
    pub const SYNC: &str = "cuda_sync";
    pub const ANNOTATION: &str = "user_annotation";
    pub const OPERATOR: &str = "cpu_op";
    pub const FUNCTION: &str = "python_function";
    pub const LAUNCH_FLOW: &str = "ac2g";

    pub const COLLECTION: &str = "garbage_collection";
    pub const COMPILATION: &str = "compilation";
    pub const HOST_FUNCTION: &str = "host_function";
    pub const OTHER_WORK: &str = "stream_work";
    pub const WAIT_FLOW: &str = "event_wait";
    pub const FINDING: &str = "streamscope_finding";
    pub const SAMPLE: &str = "streamscope_sample";
    pub const STALL: &str = "streamscope_stall";
}

/// A module's call is a Python function whose name begins so.
pub const MODULE_PREFIX: &str = "nn.Module: ";
/// The argument that a backward operator shares with its forward one.
pub const SEQUENCE_NUMBER: &str = "Sequence number";
/// The argument that is 0 for a forward operator only.
pub const FORWARD_THREAD: &str = "Fwd thread id";

pub mod sync {
    pub const STREAM: &str = "Stream Sync";
    pub const EVENT: &str = "Event Sync";
    pub const CONTEXT: &str = "Context Sync";
    pub const STREAM_WAIT: &str = "Stream Wait Event";
}

/// From 1, since readers take 0 for none.
pub fn correlation(call: CallId) -> i64 {
    call.index() as i64 + 1
}

pub fn memory_name(memory: Memory) -> &'static str {
    match memory {
        Memory::Device => "Device",
        Memory::Pinned => "Pinned",
        Memory::Pageable => "Pageable",
        Memory::Managed => "Managed",
        Memory::Array => "Array",
    }
}

/// Also takes `Device Static` and `Managed Static`.
fn memory_named(name: &str) -> Option<Memory> {
    use Memory::*;
    [Device, Pinned, Pageable, Managed, Array]
        .into_iter()
        .find(|&memory| name.starts_with(memory_name(memory)))
}

/// `Memcpy HtoD (Pageable -> Device)`.
pub fn copy_name(transfer: &Transfer) -> String {
    let letter = |memory: Memory| match memory {
        _ if transfer.peers.is_some() => 'P',
        Memory::Pinned | Memory::Pageable => 'H',
        Memory::Device | Memory::Managed => 'D',
        Memory::Array => 'A',
    };
    let (from, to) = (transfer.source, transfer.destination);
    let (source, destination) = (memory_name(from), memory_name(to));
    format!(
        "Memcpy {}to{} ({source} -> {destination})",
        letter(from),
        letter(to)
    )
}

/// Source and destination. Host memory of no stated kind counts as pinned, which blames nobody.
pub fn copy_ends(name: &str) -> [Memory; 2] {
    let stated = parenthesised(name).split_once(" -> ").unwrap_or_default();
    let end = |stated, host_mark| {
        let by_direction = if name.contains(host_mark) {
            Memory::Pinned
        } else {
            Memory::Device
        };
        memory_named(stated).unwrap_or(by_direction)
    };
    [end(stated.0, "Hto"), end(stated.1, "toH")]
}

/// `Memset (Device)`.
pub fn memset_name(memory: Memory) -> String {
    format!("Memset ({})", memory_name(memory))
}

pub fn memset_target(name: &str) -> Memory {
    memory_named(parenthesised(name)).unwrap_or(Memory::Device)
}

pub fn parenthesised(name: &str) -> &str {
    let inside = name
        .split_once('(')
        .and_then(|(_, rest)| rest.strip_suffix(')'));
    inside.unwrap_or_default()
}

pub fn slice_kind_name(kind: SliceKind) -> &'static str {
    match kind {
        SliceKind::Range => "range",
        SliceKind::Operator => "operator",
        SliceKind::Function => "function",
        SliceKind::Module => "module",
        SliceKind::GarbageCollection => "garbage-collection",
        SliceKind::DataLoading => "data-loading",
        SliceKind::OptimizerStep => "optimizer-step",
        SliceKind::Compilation => "compilation",
        SliceKind::Other => "other",
    }
}

pub fn stream_kind_name(kind: StreamKind) -> &'static str {
    match kind {
        StreamKind::Legacy => "legacy",
        StreamKind::PerThread => "per-thread",
        StreamKind::Blocking => "blocking",
        StreamKind::NonBlocking => "non-blocking",
    }
}

pub fn stream_kind_named(name: &str) -> Option<StreamKind> {
    use StreamKind::*;
    [Legacy, PerThread, Blocking, NonBlocking]
        .into_iter()
        .find(|&kind| stream_kind_name(kind) == name)
}
