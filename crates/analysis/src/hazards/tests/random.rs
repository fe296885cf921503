//! Random programs against an oracle that applies the rules pair by pair and closes them by force.

use super::*;
use crate::Subject;
use crate::hazards::conflict::is_write;
use proptest::prelude::*;
use std::collections::BTreeSet;

const KINDS: [StreamKind; 5] = [
    StreamKind::Legacy,
    Blocking,
    StreamKind::PerThread,
    NonBlocking,
    NonBlocking,
];
const EVENTS: usize = 3;

/// The shapes of the executable graphs: a diamond, and two chains.
const SHAPES: [&[&[u32]]; 2] = [&[&[], &[0], &[0], &[1, 2]], &[&[], &[], &[0], &[1]]];

#[derive(Debug, Clone)]
enum Action {
    Kernel(usize, Vec<Access>),
    Graph(usize, usize, [Access; 4]),
    Record(usize, usize),
    Wait(usize, usize),
    SyncStream(usize),
    SyncEvent(usize),
    SyncDevice,
}

fn any_access() -> impl Strategy<Value = Access> {
    let mode = prop::sample::select(&[Mode::Read, Mode::Read, Mode::Write, Mode::Atomic][..]);
    let region = prop_oneof![
        (0..6u64, 2..5u64).prop_map(|(column, rows)| Region::strided(
            200 + 3 * column,
            4,
            rows,
            16
        )),
        (0..4u64).prop_map(|slot| Region::contiguous(slot * 16, 16)),
        (0..96u64, 9..20u64, 1..4u64, 9..40u64)
            .prop_map(|(a, w, r, p)| Region::strided(a, w, r, p)),
    ];
    (mode, region).prop_map(|(mode, region)| Access {
        region,
        mode,
        evidence: Evidence::Known,
    })
}

fn any_program() -> impl Strategy<Value = Vec<Action>> {
    let (stream, event) = (|| 0..KINDS.len(), || 0..EVENTS);
    let action = prop_oneof![
        12 => (stream(), prop::collection::vec(any_access(), 0..3)).prop_map(|(s, a)| Action::Kernel(s, a)),
        2 => (stream(), 0..SHAPES.len(), prop::array::uniform4(any_access())).prop_map(|(s, g, a)| Action::Graph(s, g, a)),
        6 => (stream(), event()).prop_map(|(s, e)| Action::Record(s, e)),
        6 => (stream(), event()).prop_map(|(s, e)| Action::Wait(s, e)),
        1 => stream().prop_map(Action::SyncStream),
        1 => event().prop_map(Action::SyncEvent),
        1 => Just(Action::SyncDevice),
    ];
    prop::collection::vec(action, 1..40)
}

/// The trace, and the operations of each action.
fn perform(actions: &[Action]) -> (Trace, Vec<std::ops::Range<usize>>) {
    let mut s = Scenario::default();
    let streams = KINDS.map(|kind| {
        if kind == StreamKind::Legacy {
            s.legacy
        } else {
            s.stream(kind)
        }
    });
    let events = [(); EVENTS + 1].map(|()| s.event());
    let mut spans = Vec::new();
    for action in actions {
        let first = s.trace.ops.len();
        match *action {
            Action::Kernel(stream, ref accesses) => {
                _ = s.kernel(streams[stream], "kernel", accesses)
            }
            Action::Graph(stream, shape, ref accesses) => {
                let nodes = accesses
                    .chunks(1)
                    .zip(SHAPES[shape])
                    .map(|(a, after)| ("node", a, *after));
                s.launch_graph(streams[stream], shape.into(), &nodes.collect::<Vec<_>>());
            }
            Action::Record(stream, event) => _ = s.record(streams[stream], events[event]),
            Action::Wait(stream, event) => _ = s.wait(streams[stream], events[event]),
            Action::SyncStream(stream) => _ = s.sync_stream(streams[stream]),
            Action::SyncEvent(event) => _ = s.sync_event(events[event]),
            Action::SyncDevice => _ = s.sync_device(),
        }
        spans.push(first..s.trace.ops.len());
    }
    (s.finish(), spans)
}

fn stream_of(action: &Action) -> Option<usize> {
    use Action::*;
    match *action {
        Kernel(stream, _) | Graph(stream, ..) | Record(stream, _) | Wait(stream, _) => Some(stream),
        SyncStream(_) | SyncEvent(_) | SyncDevice => None,
    }
}

