//! What is said of a stall.

use crate::dialect::Dialect::{self, Cpp, CuPy, Jax, PyTorch, Python, Rust, Triton};
use crate::dialect::Dialects;
use crate::phrases::{describe, name, stream};
use streamscope_analysis::Author;
use streamscope_analysis::waits::{Awaited, Cause, Stall};
use streamscope_trace::units::duration;
use streamscope_trace::{Memory, OpId, Outcome, StreamKind, Trace, Transfer, WorkKind};

const SHORTEN_OR_CALL_LESS: &str =
    "the library itself chose to wait: shorten that work, or make this call less often";

/// The sentences about one stall.
#[derive(Debug, Clone)]
pub struct StallWords {
    /// The name of the call that is charged.
    pub call: String,
    /// `host function fill`.
    pub waited_for: String,
    /// Who waited, how long, and for what.
    pub title: String,
    pub explanation: String,
    pub remedy: &'static str,
}

/// A stall with its sentences.
pub type Worded<'a> = (&'a Stall, &'a StallWords);

pub fn word(trace: &Trace, dialects: &Dialects, stall: &Stall) -> StallWords {
    let dialect = dialects.at(stall.stack, None);
    let cause = match (stall.cause, trace.calls[stall.call].outcome) {
        (Cause::ExplicitSync, Outcome::UNFINISHED) => Cause::UnfinishedCall,
        (cause, _) => cause,
    };
    let copy = stall.copy.and_then(|op| match &trace.work(op).kind {
        WorkKind::Copy(copy) => Some(copy),
        _ => None,
    });
    let mut explanation = explanation(trace, cause, stall, copy);
    if let Some(operator) = stall.operator {
        explanation += &format!(" (in `{}`)", name(trace, operator));
    }
    let call = name(trace, trace.calls[stall.call].name).into_owned();
    let waited_for = waited_for(trace, stall.waited_for);
    let verb = match stall.blocks_host() {
        true => "blocked the host",
        false => "held up a stream",
    };
    let lost = duration(stall.lost_ns);
    StallWords {
        title: format!("`{call}` {verb} for {lost}, waiting for {waited_for}"),
        call,
        waited_for,
        explanation,
        remedy: library_remedy(trace, stall, cause).unwrap_or(remedy(cause, copy, dialect)),
    }
}

fn waited_for(trace: &Trace, awaited: Awaited) -> String {
    match awaited {
        Awaited::Work(op) => describe(trace, op),
        Awaited::WorkAndMore(op) => format!("{} and other work", describe(trace, op)),
        Awaited::OwnWork(op) => format!("its own {}", describe(trace, op)),
        Awaited::Module => "a module to load".into(),
        Awaited::QueueRoom => "room in the launch queue".into(),
        Awaited::Unseen => "something that is not in the trace".into(),
    }
}

fn explanation(trace: &Trace, cause: Cause, stall: &Stall, copy: Option<&Transfer>) -> String {
    let stream_of = |op: Option<OpId>| op.map(|op| trace.ops[op].stream);
    let label = |op| stream_of(op).map_or("another stream".into(), |s| stream(trace, s));
    let (own, other) = (label(stall.submitted), label(stall.culprit()));
    let own_stream = stream_of(stall.submitted).map(|stream| &trace.streams[stream]);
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
        Cause::EventWait if stall.culprit().is_none() => {
            format!("{own} had work ready, and waited for an event that another process records")
        }
        Cause::ValueWait if stall.culprit().is_none() => format!(
            "{own} had work ready, and waited for a value that a kernel, the CPU or another \
             process sets"
        ),
        Cause::ValueWait => format!("{own} had work ready, and waited for a value from {other}"),
        Cause::EventWait => format!("{own} had work ready, and waited for an event after {other}"),
        Cause::ExplicitSync => "the program asked to wait".into(),
        Cause::HiddenSync => "a library synchronises inside a call that does not say so".into(),
        Cause::LaunchQueue => {
            format!("the host is so far ahead of {own} that the driver's queue is full")
        }
        Cause::ModuleLoading if stall.culprit().is_some() => {
            "code is loaded at its first use, and loading may wait for all work of the context"
                .into()
        }
        Cause::ModuleLoading => "code is loaded at its first use".into(),
        Cause::UnfinishedCall => "the call had not returned when the trace ended".into(),
    }
}

/// For a call that the user cannot rewrite, since a library made it for reasons of its own.
fn library_remedy(trace: &Trace, stall: &Stall, cause: Cause) -> Option<&'static str> {
    let culprit = stall.culprit().map(|op| trace.name(trace.work(op).name));
    let is_collective = culprit.is_some_and(|name| name.starts_with("nccl"));
    match (stall.author(trace), cause) {
        (_, Cause::ModuleLoading | Cause::UnfinishedCall) => None,
        (Author::LibraryThread, _) => Some(
            "a library does this on a thread of its own, often while it compiles or tunes: warm up \
             before the part that matters",
        ),
        (Author::Library, _) if is_collective => Some(
            "the library waits for a collective, which lasts until the last rank joins it: even \
             out the ranks' work, or communicate less",
        ),
        (Author::Library, Cause::EventWait) => Some(SHORTEN_OR_CALL_LESS),
        _ => None,
    }
}

