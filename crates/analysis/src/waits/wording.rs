//! What the report says of a stall.

use super::cause::Cause;
use super::hidden_sync::operator_around;
use super::ledger::Charge;
use streamscope_trace::units::bytes;
use streamscope_trace::{Memory, OpId, Outcome, StreamKind, Timing, Trace, Transfer, WorkKind};

/// `kernel produce`, `host function fill`, `upload of 4 MiB`.
pub fn describe(trace: &Trace, op: OpId) -> String {
    let work = trace.work(op);
    let name = trace.name(work.name);
    match &work.kind {
        WorkKind::Kernel(_) => format!("kernel {name}"),
        WorkKind::HostFunction if name.starts_with("host function") => name.into(),
        WorkKind::HostFunction => format!("host function {name}"),
        WorkKind::Copy(copy) => format!("{} of {}", copy.label(), bytes(copy.bytes)),
        WorkKind::Memset { bytes: count, .. } => format!("memset of {}", bytes(*count)),
        _ => name.into(),
    }
}

pub(super) fn waited_for(trace: &Trace, charge: &Charge) -> String {
    let Some(id) = charge.culprit else {
        return match charge.cause {
            Cause::ModuleLoading => "a module to load".into(),
            Cause::LaunchQueue => "room in the launch queue".into(),
            _ => "something that is not in the trace".into(),
        };
    };
    let (op, name) = (&trace.ops[id], describe(trace, id));
    let ran_ns = op.end_ns.min(charge.span.end) - op.start_ns.max(charge.span.start);
    if charge.submitted == Some(id) {
        format!("its own {name}")
    } else if op.timing != Timing::Untimed && ran_ns < charge.duration_ns() / 2 {
        format!("{name} and other work")
    } else {
        name
    }
}

/// Whose words a remedy uses.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Cuda,
    PyTorch,
    CuPy,
}

fn dialect(trace: &Trace, charge: &Charge) -> Dialect {
    if operator_around(trace, charge.call).is_some() {
        return Dialect::PyTorch;
    }
    if !trace.stacks.site(charge.stack).is_some_and(|s| s.is_python) {
        return Dialect::Cuda;
    }
    let mut files = (trace.stacks.frames(charge.stack)).filter_map(|f| f.file.or(f.module));
    match files.any(|file| trace.name(file).contains("/cupy")) {
        true => Dialect::CuPy,
        false => Dialect::PyTorch,
    }
}

/// Why it waited, and what to change.
pub(super) fn advice(trace: &Trace, cause: Cause, charge: &Charge) -> (String, String) {
    let dialect = dialect(trace, charge);
    let cause = match (cause, trace.calls[charge.call].outcome) {
        (Cause::ExplicitSync, Outcome::UNFINISHED) => Cause::UnfinishedCall,
        _ => cause,
    };
    let copy = charge.submitted.and_then(|op| match &trace.work(op).kind {
        WorkKind::Copy(copy) => Some(copy),
        _ => None,
    });
    let remedy = match cause {
        Cause::PageableCopy | Cause::SynchronousCopy => copy_remedy(copy, dialect),
        _ => remedy(cause, dialect),
    };
    let mut explanation = explanation(trace, cause, charge, copy);
    if let Some(operator) = operator_around(trace, charge.call) {
        explanation += &format!(" (in `{}`)", trace.name(operator));
    }
    (explanation, remedy.into())
}

fn explanation(trace: &Trace, cause: Cause, charge: &Charge, copy: Option<&Transfer>) -> String {
    let stream_of = |op: Option<OpId>| op.map(|op| trace.ops[op].stream);
    let label = |op| stream_of(op).map_or("another stream".into(), |s| trace.stream_label(s));
    let (own, other) = (label(charge.submitted), label(charge.culprit));
    let own_stream = stream_of(charge.submitted).map(|stream| &trace.streams[stream]);
    let is_on_legacy = own_stream.is_some_and(|stream| stream.kind == StreamKind::Legacy);
    match cause {
        Cause::PageableCopy => format!(
            "the {} is pageable memory, so the copy is not asynchronous",
            match copy.map(|copy| copy.source) {
                Some(Memory::Pageable) => "source",
                _ => "destination",
            }
        ),
        Cause::HostToHostCopy => "host-to-host copies are not asynchronous: the caller waits for \
             the stream's earlier work, then copies"
            .into(),
        Cause::SynchronousCopy if is_on_legacy && own != other => format!(
            "the copy is synchronous, and the legacy stream waits for every blocking stream, \
             {other} included"
        ),
        Cause::SynchronousCopy => {
            "the copy is synchronous: the call waits for the stream's earlier work, then copies"
                .into()
        }
        Cause::HostFunction => {
            format!("it was ready on {own}, but the host functions of all streams share one thread")
        }
        Cause::MemoryFree => {
            "freeing waits for all work on the device, even work that never touches that memory"
                .into()
        }
        Cause::LegacyStream if is_on_legacy => format!(
            "the call uses the legacy stream, which waits for every blocking stream, {other} \
             included"
        ),
        Cause::LegacyStream => format!(
            "the call uses the legacy stream, and every blocking stream waits for that, {own} \
             included"
        ),
        Cause::EventWait => format!("{own} had work ready, and waited for an event after {other}"),
        Cause::ExplicitSync => "the program asked to wait".into(),
        Cause::HiddenSync => "a library synchronises inside a call that does not say so".into(),
        Cause::LaunchQueue => {
            format!("the host is so far ahead of {own} that the driver's queue is full")
        }
        Cause::ModuleLoading if charge.culprit.is_some() => {
            "code is loaded at its first use, and loading may wait for all work of the context"
                .into()
        }
        Cause::ModuleLoading => "code is loaded at its first use".into(),
        Cause::UnfinishedCall => "the call had not returned when the trace ended".into(),
    }
}

