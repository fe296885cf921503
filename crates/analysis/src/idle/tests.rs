use super::*;
use crate::waits::tests::random_programs::{programs, simulate};
use crate::waits::tests::{MS, end_of, host_function, kernel};
use crate::{analyse, analyse_with};
use proptest::prelude::*;
use streamscope_trace::StreamKind::NonBlocking;
use streamscope_trace::ThreadState::{self, Asleep, Running, WaitingForGil};
use streamscope_trace::scenario::Scenario;
use streamscope_trace::{Frame, Memory, Sample, SliceKind, ThreadId, Timing, Trace};

/// Line `line` of `main`, in a call of `callee` if there is one.
fn stack(s: &mut Scenario, line: u32, callee: Option<&str>) -> Option<StackId> {
    let site = s.at_line(line).next_site();
    let Some(callee) = callee else {
        return site;
    };
    let frame = Frame {
        function: s.trace.names.intern_ref(callee),
        line: 900,
        ..*s.trace.stacks.site(site)?
    };
    Some(s.trace.stacks.push(site, frame))
}

fn sample(s: &mut Scenario, thread: ThreadId, stack: Option<StackId>, state: ThreadState) {
    let (time_ns, holds_gil) = (s.now_ns, state == Running);
    s.trace.samples.push(Sample {
        time_ns,
        thread,
        stack,
        state,
        holds_gil,
    });
}

pub(super) fn spend(s: &mut Scenario, line: u32, callee: &str, state: ThreadState, ms: i64) {
    let (thread, stack) = (s.thread, stack(s, line, Some(callee)));
    sample(s, thread, stack, state);
    s.now_ns += ms * MS;
}

fn inside(s: &mut Scenario, kind: SliceKind, body: impl FnOnce(&mut Scenario)) {
    let (start_ns, name) = (s.now_ns, s.trace.names.intern_ref("slice"));
    body(s);
    s.trace.add_slice(s.thread, kind, name, start_ns..s.now_ns);
}

/// Forty steps, each of 10 ms on the device and then `rest` on the host.
pub(super) fn training(mut rest: impl FnMut(&mut Scenario, usize)) -> Trace {
    let mut s = Scenario::default();
    let stream = s.legacy;
    for step in 0..41 {
        for name in ["forward", "loss", "backward", "update", "clear"] {
            kernel(s.at_line(1), stream, name, 2 * MS);
        }
        rest(&mut s, step);
    }
    s.finish()
}

pub(super) fn ms(ns: i64) -> i64 {
    (ns + MS / 2) / MS
}

/// Each opportunity's cause, line and predicted step.
fn ranked(trace: &Trace) -> Vec<(&'static str, u32, i64)> {
    let all = analyse(trace).pace.unwrap().opportunities.into_iter();
    let line = |stack| trace.stacks.site(stack).map_or(0, |site| site.line);
    (all.map(|one| (one.cause.id(), line(one.line), ms(one.predicted_step_ns)))).collect()
}

fn ledger(trace: &Trace) -> Vec<(&'static str, i64)> {
    let pace = analyse(trace).pace.unwrap();
    let lines = pace.ledgers[0].lines.iter();
    let lines = lines.map(|&(used, ns)| (used.id(), ms(ns / pace.steps.count() as i64)));
    lines.filter(|line| line.1 > 0).collect()
}

#[test]
fn time_spent_is_not_time_gained_and_one_bottleneck_hides_the_next() {
    let trace = training(|s, _| {
        spend(s, 10, "count", Running, 3);
        spend(s, 11, "count", Running, 20);
        spend(s, 12, "read", Asleep, 12);
    });
    let expected = [
        ("host-code", 11, 15),
        ("host-wait", 12, 23),
        ("host-code", 10, 32),
    ];
    assert_eq!(ranked(&trace), expected);
    assert_eq!(
        ledger(&trace),
        [("host-code", 13), ("host-wait", 12), ("compute", 10)]
    );
    let pace = analyse(&trace).pace.unwrap();
    assert_eq!(
        pace.together.map(|(count, ns)| (count, ms(ns))),
        Some((3, 10))
    );
    let hot = trace
        .stacks
        .frames(pace.opportunities[0].hot.map(|hot| hot.stack))
        .next();
    assert_eq!(trace.name(hot.unwrap().function), "count");
}

