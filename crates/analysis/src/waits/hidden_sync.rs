//! Tells a sync that the user wrote from one inside a library's call.

use crate::authorship::{Author, SYNCING, author};
use streamscope_trace::{CallId, NameId, OpId, Trace, WorkKind};

/// How many slices of other threads are passed, and how many of its own around a call.
const MAX_SLICES_BACK: usize = 64;
/// How many calls of other threads, or nested in its own, may lie between two of one thread.
const MAX_CALLS_BACK: usize = 64;

/// The outermost PyTorch operator around a call of an imported trace, which has no stacks.
pub(super) fn operator_around(trace: &Trace, call: CallId) -> Option<NameId> {
    let (call, slices) = (&trace.calls[call], &trace.slices);
    if trace
        .capabilities(trace.threads[call.thread].process)
        .stacks
    {
        return None;
    }
    let started = slices
        .raw
        .partition_point(|slice| slice.start_ns <= call.start_ns);
    let mut recent = slices.raw[..started].iter().rev().take(MAX_SLICES_BACK);
    let latest = recent.find(|slice| slice.thread == call.thread);
    let outwards = std::iter::successors(latest, |slice| slice.parent.map(|id| &slices[id]));
    let around = outwards
        .take(MAX_SLICES_BACK)
        .filter(|slice| slice.end_ns >= call.end_ns);
    let names = around.map(|slice| slice.name);
    names
        .filter(|&name| trace.name(name).starts_with("aten::"))
        .last()
}

/// The copy that the same line or operator made in the call before `sync`. That is how `x.item()`
/// and `x.get()` work.
pub(super) fn copy_before(trace: &Trace, sync: CallId) -> Option<OpId> {
    let own = &trace.calls[sync];
    let mut earlier = (0..sync.index())
        .rev()
        .take(MAX_CALLS_BACK)
        .map(CallId::from);
    let is_own = |id: &CallId| trace.calls[*id].thread == own.thread;
    let previous = earlier.find(|id| is_own(id) && trace.calls[*id].depth == 0)?;
    let is_same_place = trace.calls[previous].stack == own.stack
        && operator_around(trace, previous) == operator_around(trace, sync);
    let first = trace.ops.partition_point(|op| op.call < Some(previous));
    let between = trace.ops[first..]
        .iter()
        .take_while(|op| op.call < Some(sync));
    let mut ops = (first.index()..).map(OpId::from).zip(between);
    let (id, _) = ops.find(|(_, op)| op.call.as_ref().is_some_and(is_own))?;
    (is_same_place && matches!(trace.work(id).kind, WorkKind::Copy(_))).then_some(id)
}

/// Without evidence either way, a sync counts as the user's own.
pub(super) fn is_hidden(trace: &Trace, sync: CallId) -> bool {
    let stack = trace.calls[sync].stack;
    match author(trace, stack, SYNCING) {
        Author::User => false,
        Author::Library | Author::LibraryThread => true,
        Author::Unknown => trace.stacks.site(stack).is_some() && copy_before(trace, sync).is_some(),
    }
}
