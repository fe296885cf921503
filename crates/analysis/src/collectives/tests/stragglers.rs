use super::*;
use crate::idle::{Idle, Use};
use crate::{Analysis, analyse};
use streamscope_trace::SliceKind;
use streamscope_trace::ThreadState::Running;

/// Twenty steps of `extra`, 10 ms of compute, 2 ms of transfer and a sync.
fn training(ranks: usize, extra: impl Fn(&mut Job, usize, usize)) -> (Trace, Analysis) {
    let (mut job, all) = job(ranks);
    for step in 0..20 {
        let began = Vec::from_iter(all.iter().map(|&rank| job.rank(rank).now_ns));
        for &rank in &all {
            on_host(&mut job, rank, 5, 3);
            extra(&mut job, rank, step);
            compute(&mut job, rank, 20, 10 * MS);
        }
        job.all_reduce(&all, WORLD, 21, 2 * MS);
        for &rank in &all {
            let s = job.rank(rank).at_line(22);
            s.sync_stream(s.legacy);
            s.slice(SliceKind::Range, "step", began[rank]..s.now_ns);
        }
    }
    let trace = job.finish();
    let analysis = analyse(&trace);
    (trace, analysis)
}

fn on_host(job: &mut Job, rank: usize, line: u32, ms: i64) {
    job.sample(rank, line, Running);
    job.rank(rank).now_ns += ms * MS;
}

fn ms(ns: i64) -> i64 {
    (ns + MS / 2) / MS
}

/// The late ranks, what they do, the line, and the predicted step.
fn straggler((trace, analysis): &(Trace, Analysis)) -> Option<(Vec<usize>, Use, u32, i64)> {
    let mut all = analysis.pace.as_ref()?.opportunities.iter();
    let (one, late) = all.find_map(|one| Some((one, one.late.as_ref()?)))?;
    let mut ranks = Vec::from_iter(late.devices.iter().map(|device| device.index()));
    ranks.sort_unstable();
    Some((
        ranks,
        late.doing?,
        line(trace, one.line),
        ms(one.predicted_step_ns),
    ))
}

const HOST: Use = Use::Idle(Idle::HostCode);

#[test]
fn the_line_is_what_the_late_rank_alone_does_though_a_shared_one_takes_longer() {
    let run = training(4, |job, rank, _| {
        on_host(job, rank, 7, if rank == 2 { 2 } else { 0 })
    });
    assert_eq!(straggler(&run), Some((vec![2], HOST, 7, 15)));
    let Analysis { ranks, pace, .. } = &run.1;
    assert_eq!(ranks.straggler, Some(2));
    let times = |row: &Rank| {
        [
            row.compute_ns,
            row.transfer_ns,
            row.waited_ns,
            row.delayed_ns,
        ]
        .map(|ns| ms(ns / 20))
    };
    assert_eq!(
        [0, 2].map(|row| times(&ranks.rows[row])),
        [[10, 2, 2, 0], [10, 2, 0, 2]]
    );
    let group = &ranks.groups[0];
    assert_eq!(
        (group.all.count, group.last(), ms(group.all.waited_ns())),
        (20, Some(2.into()), 120)
    );
    assert_eq!(
        group.bus_bandwidth().map(f64::round),
        Some(f64::from(1 << 20) * 500.0 * 1.5)
    );
    let ledger = &pace.as_ref().unwrap().ledgers[0];
    let of = |wanted: Use| ms(ledger.sum_ns(|used| used == wanted) / 20);
    assert_eq!(
        [Use::Idle(Idle::Straggler), Use::Communication].map(of),
        [2, 2]
    );
}

#[test]
fn more_work_on_the_gpu_is_named_and_the_critical_path_goes_through_it() {
    let run = training(2, |job, rank, _| {
        if rank == 0 {
            compute(job, rank, 9, 30 * MS);
        }
    });
    assert_eq!(straggler(&run), Some((vec![0], Use::Compute, 9, 15)));
    let works = run.1.waits.critical_path.works.iter();
    let works = Vec::from_iter(works.map(|&(name, ns)| (run.0.name(name), ms(ns / 20))));
    assert_eq!(works, [("compute", 40), ("ncclDevKernel_AllReduce", 2)]);
}

#[test]
fn the_next_slowest_rank_limits_the_gain() {
    let run = training(3, |job, rank, _| on_host(job, rank, 7, [0, 8, 30][rank]));
    assert_eq!(straggler(&run), Some((vec![2], HOST, 7, 23)));
}

#[test]
fn ranks_that_are_late_in_turn_are_found_and_equal_ones_are_not() {
    let run = training(3, |job, rank, step| {
        on_host(job, rank, 7, 12 * i64::from(step % 2 + 1 == rank))
    });
    assert_eq!(straggler(&run), Some((vec![1, 2], HOST, 7, 15)));
    let run = training(3, |_, _, _| ());
    assert_eq!((straggler(&run), run.1.ranks.straggler), (None, None));
}
