//! Random programs, timed by a simulator that compares each operation with all earlier ones.

use super::*;
use crate::Subject;
use proptest::prelude::*;
use streamscope_trace::StreamKind::{self, Blocking, Legacy, NonBlocking};

const KINDS: [StreamKind; 5] = [Legacy, Blocking, Blocking, NonBlocking, NonBlocking];

/// A kind of step, a stream, an event, and milliseconds.
pub type Step = (u8, usize, usize, i64);

pub fn programs() -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec((0..9u8, 0..KINDS.len(), 0..2usize, 1..9i64), 1..60)
}

/// Returns the trace and each wait's subject, start and end.
pub fn simulate(steps: &[Step]) -> (Trace, Vec<(Subject, i64, i64)>) {
    let mut s = Scenario::default();
    let streams = KINDS.map(|kind| {
        if kind == Legacy {
            s.legacy
        } else {
            s.stream(kind)
        }
    });
    let events = [s.event(), s.event()];
    let mut event_ends = [0; 2];
    // Each operation's stream, end, and whether it is a kernel.
    let mut history: Vec<(usize, i64, bool)> = Vec::new();
    let mut waits = Vec::new();
    for &(step, stream, event, ms) in steps {
        let latest = |follows: &dyn Fn(usize, bool) -> bool| {
            let ends = history.iter().filter(|op| follows(op.0, op.2));
            ends.map(|op| op.1).max().unwrap_or(0)
        };
        let ready_ns = latest(&|other, _| {
            let kinds = [KINDS[stream], KINDS[other]];
            other == stream || kinds.contains(&Legacy) && kinds.contains(&Blocking)
        });
        match step {
            0..4 => {
                let op = kernel(&mut s, streams[stream], "kernel", 0);
                let own_ns = latest(&|other, is_kernel| other == stream && is_kernel);
                let free_ns = own_ns.max(s.now_ns - 1);
                let start_ns = ready_ns.max(free_ns);
                waits.push((Subject::Op(op), free_ns, start_ns));
                (s.trace.ops[op].start_ns, s.trace.ops[op].end_ns) = (start_ns, start_ns + ms * MS);
                history.push((stream, start_ns + ms * MS, true));
            }
            4 | 5 => {
                s.record(streams[stream], events[event]);
                event_ends[event] = ready_ns;
                history.push((stream, ready_ns, false));
            }
            6 | 7 => {
                s.wait(streams[stream], events[event]);
                history.push((stream, ready_ns.max(event_ends[event]), false));
            }
            _ => {
                let kind = streamscope_trace::HostEventKind::SyncEvent {
                    event: events[event],
                    polled: false,
                };
                let call = s.host_call("cudaEventSynchronize", kind);
                s.block_until(event_ends[event]);
                waits.push((
                    Subject::Call(call),
                    s.trace.calls[call].start_ns,
                    s.now_ns - 1,
                ));
                s.now_ns += ms * MS;
            }
        }
    }
    waits.retain(|&(_, start_ns, end_ns)| end_ns - start_ns >= super::super::MIN_WAIT_NS);
    waits.sort_unstable();
    (s.finish(), waits)
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn every_wait_is_found_and_nothing_else(steps in programs()) {
        let (trace, expected) = simulate(&steps);
        let found = find(&trace).waits.into_iter().map(|w| (w.waiter, w.start_ns, w.end_ns));
        prop_assert_eq!(found.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn the_critical_path_spans_the_run_and_leaves_no_delay_unexplained(steps in programs()) {
        let (trace, _) = simulate(&steps);
        let path = find(&trace).critical_path;
        prop_assert_eq!(path.total_ns(), trace.end_ns());
        prop_assert!(path.steps.windows(2).all(|pair| pair[0].end_ns == pair[1].start_ns));
        for (category, ns) in path.categories {
            prop_assert!(![Category::LaunchDelay, Category::CudaCalls].contains(&category) || ns < MS / 2);
        }
    }

    #[test]
    fn contradictory_device_times_give_sums_that_still_add_up(
        steps in programs(),
        shifts in prop::collection::vec(-20 * MS..20 * MS, 60),
    ) {
        let (mut trace, _) = simulate(&steps);
        for (op, shift) in trace.ops.iter_mut().zip(shifts) {
            (op.start_ns, op.end_ns) = (op.start_ns + shift, op.end_ns + shift);
        }
        let waits = find(&trace);
        let steps = waits.critical_path.steps.iter().map(|step| step.end_ns - step.start_ns);
        prop_assert_eq!(steps.sum::<i64>(), waits.critical_path.total_ns());
        prop_assert!(waits.stalls.iter().all(|s| (0..=s.lost_ns).contains(&s.device_idle_ns)));
    }
}
