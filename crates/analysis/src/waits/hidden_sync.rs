//! Tells a sync that the user wrote from one inside a library's call.

use streamscope_trace::{CallId, NameId, Origin, StackId, Trace};

/// An operator makes a handful of others before it synchronises, not hundreds.
const MAX_RANGES_BACK: usize = 64;

/// The outermost PyTorch operator around a call of an imported trace, which has no stacks.
pub(super) fn operator_around(trace: &Trace, call: CallId) -> Option<NameId> {
    if trace.run.origin != Origin::Import {
        return None;
    }
    let (call, ranges) = (&trace.calls[call], &trace.ranges.raw);
    let started = ranges.partition_point(|range| range.start_ns <= call.start_ns);
    let recent = &ranges[started.saturating_sub(MAX_RANGES_BACK)..started];
    let around = recent
        .iter()
        .filter(|r| r.thread == call.thread && r.end_ns >= call.end_ns);
    around
        .map(|range| range.name)
        .find(|&name| trace.name(name).starts_with("aten::"))
}

/// `synchronize`, `cudaStreamSynchronize` or `sync`, but not `copy_async`.
fn speaks_of_sync(text: &str) -> bool {
    text.to_lowercase().replace("async", "").contains("sync")
}

/// Without evidence either way, a sync counts as the user's own.
pub(super) fn is_hidden(trace: &Trace, stack: Option<StackId>) -> bool {
    let Some(site) = trace.stacks.site(stack) else {
        return false;
    };
    let source = (site.file).and_then(|file| trace.stacks.source_line(file, site.line));
    let comment = if site.is_python { "#" } else { "//" };
    if source.is_some_and(|line| line.split(comment).next().is_some_and(speaks_of_sync)) {
        return false;
    }
    let callee = trace.stacks.frames(stack).take_while(|f| !f.is_user).last();
    if callee.is_some_and(|callee| speaks_of_sync(trace.name(callee.function))) {
        return false;
    }
    if site.is_python {
        return source.is_some() || callee.is_some_and(|callee| callee.is_python);
    }
    // A stripped or static CUDA runtime has frames of any name, so only a library with sources,
    // such as Thrust, or in a file of its own counts.
    callee.is_some_and(|callee| {
        let is_cuda = callee
            .module
            .is_none_or(|m| trace.name(m).contains("libcuda"));
        !is_cuda && (callee.file.is_some() || callee.module != site.module)
    })
}
