use crate::recording::*;
use streamscope_trace::{HostEventKind, Mode, Trace};

const FREE: Action = Action::Free {
    context: 1,
    address: BUFFER,
};

fn modes(trace: &Trace) -> Vec<Vec<Mode>> {
    let of_op = |op| {
        trace
            .accesses_of(op)
            .iter()
            .map(|access| access.mode)
            .collect()
    };
    trace.ops.keys().map(of_op).collect()
}

fn freed_ns(trace: &Trace) -> Vec<Option<i64>> {
    trace
        .allocations
        .iter()
        .map(|a| a.freed.map(|moment| moment.time_ns))
        .collect()
}

#[test]
fn the_signature_says_how_a_pointer_is_used() {
    use Mode::{Read, Unknown, Write};
    let cases: [(&str, &[Mode]); 9] = [
        ("_Z1kPKfPfm", &[Read, Write]),
        ("_Z1kPKvPcd", &[Read, Write]),
        ("_Z1kPKPfPPKfPVKi", &[Read, Write, Read]),
        ("_Z1kIKfEvPT_y4View", &[Read, Unknown]),
        ("_Z1kIPKfEvT_St4pairIiiEPi", &[Read, Unknown, Write]),
        ("_Z1kIJmPKfPfEEvDpT_", &[Read, Write]),
        ("_Z1kIJffEEvPfDpPKT_", &[Unknown; 3]),
        ("_ZN12_GLOBAL__N_11kEPFviEPKfm", &[Unknown, Read]),
        ("triton_poi_fused_0", &[Unknown; 3]),
    ];
    let mut r = Recording::new();
    r.malloc(BUFFER, 64);
    for (name, _) in cases {
        r.launch(name, &[BUFFER, BUFFER + 8, BUFFER + 16]);
    }
    let Work::Kernel(mut kernel) = r.kernel("_Z1km", &[BUFFER]) else {
        unreachable!()
    };
    kernel.pointers[0].embedded = true;
    r.enqueue(Work::Kernel(kernel));
    let trace = r.load();
    for (op, (modes, (_, expected))) in modes(&trace).iter().zip(cases).enumerate() {
        let streamscope_trace::WorkKind::Kernel(kernel) = &trace.work(op.into()).kind else {
            unreachable!()
        };
        assert_eq!(modes, expected, "{}", trace.name(kernel.full_name));
    }
    assert_eq!(modes(&trace)[cases.len()], [Unknown]);
}

#[test]
fn a_pointer_counts_only_while_its_allocation_lives() {
    let mut r = Recording::new();
    for action in [Action::None, malloc(BUFFER, 64), FREE, malloc(BUFFER, 32)] {
        r.call(action);
        r.launch("_Z1kPf", &[BUFFER + 32]);
    }
    assert!(modes(&r.load()).iter().map(Vec::len).eq([0, 1, 0, 0]));
}

#[test]
fn a_freed_stream_ordered_range_counts_until_it_is_reused() {
    let mut r = Recording::new();
    r.enqueue(Work::Alloc {
        address: BUFFER,
        bytes: 64,
        on_host: false,
    });
    r.call(FREE);
    r.launch("_Z1kPf", &[BUFFER + 32]);
    r.enqueue(Work::Alloc {
        address: BUFFER,
        bytes: 16,
        on_host: false,
    });
    r.launch("_Z1kPf", &[BUFFER + 32]);
    r.enqueue(Work::Free { address: BUFFER });
    let trace = r.load();
    assert!(modes(&trace).iter().map(Vec::len).eq([0, 1, 0, 0, 0]));
    assert_eq!(freed_ns(&trace), [Some(100), Some(500)]);
}

#[test]
fn an_allocation_that_began_before_the_free_of_its_address_is_the_later_one() {
    let mut r = Recording::new();
    r.malloc(BUFFER, 64);
    r.call_at(0, malloc(BUFFER, 64), 100, 900);
    r.thread = 2;
    r.call_at(0, FREE, 200, 300);
    let trace = r.load();
    assert_eq!(freed_ns(&trace), [Some(200), None]);
    assert_eq!(trace.host_events[2].kind, HostEventKind::Free(0.into()));
}

#[test]
fn a_context_takes_its_streams_and_allocations_with_it_and_leaves_the_pools() {
    let mut r = Recording::new();
    r.malloc(BUFFER, 64);
    r.enqueue(Work::Alloc {
        address: 2 * BUFFER,
        bytes: 64,
        on_host: false,
    });
    r.call(Action::DestroyContext { context: 1 });
    let trace = r.load();
    assert_eq!(freed_ns(&trace), [Some(200), None]);
    assert!(
        trace
            .streams
            .iter()
            .all(|stream| stream.destroyed_by == Some(2.into()))
    );
}

#[test]
fn blocks_come_and_go_inside_their_segment_and_a_variable_is_listed_once() {
    let mut r = Recording::new();
    r.malloc(BUFFER, 1024);
    let (framework, address, name) = (Framework::PyTorch, BUFFER, r.string("table"));
    for _ in 0..2 {
        let time_ns = r.tick();
        r.push(Record::BlockAlloc {
            framework,
            address,
            bytes: 512,
            stack: 0,
            time_ns,
        });
        r.push(Record::Variable {
            name,
            address: 2 * BUFFER,
            bytes: 4,
            time_ns,
        });
        let time_ns = r.tick();
        r.push(Record::BlockFree {
            address,
            stack: 0,
            time_ns,
        });
    }
    assert_eq!(freed_ns(&r.load()), [None, Some(200), None, Some(400)]);
}
