use super::*;
use proptest::prelude::*;
use streamscope_trace::{Host, Timing};

/// Each meeting's kind, number, and the wait of each part in whole milliseconds.
fn meetings(trace: &Trace) -> Vec<(&'static str, Option<u32>, Vec<i64>)> {
    let all = Collectives::of(trace);
    let waits = |meeting| {
        all.parts_of(meeting)
            .iter()
            .map(|p| (p.waited_ns + MS / 2) / MS)
            .collect()
    };
    (all.meetings
        .iter()
        .map(|m| (m.kind.name(), m.number, waits(m))))
    .collect()
}

/// The kernels of each meeting that has several.
fn kernels(trace: &Trace) -> Vec<Vec<Option<OpId>>> {
    let all = Collectives::of(trace);
    let met = all.meetings.iter().filter(|meeting| meeting.last.is_some());
    met.map(|m| all.parts_of(m).iter().map(|part| part.op).collect())
        .collect()
}

/// Three ranks compute for these times, and reduce, again and again.
fn rounds(times: &[[i64; 3]]) -> Trace {
    let (mut job, all) = job(3);
    for (round, times) in (0..).zip(times) {
        (0..3).for_each(|rank| compute(&mut job, rank, 1, times[rank] * 1_000));
        job.all_reduce(&all, WORLD, 2, MS + round * 7_001);
    }
    job.finish()
}

fn on_own_hosts(trace: &mut Trace) {
    for process in trace.processes.iter_mut().skip(1) {
        process.host = trace.hosts.push_and_get_key(Host::default());
    }
}

#[test]
fn each_communicator_counts_for_itself_and_a_send_meets_its_receive() {
    let (mut job, all) = job(3);
    job.communicator(5, &[2, 0]);
    compute(&mut job, 1, 1, 9 * MS);
    job.all_reduce(&[2, 0], 5, 2, MS);
    job.all_reduce(&all, WORLD, 3, MS);
    compute(&mut job, 2, 4, 3 * MS);
    let send = job.call(2, "Send", 5, 8, &[("Peer rank", 1)]);
    let receive = job.call(0, "Recv", 5, 8, &[("Peer rank", 0)]);
    job.meet(&[send, receive], MS);
    let expected = [
        ("AllReduce", Some(1), vec![8, 0, 8]),
        ("AllReduce", Some(1), vec![0, 0]),
        ("SendRecv", Some(1), vec![0, 3]),
    ];
    let mut found = meetings(&job.finish());
    found[2].2.sort_unstable();
    assert_eq!(found, expected);
}

#[test]
fn the_calls_of_a_group_share_its_kernel_and_its_wait_counts_once() {
    let (mut job, _) = job(2);
    compute(&mut job, 1, 1, 4 * MS);
    let kernels = [0, 1].map(|rank| {
        let values = [
            ("NCCL communicator ID", WORLD),
            ("Message size [bytes]", 8),
            ("Peer rank", 1 - rank as i64),
        ];
        job.range(rank, "ncclGroupStart", &[], |_| ());
        job.range(rank, "ncclSend", &values, |_| ());
        job.range(rank, "ncclRecv", &values, |_| ());
        job.range(rank, "ncclGroupEnd", &[], |s| {
            s.kernel(s.legacy, "ncclDevKernel_SendRecv", &[])
        })
    });
    job.meet(&kernels, MS);
    let found = meetings(&job.finish());
    let waited: i64 = found.iter().flat_map(|meeting| &meeting.2).sum();
    assert_eq!((found.len(), found[0].2.len(), waited), (2, 2, 4));
}

#[test]
fn one_thread_may_group_the_calls_of_two_gpus_in_either_order() {
    for sizes in [[8, 8, 64, 64], [8, 64, 8, 64]] {
        let mut job = Job::new(1);
        let s = job.rank(0);
        let first = s.legacy;
        s.context = s.new_context();
        let streams = [first, s.stream(streamscope_trace::StreamKind::Legacy)];
        let id = ("NCCL communicator ID", WORLD);
        job.range(0, "ncclCommInitAll", &[id, ("No. of devices", 2)], |_| ());
        job.range(0, "ncclGroupStart", &[], |_| ());
        for bytes in sizes {
            job.range(
                0,
                "ncclAllReduce",
                &[id, ("Message size [bytes]", bytes)],
                |_| (),
            );
        }
        job.range(0, "ncclGroupEnd", &[], |s| {
            streams.map(|on| s.kernel(on, "ncclDevKernel_AllReduce", &[]))
        });
        let all = Collectives::of(&job.finish());
        let sizes = all
            .parts
            .iter()
            .map(|part| (part.meeting, part.bytes.unwrap()));
        assert!(sizes.eq([(0, 8), (0, 8), (1, 64), (1, 64)]));
    }
}

