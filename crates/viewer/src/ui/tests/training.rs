//! The summary, the program's own terms and what-ifs, on real programs that have steps.

use super::driver::{User, recording, run};
use crate::index::{Item, Kind, Role, Topic};
use crate::scene::{Entry, Palette, Shape, Theme};
use crate::ui::session::Page;
use egui::{Color32, Key, pos2, vec2};
use streamscope_analysis::idle::{Idle, Use};

fn is_on_typical_step(user: &User) -> bool {
    let (steps, view) = (&user.model().annotations.steps, user.session().camera.view);
    let times = steps.times(steps.typical).unwrap();
    user.session().current_step() == Some(steps.typical)
        && view.span_ns < 1.1 * (times.end - times.start) as f64
}

fn used(user: &User, item: Item) -> Use {
    let Item::Stretch(index) = item else {
        panic!("{item:?} is no stretch");
    };
    user.model().usage.stretches[index].0.used
}

fn selected(user: &User) -> Item {
    let Some(Topic::Span(item)) = user.session().topic() else {
        panic!("no span is selected");
    };
    item
}

#[test]
fn the_window_opens_on_the_summary_and_each_part_of_it_leads_to_a_step() {
    let mut user = User::asks_for(vec![run("particles.sscope")].into());
    assert_eq!(user.session().page, Page::Summary);
    assert!(user.reads("no hazards") && user.reads("40 steps of") && user.reads("particles.cu:72"));
    user.clicks("Timeline");
    assert!(is_on_typical_step(&user));

    user.clicks("Summary");
    let ledger = user.place_of("Ledger");
    user.clicks_at(ledger.center());
    assert_eq!(user.session().page, Page::Timeline);
    assert_eq!(used(&user, selected(&user)), Use::Idle(Idle::HostCode));
    assert!(user.sees_all_of(selected(&user)));

    user.presses(Key::Num1);
    user.clicks_at(user.place_of("Step times").right_center() - vec2(3.0, 0.0));
    assert_eq!(user.session().current_step(), Some(39));
    user.presses(Key::OpenBracket);
    assert!(user.session().current_step() == Some(38) && user.reads("step 38"));
    user.presses(Key::CloseBracket);
    user.presses(Key::CloseBracket);
    assert_eq!(user.session().current_step(), Some(39));
    user.presses(Key::T);
    assert!(is_on_typical_step(&user));

    user.presses(Key::Num1);
    user.clicks("pair_forces");
    assert!(user.model().name(selected(&user)) == "pair_forces" && is_on_typical_step(&user));
}

#[test]
fn an_error_leads_the_summary_and_the_timeline_opens_on_it() {
    let mut user = User::asks_for(vec![recording("cases.cpp.wait_before_record.bug.check")].into());
    assert!(user.reads("1 error") && user.reads("Fix: "));
    user.clicks("error 1");
    assert_eq!(user.session().topic(), Some(Topic::Finding(0)));
    let marked = &user.session().focus.as_ref().unwrap().marked;
    assert!(
        marked
            .iter()
            .filter(|m| m.is_main)
            .all(|m| user.sees_all_of(m.item))
    );
}

#[test]
fn an_opportunity_draws_its_predicted_step_under_the_real_one() {
    let mut user = User::asks_for(vec![run("resnet.slow.sscope")].into());
    user.clicks("opportunity 1");
    let prediction = user.model().prediction.unwrap();
    let real = user.longest(Role::Steps, |_| true);
    let [real, predicted] = [real, Item::Predicted(0)].map(|item| user.rect_of(item));
    assert!((real.left() - predicted.left()).abs() < 1.0 && real.bottom() < predicted.top());
    assert!(predicted.width() < real.width() / 2.0 && user.sees_all_of(Item::Predicted(0)));
    assert!(
        prediction.spans.len() > 500 && user.sees("If data-loading were fixed, a step would take")
    );
    user.presses(Key::Escape);
    assert!(!user.lanes().contains(&"predicted"));
}

#[test]
fn any_span_can_be_made_faster() {
    let mut user = User::opens(run("particles.sscope"));
    let gain_ns = |user: &mut User, role, name: &str, wish| {
        user.presses(Key::Escape);
        user.presses(Key::T);
        let item = user.longest(role, |item| user.model().name(item).starts_with(name));
        user.clicks_on(item);
        user.clicks(wish);
        let (model, prediction) = (user.model(), user.model().prediction.unwrap());
        let gain_ns = prediction.real.end - prediction.spans[0].extent.end_ns;
        gain_ns as f64 / model.extent(item).duration_ns() as f64
    };
    for (role, name, wish, share) in [
        (Role::Work, "integrate", "gone", 1.0),
        (Role::Ranges, "neighbours", "2× faster", 0.5),
        (Role::Samples, "build_neighbour_list", "10× faster", 0.9),
    ] {
        let gained = gain_ns(&mut user, role, name, wish);
        assert!((gained / share - 1.0).abs() < 0.25, "{name}: {gained}");
    }
}

