use super::*;
use crate::hazards::Severity;
use streamscope_trace::Ending;
use streamscope_trace::ThreadState::{Asleep, Ended};

const END_NS: i64 = 9_000 * MS;

/// After three good rounds.
fn started(ranks: usize) -> Job {
    let (mut job, all) = job(ranks);
    for round in 0..3 {
        (0..ranks).for_each(|rank| compute(&mut job, rank, 1, (1 + round) * MS));
        job.all_reduce(&all, WORLD, 2, MS);
    }
    job
}

fn call(job: &mut Job, rank: usize, line: u32, communicator: i64, bytes: i64) -> OpId {
    job.rank(rank).at_line(line);
    job.call(rank, "AllReduce", communicator, bytes, &[])
}

fn find(trace: &Trace) -> (Vec<Mismatch>, Option<Stuck>) {
    stuck::find(trace, &Collectives::of(trace))
}

/// For each wait, who waits and for whom: the rank, where it is, and its line.
type Chain = Vec<(Vec<usize>, Vec<(usize, Whereabouts, u32)>)>;

fn chain(trace: &Trace) -> Option<(Severity, Chain)> {
    let stuck = find(trace).1?;
    let waits = stuck.waits.iter().map(|wait| {
        let absent = |a: &Absent| {
            (
                a.rank.process.index(),
                a.whereabouts,
                line(trace, a.rank.stack),
            )
        };
        let waiting = wait.waiting.iter().map(|caller| caller.process.index());
        (waiting.collect(), wait.absent.iter().map(absent).collect())
    });
    Some((stuck.severity, waits.collect()))
}

fn with_one_absent(end_ns: i64) -> Job {
    let mut job = started(4);
    for rank in [0, 2, 3] {
        call(&mut job, rank, 10, WORLD, 8);
    }
    job.sample(1, 88, Asleep);
    job.time_out(&[0, 2, 3], end_ns);
    job
}

#[test]
fn the_rank_that_never_called_is_the_root_with_or_without_the_start() {
    let mut trace = with_one_absent(END_NS).finish();
    let expected = vec![(vec![0, 2, 3], vec![(1, Whereabouts::Seen, 88)])];
    assert_eq!(chain(&trace), Some((Severity::Warning, expected.clone())));
    assert_eq!(find(&trace).1.unwrap().waits[0].number, Some(4));
    lose_the_start(&mut trace);
    assert_eq!(chain(&trace), Some((Severity::Warning, expected)));
}

#[test]
fn a_short_wait_is_no_hang_and_a_rank_that_was_no_longer_recorded_is_not_blamed() {
    assert_eq!(chain(&with_one_absent(500 * MS).finish()), None);
    let mut trace = with_one_absent(END_NS).finish();
    trace.losses.gaps.push(Gap {
        process: 1.into(),
        cause: GapCause::SizeLimit,
        start_ns: MS,
        end_ns: i64::MAX,
    });
    assert!(chain(&trace).unwrap().1[0].1.is_empty());
}

#[test]
fn the_middle_of_a_long_hang_may_be_left_out() {
    let mut trace = with_one_absent(END_NS).finish();
    let expected = chain(&trace);
    trace
        .losses
        .gaps
        .extend(trace.processes.keys().map(|process| Gap {
            process,
            cause: GapCause::Excerpt,
            start_ns: 500 * MS,
            end_ns: END_NS - 100 * MS,
        }));
    assert_eq!(chain(&trace), expected);
}

#[test]
fn a_call_that_is_only_queued_is_no_hang_and_one_that_a_rank_has_left_behind_is() {
    let mut job = started(2);
    compute(&mut job, 0, 9, END_NS - 100 * MS);
    job.rank(0).work_ns = MS;
    call(&mut job, 0, 10, WORLD, 8);
    job.time_out(&[0], END_NS);
    let mut trace = job.finish();
    assert_eq!(chain(&trace), None);
    let exit = Some(Ending::Exit(Some(0)));
    (trace.run.ending, trace.processes.raw[1].ending) = (Some(Ending::Exit(Some(1))), exit);
    let expected = vec![(vec![0], vec![(1, Whereabouts::Ended(exit), 2)])];
    assert_eq!(chain(&trace), Some((Severity::Warning, expected)));
}

#[test]
fn a_chain_leads_through_other_communicators_to_a_rank_that_has_exited() {
    let mut job = started(3);
    job.communicator(5, &[0, 1]);
    job.communicator(6, &[1, 2]);
    call(&mut job, 1, 11, 6, 8);
    job.rank(0).now_ns += MS;
    call(&mut job, 0, 10, 5, 8);
    job.sample(2, 50, Ended);
    job.time_out(&[0, 1], END_NS);
    let mut trace = job.finish();
    trace.processes.raw[2].ending = Some(Ending::Exit(None));
    let expected = vec![
        (vec![0], vec![(1, Whereabouts::Waiting(1), 11)]),
        (
            vec![1],
            vec![(2, Whereabouts::Ended(Some(Ending::Exit(None))), 2)],
        ),
    ];
    assert_eq!(chain(&trace), Some((Severity::Error, expected)));
}

