use super::driver::{User, recording};
use crate::index::{Item, Topic};
use crate::inspect::ArrowKind;
use egui::{Key, Modifiers};
use streamscope_analysis::order::Relation;

fn arrows(user: &User, kind: ArrowKind) -> Vec<[&str; 2]> {
    let arrows = user.session().focus.iter().flat_map(|focus| &focus.arrows);
    let ends = arrows.filter(|a| a.kind == kind).map(|a| [a.from, a.to]);
    (ends.map(|ends| ends.map(|end| user.model().name(end.item)))).collect()
}

#[test]
fn a_click_on_a_finding_frames_both_operations_and_gives_the_fix() {
    let mut user = User::opens(recording("rust.missing_wait.broken"));
    let (kernel, copy) = (user.op("produce"), user.op("device-to-device copy"));
    user.presses(Key::Home);
    let whole = user.session().camera.view;
    user.clicks("warning 1");

    assert!(user.session().camera.view.span_ns < whole.span_ns / 10.0);
    assert!(user.sees_all_of(kernel) && user.sees_all_of(copy));
    assert_eq!(
        arrows(&user, ArrowKind::Missing),
        [["produce", "device-to-device copy"]]
    );
    assert!(user.reads("Fix: ") && user.reads("missing_wait.rs:"));
    assert!(
        user.copies()
            .contains("second.memcpy_dtod(&left, &mut copy)")
    );
}

#[test]
fn a_click_on_a_span_gives_its_details_its_call_and_its_order() {
    for (name, expected) in [("broken", Relation::Unordered), ("fixed", Relation::After)] {
        let mut user = User::opens(recording(&format!("rust.missing_wait.{name}")));
        let (kernel, copy) = (user.op("produce"), user.op("device-to-device copy"));
        user.searches("produce");
        for key in [Key::Enter, Key::Escape, Key::Escape, Key::Escape] {
            user.presses(key);
        }
        assert_eq!(user.session().topic(), None);
        user.clicks_at(user.rect_of(kernel).center());

        assert_eq!(user.session().topic(), Some(Topic::Span(kernel)));
        assert!(user.reads("grid 64 × 1 × 1, block 256 × 1 × 1") && user.reads("queue delay"));
        assert_eq!(
            arrows(&user, ArrowKind::Submits),
            [["cuLaunchKernel", "produce"]]
        );
        let order = user.session().order.as_ref().unwrap();
        assert_eq!(order.relation(user.model().trace, copy), Some(expected));
    }
}

#[test]
fn a_wait_for_an_event_is_joined_to_its_record() {
    let mut user = User::opens(recording("rust.missing_wait.fixed"));
    user.searches("wait for event");
    user.presses(Key::Enter);
    assert_eq!(
        arrows(&user, ArrowKind::Orders),
        [["record event", "wait for event"]]
    );
}

#[test]
fn a_blocked_call_is_joined_to_what_it_waited_for() {
    let mut user = User::opens(recording("cpp.callback_upload.broken"));
    let wait = user.model().analysis.waits.stalls[0].longest;
    user.clicks_at(user.rect_of(wait.waiter.into()).center());

    let [[culprit, call]] = arrows(&user, ArrowKind::Releases)[..] else {
        panic!("one culprit");
    };
    assert!(culprit.ends_with("fill") && call == "cudaMemcpyAsync");
    assert!(user.reads("(pageable-copy)"));
}

#[test]
fn an_early_read_has_its_missing_edge_at_the_call() {
    let user = User::opens(recording("cpp.callback_upload.broken"));
    assert_eq!(
        arrows(&user, ArrowKind::Missing),
        [["fill", "cuMemcpyHtoDAsync_v2"]]
    );
}

#[test]
fn a_search_steps_through_its_matches_in_time_and_wraps_around() {
    let mut user = User::opens(recording("rust.missing_wait.broken"));
    user.presses(Key::Home);
    user.searches("LAUNCHkernel");
    assert!(user.reads("3 matches"));
    let mut found = Vec::new();
    for position in [1, 2, 3, 1] {
        user.presses(Key::Enter);
        let Some(Topic::Span(item @ Item::Call(call))) = user.session().topic() else {
            panic!("a call is selected");
        };
        assert!(user.reads(&format!("{position} of 3")) && user.sees_all_of(item));
        found.push(call);
    }
    assert!(found[..3].is_sorted() && found[3] == found[0]);
    user.harness
        .key_press_modifiers(Modifiers::SHIFT, Key::Enter);
    user.waits();
    assert!(user.reads("3 of 3"));

    user.clicks("Filter");
    assert_eq!(user.lanes().len(), 1);
}

#[test]
fn every_finding_and_stall_of_the_broken_samples_can_be_visited() {
    let folder = recording("any").with_file_name("");
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut visited = 0;
    for path in paths.filter(|path| path.to_string_lossy().ends_with(".broken.sscope")) {
        let mut user = User::opens(path.clone());
        user.presses(Key::Escape);
        for topic in user.session().run().verdicts() {
            user.presses(Key::N);
            let focus = user.session().focus.as_ref().unwrap();
            assert_eq!(focus.topic, topic);
            for marked in focus.marked.iter().filter(|marked| marked.is_main) {
                assert!(user.sees_all_of(marked.item), "{topic:?} of {path:?}");
            }
            visited += 1;
        }
    }
    assert!(visited >= 5);
}

#[test]
fn a_truncated_trace_says_so_and_shows_what_it_has() {
    let bytes = std::fs::read(recording("cpp.callback_upload.broken")).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let is_truncated = |&end: &usize| {
        streamscope_trace::load::load(&bytes[..end]).is_ok_and(|trace| trace.losses.truncated)
    };
    let end = (0..bytes.len())
        .rev()
        .step_by(50)
        .find(is_truncated)
        .unwrap();
    std::fs::write(&file, &bytes[..end]).unwrap();
    let user = User::opens(file.path().into());
    assert!(user.reads("The file stops before the run did") && !user.lanes().is_empty());
}

#[test]
fn a_bad_file_is_an_error_in_the_window_and_another_can_be_opened() {
    let mut user = User::opens(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml").into());
    assert!(user.reads("could not be opened") && user.reads("not a streamscope trace"));
    user.clicks("Open a trace…");
    assert!(user.reads("cpp.host_copies.broken.sscope") && !user.reads("not a streamscope trace"));
}

#[test]
fn the_menu_exports_a_picture_and_reports_a_failure() {
    let mut user = User::opens(recording("rust.missing_wait.broken"));
    user.clicks("File");
    user.clicks("Export this finding as SVG…");
    let svg = std::fs::read_to_string(user.folder.path().join("rust.missing_wait.broken.svg"));
    assert!(svg.unwrap().contains("warning[unordered-access]") && user.reads("Wrote "));
    user.clicks("File");
    user.clicks("Export as JSON…");
    assert!(user.reads("the disk is full"));
}
