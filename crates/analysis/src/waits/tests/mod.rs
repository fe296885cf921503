mod causes;
mod critical_path;
pub(crate) mod random_programs;
mod values;

use super::{Awaited, Category, Cause, Waits};
use crate::order::Graph;
use streamscope_trace::scenario::Scenario;
use streamscope_trace::units::duration;
use streamscope_trace::{OpId, StreamId, Trace, WorkKind};

pub(crate) const MS: i64 = 1_000_000;

fn find(trace: &Trace) -> Waits {
    super::find(trace, &Graph::of(trace))
}

pub(crate) fn kernel(s: &mut Scenario, stream: StreamId, name: &str, work_ns: i64) -> OpId {
    s.work_ns = work_ns;
    s.kernel(stream, name, &[])
}

pub(crate) fn host_function(s: &mut Scenario, stream: StreamId, name: &str, work_ns: i64) -> OpId {
    s.work_ns = work_ns;
    let call = s.call("cudaLaunchHostFunc");
    s.submit(call, stream, name, WorkKind::HostFunction, &[])
}

pub(crate) fn end_of(s: &Scenario, op: OpId) -> i64 {
    s.trace.ops[op].end_ns
}

/// Makes `op` start when `other` ends.
pub(crate) fn delay(s: &mut Scenario, op: OpId, other: OpId) {
    let start_ns = end_of(s, other);
    let op = &mut s.trace.ops[op];
    (op.start_ns, op.end_ns) = (start_ns, start_ns + op.end_ns - op.start_ns);
}

/// One line for each stall.
fn stalls(s: Scenario) -> Vec<String> {
    let trace = s.finish();
    let stalls = find(&trace).stalls.into_iter().map(|stall| {
        let line = trace.stacks.site(stall.stack).map_or(0, |site| site.line);
        let call = trace.name(trace.calls[stall.call].name);
        let (cause, lost) = (stall.cause.id(), duration(stall.lost_ns));
        let name = |op| trace.name(trace.work(op).name);
        let awaited = match stall.waited_for {
            Awaited::Work(op) => name(op).into(),
            Awaited::WorkAndMore(op) => format!("{} and more", name(op)),
            Awaited::OwnWork(op) => format!("its own {}", name(op)),
            other => format!("{other:?}"),
        };
        format!("{line}: {call} {cause} {lost} for {awaited}")
    });
    stalls.collect()
}
