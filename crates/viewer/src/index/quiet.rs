//! Which lanes have too little in them to deserve room.

use super::{Lane, LaneId, Members, Model, Owner, Role};
use std::ops::Range;
use streamscope_trace::{ThreadState, Timing};

/// A group this small has room for all its lanes, in a run that has no steps to judge them by.
const FEW_LANES: usize = 4;
/// The share of its group's busiest that a stream needs when there are more than a few.
const LEAST_STREAM_SHARE: f64 = 0.01;
/// The share of the time for which a thread that submits nothing must run the user's code.
const LEAST_RUNNING_SHARE: f64 = 0.05;
/// Of a profiler's Python frames. A thread that sleeps in a loop has a few.
const FEWEST_FRAMES: usize = 50;
/// Of a counter, in a run with no steps. Setting a program up takes a few.
const FEWEST_CHANGES: usize = 16;

/// For each lane, whether it is quiet in the steady steps, or in a run with none.
pub fn quiet_lanes(model: Model) -> Vec<bool> {
    let (timeline, steady) = (model.timeline, &model.annotations.steady);
    let times = (steady.clone()).unwrap_or(timeline.start_ns..timeline.end_ns.saturating_add(1));
    let matters = threads_that_matter(model, &times);
    let busy_ns = |lane: &Lane| {
        let work = lane.track(Role::Work);
        work.map_or(0, |track| {
            track.covered_ns(times.clone(), model.extents(Role::Work))
        })
    };
    let count = |lane: &Lane, role| {
        lane.track(role)
            .map_or(0, |track| track.count_in(&times, model.extents(role)))
    };
    let mut quiet = vec![false; timeline.lanes.len()];
    for group in &timeline.groups {
        let has_spans = |&lane: &LaneId| !timeline.lanes[lane].tracks.is_empty();
        let lanes = Vec::from_iter(group.lanes.iter().copied().filter(has_spans));
        let is_crowd = lanes.len() > FEW_LANES;
        let busiest_ns = lanes.iter().map(|&id| busy_ns(&timeline.lanes[id])).max();
        let least_ns = (busiest_ns.unwrap_or(0) as f64 * LEAST_STREAM_SHARE) as i64;
        for &id in &lanes {
            let lane = &timeline.lanes[id];
            quiet[id] = match lane.owner {
                Owner::Stream(_) if is_crowd && busy_ns(lane) < least_ns => true,
                Owner::Stream(_) if is_crowd || steady.is_some() => {
                    busy_ns(lane) == 0 && count(lane, Role::Work) + count(lane, Role::Untimed) == 0
                }
                Owner::Thread(thread) => {
                    let roles = [Role::Ranges, Role::Operators, Role::Work, Role::CpuAccesses];
                    let calls_count = !is_crowd && steady.is_none();
                    !(matters[thread.index()]
                        || roles.into_iter().any(|role| count(lane, role) > 0)
                        || count(lane, Role::Functions) >= FEWEST_FRAMES
                        || calls_count && count(lane, Role::Calls) > 0)
                }
                Owner::Counter(index) => {
                    let least = if steady.is_some() { 1 } else { FEWEST_CHANGES };
                    timeline.counters[index].changes_in(&times, least) < least
                }
                _ => false,
            };
        }
        // The only threads that a process has are worth a look, however little they do.
        let is_needed = group.process.is_some() && group.members != Members::Counters;
        if let Some(&first) = lanes
            .first()
            .filter(|_| is_needed && lanes.iter().all(|&id| quiet[id]))
        {
            quiet[first] = false;
        }
    }
    quiet
}

/// Those that submit work in `times`, or run the user's code for a good part of it.
fn threads_that_matter(model: Model, times: &Range<i64>) -> Vec<bool> {
    let trace = model.trace;
    let mut matters = vec![false; trace.threads.len()];
    let first = trace.ops.raw.partition_point(|op| {
        op.call
            .is_some_and(|c| trace.calls[c].start_ns < times.start)
    });
    let is_work = |op: &&streamscope_trace::Op| {
        op.timing != Timing::Untimed || model.timeline.inks.role_of(op) == Role::Untimed
    };
    let calls = trace.ops.raw[first..]
        .iter()
        .filter(is_work)
        .filter_map(|op| op.call);
    for call in calls
        .map(|call| &trace.calls[call])
        .filter(|call| times.contains(&call.start_ns))
    {
        matters[call.thread.index()] = true;
    }
    let (mut running_ns, mut since_ns) = (vec![0; matters.len()], vec![None; matters.len()]);
    for sample in &trace.samples {
        let (thread, now_ns) = (
            sample.thread.index(),
            sample.time_ns.clamp(times.start, times.end),
        );
        running_ns[thread] += since_ns[thread].map_or(0, |since_ns| now_ns - since_ns);
        let runs =
            sample.state == ThreadState::Running && trace.stacks.site(sample.stack).is_some();
        since_ns[thread] = runs.then_some(now_ns);
    }
    let least_ns = (times.end.saturating_sub(times.start) as f64 * LEAST_RUNNING_SHARE) as i64;
    (matters
        .into_iter()
        .zip(running_ns)
        .map(|(matters, ns)| matters || ns > least_ns))
    .collect()
}
