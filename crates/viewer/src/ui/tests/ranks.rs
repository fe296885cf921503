//! Jobs of several ranks, and counters.

use super::driver::{User, run};
use crate::index::{Item, Kind, Owner, Role, Topic, process_name};
use crate::scene::{Entry, Shape};
use egui::{Key, vec2};
use streamscope_trace::{Gpu, Reading, Trace};

fn folded_ranks(user: &User) -> usize {
    let bands = user.layout().bands.iter();
    bands
        .filter(|band| band.collapsed && matches!(band.entry, Entry::Process(_)))
        .count()
}

fn particles() -> Trace {
    streamscope_trace::load::load(&std::fs::read(run("particles.sscope")).unwrap()).unwrap()
}

#[test]
fn the_heat_map_marks_the_straggler_and_a_collective_links_its_ranks() {
    let mut user = User::asks_for(vec![run("two_ranks.sscope")].into());
    assert!(user.reads("rank 1 is the straggler"));
    let sum_ns =
        |row: &Vec<Option<(i64, usize)>>| row.iter().flatten().map(|cell| cell.0).sum::<i64>();
    let cells = &user.session().run().charts().measures[0].cells;
    assert!(sum_ns(&cells[1]) > 3 * sum_ns(&cells[0]));
    let map = user.place_of("Ranks by steps");
    user.clicks_at(map.center() + vec2(0.0, 5.0));
    assert!(folded_ranks(&user) == 1 && user.sees("straggler"));

    user.presses(Key::R);
    assert!(folded_ranks(&user) == 2 && !user.lanes().contains(&"all streams"));
    let waiting = user.longest(Role::Work, |item| {
        user.model().extent(item).ink.kind == Kind::Communication
    });
    let lane = &user.model().timeline.lanes[user.model().lane_of(waiting)];
    assert_eq!(process_name(user.model().trace, lane.process), "rank 0");
    user.clicks_on(waiting);
    assert_eq!(user.session().topic(), Some(Topic::Span(waiting)));
    assert!(user.sees("rank 1 arrives") && user.reads("AllReduce") && user.reads("two_ranks.py:"));
    let start = user.rect_of(waiting).left_center();
    let links = |shape: &Shape| matches!(shape, Shape::Line { points, width: 2.0, .. } if points.len() == 2 && points[0].distance(start) < 1.0);
    assert!(user.shapes().iter().any(links));
}

#[test]
fn the_predicted_step_of_a_straggler_agrees_with_its_opportunity() {
    let mut user = User::asks_for(vec![run("two_ranks.sscope")].into());
    user.clicks("opportunity 1");
    let (model, prediction) = (user.model(), user.model().prediction.unwrap());
    let title = &model.annotations.words.opportunities[0].title;
    assert_eq!(
        prediction.sentence,
        format!(
            "If straggler were fixed, {}",
            title.replace("could", "would")
        )
    );
}

#[test]
fn collections_have_a_track_of_their_own() {
    let user = User::opens(run("two_ranks.sscope"));
    let collection = user.longest(Role::Collections, |_| true);
    assert!(user.sees("collections") && matches!(collection, Item::Range(_)));
}

#[test]
fn hundreds_of_ranks_take_one_row_each_and_one_click_opens_any() {
    let own = particles();
    let ranks = (0..256).map(|rank| {
        let mut trace = own.clone();
        trace.samples.clear();
        trace.devices.raw[0].gpu = trace.gpus.intern(Gpu::Uuid([rank as u8; 16]));
        trace
            .processes
            .iter_mut()
            .for_each(|process| (process.rank, process.pid) = (Some(rank), rank + 1));
        trace
    });
    let mut user = User::opens_summary_of(Trace::merge(ranks.collect()));
    assert!(user.reads("256 ranks"));
    user.presses(Key::Num2);
    assert!(folded_ranks(&user) == 256 && user.layout().visible_bands().count() > 20);

    user.presses(Key::Num1);
    user.clicks_at(user.place_of("Ranks by steps").center());
    assert!(folded_ranks(&user) == 255 && user.lanes().contains(&"all streams"));
}

#[test]
fn a_counter_is_a_plot_that_tells_its_value() {
    let mut trace = particles();
    let (name, end_ns) = (trace.names.intern_ref("GPU 0 power (W)"), trace.end_ns());
    trace.counters = Vec::from_iter([(0, 120.0), (end_ns - 200_000_000, 480.0)].map(
        |(time_ns, value)| Reading {
            time_ns,
            process: 0.into(),
            name,
            value,
        },
    ));
    let mut user = User::opens_trace(trace);
    assert!(
        user.model()
            .timeline
            .lanes
            .iter()
            .any(|lane| matches!(lane.owner, Owner::Counter(_)))
    );
    (0..5).for_each(|_| user.presses(Key::ArrowDown));
    let header = user.header_of("GPU 0 power");
    user.harness
        .hover_at(user.layout().plot(header.y_range()).center());
    user.waits();
    assert!(user.reads("GPU 0 power: 120 W"));
}