fn copy_remedy(copy: Option<&Transfer>, dialect: Dialect) -> &'static str {
    let is_pageable = copy.is_some_and(|c| [c.source, c.destination].contains(&Memory::Pageable));
    let is_upload = copy.is_some_and(|copy| copy.source.is_host());
    let is_async = !copy.is_some_and(|copy| copy.synchronous);
    match dialect {
        PyTorch | Triton if is_upload => {
            "upload with `x.pin_memory().to(device, non_blocking=True)`, or use \
             `DataLoader(pin_memory=True)`"
        }
        PyTorch | Triton => {
            "read later or less often, or download into a `pin_memory()` tensor with \
             `copy_(x, non_blocking=True)`"
        }
        CuPy => {
            "use a host array from `cupyx.empty_pinned`, with `x.set(host)` or \
             `x.get(out=host, blocking=False)`"
        }
        Jax if is_upload => {
            "call `jax.device_put` a step ahead, or keep the data on the device between steps"
        }
        Jax => "read later or less often, or call `x.copy_to_host_async()` well before the read",
        Python => "copy less often, or asynchronously with a pinned host array",
        Cpp if is_async => {
            "pin the host buffer: allocate it with cudaMallocHost, or call cudaHostRegister on it"
        }
        Cpp if is_pageable => {
            "if the host has other work, pin the buffer (cudaMallocHost) and use cudaMemcpyAsync"
        }
        Cpp => "if the host has other work, use cudaMemcpyAsync and synchronise later",
        Rust if is_async => "pin the host buffer: allocate it with `alloc_pinned` (cuMemHostAlloc)",
        Rust if is_pageable => {
            "if the host has other work, pin the buffer (`alloc_pinned`) and copy on a stream"
        }
        Rust => "if the host has other work, copy on a stream and synchronise later",
    }
}

/// A library waits for a copy that it made, or for a reason that the trace does not show.
fn hidden_sync_remedy(copy: Option<&Transfer>, dialect: Dialect) -> &'static str {
    match (copy.map(|copy| copy.source.is_host()), dialect) {
        (Some(false), PyTorch | Triton) => {
            "keep results on the device, and read them less often: `.item()`, `.cpu()` and \
             `x[mask]` wait"
        }
        (Some(_), PyTorch | Triton | CuPy | Jax | Python) => copy_remedy(copy, dialect),
        (None, PyTorch | Triton | CuPy | Jax | Python) => SHORTEN_OR_CALL_LESS,
        (_, Cpp | Rust) => "use the library's asynchronous form, or keep the result on the device",
    }
}

fn remedy(cause: Cause, copy: Option<&Transfer>, dialect: Dialect) -> &'static str {
    match (cause, dialect) {
        (Cause::PageableCopy | Cause::SynchronousCopy, _) => copy_remedy(copy, dialect),
        (Cause::HiddenSync, _) => hidden_sync_remedy(copy, dialect),
        (Cause::HostToHostCopy, Cpp) => {
            "call memcpy yourself, inside cudaLaunchHostFunc if it must keep its place in the stream"
        }
        (Cause::HostToHostCopy, _) => {
            "copy on the CPU yourself, inside a host function if it must keep its place in the stream"
        }
        (Cause::HostFunction, _) => {
            "keep host functions short, and hand long or blocking work to a thread of your own"
        }
        (Cause::MemoryFree, PyTorch | Triton) => {
            "avoid `torch.cuda.empty_cache()` while work is pending; if the allocator freed by \
             itself, it is short of memory"
        }
        (Cause::MemoryFree, CuPy) => "avoid `free_all_blocks()` while work is pending",
        (Cause::MemoryFree, Jax) => {
            "let XLA keep its memory: leave XLA_PYTHON_CLIENT_ALLOCATOR at its default"
        }
        (Cause::MemoryFree, Cpp) => {
            "free later, reuse the buffer, or use cudaMallocAsync and cudaFreeAsync"
        }
        (Cause::MemoryFree, Rust | Python) => {
            "drop the buffer later, reuse it, or take it from a stream-ordered pool"
        }
        (Cause::LegacyStream, Cpp) => {
            "give this call a stream, or create the others with cudaStreamNonBlocking; add an \
             event where the order matters"
        }
        (Cause::LegacyStream, CuPy) => {
            "run this line inside `with stream:`, or create streams with `non_blocking=True`"
        }
        (Cause::LegacyStream, PyTorch | Triton) => {
            "run this line inside `with torch.cuda.stream(side):`"
        }
        (Cause::LegacyStream, Rust | Jax | Python) => {
            "give this call a stream, or make the others non-blocking; add an event where the \
             order matters"
        }
        (Cause::ValueWait, _) => {
            "if it waits for more than it needs, set the value right after the work that it needs"
        }
        (Cause::EventWait, _) => {
            "if it waits for more than it needs, record the event right after the work that it needs"
        }
        (Cause::LaunchQueue, _) => {
            "launch fewer, larger kernels, or a graph; the GPU sets the pace, so this matters only \
             if the thread has other work"
        }
        (Cause::ModuleLoading, Jax | Triton) => {
            "warm up before the part that matters, with each shape that it will use"
        }
        (Cause::ModuleLoading, _) => {
            "warm up before the part that matters, or set CUDA_MODULE_LOADING=EAGER"
        }
        (Cause::UnfinishedCall, _) => {
            "if the program hung, find out why what it waited for never finished"
        }
        (Cause::ExplicitSync, _) => {
            "shorten that work or, if the host has something else to do, synchronise later"
        }
    }
}
