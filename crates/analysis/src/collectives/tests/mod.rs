mod buffers;
mod hangs;
mod matching;
mod order;
mod stragglers;

use super::*;
use streamscope_trace::scenario::Job;
use streamscope_trace::{Gap, GapCause, StackId};

const MS: i64 = 1_000_000;
const WORLD: i64 = 77;

fn job(ranks: usize) -> (Job, Vec<usize>) {
    let (mut job, all) = (Job::new(ranks), Vec::from_iter(0..ranks));
    job.communicator(WORLD, &all);
    (job, all)
}

fn compute(job: &mut Job, rank: usize, line: u32, ns: i64) {
    let s = job.rank(rank).at_line(line);
    s.work_ns = ns;
    s.kernel(s.legacy, "compute", &[]);
}

fn line(trace: &Trace, stack: Option<StackId>) -> u32 {
    trace.stacks.site(stack).map_or(0, |site| site.line)
}

/// As if recording had begun after the communicators were made.
fn lose_the_start(trace: &mut Trace) {
    trace
        .losses
        .gaps
        .extend(trace.processes.keys().map(|process| Gap {
            process,
            cause: GapCause::Window,
            start_ns: 0,
            end_ns: 1,
        }));
}
