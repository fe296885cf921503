//! Steps, idle time, opportunities and collectives in words.

use super::{Sheet, site};
use crate::index::{Item, Model, Owner, Role, device_lane, process_name, stream_lane};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;
use streamscope_analysis::Subject;
use streamscope_analysis::idle::{Idle, Stretch, Use};
use streamscope_analysis::waits::Wait;
use streamscope_report::phrases::percent;
use streamscope_report::use_phrase;
use streamscope_trace::units::{bytes, duration, printable};
use streamscope_trace::{DeviceId, OpId, Sample, SliceKind, StackId, ThreadId};

const MOST_LEDGER_LINES: usize = 6;

pub fn opportunity_sheet(model: Model, index: usize) -> Sheet {
    let (Some(pace), words) = (
        &model.analysis.pace,
        &model.annotations.words.opportunities[index],
    ) else {
        return Sheet::default();
    };
    let opportunity = &pace.opportunities[index];
    let mut sheet = Sheet::new(
        format!("opportunity[{}]", opportunity.cause.id()),
        &words.title,
    );
    sheet.fix = Some(printable(words.fix).into());
    sheet.fact("costs", &words.label);
    for (name, value) in [("in", &words.place), ("mostly in", &words.mostly_in)] {
        value.iter().for_each(|value| sheet.fact(name, value));
    }
    sheet.excerpt(model.trace, opportunity.line, "", 2);
    sheet.set_stack(model.trace, opportunity.shared);
    sheet
}

/// What a GPU did in `times`, largest first.
pub fn ledger_of(model: Model, device: DeviceId, times: Range<i64>) -> Vec<(Use, i64)> {
    let mut lines: Vec<(Use, i64)> = Vec::new();
    for (_, stretch, ns) in model.usage.within(device_lane(model.trace, device), times) {
        match lines.iter_mut().find(|line| line.0 == stretch.used) {
            Some(line) => line.1 += ns,
            None => lines.push((stretch.used, ns)),
        }
    }
    lines.sort_by_key(|line| Reverse(line.1));
    lines
}

pub fn add_step(model: Model, index: usize, sheet: &mut Sheet) {
    let (table, span) = (
        &model.annotations.steps,
        &model.annotations.steps.spans[index],
    );
    let (lane, length_ns) = (&model.timeline.lanes[span.lane], span.extent.duration_ns());
    if let Some(pace) = model.analysis.pace.as_ref().filter(|_| span.is_on_device) {
        let remark = match span.number {
            number if number < table.steady.start => "; this one is warm-up",
            number if number == table.typical => "; this one is typical",
            _ if length_ns > pace.steps.slow_from_ns() => "; this one is slow",
            _ => "",
        };
        sheet.fact("median step", duration(pace.steps.median_ns()) + remark);
    }
    if let Owner::Device(device) = lane.owner {
        let lines = ledger_of(model, device, span.extent.start_ns..span.extent.end_ns);
        let lines = lines.into_iter().filter(|line| line.1 > length_ns / 200);
        for (used, ns) in lines.take(MOST_LEDGER_LINES) {
            let idle = if used.is_own_work() { "" } else { " idle" };
            sheet.fact(
                used.id(),
                format!("{}{idle} ({})", duration(ns), percent(ns, length_ns)),
            );
        }
    }
}

/// The blocked call or held operation that lasts longest in a stretch of a stall's.
pub fn wait_in<'a>(model: Model<'a>, stretch: &Stretch) -> Option<&'a Wait> {
    let Use::Idle(Idle::Stall(cause)) = stretch.used else {
        return None;
    };
    let (trace, waits) = (model.trace, &model.analysis.waits);
    let shared_ns =
        |wait: &&Wait| wait.end_ns.min(stretch.end_ns) - wait.start_ns.max(stretch.start_ns);
    let own = waits.waits.iter().filter(|wait| {
        let thread = match wait.waiter {
            Subject::Call(call) => Some(trace.calls[call].thread),
            _ => None,
        };
        shared_ns(wait) > 0
            && thread == stretch.thread
            && waits.stalls[wait.stall as usize].cause == cause
    });
    own.max_by_key(shared_ns)
}

/// The collective's kernel in which a GPU waited for a straggler.
pub fn collective_in(model: Model, index: usize) -> Option<OpId> {
    let (stretch, lane) = &model.usage.stretches[index];
    let process = model.timeline.lanes[*lane].process;
    let parts = model.analysis.collectives.parts.iter();
    let waits = |times: Range<i64>| times.contains(&stretch.start_ns.midpoint(stretch.end_ns));
    let mut own = parts.filter(|part| part.process == process && part.waiting().is_some_and(waits));
    own.find_map(|part| part.op)
        .filter(|_| stretch.used == Use::Idle(Idle::Straggler))
}

