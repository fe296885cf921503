//! Programs as lists of lines, to which the suggestions are applied as a user would apply them.

use super::*;
use crate::order::Graph;
use Line::*;
use proptest::prelude::*;
use std::collections::BTreeSet;
use streamscope_trace::StreamKind::{Blocking, NonBlocking};
use streamscope_trace::scenario::{Scenario, reads, writes};
use streamscope_trace::{Capabilities, HostEventKind, Memory, Mode};

/// Stream 0 is the legacy one, 1 is blocking, and the others are not.
const STREAMS: usize = 5;
const BUFFERS: usize = 4;
const EVENTS: usize = 2;
const A: usize = 2;
const B: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Line {
    /// Its stream, the buffer that it reads and the one that it writes.
    Kernel(usize, usize, usize),
    Unmeasured(usize),
    /// From a stream and a buffer, to the pinned memory of that buffer.
    Download(usize, usize),
    /// The CPU reads that memory. `check` does not see this once the host has waited.
    Look(usize),
    Record(usize, usize),
    Wait(usize, usize),
    SyncStream(usize),
    SyncEvent(usize),
    SyncDevice,
    Query(usize),
}

/// Each line with its number.
type Program = Vec<(u32, Line)>;

fn numbered(lines: &[Line]) -> Program {
    (1..).zip(lines.iter().copied()).collect()
}

/// With `sees_all`, the trace has what `check` misses: an unmeasured kernel touches every buffer.
fn perform(program: &Program, rounds: usize, sees_all: bool) -> Trace {
    let mut s = Scenario::default();
    s.set_capabilities(Capabilities::CHECKED);
    let mut streams = vec![s.legacy, s.stream(Blocking)];
    streams.resize_with(STREAMS, || s.stream(NonBlocking));
    let events = [(); 64].map(|()| s.event());
    let [device, host] =
        [Memory::Device, Memory::Pinned].map(|memory| s.at_line(900).malloc(memory, 1 << 12));
    let at = |base: u64, buffer: usize| base + 64 * buffer as u64;
    for &(number, line) in (0..rounds).flat_map(|_| program) {
        s.at_line(number);
        match line {
            Kernel(stream, from, to) => {
                _ = s.kernel(
                    streams[stream],
                    "kernel",
                    &[reads(at(device, from), 64), writes(at(device, to), 64)],
                )
            }
            Unmeasured(stream) => {
                _ = s.kernel(
                    streams[stream],
                    "unmeasured",
                    sees_all.then_some(writes(device, 1 << 12)).as_slice(),
                )
            }
            Download(stream, buffer) => {
                _ = s.copy_async(streams[stream], at(host, buffer), at(device, buffer), 64)
            }
            Look(buffer) if sees_all => s.host_event(HostEventKind::CpuAccess {
                address: at(host, buffer),
                bytes: 1,
                mode: Mode::Read,
                window_ns: 0,
            }),
            Look(_) => {}
            Record(stream, event) => _ = s.record(streams[stream], events[event]),
            Wait(stream, event) => _ = s.wait(streams[stream], events[event]),
            SyncStream(stream) => _ = s.sync_stream(streams[stream]),
            SyncEvent(event) => _ = s.sync_event(events[event]),
            SyncDevice => _ = s.sync_device(),
            Query(event) => {
                _ = s.host_call(
                    "cudaEventQuery",
                    HostEventKind::SyncEvent {
                        event: events[event],
                        polled: true,
                    },
                )
            }
        }
    }
    s.at_line(999).sync_device();
    s.finish()
}

fn suggest(trace: &Trace) -> Vec<Suggestion> {
    find(trace, &crate::hazards::find(trace, &Graph::of(trace))).suggestions
}

fn line_of(trace: &Trace, subject: Subject) -> u32 {
    trace.stacks.site(subject.stack(trace)).unwrap().line
}

fn applied(program: &Program, trace: &Trace, suggestions: &[Suggestion]) -> Program {
    let (mut program, mut event) = (program.clone(), EVENTS);
    let stream_of = |op: OpId| trace.ops[op].stream.index();
    for suggestion in suggestions {
        let number = line_of(trace, suggestion.sync);
        let mut replacement = Vec::new();
        for &Need { producer, waiter } in &suggestion.needs {
            let after = program
                .iter()
                .position(|line| line.0 == line_of(trace, Subject::Op(producer)));
            if waiter != (Waiter::Host { for_stream: true }) {
                program.insert(after.unwrap() + 1, (0, Record(stream_of(producer), event)));
            }
            replacement.push(match waiter {
                Waiter::Host { for_stream: true } => (0, SyncStream(stream_of(producer))),
                Waiter::Host { for_stream: false } => (0, SyncEvent(event)),
                Waiter::Stream(consumer) => (0, Wait(stream_of(consumer), event)),
            });
            event += 1;
        }
        if let Some(at) = program.iter().position(|line| line.0 == number) {
            program.splice(at..=at, replacement);
        }
    }
    program
}