fn copy_remedy(copy: Option<&Transfer>, dialect: Dialect) -> &'static str {
    let has = |memory| copy.is_some_and(|c| c.source == memory || c.destination == memory);
    let is_upload = copy.is_some_and(|copy| copy.source.is_host());
    match dialect {
        Dialect::PyTorch if is_upload => {
            "upload with `x.pin_memory().to(device, non_blocking=True)`, or use \
             `DataLoader(pin_memory=True)`"
        }
        Dialect::PyTorch => {
            "read later or less often, or download into a `pin_memory()` tensor with \
             `copy_(x, non_blocking=True)`"
        }
        Dialect::CuPy => {
            "use a host array from `cupyx.empty_pinned`, with `x.set(host)` or \
             `x.get(out=host, blocking=False)`"
        }
        Dialect::Cuda if !copy.is_some_and(|copy| copy.synchronous) => {
            "pin the host buffer: allocate it with cudaMallocHost, or call cudaHostRegister on it"
        }
        Dialect::Cuda if has(Memory::Pageable) => {
            "if the host has other work, pin the buffer (cudaMallocHost) and use cudaMemcpyAsync"
        }
        Dialect::Cuda => "if the host has other work, use cudaMemcpyAsync and synchronise later",
    }
}

fn remedy(cause: Cause, dialect: Dialect) -> &'static str {
    match (cause, dialect) {
        (Cause::HostToHostCopy, _) => {
            "call memcpy yourself, inside cudaLaunchHostFunc if it must keep its place in the stream"
        }
        (Cause::HostFunction, _) => {
            "keep host functions short, and hand long or blocking work to a thread of your own"
        }
        (Cause::MemoryFree, Dialect::PyTorch) => {
            "avoid `torch.cuda.empty_cache()` while work is pending; if the allocator freed by \
             itself, it is short of memory"
        }
        (Cause::MemoryFree, Dialect::CuPy) => "avoid `free_all_blocks()` while work is pending",
        (Cause::MemoryFree, Dialect::Cuda) => {
            "free later, reuse the buffer, or use cudaMallocAsync and cudaFreeAsync"
        }
        (Cause::LegacyStream, Dialect::Cuda) => {
            "give this call a stream, or create the others with cudaStreamNonBlocking; add an \
             event where the order matters"
        }
        (Cause::LegacyStream, Dialect::CuPy) => {
            "run this line inside `with stream:`, or create streams with `non_blocking=True`"
        }
        (Cause::LegacyStream, Dialect::PyTorch) => {
            "run this line inside `with torch.cuda.stream(side):`"
        }
        (Cause::EventWait, _) => {
            "if it waits for more than it needs, record the event right after the work that it needs"
        }
        (Cause::HiddenSync, Dialect::PyTorch) => {
            "upload with `pin_memory()` and `non_blocking=True`, and keep results on the device: \
             `.item()`, `.cpu()` and `x[mask]` wait"
        }
        (Cause::HiddenSync, _) => {
            "use the library's asynchronous form, or keep the result on the device"
        }
        (Cause::LaunchQueue, _) => {
            "launch fewer, larger kernels, or a graph; the GPU sets the pace, so this matters only \
             if the thread has other work"
        }
        (Cause::ModuleLoading, _) => {
            "warm up before the part that matters, or set CUDA_MODULE_LOADING=EAGER"
        }
        (Cause::UnfinishedCall, _) => {
            "if the program hung, find out why what it waited for never finished"
        }
        (Cause::ExplicitSync | Cause::PageableCopy | Cause::SynchronousCopy, _) => {
            "shorten that work or, if the host has something else to do, synchronise later"
        }
    }
}
