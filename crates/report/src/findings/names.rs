//! How findings name operations, places and variables.

use crate::phrases;
use std::borrow::Cow;
use streamscope_analysis::Subject;
use streamscope_trace::HostEventKind::{Acquire, Alloc, CpuAccess, Free, LockWait, Release};
use streamscope_trace::units::shortened;
use streamscope_trace::{
    Allocation, AllocationId, Allocator, CallId, Frame, OpId, StackId, Trace, WorkKind,
};

/// As a sentence names it: `` `consume` ``, `the upload`.
pub fn op_phrase(trace: &Trace, op: OpId) -> String {
    let name = phrases::name(trace, trace.work(op).name);
    match trace.work(op).kind {
        WorkKind::Kernel(_) | WorkKind::Opaque | WorkKind::Graph => format!("`{name}`"),
        WorkKind::HostFunction => format!("host function `{name}`"),
        WorkKind::Alloc(_) => "the allocation".into(),
        WorkKind::Free(_) => "the free".into(),
        _ => format!("the {name}"),
    }
}

/// The name of the call that the program made.
pub fn call_name(trace: &Trace, call: CallId) -> Cow<'_, str> {
    shortened(of_subject(trace, Subject::Call(call)))
}

pub fn stream_of(trace: &Trace, op: OpId) -> String {
    phrases::stream(trace, trace.ops[op].stream)
}

/// Whole, however long it is.
pub fn of_subject(trace: &Trace, subject: Subject) -> &str {
    match subject {
        Subject::Op(op) => trace.name(trace.work(op).name),
        Subject::Call(call) => trace.name(trace.calls[trace.outermost(call)].name),
        Subject::HostEvent(index) => {
            let event = &trace.host_events[index];
            match (event.kind, event.call) {
                (CpuAccess { .. }, _) => "CPU access",
                (Release { by, .. } | Acquire { by, .. } | LockWait { by, .. }, _) => {
                    super::threads::noun(by)
                }
                (_, Some(call)) => of_subject(trace, Subject::Call(call)),
                (Alloc(_), None) => "allocation",
                (Free(_), None) => "free",
                (_, None) => "host",
            }
        }
    }
}

fn file_name<'t>(trace: &'t Trace, frame: &Frame) -> Option<&'t str> {
    let path = trace.name(frame.file.filter(|_| frame.line > 0)?);
    Some(streamscope_trace::names::file_name(path))
}

/// `pipeline.cu:22`.
pub fn file_and_line(trace: &Trace, stack: Option<StackId>) -> Option<String> {
    let site = trace.stacks.site(stack)?;
    Some(format!("{}:{}", file_name(trace, site)?, site.line))
}

/// `line 40` in the file of `home`, `other.cu:40` elsewhere.
pub fn place(trace: &Trace, stack: Option<StackId>, home: Option<StackId>) -> Option<String> {
    let site = trace
        .stacks
        .site(stack)
        .filter(|site| file_name(trace, site).is_some())?;
    if trace
        .stacks
        .site(home)
        .is_some_and(|home| home.file == site.file)
    {
        Some(format!("line {}", site.line))
    } else {
        file_and_line(trace, stack)
    }
}

/// `` at line 40`` with its leading space, or nothing.
pub fn at_place(trace: &Trace, stack: Option<StackId>, home: Option<StackId>) -> String {
    place(trace, stack, home).map_or_else(String::new, |place| format!(" at {place}"))
}

fn source_line(trace: &Trace, stack: Option<StackId>) -> Option<&str> {
    let site = trace.stacks.site(stack)?;
    trace.stacks.source_line(site.file?, site.line)
}

fn is_name(text: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || c == '_' || c == '.';
    text.starts_with(|c: char| c.is_alphabetic() || c == '_') && text.chars().all(is_part)
}

/// The variable in `cudaMalloc(&mid, …)` or `mid = torch.empty(…)`.
pub fn buffer_name(trace: &Trace, id: AllocationId) -> Option<Cow<'_, str>> {
    let site_of = |allocation: &Allocation| trace.stacks.site(allocation.allocated.stack);
    let allocation = &trace.allocations[id];
    let line = source_line(trace, allocation.allocated.stack);
    let next = trace.allocations.raw.get(id.index() + 1);
    let name = match allocation.allocator {
        Allocator::Variable(name) => return Some(phrases::name(trace, name)),
        // Of the blocks that one line allocates, all but the last are temporaries.
        Allocator::Framework(_) if next.and_then(site_of) == site_of(allocation) => return None,
        Allocator::Framework(_) => line?.split_once('=')?.0,
        _ if site_of(allocation)?.is_python || line?.matches('&').count() != 1 => return None,
        _ => {
            let (_, call) = line?.split_once("Malloc").or(line?.split_once("Alloc"))?;
            call.split_once(',')?.0.split_once('&')?.1
        }
    };
    is_name(name.trim()).then(|| shortened(name.trim()))
}

/// `` `ready` `` for `cudaStreamWaitEvent(b, ready)`, or else `the event`.
pub fn awaited_event(trace: &Trace, wait: OpId) -> String {
    let argument = source_line(trace, trace.ops[wait].stack).and_then(|line| {
        let (call, position) = match line.split_once("WaitEvent(") {
            Some((_, call)) => (call, 1),
            None => (line.split_once("wait_event(")?.1, 0),
        };
        call.split([',', ')']).nth(position).map(str::trim)
    });
    argument
        .filter(|name| is_name(name))
        .map_or("the event".into(), |name| format!("`{}`", shortened(name)))
}
