//! Hand-offs between threads, deadlocks, and what processes share.

use super::*;
use crate::Subject;
use crate::waits::{self, Cause};
use proptest::prelude::*;
use std::collections::BTreeSet;

const BY_LUCK: [&str; 1] = ["warning race clock-dependent-order"];
const MAYBE_BY_LUCK: [&str; 1] = ["note race clock-dependent-order"];
const WATCHED: Capabilities = Capabilities {
    host_locks: true,
    ..Capabilities::CHECKED
};
const MS: i64 = 1_000_000;

impl Program {
    fn release(&mut self, channel: u64, by: Primitive) {
        self.host_event(HostEventKind::Release { channel, by });
    }

    fn acquire(&mut self, channel: u64, by: Primitive) {
        self.host_event(HostEventKind::Acquire { channel, by });
    }

    fn switch(&mut self) {
        self.thread = self.new_thread("worker");
    }

    fn share(&mut self, address: u64, role: Sharing) -> AllocationId {
        let found = self.trace.allocations.rposition(|it| it.address == address);
        let (allocation, key) = (found.unwrap(), 77);
        self.host_event(HostEventKind::ShareMemory {
            allocation,
            key,
            role,
        });
        allocation
    }

    fn share_event(&mut self, role: Sharing) -> EventId {
        let event = self.event();
        self.trace.events[event].shared = true;
        self.host_event(HostEventKind::ShareEvent {
            event,
            key: 78,
            role,
        });
        event
    }

    /// Goes on in a new process, which has the buffer at another address, and gives its stream.
    fn import(&mut self) -> StreamId {
        self.new_process();
        self.buffer = self.malloc(Memory::Device, SIZE);
        self.share(self.buffer, Sharing::Import);
        self.stream(NonBlocking)
    }
}

/// The verdicts when one thread produces and does `first`, and another does `second` and consumes.
fn handed(
    first: impl FnOnce(&mut Program, StreamId),
    second: impl FnOnce(&mut Program),
) -> Vec<String> {
    let (mut p, a, b) = program();
    p.set_capabilities(WATCHED);
    p.produce(a);
    first(&mut p, a);
    p.switch();
    second(&mut p);
    p.consume(b);
    p.verdicts()
}

#[test]
fn only_a_deliberate_hand_off_before_the_sync_is_a_warning() {
    use Primitive::*;
    for (by, expected) in [
        (Lock, BY_LUCK),
        (Pipe, BY_LUCK),
        (Start, MAYBE_BY_LUCK),
        (Incidental, MAYBE_BY_LUCK),
    ] {
        let early = |p: &mut Program, a| _ = (p.release(1, by), p.sync_stream(a));
        let late = |p: &mut Program, a| _ = (p.sync_stream(a), p.release(1, by));
        assert_eq!(handed(early, |p| p.acquire(1, by)), expected);
        assert_eq!(handed(early, |p| p.acquire(2, by)), MAYBE_BY_LUCK);
        assert_eq!(handed(late, |p| p.acquire(1, by)), NONE);
        assert_eq!(handed(|p, _| p.release(1, by), |p| p.acquire(1, by)), RACE);
    }
}

#[test]
fn a_signal_after_the_sync_may_have_been_taken_unseen() {
    let after = |by| {
        let first = |p: &mut Program, a| {
            _ = (
                p.release(1, Primitive::Lock),
                p.sync_stream(a),
                p.release(0, by),
            )
        };
        handed(first, |p| p.acquire(1, Primitive::Lock))
    };
    assert_eq!(after(Primitive::Futex), MAYBE_BY_LUCK);
    assert_eq!(after(Primitive::Lock), BY_LUCK);
}

#[test]
fn a_thread_that_polled_until_after_the_sync_may_have_been_told() {
    let poll = |p: &mut Program| {
        p.release(2, Primitive::Polling);
        p.acquire(2, Primitive::Polling);
    };
    let first = |p: &mut Program, a| _ = (p.release(1, Primitive::Lock), p.sync_stream(a));
    let second = |p: &mut Program| _ = (poll(p), p.acquire(1, Primitive::Lock));
    assert_eq!(handed(first, second), MAYBE_BY_LUCK);
}

