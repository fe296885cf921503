//! When an operation's bytes need no more watching, because the host has waited for it.
//!
//! The analysis judges every access, so watching for too long costs only time. That is why nothing
//! is known here of order between streams: only of waits for the work's own stream or context.

use rustc_hash::FxHashMap;
use streamscope_format::{Action, Memory, Work};

/// An operation's place: its stream, and when the call that submitted it returned.
#[derive(Debug, Clone, Copy)]
pub struct Submitted {
    pub stream: u32,
    pub context: u32,
    pub time_ns: i64,
}

/// The work that was submitted to a stream or context before some time.
#[derive(Debug, Clone, Copy)]
pub struct Awaited {
    scope: Scope,
    before_ns: i64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Scope {
    Stream(u32),
    Context(u32),
}

impl Awaited {
    pub fn covers(&self, work: Submitted) -> bool {
        work.time_ns <= self.before_ns
            && [Scope::Stream(work.stream), Scope::Context(work.context)].contains(&self.scope)
    }
}

/// What a wait for each event would cover.
#[derive(Default)]
pub struct Events(FxHashMap<u64, Awaited>);

impl Events {
    /// Follows a call that began at `start_ns` and has succeeded, and gives what it waited for.
    pub fn follow(&mut self, action: &Action, start_ns: i64) -> Option<Awaited> {
        let so_far = |scope| Awaited {
            scope,
            before_ns: start_ns,
        };
        match *action {
            Action::SyncStream { stream, .. } => return Some(so_far(Scope::Stream(stream))),
            Action::SyncContext { context } => return Some(so_far(Scope::Context(context))),
            Action::SyncEvent { event, .. } => {
                return self
                    .0
                    .get(&event)
                    .copied()
                    .filter(|recorded| recorded.before_ns <= start_ns);
            }
            Action::Enqueue { stream, ref work } => match work {
                Work::RecordEvent { event } => {
                    _ = self.0.insert(*event, so_far(Scope::Stream(stream)))
                }
                Work::Copy(copy)
                    if copy.synchronous
                        && copy.source.memory == Memory::Device
                        && copy.destination.memory.is_host() =>
                {
                    return Some(so_far(Scope::Stream(stream)));
                }
                _ => self.forget_recorded_by(work),
            },
            Action::ContextRecordEvent { event, .. } | Action::DestroyEvent { event } => {
                _ = self.0.remove(&event)
            }
            _ => {}
        }
        None
    }

