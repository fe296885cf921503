//! Windows of an indexed recording, against the whole of it.

use crate::recording::{self as script, *};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::ops::Range;
use streamscope_trace::load::{Recording as Indexed, Storage};
use streamscope_trace::{ALWAYS, GapCause, OpId, Trace, WorkKind};

/// Each choice is one thing that a process does. Spans are written a chunk or more after their calls.
fn program(choices: &[u8]) -> Vec<u8> {
    let mut r = script::Recording::new();
    let (mut unmeasured, mut live, mut ranges) = (Vec::new(), [false; 3], 0);
    let nodes = vec![
        node(r.kernel("a", &[]), &[], 7),
        node(r.kernel("b", &[]), &[0], 8),
    ];
    let (executable, auto_free) = (1, false);
    r.call(Action::InstantiateGraph {
        executable,
        nodes,
        auto_free,
    });
    for (position, &choice) in choices.iter().enumerate() {
        let slot = usize::from(choice / 16 % 3);
        let address = BUFFER + 4096 * slot as u64;
        match choice % 16 {
            0 => {
                live[slot] ^= true;
                r.call(match live[slot] {
                    true => malloc(address, 64 + position as u64),
                    false => Action::Free {
                        context: 1,
                        address,
                    },
                });
            }
            1 => {
                let (name, time_ns) = (r.string(&format!("range {position}")), r.tick());
                let (kind, arguments) = (SliceKind::Range, Vec::new());
                r.push(Record::RangeBegin {
                    key: 1,
                    name,
                    domain: 0,
                    time_ns,
                    kind,
                    arguments,
                    stack: 0,
                    sequence: None,
                });
                ranges += 1;
            }
            2 if ranges > 0 => {
                let (time_ns, arguments) = (r.tick(), Vec::new());
                r.push(Record::RangeEnd {
                    key: 1,
                    time_ns,
                    arguments,
                });
                ranges -= 1;
            }
            3 => {
                let work = r.kernel(&format!("node {position}"), &[]);
                let nodes = vec![NodeUpdate {
                    position: slot as u32 % 2,
                    work,
                    stack: 0,
                }];
                r.call(Action::UpdateGraph { executable, nodes });
            }
            4 => {
                let launch = r.call(Action::LaunchGraph {
                    executable,
                    stream: 2,
                });
                unmeasured.extend([7, 8].map(|key| (launch, key, r.now_ns)));
            }
            5 => drop(r.enqueue(Work::RecordEvent { event: address })),
            6..=8 => r.checkpoint(r.now_ns),
            9 => measure(&mut r, unmeasured.drain(..)),
            _ => {
                let launch = r.launch("_Z1kPf", &[address]);
                unmeasured.push((launch, 0, r.now_ns));
            }
        }
    }
    measure(&mut r, unmeasured.into_iter());
    r.exit().bytes()
}

fn measure(r: &mut script::Recording, launches: impl Iterator<Item = (i64, u64, i64)>) {
    for (correlation, node, start_ns) in launches {
        let start_ns = start_ns + 150 + 4 * node as i64;
        r.span(SpanKind::Kernel, correlation, node, start_ns, start_ns + 3);
    }
}

fn indexed(bytes: Vec<u8>) -> Indexed {
    Indexed::with_leaves_of(vec![Storage::Memory(bytes)], Some(20), &|_| {}).unwrap()
}

/// Whatever the bytes hold, its windows, its outline and its cut keep the model's promises.
pub fn check_any(bytes: Vec<u8>, time_ns: i64) {
    let (recording, window) = (indexed(bytes), time_ns..2 * time_ns + 1);
    let (view, mut cut) = (recording.view(window.clone(), 100).unwrap(), Vec::new());
    crate::invariants::check(&view.trace);
    recording.outline(recording.times(), 100).unwrap();
    recording.cut(window, &view.trace, None, &mut cut).unwrap();
    load(&cut);
}

fn submitted_ns(trace: &Trace, op: OpId) -> i64 {
    trace.calls[trace.ops[op].call.unwrap()].start_ns
}

