use crate::recording::*;
use streamscope_trace::Evidence;

fn memset() -> Work {
    Work::Memset {
        target: Region::contiguous(BUFFER, 64),
        memory: Memory::Device,
        completes: false,
    }
}

#[test]
fn the_spans_of_one_call_are_united_and_the_drivers_own_are_ignored() {
    let mut r = Recording::new();
    let upload = r.enqueue(copy(Memory::Pageable, Memory::Device));
    let launch = r.launch("k", &[]);
    let memset = r.enqueue(memset());
    let lost = r.launch("k", &[]);
    r.span(SpanKind::Copy, upload, 0, 500, 600);
    r.span(SpanKind::Copy, upload, 0, 300, 400);
    r.span(SpanKind::Copy, launch, 0, 110, 120);
    r.span(SpanKind::Kernel, launch, 0, 700, 800);
    r.span(SpanKind::Kernel, memset, 0, 900, 950);
    r.span(SpanKind::Kernel, lost, 0, -BOOT_NS, -BOOT_NS);
    r.span(SpanKind::Kernel, 77, 0, 1, 2);
    assert_eq!(
        times(&r.load()),
        [Some((300, 600)), Some((700, 800)), Some((900, 950)), None]
    );
}

#[test]
fn the_driver_calls_of_one_runtime_call_get_a_span_each() {
    let mut r = Recording::new();
    let works = [r.kernel("a", &[]), memset(), r.kernel("b", &[])];
    for (work, start_ns) in works.into_iter().zip([10, 30, 50]) {
        r.call_at(
            1,
            Action::Enqueue { stream: 1, work },
            start_ns,
            start_ns + 5,
        );
    }
    r.call_at(0, Action::None, 0, 90);
    r.span(SpanKind::Kernel, 0, 0, 300, 310);
    r.span(SpanKind::Memset, 0, 0, 200, 210);
    r.span(SpanKind::Kernel, 0, 0, 100, 110);
    (r.thread, r.correlation) = (2, 1);
    r.call_at(
        0,
        Action::Enqueue {
            stream: 2,
            work: memset(),
        },
        20,
        25,
    );
    assert_eq!(
        times(&r.load()),
        [Some((100, 110)), None, Some((200, 210)), Some((300, 310))]
    );
}

#[test]
fn one_span_covers_a_batch() {
    let mut r = Recording::new();
    let works = vec![copy(Memory::Pinned, Memory::Device); 3];
    let batch = r.call(Action::EnqueueBatch {
        stream: 1,
        works,
        in_order: false,
    });
    r.span(SpanKind::Copy, batch, 0, 100, 200);
    let trace = r.load();
    assert_eq!(times(&trace), [Some((100, 200)); 3]);
    assert!(
        trace
            .ops
            .iter()
            .map(|op| op.joins_batch)
            .eq([false, true, true])
    );
}

#[test]
fn correlation_ids_wrap() {
    let mut r = Recording::new();
    for (correlation, start_ns) in [(5, 0), ((1 << 32) + 5, 3600 * SECOND)] {
        (r.correlation, r.now_ns) = (correlation - 1, start_ns);
        r.launch("k", &[]);
        r.span(SpanKind::Kernel, 5, 0, start_ns + 100, start_ns + 200);
        r.checkpoint(start_ns + SECOND);
    }
    let late_ns = 3600 * SECOND;
    assert_eq!(
        times(&r.load()),
        [Some((100, 200)), Some((late_ns + 100, late_ns + 200))]
    );
}

#[test]
fn a_footprint_replaces_the_arguments_even_when_it_is_empty() {
    let mut r = Recording::new();
    r.malloc(BUFFER, 64);
    let region = Region::contiguous(BUFFER, 32);
    let access = Access {
        region,
        mode: Mode::Atomic,
        precision: Precision::Bound,
    };
    for accesses in [vec![access], vec![]] {
        let correlation = r.launch("_Z1kPf", &[BUFFER]);
        r.push(Record::Footprint(Footprint {
            is_reused: false,
            is_system_scoped: false,
            node: 0,
            correlation,
            accesses,
        }));
    }
    r.launch("_Z1kPf", &[BUFFER]);
    let trace = r.load();
    let evidence = |op| trace.accesses_of(op).first().map(|access| access.evidence);
    let found: Vec<_> = trace
        .ops
        .keys()
        .map(|op| (trace.ops[op].measured, evidence(op)))
        .collect();
    assert_eq!(
        found,
        [
            (true, Some(Evidence::Bound)),
            (true, None),
            (false, Some(Evidence::Inferred))
        ]
    );
}
