use super::*;
use crate::order::{EdgeKind, Graph};
use crate::waits::tests::random_programs::{programs, simulate};
use crate::waits::tests::{MS, end_of, kernel};
use proptest::prelude::*;
use streamscope_trace::StreamKind::NonBlocking;
use streamscope_trace::scenario::Scenario;
use streamscope_trace::{HostEventKind, Memory, Outcome, Timing, Trace};

fn replayed(trace: &Trace, edits: &impl Edits) -> Replayed {
    let graph = Graph::of(trace);
    Replay::of(&Schedule::of(trace, &graph), Period::WHOLE).run(edits)
}

fn milliseconds(s: &Scenario, edits: &impl Edits) -> i64 {
    (s.trace.end_ns() + replayed(&s.trace, edits).delay_ns + MS / 2) / MS
}

struct Durations<F>(F);

impl<F: Fn(OpId, i64) -> i64> Edits for Durations<F> {
    fn op_ns(&self, op: OpId, ns: i64) -> i64 {
        self.0(op, ns)
    }
}

struct NoBlocking;

impl Edits for NoBlocking {
    fn blocks(&self, _: CallId) -> bool {
        false
    }
}

struct SlowerHost(i64);

impl Edits for SlowerHost {
    fn host_ns(&self, _: ThreadId, stretch: Range<i64>) -> i64 {
        self.0 * (stretch.end - stretch.start)
    }
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn unedited_it_gives_back_every_time_even_if_they_contradict_each_other(
        steps in programs(),
        shifts in prop::collection::vec(prop_oneof![Just(0), -20 * MS..20 * MS], 60),
    ) {
        let (mut trace, _) = simulate(&steps);
        for (op, shift) in trace.ops.iter_mut().zip(shifts) {
            (op.start_ns, op.end_ns) = (op.start_ns + shift, op.end_ns + shift);
        }
        let replayed = replayed(&trace, &Unedited);
        prop_assert!(trace.ops.iter().map(|op| op.start_ns..op.end_ns).eq(replayed.ops));
        prop_assert_eq!(replayed.delay_ns, 0);
    }

    #[test]
    fn other_durations_give_the_times_of_the_program_that_has_them(
        steps in programs(),
        others in prop::collection::vec(1..30i64, 60),
    ) {
        let mut changed = steps.clone();
        for (step, ms) in changed.iter_mut().zip(others).filter(|(step, _)| step.0 < 4) {
            step.3 = ms;
        }
        let ((trace, _), (expected, _)) = (simulate(&steps), simulate(&changed));
        let edits = Durations(|op: OpId, _| expected.ops[op].end_ns - expected.ops[op].start_ns);
        let replayed = replayed(&trace, &edits);
        for (id, op) in expected.ops.iter_enumerated().filter(|(_, op)| op.timing == Timing::Timed) {
            prop_assert!((replayed.ops[id.index()].start - op.start_ns).abs() < MS / 5, "{id:?}");
        }
        prop_assert!((trace.end_ns() + replayed.delay_ns - expected.end_ns()).abs() < MS / 5);
    }

    #[test]
    fn a_slower_host_gives_the_times_of_the_program_that_has_one(steps in programs()) {
        let mut changed = steps.clone();
        changed.iter_mut().filter(|step| step.0 == 8).for_each(|step| step.3 *= 3);
        let ((trace, _), (expected, _)) = (simulate(&steps), simulate(&changed));
        let replayed = replayed(&trace, &SlowerHost(3));
        for (id, op) in expected.ops.iter_enumerated().filter(|(_, op)| op.timing == Timing::Timed) {
            prop_assert!((replayed.ops[id.index()].start - op.start_ns).abs() < MS / 2, "{id:?}");
        }
    }
}

#[test]
fn without_its_sync_host_work_hides_behind_the_device() {
    let mut s = Scenario::default();
    let stream = s.stream(NonBlocking);
    for _ in 0..10 {
        s.now_ns += 3 * MS;
        kernel(&mut s, stream, "step", 5 * MS);
        s.sync_stream(stream);
    }
    assert_eq!(milliseconds(&s, &Unedited), 80);
    assert_eq!(milliseconds(&s, &NoBlocking), 53);
}