/// All that a trace says of this time.
fn facts(trace: &Trace, window: &Range<i64>) -> Vec<String> {
    let ops = trace
        .ops
        .keys()
        .filter(|&op| window.contains(&submitted_ns(trace, op)));
    let ops = ops.map(|id| {
        let (op, name) = (&trace.ops[id], trace.name(trace.work(id).name));
        format!(
            "{name} {:?} {:?}",
            (op.stream, op.timing, op.start_ns, op.end_ns),
            trace.accesses_of(id)
        )
    });
    let slices =
        (trace.slices.iter()).filter(|s| s.start_ns < window.end && s.end_ns >= window.start);
    let slices = slices.map(|s| format!("{} {}..{}", trace.name(s.name), s.start_ns, s.end_ns));
    let allocations = trace.allocations.iter().filter(|a| {
        a.allocated.time_ns < window.end
            && a.freed.is_none_or(|freed| freed.time_ns >= window.start)
    });
    let allocations = allocations.map(|a| format!("{} bytes at {:?}", a.bytes, a.allocated));
    let recorded = trace.ops.keys().filter(|&op| {
        matches!(trace.work(op).kind, WorkKind::RecordEvent(_))
            && submitted_ns(trace, op) < window.end
    });
    let last_record = recorded.map(|op| submitted_ns(trace, op)).max();
    (ops.chain(slices)
        .chain(allocations)
        .chain([format!("{last_record:?}")]))
    .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn windows_and_cuts_say_of_their_time_what_the_whole_does(
        choices in prop::collection::vec(any::<u8>(), 0..400),
        mut edges_ns in prop::array::uniform4(0..30_000i64),
    ) {
        edges_ns.sort();
        let windows = [edges_ns[0]..edges_ns[1] + 1, edges_ns[2] + 2..edges_ns[3] + 3];
        let bytes = program(&choices);
        let (whole, recording) = (load(&bytes), indexed(bytes));
        let (both, mut cut) = (recording.load(&windows).unwrap(), Vec::new());
        recording.cut(windows[1].clone(), &both, None, &mut cut).unwrap();
        let cut = load(&cut);
        for (part, window) in [(&both, &windows[0]), (&both, &windows[1]), (&cut, &windows[1])] {
            crate::invariants::check(part);
            if window.start < whole.end_ns() {
                prop_assert_eq!(facts(part, window), facts(&whole, window));
            }
            prop_assert!(part.losses.gaps.iter().all(|gap| gap.cause == GapCause::Excerpt));
            prop_assert!(!part.losses.truncated);
        }
        // Of what came before, only what lasts is there: the graph, its updates, buffers and records.
        let before = cut.calls.iter().filter(|call| call.end_ns <= windows[1].start);
        prop_assert!(before.count() <= 1 + 2 + 3 + 3);
        prop_assert_eq!(recording.rows(), indexed(program(&choices)).rows_in(&ALWAYS));
    }

    #[test]
    fn a_view_has_all_that_ran_in_it(choices in prop::collection::vec(any::<u8>(), 0..400), start_ns in 0..30_000i64) {
        let (bytes, times) = (program(&choices), start_ns..start_ns + 500);
        let running = |trace: &Trace| {
            let spans = times_of(trace).into_iter();
            Vec::from_iter(spans.filter(|&(from, to)| from < times.end && to > times.start))
        };
        let view = indexed(bytes.clone()).view(times.clone(), 100).unwrap();
        prop_assert!(!view.is_outline);
        prop_assert_eq!(running(&view.trace), running(&load(&bytes)));
    }
}

fn times_of(trace: &Trace) -> Vec<(i64, i64)> {
    times(trace).into_iter().flatten().collect()
}

/// Kernels of 60 ns every 100 ns, but for a pause in the middle, and one that is long.
fn storm() -> script::Recording {
    let mut r = script::Recording::new();
    for launch in 0..4000 {
        let (name, length_ns) = if launch == 3000 {
            ("long", 99)
        } else {
            ("short", 60)
        };
        let (start_ns, correlation) = (r.now_ns + 95, r.launch(name, &[]));
        r.span(
            SpanKind::Kernel,
            correlation,
            0,
            start_ns,
            start_ns + length_ns,
        );
        if launch % 50 == 49 {
            r.checkpoint(r.now_ns + if launch == 1999 { 200_000 } else { 0 });
        }
    }
    r.exit()
}

