//! Nests calls, and joins them to their work by correlation ids.

use std::cmp::Reverse;
use std::num::NonZeroU64;
use streamscope_trace::*;

/// What joins a call to its work. The profiler writes 0 for none.
pub type Correlation = Option<NonZeroU64>;

/// Finds a call by its correlation id.
pub struct Correlations(Vec<(NonZeroU64, CallId)>);

impl Correlations {
    /// The innermost one, where a driver call shares the id of the runtime call around it.
    pub fn call(&self, correlation: Correlation) -> Option<CallId> {
        let wanted = correlation?;
        let after = self.0.partition_point(|&(id, _)| id <= wanted);
        self.0[..after]
            .last()
            .filter(|&&(id, _)| id == wanted)
            .map(|&(_, call)| call)
    }
}

pub fn add_calls(
    trace: &mut Trace,
    mut calls: Vec<(Call, Correlation)>,
    threads: usize,
) -> Correlations {
    // Ids count up, which orders the calls that start within one tick of a coarse clock.
    calls.sort_by_key(|(call, id)| {
        let id = id.unwrap_or(NonZeroU64::MAX);
        (
            call.start_ns,
            id,
            Reverse(call.end_ns),
            call.api == Api::Driver,
        )
    });
    let mut open = vec![Vec::<(Call, Correlation)>::new(); threads];
    let mut correlations = Vec::with_capacity(calls.len());
    let nested = calls
        .into_iter()
        .enumerate()
        .map(|(index, (mut call, id))| {
            let around = &mut open[call.thread.index()];
            while around.pop_if(|outer| !encloses(outer, &call, id)).is_some() {}
            if let Some((outer, _)) = around.last() {
                call.depth = outer.depth.saturating_add(1);
                call.stack = outer.stack;
            }
            around.push((call, id));
            correlations.extend(id.map(|id| (id, CallId::from(index))));
            call
        });
    trace.calls = nested.collect();
    correlations.sort_unstable();
    Correlations(correlations)
}

/// On a clock of whole microseconds, a short call seems to lie at the edge of its neighbour. So
/// a call with an id of its own is nested only when it is clear of both edges.
fn encloses((outer, outer_id): &(Call, Correlation), call: &Call, id: Correlation) -> bool {
    if id.is_none() || id == *outer_id {
        call.end_ns <= outer.end_ns
    } else {
        outer.start_ns < call.start_ns && call.end_ns < outer.end_ns
    }
}

pub fn attach(trace: &mut Trace, mut op: Op, call: Option<CallId>) -> Op {
    let Some(call) = call else { return op };
    (op.call, op.stack) = (Some(call), trace.calls[call].stack);
    if op.timing == Timing::Untimed {
        (op.start_ns, op.end_ns) = (trace.calls[call].start_ns, trace.calls[call].end_ns);
    }
    if let Work {
        name,
        kind: WorkKind::Copy(transfer),
    } = &trace.works[op.work]
    {
        let class = trace.class_of(&trace.calls[call]);
        if class.kind == CallKind::Copy && !class.is_async {
            let kind = WorkKind::Copy(Transfer {
                synchronous: true,
                ..transfer.clone()
            });
            op.work = trace.works.intern(Work { name: *name, kind });
        }
    }
    op
}