#[test]
fn a_training_step_is_drawn_in_its_own_terms_and_idle_time_names_its_line() {
    let mut user = User::opens(run("resnet.slow.sscope"));
    assert!(is_on_typical_step(&user));
    for text in [
        "step ",
        "ResNet",
        "Photos.__getitem__",
        "data-loading",
        "modules",
        "operators",
        "samples",
    ] {
        assert!(user.sees(text), "{text}");
    }
    let is_backward = |item| matches!(item, Item::Projection(i) if user.model().annotations.projections[i].is_backward);
    let backward = user.longest(Role::ProjectedModules, is_backward);
    let forward = user.longest(Role::ProjectedModules, |item| !is_backward(item));
    assert_eq!(
        [forward, backward].map(|item| user.model().name(item)),
        ["ResNet"; 2]
    );
    assert!(user.rect_of(forward).right() <= user.rect_of(backward).left());

    user.clicks_on(user.longest(Role::Use, |_| true));
    assert_eq!(used(&user, selected(&user)), Use::Idle(Idle::DataLoading));
    let text = user.copies();
    assert!(
        text.contains("got the next batch") && text.contains("resnet_loader.py:34"),
        "{text}"
    );

    let kernel = user.longest(Role::Work, |item| {
        user.model().extent(item).ink.kind == Kind::Kernel
    });
    user.clicks_on(kernel);
    assert!(user.reads("aten::") && user.reads("ResNet.") && user.reads("input shapes"));
    let first = selected(&user);
    user.presses(Key::Period);
    let (model, next) = (user.model(), selected(&user));
    assert!(
        model.name(next) == model.name(first)
            && model.extent(next).start_ns > model.extent(first).start_ns
    );
    assert_eq!(model.extent(next).ink, model.extent(first).ink);
    user.presses(Key::Comma);
    assert_eq!(selected(&user), first);

    user.presses(Key::T);
    (0..10).for_each(|_| user.presses(Key::ArrowDown));
    let rows = user.header_of("GPU 0 memory in use").y_range();
    let rises_and_falls = |shape: &Shape| {
        matches!(shape, Shape::Bars { rect, bars }
            if rows.contains(rect.center().y) && bars.iter().any(|bar| bar.0 < 0.5) && bars.iter().any(|bar| bar.0 > 0.9))
    };
    assert!(user.shapes().iter().any(rises_and_falls));
}

#[test]
fn a_range_gives_a_flame_graph_and_a_bottom_up_table() {
    let mut user = User::opens(run("particles.sscope"));
    let range =
        user.rect_of(user.longest(Role::Ranges, |item| user.model().name(item) == "neighbours"));
    let y = user.layout().ruler.center().y;
    user.drags(pos2(range.left() + 1.0, y), pos2(range.right() - 1.0, y));
    user.clicks("Flame graph");
    let stacks = user.copies();
    assert!(
        stacks
            .lines()
            .any(|line| line.contains(";main;build_neighbour_list;")
                && line.contains("sort_into_cells")),
        "{stacks}"
    );
    let total_ns: i64 = stacks
        .lines()
        .map(|line| line.rsplit(' ').next().unwrap().parse::<i64>().unwrap())
        .sum();
    let times = user.session().measured.clone().unwrap();
    assert_eq!(total_ns, times.end - times.start);

    user.presses(Key::Escape);
    user.clicks("Bottom-up");
    user.clicks("GPU, by what launched it");
    assert!(
        user.copies()
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("pair_forces\t")
    );
    user.clicks("▸ pair_forces");
    assert!(
        user.copies()
            .lines()
            .nth(2)
            .unwrap()
            .starts_with("  forces\t")
    );
}

#[test]
fn ranges_keep_their_colours_and_quiet_streams_fold_away() {
    let mut user = User::opens(run("particles.sscope"));
    let orange = Color32::from_rgb(0xe6, 0x9f, 0x00);
    assert!(
        user.shapes()
            .iter()
            .any(|shape| matches!(shape, Shape::Fill { color, .. } if *color == orange))
    );
    let (model, palette) = (user.model(), Palette::new(Theme::Light));
    let [one, other] =
        ["pair_forces", "bond_forces"].map(|name| palette.fill(model.extent(user.op(name)).ink));
    assert_ne!(one, other);

    let streams = |user: &User| {
        user.lanes()
            .iter()
            .filter(|title| title.starts_with("stream"))
            .count()
    };
    assert!(user.sees("3 quiet streams") && streams(&user) == 3);
    let quiet = user
        .layout()
        .bands
        .iter()
        .find(|band| matches!(band.entry, Entry::Quiet(_)));
    user.clicks_at(user.layout().header(quiet.unwrap().ys).center());
    assert_eq!(streams(&user), 6);
}

#[test]
fn a_profile_of_pytorch_has_legible_rows_and_names_things_as_they_are() {
    let mut user = User::opens(run("profiled.json.gz"));
    assert!(user.sees("ResNet") && user.sees("Python") && !user.sees("process"));
    assert_eq!(user.model().timeline.processes.len(), 1);
    let threads = user
        .model()
        .timeline
        .lanes
        .iter()
        .enumerate()
        .filter(|(_, lane)| lane.is_thread());
    let lively = threads.filter(|&(id, _)| !user.model().annotations.is_quiet(id));
    assert!(
        lively.clone().count() == 2
            && lively
                .clone()
                .all(|(_, lane)| lane.track(Role::Calls).is_some())
    );

    user.searches("fprop");
    user.presses(Key::Enter);
    user.presses(Key::Escape);
    let text = user.copies();
    for fact in [
        "operator: aten::cudnn_convolution",
        "module: Conv2d_",
        "input shapes: [[8,",
    ] {
        assert!(text.contains(fact), "{text}");
    }
    user.presses(Key::T);

    let frame = user.longest(Role::Functions, |item| {
        let model = user.model();
        model.place_of(item).unwrap().1 == 2 && !model.annotations.is_quiet(model.lane_of(item))
    });
    user.clicks_on(frame);
    assert!(user.copies().starts_with("Python function: "));
    let lane = user.model().lane_of(frame);
    let height = |user: &User| user.layout().band_of(user.model(), lane).unwrap().ys.span();
    let (folded, label) = (
        height(&user),
        pos2(
            user.layout().plot_xs.min - 40.0,
            user.rect_of(frame).center().y,
        ),
    );
    user.clicks_at(label);
    assert!(height(&user) > folded + 100.0 && user.rect_of(frame).height() >= 14.0);
}
