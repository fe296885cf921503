//! Joins the rows of a file into a trace that keeps the model's invariants.

use super::collect::{Correlation, Rows};
use super::event::Header;
use super::syncs;
use std::cmp::Reverse;
use std::num::NonZeroU64;
use streamscope_trace::*;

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

pub fn link(mut rows: Rows, header: Header, mended: u64) -> Trace {
    let (first_ns, timeless_events) = find_start(&mut rows, &header);
    let Rows {
        mut trace,
        places,
        calls,
        ops,
        syncs,
        sequences,
        flawed_events,
        ..
    } = rows;
    let correlations = add_calls(&mut trace, calls, places.thread_count());
    let ops = ops
        .into_iter()
        .map(|(op, id)| attach(&mut trace, op, correlations.call(id)));
    trace.ops = ops.collect();
    places.add_to(&mut trace, &header);
    super::slices::tie_to_forward(&mut trace, sequences);

    syncs::add_stated(&mut trace, &syncs, &correlations);
    drop(correlations);
    trace.ops.sort_by_key(|op| op.start_ns);
    trace.sort();
    syncs::add_unstated(&mut trace);

    let zero_ns = if header.ours.is_some() {
        first_ns.min(0)
    } else {
        first_ns
    };
    trace.shift(-zero_ns);
    trace.run.unix_ns = header.base_ns.saturating_add(zero_ns);
    trace.run.capabilities = Capabilities::IMPORTED;
    if let Some(ours) = header.ours {
        trace.run.command = ours.command;
        trace.losses.truncated = ours.truncated;
        trace.losses.dropped_records = ours.dropped_records;
    }
    if flawed_events > 0 {
        let text = format!(
            "events with no begin or no valid duration: {flawed_events}; their time is not counted"
        );
        trace.add_notice(NoticeKind::Limitation, text);
    }
    if timeless_events > 0 {
        let text = format!("calls and ranges with no time: {timeless_events}; they are left out");
        trace.add_notice(NoticeKind::Limitation, text);
    }
    if mended > 0 {
        let text = format!(
            "events that were not valid JSON: {mended}; their names are taken as they stand"
        );
        trace.add_notice(NoticeKind::Limitation, text);
    }
    if trace.ops.is_empty() {
        let text = "the file has no GPU work; PyTorch records it with `ProfilerActivity.CUDA`";
        trace.add_notice(NoticeKind::Limitation, text);
    }
    trace.finish()
}

/// Gives the first true time. Work without one becomes untimed, and other events without one are
/// dropped and counted.
fn find_start(rows: &mut Rows, header: &Header) -> (i64, usize) {
    let zero_is_no_time = rows.zero_is_no_time() && header.ours.is_none();
    let before = rows.calls.len() + rows.trace.slices.len();
    if zero_is_no_time {
        rows.calls.retain(|(call, _)| call.start_ns != 0);
        let mut slices = rows.trace.slices.iter();
        (rows.sequences).retain(|_| slices.next().is_some_and(|slice| slice.start_ns != 0));
        rows.trace.slices.retain(|slice| slice.start_ns != 0);
    }
    for (op, _) in rows.ops.iter_mut().filter(|(op, _)| op.start_ns == 0) {
        if zero_is_no_time || (op.end_ns == 0 && header.ours.is_none()) {
            op.timing = Timing::Untimed;
        }
    }
    let timed = rows
        .ops
        .iter()
        .filter(|(op, _)| op.timing != Timing::Untimed);
    let first_ns = (timed.map(|(op, _)| op.start_ns))
        .chain(rows.calls.iter().map(|(call, _)| call.start_ns))
        .chain(rows.trace.slices.iter().map(|slice| slice.start_ns))
        .min()
        .unwrap_or(0);
    for (op, _) in rows
        .ops
        .iter_mut()
        .filter(|(op, _)| op.timing == Timing::Untimed)
    {
        (op.start_ns, op.end_ns) = (first_ns, first_ns);
    }
    (
        first_ns,
        before - rows.calls.len() - rows.trace.slices.len(),
    )
}

fn add_calls(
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

fn attach(trace: &mut Trace, mut op: Op, call: Option<CallId>) -> Op {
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