#[test]
fn two_communicators_in_opposite_orders_are_a_cycle() {
    let mut job = started(2);
    job.communicator(5, &[0, 1]);
    for (rank, line, communicator) in [(0, 10, WORLD), (0, 11, 5), (1, 20, 5), (1, 21, WORLD)] {
        call(&mut job, rank, line, communicator, 8);
    }
    job.time_out(&[0, 1], END_NS);
    let stuck = find(&job.finish()).1.unwrap();
    assert!(stuck.is_cycle && stuck.severity == Severity::Error && stuck.waits.len() == 2);
}

#[test]
fn a_receive_that_was_only_enqueued_makes_no_cycle() {
    let mut job = started(2);
    job.call(1, "Recv", WORLD, 8, &[("Peer rank", 0)]);
    job.sample(1, 88, Asleep);
    call(&mut job, 0, 10, WORLD, 8);
    job.time_out(&[0], END_NS);
    let stuck = find(&job.finish()).1.unwrap();
    assert!(!stuck.is_cycle && stuck.severity == Severity::Warning);
}

#[test]
fn the_first_difference_is_the_mismatch_even_if_the_job_goes_on() {
    let mut job = started(3);
    for bytes in [[8, 64, 8], [64, 8, 64]] {
        let kernels =
            [0, 1, 2].map(|rank| call(&mut job, rank, bytes[rank] as u32, WORLD, bytes[rank]));
        job.meet(&kernels, MS);
    }
    let trace = job.finish();
    let (mismatches, stuck) = find(&trace);
    let [mismatch] = &mismatches[..] else {
        panic!("{mismatches:?}")
    };
    let lines = Vec::from_iter(mismatch.at_fault().map(|caller| line(&trace, caller.stack)));
    assert_eq!(
        (mismatch.number, lines, mismatch.hung_ns),
        (4, vec![8, 64], None)
    );
    assert!(stuck.is_none());
}

#[test]
fn the_calls_before_a_mismatch_tell_a_skipped_one_from_an_added_one() {
    for (odd, oddity, at_fault) in [(16, Oddity::Skipped, 8), (24, Oddity::Unusual, 24)] {
        let mut job = started(2);
        for bytes in [[4, 4], [8, 8], [16, 16], [4, 4], [8, odd]] {
            let kernels =
                [0, 1].map(|rank| call(&mut job, rank, bytes[rank] as u32, WORLD, bytes[rank]));
            job.meet(&kernels, MS);
        }
        let trace = job.finish();
        let mismatch = find(&trace).0.remove(0);
        let primary = line(&trace, mismatch.at_fault().last().unwrap().stack);
        assert_eq!((mismatch.oddity, primary), (Some(oddity), at_fault));
    }
}

#[test]
fn a_rank_that_ctrl_c_ended_early_is_placed_where_it_stood_before() {
    let mut job = with_one_absent(END_NS);
    job.rank(1).now_ns = 3_000 * MS;
    job.sample(1, 88, Ended);
    let mut trace = job.finish();
    trace.processes.raw[1].ending = Some(Ending::Exit(Some(1)));
    assert_eq!(chain(&trace).unwrap().1[0].1, [(1, Whereabouts::Seen, 88)]);
}

#[test]
fn a_skipped_call_of_the_same_size_shows_where_the_lines_part() {
    let mut job = started(2);
    for [first, second] in [[10, 11], [11, 10], [10, 11]] {
        let kernels = [
            call(&mut job, 0, first, WORLD, 8),
            call(&mut job, 1, second, WORLD, 8),
        ];
        job.meet(&kernels, MS);
    }
    call(&mut job, 0, 11, WORLD, 8);
    job.time_out(&[0], END_NS);
    let trace = job.finish();
    let (number, callers) = find(&trace).1.unwrap().waits[0].diverged.unwrap();
    assert_eq!(
        (number, callers.map(|c| line(&trace, c.stack))),
        (4, [10, 11])
    );
}

#[test]
fn a_rank_can_be_missing_from_the_first_communicator() {
    let mut job = Job::new(2);
    (0..2).for_each(|rank| compute(&mut job, rank, 1, MS));
    job.range(0, "ncclCommInitRankConfig", &[], |s| s.now_ns = END_NS);
    job.sample(1, 88, Asleep);
    job.time_out(&[], END_NS);
    let expected = vec![(vec![0], vec![(1, Whereabouts::Seen, 88)])];
    assert_eq!(chain(&job.finish()), Some((Severity::Warning, expected)));
}
