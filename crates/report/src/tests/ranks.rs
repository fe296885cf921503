use super::{MS, json_of, text_of};
use crate::named_ranks;
use streamscope_analysis::collectives;
use streamscope_trace::ThreadState::{Asleep, Running};
use streamscope_trace::scenario::Job;
use streamscope_trace::{Host, SliceKind, Trace};

const WORLD: i64 = 77;

fn job(ranks: usize) -> (Job, Vec<usize>) {
    let (mut job, all) = (Job::new(ranks), Vec::from_iter(0..ranks));
    job.communicator(WORLD, &all);
    job.all_reduce(&all, WORLD, 2, MS);
    (job, all)
}

fn first_line(job: Job) -> String {
    text_of(&job.finish()).lines().next().unwrap().into()
}

#[test]
fn ranks_are_listed_as_runs() {
    let trace = Job::new(40).finish();
    let named =
        |ranks: &[usize]| named_ranks(&trace, ranks.iter().map(|&rank| (rank.into(), None)));
    assert_eq!(named(&[3]), "rank 3");
    assert_eq!(named(&[3, 0, 2]), "ranks 0, 2 and 3");
    assert_eq!(named(&[0, 1, 2, 3, 4, 6]), "ranks 0 to 4 and 6");
    let even = Vec::from_iter((0..40).step_by(2));
    assert_eq!(
        named(&even),
        "ranks 0, 2, 4, 6, 8, 10, 12 and others (20 in all)"
    );
}

#[test]
fn a_hang_opens_the_report_with_its_chain() {
    let (mut job, _) = job(4);
    job.communicator(5, &[1, 3]);
    for (rank, communicator, line) in [(0, WORLD, 71), (2, WORLD, 71), (3, WORLD, 71), (1, 5, 60)] {
        job.rank(rank).at_line(line);
        job.call(rank, "AllGather", communicator, 8, &[]);
    }
    job.time_out(&[0, 1, 2, 3], 5_000 * MS);
    assert_eq!(
        first_line(job),
        "Hang      ranks 0, 2 and 3 wait in AllGather 2 at scenario.cu:71; rank 1 never called it, and waits in \
         AllGather 1 at scenario.cu:60. In turn, rank 1 waits in AllGather 1 at scenario.cu:60; rank 3 never called \
         it, and waits in AllGather 2 at scenario.cu:71"
    );
}

#[test]
fn a_receive_waits_for_its_sender_alone() {
    let (mut job, _) = job(3);
    job.rank(0).at_line(71);
    job.call(0, "Recv", WORLD, 8, &[("Peer rank", 2)]);
    job.sample(2, 88, Asleep);
    job.time_out(&[0], 5_000 * MS);
    assert_eq!(
        first_line(job),
        "Hang      rank 0 waits in Recv 1 at scenario.cu:71; rank 2 never called the other end, and is in `main` at \
         scenario.cu:88"
    );
}

#[test]
fn different_collectives_are_named_with_their_ranks() {
    let (mut job, all) = job(3);
    job.rank(1).at_line(9);
    job.call(1, "Broadcast", WORLD, 8, &[("Root", 0)]);
    for rank in [0, 2] {
        job.rank(rank).at_line(7);
        job.call(rank, "AllReduce", WORLD, 1024, &[]);
    }
    job.time_out(&all, 5_000 * MS);
    assert_eq!(
        first_line(job),
        "Hang      the ranks called different collectives as number 2: ranks 0 and 2 call AllReduce of 1 KiB at \
         scenario.cu:7; rank 1 calls Broadcast of 8 bytes from rank 0 at scenario.cu:9"
    );
}

/// Rank 1 is 20 ms late in each step, and on a host whose clock is 3 s ahead.
fn with_a_straggler() -> Trace {
    let (mut job, all) = job(3);
    for _ in 0..10 {
        let began = [0, 1, 2].map(|rank| job.rank(rank).now_ns);
        job.sample(1, 7, Running);
        job.rank(1).now_ns += 20 * MS;
        for &rank in &all {
            let s = job.rank(rank).at_line(8);
            s.work_ns = 8 * MS;
            s.kernel(s.legacy, "compute", &[]);
        }
        job.all_reduce(&all, WORLD, 9, 2 * MS);
        for &rank in &all {
            let s = job.rank(rank);
            s.sync_stream(s.legacy);
            s.slice(SliceKind::Range, "step", began[rank]..s.now_ns);
        }
    }
    let mut trace = job.finish();
    trace.processes.raw[1].host = trace.hosts.push_and_get_key(Host::default());
    trace.retime(|host, ns| ns + host.index() as i64 * 3_000 * MS);
    collectives::complete(&mut trace);
    trace
}

#[test]
fn a_straggler_has_its_opportunity_its_tables_and_its_clock() {
    let trace = with_a_straggler();
    let text = text_of(&trace);
    let is_about_ranks = |part: &&str| {
        ["straggler]", "Ranks, ", "NCCL's"]
            .iter()
            .any(|word| part.contains(word))
    };
    let parts = text.split("\n\n").filter(is_about_ranks);
    let lines = text
        .lines()
        .filter(|line| line.starts_with("Ranks  ") || line.contains("clocks"));
    insta::assert_snapshot!(Vec::from_iter(lines.chain(parts)).join("\n\n"));
    let json = json_of(&trace);
    let (row, first) = (&json["collectives"][0], &json["opportunities"][0]);
    assert_eq!(
        [&row["count"], &row["bytes"], &row["last_rank"]],
        [11, 1 << 20, 1]
    );
    assert_eq!(row["waited_ns"].as_i64().unwrap() / MS, 2 * 10 * 20 - 2);
    assert_eq!([&first["line"], &first["ranks"][0]["rank"]], [7, 1]);
    assert_eq!(json["clocks"][1]["shift_ns"], -3_000 * MS);
}
