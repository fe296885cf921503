//! Runs that are loaded in parts, that still grow, or that come with a baseline.

use super::driver::{User, run};
use crate::index::{Role, Topic};
use crate::ui::Request;
use crate::ui::session::Page;
use egui::Key;
use std::io::Write;

fn follows(path: &std::path::Path) -> User {
    User::asks_for(Request {
        paths: vec![path.into()],
        follows: true,
        ..Request::default()
    })
}

fn steps_shown(user: &User) -> usize {
    let session = user.viewer().session.as_ref();
    session.map_or(0, |session| {
        session.document.model().annotations.steps.names.len()
    })
}

#[test]
fn a_followed_trace_is_awaited_tracked_left_alone_and_opened_whole_at_its_end() {
    let (bytes, folder) = (
        std::fs::read(run("particles.sscope")).unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let has_calls = |count| {
        let ends = (0..bytes.len()).step_by(200);
        let load = |end: usize| streamscope_trace::load::load(&bytes[..end]);
        ends.clone()
            .find(|&end| load(end).is_ok_and(|trace| trace.slices.len() > count))
            .unwrap()
    };
    let [first, second, third] = [40, 80, 120].map(has_calls);
    let path = folder.path().join("live.sscope");
    let mut user = follows(&path);
    user.waits_until(|user| user.reads("Waiting for live.sscope"));

    let mut file = std::fs::File::create(&path).unwrap();
    file.write_all(&bytes[..first]).unwrap();
    user.waits_until(|user| steps_shown(user) > 0);
    let (early, early_view) = (steps_shown(&user), user.session().camera.view);
    assert!(user.session().page == Page::Timeline && user.session().caveats.is_empty());

    file.write_all(&bytes[first..second]).unwrap();
    user.waits_until(|user| steps_shown(user) > early);
    let view = user.session().camera.view;
    assert!(
        view.end_ns() > early_view.end_ns() && view.end_ns() >= user.model().timeline.end_ns as f64
    );

    let kernel = user.longest(Role::Work, |_| true);
    let (name, later) = (user.model().name(kernel).to_owned(), steps_shown(&user));
    user.clicks_on(kernel);
    file.write_all(&bytes[second..third]).unwrap();
    user.waits_until(|user| steps_shown(user) > later);
    assert_eq!(user.session().camera.view, view);
    assert!(
        matches!(user.session().topic(), Some(Topic::Span(item)) if user.model().name(item) == name)
    );
    user.presses(Key::End);
    assert!(user.session().camera.view.end_ns() > view.end_ns());

    file.write_all(&bytes[third..]).unwrap();
    user.waits_until(|user| user.viewer().follower.is_none());
    assert_eq!(steps_shown(&user), 40);
}

#[test]
fn a_run_too_big_for_memory_has_its_summary_and_loads_the_part_in_view() {
    let mut user = User::opens_in_parts(run("resnet.slow.sscope"), 4_000_000);
    assert!(user.reads("data-loading at resnet_loader.py:34") && user.reads("4 steps of"));
    user.clicks("opportunity 1");
    let is_digest = |user: &User| user.session().document.has_trace_of(user.session().run());
    assert!(is_digest(&user) && user.model().prediction.is_some());
    let kernels = |user: &User| user.model().trace.ops.len();
    let in_digest = kernels(&user);

    // Drops the prediction and then its opportunity, which would keep the digest on screen.
    user.presses(Key::Escape);
    user.presses(Key::Escape);
    user.presses(Key::Home);
    assert!(!is_digest(&user) && kernels(&user) > in_digest);
    user.presses(Key::Num1);
    user.clicks_at(user.place_of("Step times").right_center() - egui::vec2(100.0, 0.0));
    user.clicks_on(user.longest(Role::Use, |_| true));
    assert!(user.reads("GPU idle") && user.reads("resnet_loader.py:"));
}

#[test]
fn two_runs_have_their_typical_steps_lined_up_and_their_changes_listed() {
    let mut user = User::asks_for(Request {
        paths: vec![run("resnet.fixed.sscope")],
        baseline: vec![run("resnet.slow.sscope")],
        follows: false,
    });
    assert!(user.reads("faster: a step went from") && user.reads("data-loading"));
    let [old, new] = [
        "Baseline: resnet.slow.sscope",
        "This run: resnet.fixed.sscope",
    ]
    .map(|name| user.place_of(name));
    assert!(old.x_range() == new.x_range() && old.bottom() < new.top());
    user.clicks_at(new.center());
    assert_eq!(user.session().page, Page::Timeline);
    assert_eq!(
        user.session().current_step(),
        Some(user.model().annotations.steps.typical)
    );
}

#[test]
fn a_baseline_that_cannot_be_read_says_so_and_leaves_the_run() {
    let mut user = User::asks_for(Request {
        paths: vec![run("particles.sscope")],
        baseline: vec![run("missing.sscope")],
        follows: false,
    });
    assert!(user.reads("The baseline could not be opened"));
    user.clicks("Summary");
    assert!(user.reads("40 steps"));
}