/// The program once the suggestions are applied.
fn mended(lines: &[Line]) -> Vec<Line> {
    let (program, trace) = (numbered(lines), perform(&numbered(lines), 1, false));
    applied(&program, &trace, &suggest(&trace))
        .into_iter()
        .map(|(_, line)| line)
        .collect()
}

#[test]
fn a_sync_that_orders_no_conflict_goes() {
    let (first, second) = (Kernel(A, 0, 1), Kernel(B, 0, 2));
    assert_eq!(mended(&[first, SyncDevice, second]), [first, second]);
    assert_eq!(
        mended(&[first, Record(A, 0), Wait(B, 0), second]),
        [first, Record(A, 0), second]
    );
}

#[test]
fn of_two_that_cover_for_each_other_the_weaker_stays() {
    let (produce, consume) = (Kernel(A, 0, 1), Kernel(B, 1, 2));
    let kept = [produce, Record(A, 0), Wait(B, 0), consume];
    assert_eq!(
        mended(&[produce, Record(A, 0), SyncDevice, Wait(B, 0), consume]),
        kept
    );
}

#[test]
fn the_wait_that_keeps_branches_apart_goes_and_not_the_join_that_it_covers() {
    let (left, right, both) = (Kernel(A, 0, 1), Kernel(B, 0, 2), Kernel(4, 1, 2));
    let join = [Record(B, 1), Wait(4, 0), Wait(4, 1), both];
    assert_eq!(
        mended(&[&[left, Record(A, 0), Wait(B, 0), right], &join[..]].concat()),
        [&[left, Record(A, 0), right], &join[..]].concat()
    );
}

#[test]
fn a_sync_is_weakened_rather_than_made_to_stand_in_for_a_wait() {
    let (produce, download) = (Kernel(A, 2, 1), Download(B, 0));
    let rest = [Record(A, 0), Wait(4, 0), Kernel(4, 1, 3), SyncStream(4)];
    assert_eq!(
        mended(&[&[produce, download, SyncDevice], &rest[..]].concat()),
        [&[produce, download, SyncStream(B)], &rest[..3]].concat()
    );
}

#[test]
fn each_sync_gets_the_weakest_replacement() {
    let (produce, consume, other, download) = (
        Kernel(A, 0, 1),
        Kernel(B, 1, 2),
        Kernel(A, 3, 3),
        Download(B, 0),
    );
    assert_eq!(
        mended(&[produce, SyncStream(A), consume]),
        [produce, Record(A, 2), Wait(B, 2), consume]
    );
    assert_eq!(
        mended(&[other, download, SyncDevice]),
        [other, download, SyncStream(B)]
    );
    assert_eq!(
        mended(&[download, consume, SyncStream(B)]),
        [download, Record(B, 2), consume, SyncEvent(2)]
    );
    assert_eq!(
        mended(&[produce, other, Record(A, 0), Wait(B, 0), consume]),
        [
            produce,
            Record(A, 2),
            other,
            Record(A, 0),
            Wait(B, 2),
            consume
        ]
    );
}

#[test]
fn what_may_guard_something_unseen_stays() {
    for lines in [
        &[Download(A, 0), SyncStream(A)][..],
        &[Unmeasured(A), SyncStream(A), Kernel(B, 0, 1)],
        &[Kernel(A, 0, 1), Record(A, 0), Wait(B, 0), Unmeasured(B)],
        &[Kernel(A, 0, 1), Record(A, 0), SyncEvent(0), Query(0)],
    ] {
        assert_eq!(mended(lines), lines);
    }
}

#[test]
fn nothing_is_suggested_without_footprints_or_beside_others() {
    let needless = || {
        perform(
            &numbered(&[Kernel(A, 0, 1), SyncDevice, Kernel(B, 2, 3)]),
            1,
            false,
        )
    };
    assert_eq!(suggest(&needless()).len(), 1);
    let changes: [fn(&mut Trace); 3] = [
        |trace| trace.processes.raw[0].capabilities = Capabilities::RECORDED,
        |trace| trace.calls.raw[0].name = trace.names.intern_ref("cudaIpcGetMemHandle"),
        |trace| {
            let thread = trace.threads.push_and_get_key(trace.threads.raw[0].clone());
            trace.calls[trace.ops.raw[1].call.unwrap()].thread = thread;
        },
    ];
    for change in changes {
        let mut trace = needless();
        change(&mut trace);
        assert!(suggest(&trace).is_empty());
    }
}