#[test]
fn host_work_behind_a_busy_gpu_gains_nothing() {
    let trace = training(|s, _| spend(s, 10, "count", Running, 8));
    assert_eq!(ranked(&trace), []);
    assert_eq!(ledger(&trace), [("compute", 10)]);
}

#[test]
fn a_sync_costs_the_overlap_of_the_host_work_after_it() {
    let trace = training(|s, _| {
        s.at_line(9).sync_device();
        spend(s, 10, "count", Running, 6);
    });
    let mut found = ranked(&trace);
    found.sort_unstable();
    assert_eq!(found, [("explicit-sync", 9, 10), ("host-code", 10, 10)]);
}

#[test]
fn a_collection_in_a_loader_is_no_data_loading_and_explains_the_slow_steps() {
    let trace = training(|s, step| {
        inside(s, SliceKind::DataLoading, |s| {
            spend(s, 10, "decode", Running, 15);
            if step % 5 == 4 {
                inside(s, SliceKind::GarbageCollection, |s| {
                    spend(s, 10, "decode", Running, 100)
                });
            }
            spend(s, 10, "decode", Running, 15);
        });
    });
    assert_eq!(
        ledger(&trace),
        [
            ("data-loading", 20),
            ("garbage-collection", 20),
            ("compute", 10)
        ]
    );
    assert_eq!(
        ranked(&trace),
        [("data-loading", 10, 20), ("garbage-collection", 10, 30)]
    );
    let slow = analyse(&trace).pace.unwrap().slow_steps.unwrap();
    let because = (slow.because.0.id(), ms(slow.because.1));
    assert_eq!(
        (slow.count, ms(slow.mean_ns), because),
        (8, 130, ("garbage-collection", 100))
    );
}

#[test]
fn a_sample_from_before_a_call_gives_way_to_one_soon_after_it() {
    let trace = training(|s, _| {
        spend(s, 9, "launch", Running, 0);
        s.now_ns += 1;
        let stream = s.legacy;
        kernel(s.at_line(1), stream, "last", 1_000);
        s.now_ns += 3 * MS / 2;
        spend(s, 10, "count", Running, 12);
    });
    assert_eq!(ranked(&trace), [("host-code", 10, 10)]);
}

#[test]
fn a_sample_of_a_call_does_not_stand_for_the_code_after_it_however_late_the_next() {
    let trace = training(|s, _| {
        let (thread, in_sync) = (s.thread, stack(s, 9, Some("spin")));
        let began_ns = s.now_ns;
        s.at_line(9).sync_device();
        let ended_ns = std::mem::replace(&mut s.now_ns, began_ns + MS);
        sample(s, thread, in_sync, Running);
        s.now_ns = ended_ns + 8 * MS;
        spend(s, 10, "count", Running, 4);
    });
    let host_code = ranked(&trace)
        .into_iter()
        .filter(|one| one.0 == "host-code");
    assert_eq!(Vec::from_iter(host_code), [("host-code", 10, 10)]);
}

#[test]
fn waiting_for_the_gil_is_charged_to_its_holder() {
    let mut other = None;
    let trace = training(|s, _| {
        let other = *other.get_or_insert_with(|| s.new_thread("summaries"));
        let holder = stack(s, 70, Some("summarise"));
        sample(s, other, holder, Running);
        spend(s, 10, "linear", WaitingForGil, 30);
    });
    assert_eq!(ranked(&trace), [("gil", 70, 10)]);
}

#[test]
fn a_sleeping_helper_is_followed_to_the_thread_that_it_waits_for() {
    let mut helper = None;
    let trace = training(|s, _| {
        let (main, stream) = (s.thread, s.legacy);
        let helper = *helper.get_or_insert_with(|| s.new_thread("autograd"));
        sample(s, helper, None, Asleep);
        spend(s, 10, "count", Running, 30);
        s.thread = helper;
        kernel(s.at_line(11), stream, "gradient", 2 * MS);
        s.thread = main;
    });
    assert_eq!(ranked(&trace), [("host-code", 10, 12)]);
}

