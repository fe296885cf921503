use super::*;
use crate::analyse;
use crate::idle::Idle;
use proptest::prelude::*;
use streamscope_trace::scenario::{Scenario, writes};
use streamscope_trace::{Memory, SliceKind, StreamKind};

const MS: i64 = 1_000_000;

/// Each step has so much work on the host, then these kernels, and waits for them.
fn looping(steps: usize, host_ms: i64, kernels: &[(&str, i64)]) -> Trace {
    let mut s = Scenario::default();
    for _ in 0..steps {
        let began_ns = s.now_ns;
        s.now_ns += host_ms * MS;
        s.at_line(10);
        for &(name, ms) in kernels {
            s.work_ns = ms * MS;
            s.kernel(s.legacy, name, &[]);
        }
        s.at_line(20).sync_device();
        s.slice(SliceKind::Range, "step", began_ns..s.now_ns);
    }
    s.finish()
}

fn changes(old: &Trace, new: &Trace) -> Changes {
    compare((old, &analyse(old)), (new, &analyse(new)))
}

#[test]
fn a_longer_run_of_the_same_steps_has_no_change() {
    let kernels = [("gemm", 7), ("norm", 1)];
    let pace = changes(&looping(10, 2, &kernels), &looping(90, 2, &kernels)).pace;
    let pace = pace.unwrap();
    assert!(!pace.step.is_real() && !pace.is_slower_by(0.0));
    assert!(pace.works.is_empty() && pace.ledger.is_empty() && pace.opportunities.is_empty());
}

#[test]
fn a_slower_step_is_put_down_to_the_work_that_changed() {
    let old = looping(30, 0, &[("gemm", 7), ("norm", 1), ("bias", 2)]);
    let kernels = [("gemm", 12), ("norm", 1), ("cast", 1), ("cast", 2)];
    let pace = changes(&old, &looping(12, 0, &kernels)).pace.unwrap();
    assert_eq!([pace.step.old_ns / MS, pace.step.new_ns / MS], [10, 16]);
    assert!(pace.is_slower_by(0.55) && !pace.is_slower_by(0.65));
    assert_eq!(pace.ledger, [(Use::Compute, [10 * MS, 16 * MS])]);
    let works = pace.works.iter();
    let works = works.map(|work| (&*work.name, work.time.change_ns() / MS, work.counts));
    assert_eq!(
        Vec::from_iter(works),
        [
            ("gemm", 5, [1.0, 1.0]),
            ("cast", 3, [0.0, 2.0]),
            ("bias", -2, [1.0, 0.0])
        ]
    );
}

#[test]
fn an_opportunity_is_new_grown_or_gone() {
    let [none, small, large] = [0, 3, 9].map(|ms| looping(12, ms, &[("gemm", 10)]));
    let pace = changes(&none, &large).pace.unwrap();
    assert_eq!(pace.ledger[0].0, Use::Idle(Idle::HostCode));
    assert_eq!(pace.opportunities[0].old_gain_ns, None);
    assert!(pace.has_opportunity_of(0.8) && !pace.has_opportunity_of(1.0));
    let grown = changes(&small, &large).pace.unwrap().opportunities[0];
    assert_eq!((grown.growth_ns() + MS / 2) / MS, 6);
    let pace = changes(&large, &none).pace.unwrap();
    assert!(pace.opportunities.is_empty() && pace.gone_opportunities.contains(&0));
}

#[test]
fn runs_without_like_steps_are_not_compared() {
    let (stepped, once) = (looping(9, 1, &[("a", 1)]), looping(1, 1, &[("a", 1)]));
    let is_baseline = true;
    assert_eq!(
        changes(&once, &stepped).pace.unwrap_err(),
        Incomparable::Stepless { is_baseline }
    );
    assert_eq!(
        changes(&Trace::default(), &once).pace.unwrap_err(),
        Incomparable::Untimed { is_baseline }
    );
    assert!(changes(&once, &once).pace.unwrap().is_noise_guessed);
}

