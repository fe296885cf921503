//! A large file shows its start first.

use super::driver::{User, recording};
use crate::index::Topic;
use egui::Key;
use streamscope_trace::{Capabilities, Thread, Trace};

/// In the whole run time zero is earlier, and another thread has moved the streams' lanes.
fn start_and_whole() -> (Trace, Trace) {
    let bytes = std::fs::read(recording("rust.missing_wait.broken")).unwrap();
    let mut whole = streamscope_trace::load::load(&bytes).unwrap();
    let mut start = whole.clone();
    start.losses.truncated = true;
    start.run.unix_ns += 1000;
    for call in &mut start.calls {
        (call.start_ns, call.end_ns) = (call.start_ns - 1000, call.end_ns - 1000);
    }
    for op in &mut start.ops {
        (op.start_ns, op.end_ns) = (op.start_ns - 1000, op.end_ns - 1000);
    }
    let first = whole.threads.raw[0].clone();
    whole.threads.push(Thread { os_id: 1, ..first });
    (start, whole)
}

#[test]
fn the_start_gives_no_verdict_and_the_whole_run_keeps_the_place() {
    let (start, whole) = start_and_whole();
    let (mut user, rest) = User::opens_large(start);
    assert!(user.reads("The rest is loading"));
    assert!(!user.reads("truncated") && !user.reads("Found"));
    user.searches("produce");
    user.presses(Key::Enter);
    let lane = user.model().lane_of(user.op("produce"));
    let title = user.model().timeline.lanes[lane].title.clone();
    let viewer = user.harness.state_mut().as_mut().unwrap();
    viewer.session.as_mut().unwrap().lanes.toggle_pinned(lane);
    let view = user.session().camera.view;

    rest.send(Ok(whole)).unwrap();
    user.waits_for_the_rest();
    assert!(!user.reads("The rest is loading") && user.reads("Found 1 hazard"));
    assert_eq!(
        user.session().topic(),
        Some(Topic::Span(user.op("produce")))
    );
    assert!((user.session().camera.view.start_ns - view.start_ns - 1000.0).abs() < 0.01);
    assert_eq!(user.session().camera.view.span_ns, view.span_ns);
    assert_eq!(user.lanes()[0], title);
    assert!(user.reads("1 match"));
}

#[test]
fn a_load_that_fails_takes_the_start_away() {
    let (mut user, rest) = User::opens_large(start_and_whole().0);
    rest.send(Err("it has too many calls".into())).unwrap();
    user.waits_for_the_rest();
    assert!(user.reads("could not be opened") && user.reads("it has too many calls"));
}

#[test]
fn an_import_claims_no_kind_for_its_streams() {
    for (capabilities, is_stated) in [
        (Capabilities::RECORDED, true),
        (Capabilities::IMPORTED, false),
    ] {
        let mut trace = start_and_whole().1;
        for process in &mut trace.processes {
            process.capabilities = capabilities;
        }
        let timeline = crate::index::Timeline::new(&trace);
        let mut notes = timeline.lanes.iter().map(|lane| &lane.note);
        assert_eq!(notes.any(|note| note.contains("non-blocking")), is_stated);
    }
}