#[test]
fn what_the_recorder_could_not_follow_counts_as_order() {
    let assume = |p: &mut Program| {
        _ = (
            p.release(1, Primitive::Assumed),
            p.acquire(1, Primitive::Assumed),
        )
    };
    assert_eq!(handed(|p, a| _ = p.sync_stream(a), assume), NONE);
}

#[test]
fn a_wait_is_sure_only_of_the_records_that_its_thread_follows() {
    for (before, after, expected) in [(0, 1, &BY_LUCK[..]), (1, 0, &NONE), (1, 2, &NONE)] {
        let (mut p, a, b) = program();
        let event = p.event();
        p.set_capabilities(WATCHED);
        p.produce(a);
        (0..before).for_each(|_| _ = p.record(a, event));
        p.release(1, Primitive::Queue);
        (0..after).for_each(|_| _ = p.record(a, event));
        p.switch();
        p.acquire(1, Primitive::Queue);
        p.wait(b, event);
        p.consume(b);
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn a_host_function_passes_on_its_streams_earlier_work() {
    let first = |p: &mut Program, a| {
        let function = p.host_function(a, "notify", None);
        p.run(function, |p| p.release(1, Primitive::Lock));
    };
    assert_eq!(handed(first, |p| p.acquire(1, Primitive::Lock)), NONE);
}

#[test]
fn a_lock_and_a_sync_are_a_cycle_only_if_the_sync_needs_the_waiter() {
    for (is_own_stream, end, expected) in [
        (true, WaitEnd::GaveUp, &["error api-misuse deadlock"][..]),
        (true, WaitEnd::Satisfied, &NONE),
        (false, WaitEnd::GaveUp, &NONE),
    ] {
        let (mut p, a, b) = program();
        p.work_ns = 300 * MS;
        p.kernel(b, "long", &[]);
        let (function, main) = (p.host_function(a, "retire", None), p.thread);
        p.run(function, |p| {
            p.host_event(HostEventKind::LockWait {
                by: Primitive::Lock,
                end,
                lasted_ns: 290 * MS,
                holder: Some(main),
                holder_stack: None,
            })
        });
        p.sync_stream(if is_own_stream { a } else { b });
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn an_event_orders_two_processes_and_their_waits_cross_over() {
    for waits in [false, true] {
        let (mut p, a, _) = program();
        p.share(p.buffer, Sharing::Export);
        let exported = p.share_event(Sharing::Export);
        p.work_ns = 5 * MS;
        let first = p.produce(a);
        p.record(a, exported);
        let stream = p.import();
        let imported = p.share_event(Sharing::Import);
        if waits {
            p.wait(stream, imported);
        }
        let second = p.consume(stream);
        assert_eq!(p.precedes(first, second), waits);
        assert_eq!(p.verdicts(), if waits { &NONE[..] } else { &RACE });
        assert!(!p.has_limit(Limit::SharedEvents(2)));

        let start_ns = p.trace.ops[first].end_ns + 100;
        (p.trace.ops[second].start_ns, p.trace.ops[second].end_ns) = (start_ns, start_ns + MS);
        let found = waits::find(&p.trace, &Graph::of(&p.trace));
        assert_eq!(
            found.stalls.iter().any(|it| it.cause == Cause::EventWait),
            waits
        );
        let mut path = found.critical_path.steps.iter();
        assert_eq!(path.any(|step| step.subject == Subject::Op(first)), waits);
    }
}

#[test]
fn the_critical_path_follows_word_from_another_process() {
    let (mut p, a, _) = program();
    let (exporter, buffer) = (p.thread, p.buffer);
    p.share(buffer, Sharing::Export);
    let (stream, importer) = (p.import(), p.thread);
    (p.thread, p.work_ns) = (exporter, 5 * MS);
    let first = p.kernel(a, "produce", &[writes(buffer, SIZE)]);
    p.sync_stream(a);
    p.thread = importer;
    p.consume(stream);
    let path = waits::find(&p.trace, &Graph::of(&p.trace)).critical_path;
    assert!(
        path.steps
            .iter()
            .any(|step| step.subject == Subject::Op(first))
    );
}

#[test]
fn only_the_end_of_the_first_process_excuses_a_race() {
    for (after_ns, expected) in [(0, &["note race unordered-access"]), (MS, &RACE)] {
        let (mut p, a, _) = program();
        p.share(p.buffer, Sharing::Export);
        p.produce(a);
        let (exporter, ended_ns) = (p.process, p.now_ns + after_ns);
        p.trace.processes[exporter].ended_ns = Some(ended_ns);
        let stream = p.import();
        p.consume(stream);
        assert_eq!(p.verdicts(), expected);
    }
}

#[test]
fn the_exporters_free_ends_the_buffer_for_all() {
    let (mut p, _, _) = program();
    let (exported, exporter) = (p.share(p.buffer, Sharing::Export), p.thread);
    let (stream, importer) = (p.import(), p.thread);
    p.thread = exporter;
    p.host_call("cudaFree", HostEventKind::Free(exported));
    p.thread = importer;
    p.consume(stream);
    assert_eq!(p.verdicts(), ["error lifetime use-after-free"]);
}

#[test]
fn a_handle_that_comes_again_is_another_buffer_and_a_missing_peer_is_named() {
    let (mut p, a, _) = program();
    p.share(p.buffer, Sharing::Export);
    p.produce(a);
    let newer = p.malloc(Memory::Device, SIZE);
    p.share(newer, Sharing::Export);
    let stream = p.import();
    p.consume(stream);
    assert_eq!(p.verdicts(), NONE);
    assert!(p.has_limit(Limit::UnseenImporters(1)));

    let (mut alone, a, _) = program();
    alone.share(alone.buffer, Sharing::Import);
    alone.consume(a);
    assert!(alone.has_limit(Limit::UnseenExporters(1)));
}

#[test]
fn a_value_that_is_written_later_in_another_process_orders_the_two() {
    let (mut p, a, _) = program();
    let (exporter, own) = (p.thread, p.buffer);
    p.share(own, Sharing::Export);
    let (stream, bytes) = (p.import(), 4);
    let wait = WorkKind::WaitValue {
        address: p.buffer + 8,
        value: 1,
        bytes,
        condition: Condition::Equal,
    };
    p.enqueue("cuStreamWaitValue32", stream, "wait", wait, &[]);
    let second = p.consume(stream);
    p.thread = exporter;
    let first = p.kernel(a, "produce", &[writes(own, SIZE)]);
    let write = WorkKind::WriteValue {
        address: own + 8,
        value: 1,
        bytes,
    };
    p.enqueue("cuStreamWriteValue32", a, "write", write, &[]);
    assert!(p.precedes(first, second));
    assert_eq!(p.verdicts(), NONE);
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn agrees_with_sets_of_what_each_thread_knows(
        moves in prop::collection::vec((0..3usize, 0..5u8, 0..3usize), 0..30),
    ) {
        let (mut p, ..) = program();
        p.set_capabilities(WATCHED);
        let places = [(); 3].map(|()| (p.new_thread("worker"), p.stream(NonBlocking)));
        let [mut threads, mut streams, mut channels] = [(); 3].map(|()| vec![BTreeSet::new(); 3]);
        let (mut pasts, mut synced) = (Vec::new(), BTreeSet::new());
        for (who, what, which) in moves {
            p.thread = places[who].0;
            match what {
                0 => {
                    streams[who].extend(threads[who].clone());
                    streams[who].insert(p.produce(places[who].1));
                    pasts.push((streams[who].clone(), synced.clone()));
                }
                1 | 2 => {
                    p.sync_stream(places[which].1);
                    threads[who].extend(streams[which].clone());
                    synced.extend(streams[which].clone());
                }
                3 => {
                    p.release(which as u64, Primitive::Lock);
                    channels[which].extend(threads[who].clone());
                }
                _ => {
                    p.acquire(which as u64, Primitive::Lock);
                    threads[who].extend(channels[which].clone());
                }
            }
        }
        let races = Vec::from_iter(p.findings().into_iter().filter(|it| it.kind.id() == "race"));
        let is_ordered = pasts.iter().zip(1..).all(|((past, _), count)| past.len() == count);
        prop_assert_eq!(races.is_empty(), is_ordered);
        for race in races {
            let conflict = explanation(&race).conflict;
            let [earlier, later] = [conflict.earlier, conflict.later].map(|party| party.op.unwrap());
            let (past, synced) = &pasts[later.index()];
            prop_assert!(!past.contains(&earlier));
            prop_assert_eq!(race.rule == Rule::ClockDependentOrder, synced.contains(&earlier));
        }
    }
}