#[test]
fn a_jobs_only_communicator_is_counted_without_any_payload() {
    let mut trace = rounds(&[[1_000, 4_000, 2_000]; 2]);
    let expected = meetings(&trace);
    (trace.slices.iter_mut()).for_each(|slice| slice.arguments = None);
    assert_eq!(
        (meetings(&trace), expected[1].1),
        (expected.clone(), Some(2))
    );
}

#[test]
fn an_old_profile_has_only_pytorchs_range_to_describe_a_kernel() {
    use streamscope_trace::{Argument, INPUT_SHAPES, Value};
    let mut job = Job::new(1);
    job.range(0, "nccl:_all_gather_base", &[], |s| {
        s.kernel(s.legacy, "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t", &[])
    });
    let trace = &mut job.rank(0).trace;
    let said = [
        (INPUT_SHAPES, "[[3,100],[]]"),
        ("Input type", r#"["c10::BFloat16", "Scalar"]"#),
    ];
    let arguments = said.map(|(name, json)| Argument {
        name: trace.names.intern_ref(name),
        value: Value::Json(trace.names.intern_ref(json)),
    });
    trace.slices.raw[0].arguments = trace.add_arguments(&arguments);
    let meeting = &Collectives::of(&job.finish()).meetings[0];
    assert_eq!((meeting.kind, meeting.bytes), (Kind::AllGather, Some(600)));
}

#[test]
fn a_captured_call_takes_no_later_kernel_and_a_root_that_left_waited_for_nobody() {
    let (mut job, _) = job(2);
    let values = [("NCCL communicator ID", WORLD), ("Message size [bytes]", 8)];
    compute(&mut job, 1, 1, 9 * MS);
    for rank in 0..2 {
        job.range(rank, "ncclAllGather", &values, |_| ());
        let kernel = job.call(rank, "Broadcast", WORLD, 8, &[("Root", 0)]);
        job.meet(&[kernel], MS);
    }
    let trace = job.finish();
    let expected = [
        ("AllGather", Some(1), vec![0, 0]),
        ("Broadcast", Some(2), vec![0, 0]),
    ];
    assert_eq!(
        (meetings(&trace), kernels(&trace).len()),
        (expected.into(), 1)
    );
}

#[test]
fn processes_without_ranks_get_those_of_the_largest_communicator() {
    let mut job = Job::new(3);
    job.communicator(5, &[0, 1]);
    job.communicator(WORLD, &[2, 0, 1]);
    let mut trace = job.finish();
    (trace.processes.iter_mut()).for_each(|process| process.rank = None);
    complete(&mut trace);
    let ranks = trace.processes.iter().map(|process| process.rank);
    assert!(ranks.eq([1, 2, 0].map(Some)));
}

#[test]
fn clocks_that_agree_are_left_alone_and_one_that_drifts_is_corrected() {
    let times =
        Vec::from_iter((0..60).map(|round| [90_000, 90_000 + round * 13 % 7 * 100, 95_000]));
    let mut trace = rounds(&times);
    on_own_hosts(&mut trace);
    let before = trace.ops.clone();
    complete(&mut trace);
    assert_eq!(trace.ops, before);
    trace.retime(|host, ns| ns + host.index() as i64 * (ns / 10_000));
    complete(&mut trace);
    let alignment = trace.hosts.raw[2].alignment.unwrap();
    assert!(
        (alignment.drift_ppm + 200.0).abs() < 1.0 && alignment.error_ns < 2_000,
        "{alignment:?}"
    );
}

proptest! {
    #![proptest_config(crate::seeded(40))]

    #[test]
    fn times_match_what_numbers_do_though_kernels_are_missing(
        times in prop::collection::vec(prop::array::uniform3(500..9_000i64), 4..20),
        missing in prop::collection::vec(any::<prop::sample::Index>(), 0..4),
    ) {
        let mut trace = rounds(&times);
        let mut expected = kernels(&trace);
        trace.slices.clear();
        for index in missing {
            let lost = index.get_mut(&mut expected)[1..].iter_mut().find_map(Option::take);
            lost.into_iter().for_each(|op| trace.ops[op].timing = Timing::Untimed);
        }
        expected.iter_mut().for_each(|ops| ops.retain(Option::is_some));
        expected.retain(|ops| ops.len() > 1);
        prop_assert_eq!(kernels(&trace), expected);
    }

    #[test]
    fn any_offset_of_a_clock_is_undone_with_or_without_numbers(
        times in prop::collection::vec(prop::array::uniform3(500..9_000i64), 8..30),
        offsets in prop::array::uniform3(0..3_000 * MS),
        is_counted: bool,
    ) {
        let mut trace = rounds(&times);
        if !is_counted {
            lose_the_start(&mut trace);
        }
        let expected = meetings(&trace);
        on_own_hosts(&mut trace);
        trace.retime(|host, ns| ns + offsets[host.index()]);
        complete(&mut trace);
        prop_assert_eq!(meetings(&trace), expected);
        prop_assert!(trace.hosts.iter().all(|host| host.alignment.unwrap().error_ns == 0));
    }
}
