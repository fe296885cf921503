//! What kept the later side from overtaking, as the trace of the attempt shows it.

use super::points::find;
use streamscope_format::schedule::{HOLD, Trial};
use streamscope_trace::{CallKind, StackId, Trace};

/// A line of the user's in another run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spot {
    pub file: String,
    pub line: u32,
}

/// Why a hazard did not happen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    /// The run did not make the earlier call.
    NotReached,
    /// The earlier side could not be held, or the later one was there before it.
    NotHeld,
    /// The run did not make the later call.
    NeverCame,
    /// The later side came past, but the program had given it other memory.
    OtherMemory,
    /// The earlier side cannot finish before the later one comes, so that is the intended order.
    Reversed,
    /// The two are members of one call, which cannot be held apart.
    OneCall,
    /// The later side was submitted, and did not finish while the earlier was held.
    Device,
    /// Its thread was in this call until the hold ended.
    Call { name: String, at: Option<Spot> },
    /// Its thread was outside CUDA until then: on a lock, in a join, or polling.
    Host { at: Option<Spot> },
}

fn spot(trace: &Trace, stack: Option<StackId>) -> Option<Spot> {
    let site = trace.stacks.site(stack).filter(|site| site.line > 0)?;
    let file = trace.name(site.file?).into();
    Some(Spot {
        file,
        line: site.line,
    })
}

/// `trace` is of a run in which this trial alone held something.
pub fn find_in(trace: &Trace, trial: &Trial) -> Obstacle {
    let Some(held) = find(trace, &trial.earlier) else {
        return Obstacle::NotReached;
    };
    let Some(hold) = trace
        .slices
        .iter()
        .find(|slice| trace.name(slice.name) == HOLD)
    else {
        return Obstacle::NotHeld;
    };
    let later = match trial.later.as_ref().map(|point| find(trace, point)) {
        Some(None) => return Obstacle::NeverCame,
        Some(Some(call)) if trace.calls[call].end_ns < hold.end_ns => return Obstacle::Device,
        Some(Some(call)) => call,
        None => held,
    };
    let thread = trace.calls[later].thread;
    // A thread that polls is in some call at the end too, but not for long.
    let since_ns = hold.end_ns - (hold.end_ns - hold.start_ns) / 10;
    let mut calls = trace
        .calls
        .iter()
        .filter(|call| call.thread == thread && call.depth == 0);
    let last = calls.rfind(|call| call.start_ns < hold.end_ns && call.end_ns > since_ns);
    let kind = |call| trace.class_of(call).kind;
    if let Some(call) =
        last.filter(|&call| call.start_ns < since_ns || kind(call) == CallKind::Poll)
    {
        return Obstacle::Call {
            name: trace.name(call.name).into(),
            at: spot(trace, call.stack),
        };
    }
    let mut samples = trace
        .samples
        .iter()
        .filter(|sample| sample.time_ns < hold.end_ns);
    let sample = samples.rfind(|sample| sample.thread == thread);
    Obstacle::Host {
        at: sample.and_then(|sample| spot(trace, sample.stack)),
    }
}
