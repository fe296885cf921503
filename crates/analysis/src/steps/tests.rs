use super::*;
use crate::waits::tests::{MS, kernel};
use streamscope_trace::SliceKind;
use streamscope_trace::scenario::Scenario;

/// Launches `names` on consecutive lines from `line`, for a tenth of a millisecond each.
fn launch(s: &mut Scenario, line: u32, names: &[&str]) {
    let stream = s.at_line(line).legacy;
    for name in names {
        kernel(s, stream, name, MS / 10);
    }
}

fn sync(s: &mut Scenario, line: u32) {
    s.at_line(line).sync_device();
}

fn mark(s: &mut Scenario, kind: SliceKind, name: &str, body: impl FnOnce(&mut Scenario)) {
    let (start_ns, name) = (s.now_ns, s.trace.names.intern_ref(name));
    body(s);
    s.trace.add_slice(s.thread, kind, name, start_ns..s.now_ns);
}

/// The first step's number, how many there are, and their mean in tenths of a millisecond.
fn summary(trace: &Trace, focus: &Focus) -> (Source, usize, usize, i64) {
    let steps = &find(trace, focus)[0];
    let tenths = (steps.mean_ns() + MS / 20) / (MS / 10);
    (steps.source, steps.first_number, steps.count(), tenths)
}

fn found(s: Scenario) -> (Source, usize, usize, i64) {
    summary(&s.finish(), &Focus::default())
}

const LAYER: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

#[test]
fn a_step_holds_all_layers_and_neither_logging_nor_evaluation_makes_a_longer_one() {
    let mut s = Scenario::default();
    (0..3000).for_each(|_| launch(&mut s, 1, &["initialise"]));
    sync(&mut s, 2);
    for step in 0..101 {
        (0..6).for_each(|_| launch(&mut s, 10, &LAYER));
        launch(&mut s, 20, &["head", "loss", "update", "clear"]);
        sync(&mut s, 30);
        if step % 10 == 9 {
            launch(&mut s, 40, &["mean"]);
        }
        if step % 20 == 19 {
            launch(&mut s, 50, &["embed", "score", "top", "count"]);
        }
    }
    assert_eq!(found(s), (Source::Repetition, 0, 100, 52));
}

#[test]
fn a_sync_ends_the_step_of_a_trivial_loop_and_so_does_a_pause() {
    for has_sync in [true, false] {
        let mut s = Scenario::default();
        for _ in 0..11 {
            (0..50).for_each(|_| launch(&mut s, 1, &["scale"]));
            match has_sync {
                true => sync(&mut s, 2),
                false => s.now_ns += 8 * MS,
            }
        }
        let tenths = if has_sync { 50 } else { 81 };
        assert_eq!(found(s), (Source::Repetition, 0, 10, tenths));
    }
}

#[test]
fn warm_up_is_left_out_and_a_slow_step_that_recurs_is_not() {
    let mut s = Scenario::default();
    for step in 0..24 {
        launch(&mut s, 1, &LAYER);
        sync(&mut s, 20);
        s.now_ns += match step {
            1 | 2 => 900 * MS,
            _ if step % 5 == 0 => 10 * MS,
            _ => 0,
        };
    }
    assert_eq!(found(s), (Source::Repetition, 3, 20, 28));
}

#[test]
fn quick_first_steps_are_warm_up_too() {
    let mut s = Scenario::default();
    for step in 0..24 {
        launch(&mut s, 1, &LAYER);
        sync(&mut s, 20);
        s.now_ns += if step < 4 { 0 } else { 100 * MS };
    }
    let (_, first, count, _) = found(s);
    assert_eq!((first, count), (4, 19));
}

#[test]
fn steps_take_as_long_as_the_device_needs_when_the_host_runs_ahead() {
    let mut s = Scenario::default();
    for _ in 0..9 {
        launch(&mut s, 1, &LAYER);
        mark(&mut s, SliceKind::OptimizerStep, "SGD.step", |s| {
            launch(s, 20, &["u", "v"])
        });
    }
    assert_eq!(found(s), (Source::Optimizer, 0, 8, 10));
}

fn marked() -> Trace {
    let mut s = Scenario::default();
    for step in 0..6 {
        mark(
            &mut s,
            SliceKind::Range,
            &format!("iteration {step}"),
            |s| {
                (0..2).for_each(|_| mark(s, SliceKind::Range, "block", |s| launch(s, 1, &LAYER)));
                sync(s, 10);
                mark(s, SliceKind::Range, "log step", |s| s.now_ns += 4 * MS / 10);
            },
        );
    }
    s.finish()
}

#[test]
fn numbered_ranges_that_hold_the_work_are_the_steps() {
    let trace = marked();
    let (Source::Range(name), 0, 6, 20) = summary(&trace, &Focus::default()) else {
        panic!("{:?}", summary(&trace, &Focus::default()));
    };
    assert_eq!(trace.name(name), "iteration 0");
}

#[test]
fn a_focus_chooses_steps_by_number_time_range_and_rank() {
    let trace = marked();
    let chosen = |focus: Focus| {
        let steps = find(&trace, &focus).pop()?;
        Some((
            steps.first_number,
            steps.count(),
            steps.source == Source::Whole,
        ))
    };
    let all = Focus::default;
    let numbers = |steps| Focus {
        steps: Some(steps),
        ..all()
    };
    let times = |period| Focus {
        period: Some(period),
        ..all()
    };
    assert_eq!(chosen(numbers(2..4)), Some((2, 2, false)));
    assert_eq!(chosen(numbers(6..7)), None);
    assert_eq!(chosen(times(3 * MS..9 * MS)), Some((2, 2, false)));
    assert_eq!(chosen(times(MS / 2..MS)), Some((0, 1, true)));
    assert_eq!(
        chosen(Focus {
            range: Some("none".into()),
            ..all()
        }),
        None
    );
    assert_eq!(
        chosen(Focus {
            rank: Some(1),
            ..all()
        }),
        None
    );
    let logs = Focus {
        range: Some("log step".into()),
        ..all()
    };
    assert_eq!(chosen(logs), Some((0, 5, false)));
}

#[test]
fn a_few_launches_before_the_real_work_are_no_steps() {
    let mut s = Scenario::default();
    (0..8).for_each(|_| launch(&mut s, 1, &["warm"]));
    let stream = s.legacy;
    kernel(&mut s, stream, "solve", 50 * MS);
    assert_eq!(found(s), (Source::Whole, 0, 1, 508));
}