/// The pairs of operations of which the first is guaranteed to precede the second.
fn oracle(actions: &[Action], spans: &[std::ops::Range<usize>]) -> BTreeSet<(usize, usize)> {
    let last_record = |event, end: usize| {
        actions[..end]
            .iter()
            .rposition(|a| matches!(*a, Action::Record(_, e) if e == event))
    };
    let is_direct = |i: usize, j: usize| {
        let Some(from) = stream_of(&actions[i]) else {
            return true;
        };
        let by_stream = stream_of(&actions[j]).is_some_and(|to| {
            let kinds = [KINDS[from], KINDS[to]];
            from == to || kinds.contains(&StreamKind::Legacy) && !kinds.contains(&NonBlocking)
        });
        by_stream
            || match actions[j] {
                Action::Wait(_, event) | Action::SyncEvent(event) => {
                    last_record(event, j) == Some(i)
                }
                Action::Graph(_, shape, _) => {
                    matches!(actions[i], Action::Graph(_, other, _) if other == shape)
                }
                Action::SyncStream(stream) => stream == from,
                Action::SyncDevice => true,
                _ => false,
            }
    };
    let mut before: Vec<BTreeSet<usize>> = Vec::new();
    let mut pairs = BTreeSet::new();
    for (j, action) in actions.iter().enumerate() {
        let direct = (0..j).filter(|&i| is_direct(i, j));
        before.push(
            direct
                .flat_map(|i| before[i].iter().copied().chain([i]))
                .collect(),
        );
        for earlier in before[j].iter().flat_map(|&i| spans[i].clone()) {
            pairs.extend(spans[j].clone().map(|later| (earlier, later)));
        }
        if let Action::Graph(_, shape, _) = *action {
            for (later, after) in spans[j].clone().zip(SHAPES[shape]) {
                for parent in after.iter().map(|&at| spans[j].start + at as usize) {
                    let inherited: Vec<usize> = spans[j]
                        .clone()
                        .filter(|&op| pairs.contains(&(op, parent)))
                        .collect();
                    pairs.extend(inherited.into_iter().chain([parent]).map(|op| (op, later)));
                }
            }
        }
    }
    pairs
}

fn conflict(trace: &Trace, a: usize, b: usize) -> bool {
    let bytes = |r: Region| {
        (0..r.rows).flat_map(move |row| (0..r.width).map(move |at| r.address + row * r.pitch + at))
    };
    let clash = |x: &Access, y: &Access| {
        let modes_clash =
            (is_write(x.mode) || is_write(y.mode)) && [x.mode, y.mode] != [Mode::Atomic; 2];
        modes_clash && bytes(x.region).any(|byte| bytes(y.region).any(|other| other == byte))
    };
    let (a, b) = (trace.accesses_of(a.into()), trace.accesses_of(b.into()));
    a.iter().any(|x| b.iter().any(|y| clash(x, y)))
}

fn missing_edges(trace: &Trace) -> BTreeSet<(usize, usize)> {
    let edge = |finding: Finding| match finding.missing_edge? {
        [Subject::Op(earlier), Subject::Op(later)] => Some((earlier.index(), later.index())),
        _ => None,
    };
    find(trace).findings.into_iter().filter_map(edge).collect()
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn order_agrees_with_the_oracle(actions in any_program()) {
        let (trace, spans) = perform(&actions);
        let ordered = oracle(&actions, &spans);
        for op in trace.ops.keys() {
            let around = around(&trace, op);
            for other in trace.ops.keys() {
                let expected = match (op.index(), other.index()) {
                    (a, b) if a == b => Relation::Itself,
                    (a, b) if ordered.contains(&(a, b)) => Relation::After,
                    (a, b) if ordered.contains(&(b, a)) => Relation::Before,
                    _ => Relation::Unordered,
                };
                prop_assert_eq!(around.relation(other), expected);
            }
        }
    }

    #[test]
    fn every_finding_is_a_hazard_and_mending_them_mends_every_hazard(actions in any_program()) {
        let (trace, spans) = perform(&actions);
        let (ordered, found) = (oracle(&actions, &spans), missing_edges(&trace));
        for later in 0..trace.ops.len() {
            for earlier in 0..later {
                let is_hazard = !ordered.contains(&(earlier, later)) && conflict(&trace, earlier, later);
                prop_assert!(is_hazard || !found.contains(&(earlier, later)));
                let mends = |&(from, to): &(usize, usize)| {
                    to == later && (from == earlier || ordered.contains(&(earlier, from)))
                };
                prop_assert!(!is_hazard || found.iter().any(mends), "missed {earlier} and {later}");
            }
        }
    }

    #[test]
    fn an_event_along_the_missing_edge_removes_the_finding(actions in any_program()) {
        let (trace, spans) = perform(&actions);
        for (earlier, later) in missing_edges(&trace).into_iter().take(3) {
            let [i, j] = [earlier, later].map(|op| spans.iter().position(|span| span.contains(&op)).unwrap());
            if i < j {
                let mut mended = actions.clone();
                mended.insert(j, Action::Wait(stream_of(&actions[j]).unwrap(), EVENTS));
                mended.insert(i + 1, Action::Record(stream_of(&actions[i]).unwrap(), EVENTS));
                prop_assert!(!missing_edges(&perform(&mended).0).contains(&(earlier, later + 2)));
            }
        }
    }

    #[test]
    fn device_times_never_change_the_verdict(
        actions in any_program(),
        shifts in prop::collection::vec(-1_000_000..1_000_000i64, 7),
    ) {
        let verdicts = |trace: &Trace| -> Vec<_> {
            let findings = find(trace).findings.into_iter();
            let fix = |f: &Finding| matches!(f.verdict, Verdict::Conflict(_)).then(|| explanation(f).fix);
            findings.map(|f| (f.rule, f.severity, f.count, f.missing_edge, fix(&f))).collect()
        };
        let (mut trace, _) = perform(&actions);
        let before = verdicts(&trace);
        for (op, shift) in trace.ops.iter_mut().zip(shifts.iter().cycle()) {
            (op.start_ns, op.end_ns) = (op.start_ns + shift, op.end_ns + shift);
        }
        prop_assert_eq!(verdicts(&trace), before);
    }
}