#[test]
fn kernels_shorter_than_their_launch_are_launch_bound_and_the_recorders_cost_comes_out() {
    let mut s = Scenario::default();
    let stream = s.legacy;
    for _ in 0..11 {
        for _ in 0..500 {
            s.now_ns += 30_000;
            kernel(s.at_line(5), stream, "tiny", 3_000);
        }
        s.at_line(6).sync_device();
    }
    let trace = s.finish();
    assert_eq!(ranked(&trace), [("launch-bound", 5, 2)]);
    let pace = analyse(&trace).pace.unwrap();
    assert_eq!(
        [pace.steps.mean_ns(), pace.unrecorded_step_ns].map(ms),
        [16, 10]
    );
}

#[test]
fn launches_from_several_lines_are_shown_at_the_costliest_with_its_share() {
    let mut s = Scenario::default();
    let (stream, main) = (s.legacy, stack(&mut s, 90, None));
    let train = *s.trace.stacks.site(main).unwrap();
    for _ in 0..11 {
        for line in [5; 300].into_iter().chain([6; 200]) {
            s.now_ns += 30_000;
            let op = kernel(s.at_line(90), stream, "tiny", 3_000);
            let inner = Some(s.trace.stacks.push(main, Frame { line, ..train }));
            let call = s.trace.ops[op].call.unwrap();
            (s.trace.ops[op].stack, s.trace.calls[call].stack) = (inner, inner);
        }
        s.at_line(7).sync_device();
    }
    let trace = s.finish();
    assert_eq!(ranked(&trace), [("launch-bound", 5, 2)]);
    let share = analyse(&trace).pace.unwrap().opportunities[0].at_line;
    assert!((share - 0.6).abs() < 0.01, "{share}");
}

#[test]
fn timing_each_node_costs_a_step_what_the_device_waits_for_the_launch() {
    // A launch of 100 nodes takes 102 µs, and the nodes run once it has returned.
    let percent = |is_awaited: bool| {
        let mut s = Scenario::default();
        let (stream, mut free_ns) = (s.legacy, 0);
        let before = Vec::from_iter(0..100u32);
        let chain = (0..100).map(|at: usize| ("node", &[][..], &before[at.saturating_sub(1)..at]));
        let chain = Vec::from_iter(chain);
        for _ in 0..11 {
            for _ in 0..if is_awaited { 1 } else { 10 } {
                let first = s.at_line(5).launch_graph(stream, 0usize.into(), &chain);
                let call = s.trace.ops[first].call.unwrap();
                let call = &mut s.trace.calls[call];
                call.end_ns = call.start_ns + 102_000;
                (s.now_ns, free_ns) = (call.end_ns, free_ns.max(call.end_ns));
                for op in &mut s.trace.ops.raw[first.index()..] {
                    (op.start_ns, op.end_ns, op.timing) = (free_ns, free_ns + 5_000, Timing::Timed);
                    free_ns = op.end_ns;
                }
            }
            s.at_line(6).sync_device();
            let sync = s.trace.calls.last_mut().unwrap();
            sync.end_ns = free_ns + 2_000;
            s.now_ns = sync.end_ns;
        }
        let pace = analyse(&s.finish()).pace.unwrap();
        pace.node_timing_ns * 100 / pace.steps.mean_ns()
    };
    assert_eq!([percent(true), percent(false)], [18, 4]);
}

#[test]
fn communication_counts_where_no_compute_overlaps_it_and_a_late_start_is_unexplained() {
    let mut s = Scenario::default();
    let (a, b) = (s.stream(NonBlocking), s.stream(NonBlocking));
    kernel(&mut s, a, "backward", 10 * MS);
    kernel(&mut s, b, "ncclDevKernel_AllReduce", 25 * MS);
    let late = kernel(&mut s, a, "update", 2 * MS);
    (s.trace.ops[late].start_ns, s.trace.ops[late].end_ns) = (30 * MS, 32 * MS);
    let expected = [("communication", 15), ("compute", 12), ("unexplained", 5)];
    assert_eq!(ledger(&s.finish()), expected);
}

