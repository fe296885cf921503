use super::*;
use proptest::prelude::*;
use streamscope_trace::StreamKind::NonBlocking;
use streamscope_trace::scenario::Scenario;

fn add_range(s: &mut Scenario, name: &str, span: Range<i64>, thread: usize) {
    let name = s.trace.names.intern_ref(name);
    s.trace.add_slice(
        thread.into(),
        streamscope_trace::SliceKind::Range,
        name,
        span,
    );
}

/// Kernels run at 10..20 and 40..70 µs, a pageable upload at 15..25 and a pinned one at 80..90.
fn two_streams() -> Trace {
    let mut s = Scenario::default();
    let (a, b) = (s.stream(NonBlocking), s.stream(NonBlocking));
    add_range(&mut s, "step", 0..2_000, 0);
    s.kernel(a, "scale", &[]);
    s.kernel(a, "scale", &[]);
    let (device, pinned) = (
        s.malloc(Memory::Device, 4000),
        s.malloc(Memory::Pinned, 4000),
    );
    let pageable = s.fresh_address(4000);
    s.copy_async(b, device, pageable, 1000);
    s.copy_async(b, device, pinned, 3000);
    for (op, (start, end)) in (s.trace.ops.iter_mut()).zip([(10, 20), (40, 70), (15, 25), (80, 90)])
    {
        (op.start_ns, op.end_ns) = (start * 1000, end * 1000);
    }
    s.finish()
}

#[test]
fn the_tables_of_a_small_trace() {
    let stats = compute(&two_streams(), None);
    let expected = Summary {
        count: 2,
        total_ns: 40_000,
        mean_ns: 20_000.0,
        median_ns: 20_000.0,
        min_ns: 10_000,
        max_ns: 30_000,
        stddev_ns: 2e8_f64.sqrt(),
    };
    assert_eq!(stats.kernels[0].time, expected);
    assert_eq!(stats.copies[0].bytes_per_second(), Some(2e8));
    assert_eq!(stats.copies[0].pageable_share(), Some(0.25));
    assert_eq!(stats.launch_delays[0].time.min_ns, 9_000);
    assert_eq!(stats.streams[0].share, 2.0 / 3.0);
    assert_eq!(stats.ranges[0].time.total_ns, 2_000);
    assert_eq!(stats.device_ranges[0].time.total_ns, 60_000);
    let device = &stats.devices[0];
    assert_eq!(
        [device.busy_ns, device.idle_ns, device.overlap_ns],
        [55_000, 25_000, 5_000]
    );
}

#[test]
fn a_window_cuts_spans_and_their_bytes() {
    let stats = compute(&two_streams(), Some(20_000..50_000));
    assert_eq!(
        (stats.kernels[0].time.count, stats.kernels[0].time.total_ns),
        (1, 10_000)
    );
    assert_eq!(stats.copies[0].volume.map(|volume| volume.bytes), Some(500));
    assert_eq!(stats.devices[0].idle_ns, 15_000);
    assert_eq!(stats.calls, []);
}

fn spans(limit: i64, longest: i64) -> impl Strategy<Value = Vec<Range<i64>>> {
    let span = (0..limit, 0..longest).prop_map(|(start, length)| start..start + length);
    prop::collection::vec(span, 0..60)
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn busy_time_equals_a_count_of_busy_instants(spans in spans(500, 6), from in 0..500i64) {
        let period = from..from + 300;
        let is_busy = |time: &i64| spans.iter().any(|span| span.contains(time));
        let expected = period.clone().filter(is_busy).count() as i64;
        prop_assert_eq!(BusyTime::new(spans).within(period), expected);
    }

    #[test]
    fn order_statistics_equal_those_of_a_sorted_list(mut ns in prop::collection::vec(0..99i64, 1..9)) {
        let summary = Summary::of(ns.clone());
        ns.sort_unstable();
        let median = (ns[(ns.len() - 1) / 2] + ns[ns.len() / 2]) as f64 / 2.0;
        let expected = (ns[0], median, ns[ns.len() - 1]);
        prop_assert_eq!((summary.min_ns, summary.median_ns, summary.max_ns), expected);
    }

    #[test]
    fn projection_equals_a_search_of_all_operations(
        mut ranges in spans(30_000, 20_000),
        launches in prop::collection::vec((0..2usize, 0..2usize), 0..30),
    ) {
        let mut s = Scenario::default();
        let streams = [s.legacy, s.stream(NonBlocking)];
        s.new_thread("worker");
        for (thread, stream) in launches {
            s.thread = thread.into();
            s.kernel(streams[stream], "kernel", &[]);
        }
        ranges.sort_by_key(|range| range.start);
        for (index, range) in ranges.into_iter().enumerate() {
            add_range(&mut s, "range", range, index % 2);
        }
        let trace = s.finish();
        let mut expected = Vec::new();
        for (id, range) in trace.slices.iter_enumerated() {
            for stream in streams {
                let ops = Vec::from_iter(trace.ops.iter().filter(|op| {
                    let call = &trace.calls[op.call.unwrap()];
                    (op.stream, call.thread) == (stream, range.thread)
                        && (range.start_ns..range.end_ns).contains(&call.start_ns)
                }));
                expected.extend(ops.last().map(|last| ProjectedRange {
                    range: id,
                    stream,
                    start_ns: ops[0].start_ns,
                    end_ns: last.end_ns,
                    operations: ops.len() as u64,
                    work_ns: ops.iter().map(|op| op.end_ns - op.start_ns).sum(),
                }));
            }
        }
        prop_assert_eq!(project_ranges(&trace), expected);
    }
}