#[test]
fn a_blocking_copy_follows_its_kernel_and_can_be_made_not_to_block() {
    let mut s = Scenario::default();
    let (device, host, legacy) = (s.malloc(Memory::Device, 8), s.fresh_address(8), s.legacy);
    let slow = kernel(&mut s, legacy, "slow", 20 * MS);
    s.work_ns = MS;
    let copy = s.copy(host, device, 8);
    s.block_until(end_of(&s, copy));
    s.now_ns += 10 * MS;
    kernel(&mut s, legacy, "last", MS);
    let quicker = Durations(|op, ns| if op == slow { 4 * MS } else { ns });
    assert_eq!(milliseconds(&s, &quicker), 16);
    assert_eq!(milliseconds(&s, &NoBlocking), 22);
}

#[test]
fn edges_can_be_removed_and_added() {
    struct Rewired(Option<[OpId; 2]>);

    impl Edits for Rewired {
        fn keeps(&self, edge: Edge, _: Node) -> bool {
            edge.kind != EdgeKind::Event
        }

        fn added_before(&self, op: OpId) -> Option<OpId> {
            self.0.filter(|edge| edge[1] == op).map(|edge| edge[0])
        }
    }

    let mut s = Scenario::default();
    let (a, b, event) = (s.stream(NonBlocking), s.stream(NonBlocking), s.event());
    let needed = kernel(&mut s, a, "needed", 5 * MS);
    kernel(&mut s, a, "unrelated", 10 * MS);
    s.record(a, event);
    s.wait(b, event);
    let consume = kernel(&mut s, b, "consume", 20 * MS);
    s.sync_device();
    assert_eq!(milliseconds(&s, &Unedited), 35);
    assert_eq!(milliseconds(&s, &Rewired(None)), 20);
    assert_eq!(milliseconds(&s, &Rewired(Some([needed, consume]))), 25);
}

#[test]
fn a_thread_that_waited_for_another_or_in_a_loop_of_queries_goes_on_sooner() {
    let mut s = Scenario::default();
    let (stream, main, worker) = (s.stream(NonBlocking), s.thread, s.new_thread("worker"));
    kernel(&mut s, stream, "forward", 2);
    s.thread = worker;
    let backward = kernel(&mut s, stream, "backward", 2 * MS);
    while s.now_ns < end_of(&s, backward) {
        let query = s.call("cudaStreamQuery");
        s.trace.calls[query].outcome = Outcome::NOT_READY;
    }
    let polled = true;
    s.host_call(
        "cudaStreamQuery",
        HostEventKind::SyncStream { stream, polled },
    );
    s.thread = main;
    s.now_ns += 5 * MS;
    kernel(&mut s, stream, "update", 2);
    assert_eq!(milliseconds(&s, &Durations(|_, ns| ns / 2)), 6);
}

#[test]
fn a_host_that_waited_for_room_in_the_queue_keeps_pace_with_a_faster_device() {
    let mut s = Scenario::default();
    let stream = s.stream(NonBlocking);
    let mut launched = Vec::new();
    for count in 0..3000usize {
        launched.push(kernel(&mut s, stream, "step", MS));
        if let Some(oldest) = count.checked_sub(1000) {
            s.block_until(end_of(&s, launched[oldest]));
        }
    }
    assert_eq!(milliseconds(&s, &Durations(|_, ns| ns / 10)), 300);
}

#[test]
fn unedited_it_gives_back_the_length_of_every_real_recording() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../samples/recordings");
    let paths = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths
        .filter(|path| path.extension() == Some("sscope".as_ref()))
        .collect();
    assert!(paths.len() > 50);
    for path in paths {
        let mut trace = streamscope_trace::load::load(&std::fs::read(&path).unwrap()).unwrap();
        crate::time_host_copies(&mut trace);
        let (length_ns, replayed) = (trace.end_ns(), replayed(&trace, &Unedited));
        assert!(replayed.delay_ns.abs() <= length_ns / 50, "{path:?}");
        let same = trace.ops.iter().map(|op| op.start_ns..op.end_ns);
        assert!(same.eq(replayed.ops), "{path:?}");
    }
}