pub fn add_stretch(model: Model, index: usize, sheet: &mut Sheet) {
    let (trace, (stretch, _)) = (model.trace, &model.usage.stretches[index]);
    sheet.explanation = Some(format!("The GPU {}.", use_phrase(stretch.used)));
    if let Some(thread) = stretch.thread {
        let lane = &model.timeline.lanes[thread.index()];
        sheet.fact("held up by", format!("{} {}", lane.title, lane.note));
        // A profiler's file has slices in place of stacks.
        let middle_ns = stretch.start_ns.midpoint(stretch.end_ns);
        let begun = trace
            .slices
            .raw
            .partition_point(|slice| slice.start_ns <= middle_ns);
        let last = trace.slices.raw[..begun]
            .iter()
            .rfind(|slice| slice.thread == thread);
        let outwards = std::iter::successors(last, |slice| Some(&trace.slices[slice.parent?]));
        let mut around = outwards.filter(|slice| slice.end_ns > middle_ns);
        if let Some(slice) =
            around.find(|slice| slice.kind != SliceKind::Function || stretch.stack.is_none())
        {
            sheet.fact("inside", trace.name(slice.name));
        }
    }
    let mut line = stretch.line;
    if let Some(wait) = wait_in(model, stretch) {
        let words = &model.annotations.words.stalls[wait.stall as usize];
        sheet.fact("why", &words.explanation);
        line = line.or(wait.waiter.stack(trace));
    }
    if let Some(op) = collective_in(model, index) {
        return add_collective(model, op, sheet);
    }
    let place = |stack| site(trace, stack);
    let all = model
        .analysis
        .pace
        .iter()
        .flat_map(|pace| &pace.opportunities);
    let same = all
        .zip(&model.annotations.words.opportunities)
        .find(|(one, _)| {
            let is_by_line = matches!(one.cause, Idle::HostCode | Idle::HostWait | Idle::Stall(_));
            Use::Idle(one.cause) == stretch.used && (!is_by_line || place(one.line) == place(line))
        });
    if let Some((_, words)) = same {
        sheet.fact("once fixed", &words.title);
        sheet.fix = Some(printable(words.fix).into());
    }
    sheet.excerpt(trace, line, "", 2);
    sheet.set_stack(trace, stretch.stack);
}

/// Says who came last to the collective that `op` served, and what that rank was doing.
pub fn add_collective(model: Model, op: OpId, sheet: &mut Sheet) {
    let (trace, all) = (model.trace, &model.analysis.collectives);
    let Some(part) = all.served_by(op).next() else {
        return;
    };
    let meeting = all.meeting(part);
    let size = meeting
        .bytes
        .map_or(String::new(), |count| format!(" of {}", bytes(count)));
    let ranks = all
        .size(meeting)
        .map_or(String::new(), |count| format!(" among {count} ranks"));
    sheet.fact(
        "collective",
        format!("{}{size}{ranks}", meeting.kind.name()),
    );
    let Some((late, arrived_ns)) = all.awaited_by(op) else {
        if meeting
            .last
            .is_some_and(|last| all.part(last).op == Some(op))
        {
            let longest_ns = all
                .parts_of(meeting)
                .iter()
                .map(|other| other.waited_ns)
                .max();
            let wait = duration(longest_ns.unwrap_or(0));
            sheet.fact("came last", format!("the others waited up to {wait}"));
        }
        return;
    };
    let (name, since_ns) = (process_name(trace, late.process), trace.ops[op].start_ns);
    sheet.fact(
        "waited",
        format!("{} for {name}", duration(arrived_ns - since_ns)),
    );
    let lines = late
        .device
        .map(|device| ledger_of(model, device, since_ns..arrived_ns));
    if let Some(&(used, ns)) = lines
        .iter()
        .flatten()
        .next()
        .filter(|l| l.0 != Use::OtherProcess)
    {
        sheet.fact(
            "meanwhile",
            format!(
                "for {} the GPU of {name} {}",
                duration(ns),
                use_phrase(used)
            ),
        );
    }
    let thread = model
        .annotations
        .steps
        .of(late.process)
        .map(|steps| steps.thread);
    // Its host may be ahead of its GPU, and is then not what held the collective up.
    let line = thread.and_then(|thread| busiest_line(model, thread, since_ns..late.call.start));
    sheet.excerpt(trace, line, &format!("{name} was here"), 1);
}

/// The stack of the user's line at which samples have `thread` for longest in `times`.
fn busiest_line(model: Model, thread: ThreadId, times: Range<i64>) -> Option<StackId> {
    let (trace, mut sums) = (model.trace, HashMap::new());
    let from = trace
        .samples
        .partition_point(|sample| sample.time_ns < times.start);
    let is_own = |sample: &&Sample| sample.thread == thread;
    let before = trace.samples[..from].iter().rfind(is_own);
    let inside = trace.samples[from..]
        .iter()
        .take_while(|sample| sample.time_ns < times.end);
    let own = Vec::from_iter(before.into_iter().chain(inside.filter(is_own)));
    let ends = own
        .iter()
        .skip(1)
        .map(|next| next.time_ns)
        .chain([times.end]);
    for (sample, end_ns) in own.iter().zip(ends) {
        if let Some(site) = trace.stacks.site(sample.stack) {
            sums.entry((site.file, site.line))
                .or_insert((0, sample.stack))
                .0 += end_ns - sample.time_ns.max(times.start);
        }
    }
    sums.into_values().filter(|&(ns, _)| ns > 0).max()?.1
}

/// The first operation on any stream of the stretch's GPU that starts once it is over.
pub fn work_after(model: Model, index: usize) -> Option<Item> {
    let (trace, (stretch, lane)) = (model.trace, &model.usage.stretches[index]);
    let streams = trace
        .streams
        .keys()
        .map(|stream| stream_lane(trace, stream));
    let group = model.timeline.lanes[*lane].group;
    let tracks = streams.filter(|&other| model.timeline.lanes[other].group == group);
    let rows = tracks
        .filter_map(|lane| model.track(lane, Role::Work))
        .flat_map(|track| &track.rows);
    let next = rows.filter_map(|row| {
        row.starting_from(stretch.end_ns, model.extents(Role::Work))
            .first()
    });
    next.map(|&id| Role::Work.item(id))
        .min_by_key(|&item| model.extent(item).start_ns)
}