/// Each race is of two kernels of one name, on this line and the next, which have this text.
fn racing(races: &[(&str, u32, &str)]) -> Trace {
    let mut s = Scenario::default();
    let streams = [(); 2].map(|_| s.stream(StreamKind::NonBlocking));
    let file = s.trace.names.intern_ref("scenario.cu");
    for &(name, line, text) in races {
        let buffer = s.malloc(Memory::Device, 64);
        for (stream, line) in streams.into_iter().zip(line..) {
            s.at_line(line).kernel(stream, name, &[writes(buffer, 64)]);
            s.trace.stacks.add_source_line(file, line, text.into());
        }
        s.sync_device();
    }
    s.finish()
}

#[test]
fn a_finding_stays_the_same_when_its_lines_move_or_are_edited() {
    let old = racing(&[("a", 10, "a(x)"), ("b", 20, "b(x)"), ("c", 30, "c(x)")]);
    let new = racing(&[("a", 5, "a(y)"), ("a", 14, "a(x)"), ("b", 20, "b(z)")]);
    let changes = changes(&old, &new);
    assert_eq!(changes.new_findings, [0]);
    assert_eq!(changes.gone_findings, [2]);
}

#[test]
fn streams_pair_by_their_work_whatever_their_numbers() {
    let run = |works: &[&[&str]]| {
        let mut s = Scenario::default();
        for names in works {
            let stream = s.stream(StreamKind::NonBlocking);
            for name in *names {
                s.kernel(stream, name, &[]);
            }
        }
        s.finish()
    };
    let old = run(&[&["gemm", "norm"], &["fetch"], &["fetch"], &["reduce"]]);
    let new = run(&[&["fetch"], &["log"], &["gemm", "cast"], &["fetch"]]);
    let pairs = pair_streams(&old, &new).into_iter();
    let mut pairs = Vec::from_iter(pairs.map(|(a, b)| (a.index(), b.index())));
    pairs.sort_unstable();
    assert_eq!(pairs, [(1, 3), (2, 1), (3, 4)]);
}

#[test]
fn one_hitch_neither_makes_a_change_nor_hides_one() {
    let steps = |ms: i64, hitch_ms: i64| {
        let mut all = vec![ms * MS; 40];
        all[17] += hitch_ms * MS;
        all
    };
    assert!(!Shift::between(&steps(10, 0), &steps(10, 900)).is_real());
    let hidden = Shift::between(&steps(10, 900), &steps(12, 0));
    assert!(hidden.is_real() && hidden.is_of_medians);
    assert_eq!(hidden.change_ns(), 2 * MS);
}

#[test]
fn a_slow_step_that_recurs_is_a_change_and_steps_that_alternate_are_no_noise() {
    let steps = |count, every, [usual, odd]: [i64; 2]| {
        Vec::from_iter((0..count).map(|step| MS * if step % every == 1 { odd } else { usual }))
    };
    let shift = Shift::between(&steps(80, 10, [10, 10]), &steps(80, 10, [10, 40]));
    assert!(shift.is_real() && shift.change_ns() == 3 * MS);
    assert!(Shift::between(&steps(64, 2, [10, 90]), &steps(64, 2, [10, 105])).is_real());
    assert!(!Shift::between(&steps(64, 2, [10, 90]), &steps(63, 2, [90, 10])).is_real());
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn noise_alone_is_no_change_and_half_as_much_again_is_one(
        old in prop::collection::vec(90 * MS..110 * MS, 20..80),
        new in prop::collection::vec(90 * MS..110 * MS, 20..80),
    ) {
        let shift = Shift::between(&old, &new);
        prop_assert!(!shift.is_real() || shift.change_ns().abs() < 8 * MS);
        let slower = Vec::from_iter(new.iter().map(|ns| ns * 3 / 2));
        prop_assert!(Shift::between(&old, &slower).is_real());
    }

    #[test]
    fn any_steps_compare_equal_to_themselves(steps in prop::collection::vec(0..1i64 << 50, 1..40)) {
        prop_assert!(!Shift::between(&steps, &steps).is_real());
    }
}