    /// For work that records an event at a point that is not followed here, as a graph's node does.
    pub fn forget_recorded_by(&mut self, work: &Work) {
        match work {
            Work::RecordEvent { event } => self.0.remove(event),
            Work::Kernel(kernel) => self.0.remove(&kernel.early_event),
            _ => None,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use streamscope_analysis::order::{Relation, around};
    use streamscope_format::{Copy, Side, SourceOrder};
    use streamscope_trace::scenario::Scenario;
    use streamscope_trace::{CallId, OpId, StreamKind};

    const STREAMS: usize = 5;
    const EVENTS: usize = 2;

    #[derive(Debug, Clone, Copy)]
    enum Step {
        Submit(usize),
        Record(usize, usize),
        Wait(usize, usize),
        SyncStream(usize),
        SyncEvent(usize),
        SyncContext,
        BlockingCopy(Memory, Memory),
    }

    fn step() -> impl Strategy<Value = Step> {
        let memory =
            || prop::sample::select(&[Memory::Device, Memory::Pinned, Memory::Pageable][..]);
        prop_oneof![
            4 => (0..STREAMS).prop_map(Step::Submit),
            3 => (0..STREAMS, 0..EVENTS).prop_map(|(stream, event)| Step::Record(stream, event)),
            1 => (0..STREAMS, 0..EVENTS).prop_map(|(stream, event)| Step::Wait(stream, event)),
            1 => (0..STREAMS).prop_map(Step::SyncStream),
            2 => (0..EVENTS).prop_map(Step::SyncEvent),
            1 => Just(Step::SyncContext),
            1 => (memory(), memory()).prop_map(|(to, from)| Step::BlockingCopy(to, from)),
        ]
    }

    fn blocking_copy(to: Memory, from: Memory) -> Work {
        let [destination, source] = [to, from].map(|memory| Side {
            memory,
            regions: Default::default(),
        });
        Work::Copy(Box::new(Copy {
            bytes: 1,
            source,
            destination,
            synchronous: true,
            sync_memops: false,
            peers: None,
            source_order: SourceOrder::Stream,
        }))
    }

    /// Runs the steps for both sides. Gives each operation with each later call, and whether that ended its watch.
    fn play(steps: &[Step]) -> (Scenario, Vec<(OpId, CallId, bool)>) {
        let (mut scenario, mut followed) = (Scenario::default(), Events::default());
        let mut streams = vec![scenario.legacy];
        streams.extend(
            [
                StreamKind::Blocking,
                StreamKind::NonBlocking,
                StreamKind::NonBlocking,
            ]
            .map(|kind| scenario.stream(kind)),
        );
        let other = scenario.new_context();
        let own = std::mem::replace(&mut scenario.context, other);
        streams.push(scenario.stream(StreamKind::Blocking));
        scenario.context = own;
        let events = [(); EVENTS].map(|()| scenario.event());
        let (mut pending, mut outcomes) = (Vec::new(), Vec::new());
        for &step in steps {
            let enqueue = |stream, work| Action::Enqueue {
                stream: stream as u32,
                work,
            };
            let action = match step {
                Step::Submit(stream) => {
                    let op = scenario.kernel(streams[stream], "work", &[]);
                    let context = u32::from(stream == STREAMS - 1);
                    pending.push((
                        op,
                        Submitted {
                            stream: stream as u32,
                            context,
                            time_ns: scenario.now_ns,
                        },
                    ));
                    continue;
                }
                Step::Record(stream, event) => {
                    scenario.record(streams[stream], events[event]);
                    enqueue(
                        stream,
                        Work::RecordEvent {
                            event: event as u64,
                        },
                    )
                }
                Step::Wait(stream, event) => {
                    scenario.wait(streams[stream], events[event]);
                    enqueue(
                        stream,
                        Work::WaitEvent {
                            event: event as u64,
                        },
                    )
                }
                Step::SyncStream(stream) => {
                    scenario.sync_stream(streams[stream]);
                    Action::SyncStream {
                        stream: stream as u32,
                        polled: false,
                    }
                }
                Step::SyncEvent(event) => {
                    scenario.sync_event(events[event]);
                    Action::SyncEvent {
                        event: event as u64,
                        polled: false,
                    }
                }
                Step::SyncContext => {
                    scenario.sync_device();
                    Action::SyncContext { context: 0 }
                }
                Step::BlockingCopy(to, from) => {
                    let [target, source] = [to, from].map(|memory| scenario.malloc(memory, 1));
                    scenario.copy(target, source, 1);
                    enqueue(0, blocking_copy(to, from))
                }
            };
            let call = CallId::from(scenario.trace.calls.len() - 1);
            let awaited = followed.follow(&action, scenario.trace.calls[call].start_ns);
            outcomes.extend(pending.iter().map(|&(op, work)| {
                (
                    op,
                    call,
                    awaited.is_some_and(|awaited| awaited.covers(work)),
                )
            }));
        }
        (scenario, outcomes)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_watch_ends_only_when_the_graph_has_the_host_know(steps in prop::collection::vec(step(), 0..24)) {
            let (scenario, outcomes) = play(&steps);
            let trace = scenario.finish();
            for (op, call, _) in outcomes.into_iter().filter(|&(.., has_ended)| has_ended) {
                prop_assert_eq!(around(&trace, op).call_relation(&trace, call), Relation::After);
            }
        }
    }

    #[test]
    fn each_direct_wait_ends_a_watch() {
        use Step::*;
        for wait in [
            SyncStream(0),
            SyncEvent(1),
            SyncContext,
            BlockingCopy(Memory::Pageable, Memory::Device),
        ] {
            let (_, outcomes) = play(&[Submit(0), Record(0, 1), wait]);
            assert_eq!(
                Vec::from_iter(outcomes.iter().map(|outcome| outcome.2)),
                [false, true]
            );
        }
    }
}