/// A forward kernel of 10 µs in `net.fc`, and its backward one of 30 µs on another thread.
fn training_step() -> Trace {
    use streamscope_trace::SliceKind::{Module, Operator};
    let mut s = Scenario::default();
    s.slice(Module, "net", 0..9_000);
    s.slice(Module, "net.fc", 1_000..8_000);
    let forward = s.slice(Operator, "aten::linear", 2_000..7_000);
    s.slice(Operator, "aten::mm", 3_000..6_000);
    s.now_ns = 4_000;
    s.kernel(s.legacy, "gemm", &[]);
    s.thread = s.new_thread("autograd");
    let backward = s.slice(Operator, "MmBackward0", 10_000..16_000);
    s.trace.slices[backward].forward = Some(forward);
    let nested = s.slice(Operator, "aten::mm", 11_000..15_000);
    let [name, shapes] = ["Input Dims", "[[2,3]]"].map(|text| s.trace.names.intern_ref(text));
    let value = streamscope_trace::Value::Json(shapes);
    s.trace.slices[nested].arguments =
        (s.trace).add_arguments(&[streamscope_trace::Argument { name, value }]);
    s.now_ns = 12_000;
    s.kernel(s.legacy, "gemm", &[]);
    for (op, (start, end)) in s.trace.ops.iter_mut().zip([(10, 20), (50, 80)]) {
        (op.start_ns, op.end_ns) = (start * 1000, end * 1000);
    }
    s.finish()
}

/// Each with its count, its self and device time in microseconds, and its share.
fn inside_figures(rows: &[Row]) -> Vec<String> {
    let line = |row: &Row| {
        let (name, inside) = (
            row.full_name.as_ref().unwrap_or(&row.name),
            row.inside.unwrap(),
        );
        let times = [inside.self_ns, inside.device_ns].map(|ns| ns / 1000);
        format!("{name} {} {times:?} {}", row.time.count, row.share)
    };
    rows.iter().map(line).collect()
}

#[test]
fn an_operator_has_its_own_work_and_a_module_its_parts_and_their_backward_pass() {
    let trace = training_step();
    let stats = compute(&trace, None);
    assert_eq!(
        inside_figures(&stats.operators),
        [
            "aten::mm 2 [7, 40] 0.5",
            "aten::linear 1 [2, 0] 0",
            "MmBackward0 1 [2, 0] 0"
        ]
    );
    assert_eq!(
        inside_figures(&stats.modules),
        ["net.fc 1 [7, 40] 0.5", "net 1 [2, 40] 0.5"]
    );
    assert!(stats.ranges.is_empty() && stats.device_ranges.is_empty());
    assert_eq!(
        inside_figures(
            &of_part(&trace, &Launchers::of(&trace), &Part::default(), true).operators[..2]
        ),
        [
            "aten::mm [[2,3]] 1 [4, 30] 0.375",
            "aten::mm 1 [3, 10] 0.125"
        ]
    );
}

#[test]
fn work_in_a_window_counts_for_an_operator_before_it() {
    let stats = compute(&training_step(), Some(60_000..100_000));
    assert_eq!(inside_figures(&stats.operators), ["aten::mm 0 [0, 20] 0.5"]);
}
