//! Joins the rows of a file into a trace that keeps the model's invariants.

use super::collect::Rows;
use super::event::Header;
use super::syncs;
use crate::imported::{add_calls, add_needs, add_unstated_syncs, attach, tie_to_forward};
use streamscope_trace::*;

pub fn link(mut rows: Rows, header: Header, mended: u64) -> Trace {
    let (first_ns, timeless_events) = find_start(&mut rows, &header);
    let Rows {
        mut trace,
        places,
        calls,
        ops,
        syncs,
        needs,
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
    add_needs(&mut trace, &needs);
    tie_to_forward(&mut trace, sequences);

    syncs::add_stated(&mut trace, &syncs, &correlations);
    drop(correlations);
    trace.ops.sort_by_key(|op| op.start_ns);
    trace.sort();
    add_unstated_syncs(&mut trace);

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