#[test]
fn questions_name_a_kernel_a_range_a_function_or_a_line() {
    let trace = training(|s, _| {
        s.at_line(9).sync_device();
        inside(s, SliceKind::Other, |s| {
            spend(s, 10, "Log.write", Running, 8)
        });
        spend(s, 11, "count", Running, 4);
    });
    let answer = |questions: &[(&str, f64)]| {
        let questions = questions.iter().map(|&(name, factor)| Question {
            name: name.into(),
            factor,
        });
        let analysis = analyse_with(&trace, &Focus::default(), &Vec::from_iter(questions));
        let answer = analysis.pace.unwrap().answer.unwrap();
        (answer.questions[0].1, ms(answer.predicted_step_ns))
    };
    assert_eq!(answer(&[("forward", 0.5)]), (Meaning::Work, 21));
    assert_eq!(answer(&[("slice", 0.5)]), (Meaning::Slice, 18));
    assert_eq!(
        answer(&[("write", 0.0), ("loss", 0.0)]),
        (Meaning::Code, 12)
    );
    assert_eq!(answer(&[("scenario.cu:11", 2.0)]), (Meaning::Code, 26));
    assert_eq!(answer(&[("rite", 0.0)]), (Meaning::Nothing, 22));
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn a_ledger_sums_to_its_steps_and_agrees_with_counting_each_moment(
        steps in programs(),
        shifts in prop::collection::vec(prop_oneof![Just(0), 0..20 * MS], 60),
    ) {
        let (mut trace, _) = simulate(&steps);
        for (op, shift) in trace.ops.iter_mut().zip(shifts) {
            (op.start_ns, op.end_ns) = (op.start_ns + shift, op.end_ns + shift);
        }
        let Some(pace) = analyse(&trace).pace else {
            return Ok(());
        };
        let (period, ledger) = (pace.steps.period(), &pace.ledgers[0]);
        prop_assert_eq!(ledger.sum_ns(|_| true), period.end - period.start);
        let ops = Vec::from_iter(trace.ops.iter().filter(|op| op.timing == Timing::Timed));
        let times = ops.iter().flat_map(|op| [op.start_ns, op.end_ns]);
        let mut times = Vec::from_iter(times.map(|ns| ns.clamp(period.start, period.end)));
        times.sort_unstable();
        let is_busy = |ns: i64| ops.iter().any(|op| (op.start_ns..op.end_ns).contains(&ns));
        let busy = times.windows(2).filter(|pair| is_busy(pair[0])).map(|pair| pair[1] - pair[0]);
        prop_assert_eq!(ledger.sum_ns(Use::is_own_work), busy.sum::<i64>());
        prop_assert!(pace.opportunities.iter().all(|one| one.predicted_step_ns < pace.steps.mean_ns()));
    }
}

/// Sleeps at line 9 until a host function behind the step's work has run, then computes for 6 ms.
fn woken_by_the_device() -> Trace {
    training(|s, _| {
        let (thread, stream) = (s.thread, s.legacy);
        let notify = host_function(s.at_line(1), stream, "notify", 1_000);
        let asleep = stack(s, 9, Some("to_float"));
        sample(s, thread, asleep, Asleep);
        s.now_ns = end_of(s, notify) + 50_000;
        spend(s, 10, "count", Running, 6);
    })
}

#[test]
fn a_sleep_that_a_host_function_ends_is_a_hidden_sync() {
    let mut found = ranked(&woken_by_the_device());
    found.sort_unstable();
    assert_eq!(found, [("hidden-sync", 9, 10), ("host-code", 10, 10)]);
}

#[test]
fn a_sleep_for_the_device_gets_shorter_with_its_work() {
    let question = Question {
        name: "forward".into(),
        factor: 0.0,
    };
    let analysis = analyse_with(&woken_by_the_device(), &Focus::default(), &[question]);
    assert_eq!(
        ms(analysis.pace.unwrap().answer.unwrap().predicted_step_ns),
        14
    );
}

#[test]
fn a_pageable_upload_that_fills_the_step_is_predicted_at_the_speed_of_pinned_memory() {
    let trace = training(|s, _| {
        let (stream, bytes) = (s.legacy, 100_000_000);
        let (to, from) = (s.fresh_address(bytes), s.fresh_address(bytes));
        let mut upload = s.transfer(to, from, bytes);
        (upload.source, upload.destination) = (Memory::Pageable, Memory::Device);
        s.work_ns = 20 * MS;
        let copy = s.at_line(7).copy_as(stream, to, from, upload);
        s.block_until(end_of(s, copy));
    });
    assert_eq!(ranked(&trace), [("pageable-copy", 7, 14)]);
}