/// What is suggested for a sync between a producer and a consumer, whose stream alone is waited for.
fn needs_in_pipeline(has_stream_in_time: bool) -> Vec<Vec<Waiter>> {
    let mut s = Scenario::default();
    s.set_capabilities(Capabilities::CHECKED);
    let (a, b, buffer) = (
        s.stream(NonBlocking),
        s.stream(NonBlocking),
        s.malloc(Memory::Device, 64),
    );
    s.kernel(a, "produce", &[writes(buffer, 64)]);
    s.sync_stream(a);
    let creation = (!has_stream_in_time).then(|| s.call("cudaStreamCreate"));
    s.trace.streams[b].created_by = creation;
    s.kernel(b, "consume", &[reads(buffer, 64)]);
    s.sync_stream(b);
    let waiters = |one: &Suggestion| one.needs.iter().map(|need| need.waiter).collect();
    suggest(&s.finish()).iter().map(waiters).collect()
}

#[test]
fn only_a_stream_that_exists_can_be_made_to_wait() {
    assert_eq!(needs_in_pipeline(true), [[Waiter::Stream(1.into())]]);
    assert!(needs_in_pipeline(false).is_empty());
}

#[test]
fn a_sync_before_a_blocking_download_is_not_worth_a_stream_wait() {
    let mut s = Scenario::default();
    s.set_capabilities(Capabilities::CHECKED);
    let (stream, buffer, host) = (
        s.stream(NonBlocking),
        s.malloc(Memory::Device, 64),
        s.fresh_address(64),
    );
    s.kernel(stream, "produce", &[writes(buffer, 64)]);
    s.sync_device();
    s.copy(host, buffer, 64);
    assert!(suggest(&s.finish()).is_empty());
}

#[test]
fn a_wait_stays_if_its_line_is_also_captured() {
    let mut s = Scenario::default();
    s.set_capabilities(Capabilities::CHECKED);
    let (a, b, event) = (s.stream(NonBlocking), s.stream(NonBlocking), s.event());
    s.record(a, event);
    s.at_line(10).wait(b, event);
    s.launch_graph(a, 0.into(), &[("node", &[], &[])]);
    assert_eq!(suggest(&s.trace).len(), 1);
    s.at_line(10).call("cudaStreamWaitEvent");
    assert!(suggest(&s.trace).is_empty());
}

fn any_line() -> impl Strategy<Value = Line> {
    let (stream, buffer, event) = (|| 0..STREAMS, || 0..BUFFERS, || 0..EVENTS);
    prop_oneof![
        16 => (stream(), buffer(), buffer()).prop_map(|(s, from, to)| Kernel(s, from, to)),
        1 => stream().prop_map(Unmeasured),
        3 => (stream(), buffer()).prop_map(|(s, b)| Download(s, b)),
        3 => buffer().prop_map(Look),
        6 => (stream(), event()).prop_map(|(s, e)| Record(s, e)),
        6 => (stream(), event()).prop_map(|(s, e)| Wait(s, e)),
        6 => stream().prop_map(SyncStream),
        3 => event().prop_map(SyncEvent),
        10 => Just(SyncDevice),
    ]
}

/// Every pair that conflicts and is not ordered, found by force, by its places among the accesses.
fn races(trace: &Trace) -> BTreeSet<[usize; 2]> {
    use crate::order::Step;
    let graph = Graph::of(trace);
    let accessing = Vec::from_iter(graph.nodes().filter_map(|(node, step)| {
        let accesses = match step {
            Step::Op { op, .. } => trace.accesses_of(op).to_vec(),
            Step::Memory { event, .. } => match trace.host_events[event as usize].kind {
                HostEventKind::CpuAccess { address, .. } => vec![reads(address, 1)],
                _ => return None,
            },
            _ => return None,
        };
        (!accesses.is_empty()).then_some((node, step.op().is_some(), accesses))
    }));
    let mut races = BTreeSet::new();
    for (second, (node, _, later)) in accessing.iter().enumerate() {
        let before = graph.ancestors(*node);
        for (first, (node, is_op, earlier)) in accessing[..second].iter().enumerate() {
            let mut pairs = earlier
                .iter()
                .flat_map(|a| later.iter().map(move |b| (a, b)));
            let conflicts = pairs.any(|(a, b)| {
                [a.mode, b.mode].contains(&Mode::Write)
                    && crate::hazards::overlap::first_common(a.region, b.region).is_some()
            });
            races.extend(
                (*is_op && conflicts && !before[*node as usize]).then_some([first, second]),
            );
        }
    }
    races
}

#[test]
fn applying_all_suggestions_adds_no_hazard() {
    let (removals, replacements) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    proptest!(crate::seeded(400), |(lines in prop::collection::vec(any_line(), 2..14), rounds in 1..4usize)| {
        let program = numbered(&lines);
        let trace = perform(&program, rounds, false);
        let suggestions = suggest(&trace);
        for suggestion in &suggestions {
            let counter = if suggestion.needs.is_empty() { &removals } else { &replacements };
            counter.set(counter.get() + 1);
        }
        let mended = applied(&program, &trace, &suggestions);
        let [before, after] = [&program, &mended].map(|program| races(&perform(program, rounds, true)));
        prop_assert!(after.is_subset(&before), "{mended:?}");
    });
    assert!(
        removals.get() > 200 && replacements.get() > 40,
        "{removals:?} {replacements:?}"
    );
}