#[test]
fn an_outline_keeps_when_a_stream_was_busy_in_rows_that_follow_the_pixels() {
    let recording = indexed(storm().bytes());
    let outline = recording.outline(recording.times(), 60).unwrap();
    let spans = times_of(&outline);
    assert!((20..400).contains(&spans.len()), "{}", spans.len());
    assert!(
        !spans
            .iter()
            .any(|&(from, to)| to > 212_000 && from < 388_000)
    );
    let busy_ns: i64 = spans.iter().map(|(from, to)| to - from).sum();
    assert!(busy_ns.abs_diff(4000 * 60) < 4000 * 6, "{busy_ns}");
    assert!(op_names(&outline).contains(&"short") && outline.losses.gaps.is_empty());
}

#[test]
fn a_growing_file_is_followed_and_its_index_is_kept_only_while_it_fits() {
    let folder = tempfile::tempdir().unwrap();
    let (path, bytes) = (folder.path().join("run.sscope"), storm().bytes());
    let indexing = std::cell::Cell::new(false);
    let open = || {
        indexing.set(false);
        Indexed::open(vec![Storage::File(path.clone())], &|_| indexing.set(true)).unwrap()
    };
    let ops = |recording: &Indexed| times_of(&recording.load(&[ALWAYS]).unwrap());
    std::fs::write(&path, &bytes[..100]).unwrap();
    let mut recording = open();
    for length in [bytes.len() / 3, bytes.len() / 2, bytes.len()] {
        recording.save_indexes();
        std::fs::write(&path, &bytes[..length]).unwrap();
        assert!(recording.refresh().unwrap() && !recording.refresh().unwrap());
        assert_eq!(ops(&recording), times_of(&load(&bytes[..length])));
        assert!(ops(&open()) == ops(&recording) && indexing.get());
    }
    recording.save_indexes();
    assert!(ops(&open()) == ops(&recording) && !indexing.get());

    std::fs::remove_file(folder.path().join(".run.sscope.index")).unwrap();
    let mut with_index = bytes.clone();
    open().append_index(&mut with_index).unwrap();
    assert_eq!(times_of(&load(&with_index)), ops(&recording));
    for (flipped, is_remade) in [(0, false), (1, true)] {
        with_index[bytes.len() + 50] ^= flipped;
        std::fs::write(&path, &with_index).unwrap();
        assert!(ops(&open()) == ops(&recording) && indexing.get() == is_remade);
    }
}

#[test]
fn a_loss_stays_a_gap_in_a_window_and_in_its_cut() {
    let mut chunks = storm().framed(1);
    chunks.remove(10);
    let recording = indexed(file(chunks));
    let window = 40_000..70_000;
    let (part, mut cut) = (
        recording.load(std::slice::from_ref(&window)).unwrap(),
        Vec::new(),
    );
    recording.cut(window, &part, None, &mut cut).unwrap();
    for trace in [part, load(&cut)] {
        let lost = (trace.losses.gaps.iter()).filter(|gap| gap.cause == GapCause::Damage);
        let lost = Vec::from_iter(lost.map(|gap| (gap.start_ns, gap.end_ns)));
        assert_eq!(lost, [(50_000, 60_000)]);
    }
}

#[test]
fn a_sample_stands_from_when_a_window_opens_until_it_closes() {
    let mut r = script::Recording::new();
    for state in [ThreadState::Running, ThreadState::Asleep] {
        let (time_ns, holds_gil) = (r.tick(), false);
        r.push(Record::Sample {
            thread: 1,
            stack: 0,
            state,
            time_ns,
            holds_gil,
        });
        r.checkpoint(r.now_ns + 10_000);
    }
    let trace = indexed(r.exit().bytes())
        .load(&[1000..2000, 3000..15_000])
        .unwrap();
    let samples = trace
        .samples
        .iter()
        .map(|sample| (sample.time_ns, sample.state));
    use ThreadState::*;
    let expected = [
        (1000, Running),
        (2000, Ended),
        (3000, Running),
        (10_100, Asleep),
        (15_000, Ended),
    ];
    assert_eq!(Vec::from_iter(samples), expected);
}
